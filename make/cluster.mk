.PHONY: test-cluster cluster-image

CLUSTER := tests/infra/servers/cluster.sh
LOCAL_IMAGE := localhost/aislemap:test
WHEELS := $(CURDIR)/.tools/wheels

ifdef IMAGE
# The current kubectl context, in namespaces of the tests' own. HBASE=HOST:PORT names a Thrift server that pods reach.
test-cluster: dev
	docker build --tag $(IMAGE) .
	docker push $(IMAGE)
	TEST_IMAGE=$(IMAGE) TEST_HBASE=$(HBASE) $(BIN)/pytest -m cluster
else
test-cluster: cluster-image
	tests/infra/servers/jars.sh hbase
	$(CLUSTER) run $(LOCAL_IMAGE) env TEST_IMAGE=$(LOCAL_IMAGE) TEST_HBASE=10.77.0.1:19190 TEST_HBASE_BIND=10.77.0.1 \
		TEST_HBASE_PORT=19190 tests/infra/servers/hbase.sh run $(BIN)/pytest -m cluster
endif

cluster-image: dev $(WHEELS)/.fetched
	$(CLUSTER) install
	$(CLUSTER) build $(LOCAL_IMAGE) --layers --volume $(WHEELS):/wheels:ro --build-arg BASE=localhost/base:1 \
		--build-arg PIP_NO_INDEX=1 --build-arg PIP_FIND_LINKS=/wheels .

$(WHEELS)/.fetched: pyproject.toml | dev
	mkdir -p $(WHEELS)
	$(BIN)/python -m pip wheel --quiet --wheel-dir $(WHEELS) --find-links $(WHEELS) '.[s3]' hatchling
	rm $(WHEELS)/aislemap-*.whl
	touch $@
