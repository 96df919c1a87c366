.PHONY: test-install

# The demo, run outside the checkout from the wheel that pip builds out of the git URL.
test-install:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; cd "$$scratch"; \
	$(PYTHON) -m venv venv; \
	venv/bin/pip wheel --quiet --no-deps --wheel-dir wheels "git+file://$(CURDIR)"; \
	venv/bin/pip install --quiet wheels/*.whl; \
	if venv/bin/pip list | grep -iE 'nvidia|cuda|torch'; then exit 1; fi; \
	venv/bin/aislemap demo --folder demo
