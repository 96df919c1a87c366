.PHONY: infra-storage

# PostgreSQL, the S3 server, the HDFS mini-cluster and Spark, for the tests marked infra.
infra-storage: dev .tools/seaweedfs/bin/weed
	$(call need,pg_ctlcluster,postgresql)
	tests/infra/servers/jars.sh hdfs
	$(BIN)/python -c 'import pyspark' 2>/dev/null || $(BIN)/python -m pip install --quiet --editable '.[spark]'

.tools/seaweedfs/bin/weed:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/seaweedfs --channel conda-forge seaweedfs

test-infra: infra-storage
