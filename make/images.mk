# `make requirements` pins each image's libraries; UPGRADE=--upgrade takes newer versions. `make images` builds them.
GROUPS := core crawler driver extractor taxonomy
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
COMPILE = $(BIN)/uv pip compile --quiet --no-header --no-annotate --python-version 3.11

.PHONY: requirements images

requirements: dev
	$(BIN)/python -m pip install --quiet uv
	$(COMPILE) $(UPGRADE) pyproject.toml --extra s3 --output-file images/all.txt
	set -e; for group in $(GROUPS); do $(COMPILE) images/$$group.in --constraints images/all.txt --output-file images/$$group.txt; done

images:
	set -e; for group in $(GROUPS); do docker build --build-arg GROUP=$$group --tag $(REGISTRY)aislemap-$$group:$(VERSION) .; done
