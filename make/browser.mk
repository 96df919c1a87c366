.PHONY: browser

# Chromium and a Chinese font, for the tests of the console and the browser script.
browser:
	$(call need,chromium,chromium fontconfig)
	test -n "$$(fc-list :lang=zh)" || (apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y fonts-noto-cjk)

test-infra: browser
