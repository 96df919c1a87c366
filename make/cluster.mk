.PHONY: test-cluster cluster-images

CLUSTER := tests/infra/servers/cluster.sh
WHEELS := $(CURDIR)/.tools/wheels
BUILD_OPTIONS := --layers --volume $(WHEELS):/wheels:ro --build-arg BASE=localhost/base:1 \
	--build-arg PIP_NO_INDEX=1 --build-arg PIP_FIND_LINKS=/wheels

# PostgreSQL, the S3 server and HBase run beside Kubernetes, where pods reach them.
test-cluster: cluster-images infra-storage
	tests/infra/servers/jars.sh hbase
	$(CLUSTER) run "$(GROUPS:%=localhost/aislemap-%:test)" env TEST_HBASE_BIND=10.77.0.1 TEST_HBASE_PORT=19190 \
		tests/infra/servers/hbase.sh run $(BIN)/pytest -m cluster

cluster-images: dev $(WHEELS)/.fetched
	$(CLUSTER) install
	set -e; for group in $(GROUPS); do \
		$(CLUSTER) build localhost/aislemap-$$group:test $(BUILD_OPTIONS) --build-arg GROUP=$$group .; done

$(WHEELS)/.fetched: images/all.txt | dev
	mkdir -p $(WHEELS)
	$(BIN)/python -m pip wheel --quiet --wheel-dir $(WHEELS) --find-links $(WHEELS) --requirement $< hatchling
	touch $@
