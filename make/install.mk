.PHONY: test-install

# Outside the checkout, from the wheels that pip builds out of the git URL: the demo, then the client alone on its data.
test-install:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; cd "$$scratch"; \
	$(PYTHON) -m venv venv; \
	venv/bin/pip wheel --quiet --no-deps --wheel-dir wheels "git+file://$(CURDIR)"; \
	venv/bin/pip install --quiet wheels/*.whl; \
	if venv/bin/pip list | grep -iE 'nvidia|cuda|torch'; then exit 1; fi; \
	venv/bin/aislemap demo --folder demo; \
	$(PYTHON) -m venv client; \
	client/bin/pip install --quiet "git+file://$(CURDIR)#subdirectory=client"; \
	test "$$(du -sm client | cut -f1)" -lt 333; \
	AISLEMAP_HOME=demo client/bin/python $(CURDIR)/tests/rpc/client_alone.py venv/bin/aislemap
