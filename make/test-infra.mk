# Other files add what their tests need as further prerequisites of test-infra.
.PHONY: test-infra

test-infra: dev .tools/api/bin/grpcurl .tools/node/package.json
	$(BIN)/pytest -m infra
