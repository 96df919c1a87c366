.PHONY: promtool

promtool:
	$(call need,promtool,--no-install-recommends prometheus)

test-infra: promtool
