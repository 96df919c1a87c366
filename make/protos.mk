# `make protos ONLY=labeler` generates one file's stubs.
ONLY ?= *
PROTOC = $(BIN)/python -m grpc_tools.protoc --proto_path=protos \
	--plugin=protoc-gen-mypy=$(BIN)/protoc-gen-mypy --plugin=protoc-gen-mypy_grpc=$(BIN)/protoc-gen-mypy_grpc

.PHONY: protos protos-baseline

protos: STUBS ?= .
protos: | $(BIN)/protoc-gen-mypy
	$(PROTOC) --python_out=$(STUBS) --grpc_python_out=$(STUBS) --mypy_out=quiet:$(STUBS) \
		--mypy_grpc_out=quiet,only_sync:$(STUBS) protos/aislemap/v1/$(ONLY).proto

$(BIN)/protoc-gen-mypy:
	$(MAKE) dev

# The API that later changes must not break. Renew it at each release.
protos-baseline: .tools/node/package.json
	$(BUF) build --exclude-source-info --output protos/baseline.binpb
