.PHONY: test-hbase

test-hbase: dev
	tests/infra/servers/hbase.sh run $(BIN)/pytest -m hbase
