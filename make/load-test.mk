# `make load-test CALLS=20000 CONCURRENCY=32` starts a server on loopback, seeds it, and drives each service with ghz.
CALLS ?= 2000
CONCURRENCY ?= 8

.PHONY: load-test

load-test: install .tools/api/bin/ghz
	$(BIN)/python -m benchmarks.load --calls $(CALLS) --concurrency $(CONCURRENCY)
