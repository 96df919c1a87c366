# `make bench DATA=FOLDER` measures everything, and rewrites the figures of docs/benchmarks.md.
PARTS ?= label label_formats label_traffic shops upkeep rpc hbase catalog taxonomy crawler sites sensitive profile \
	recommender console state

.PHONY: bench

bench: dev .tools/seaweedfs/bin/weed
	test -n "$(DATA)" || (echo "name the evaluation data: make bench DATA=FOLDER" >&2; exit 2)
	$(call need,/usr/bin/time,time)
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks $(PARTS) --data $(DATA) --page docs/benchmarks.md
