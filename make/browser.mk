.PHONY: browser

# Chromium, Firefox and a Chinese font, for the tests of the console and the browser script.
browser:
	$(call need,chromium,chromium fontconfig)
	$(call need,firefox-esr,firefox-esr)
	test -n "$$(fc-list :lang=zh)" || (apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y fonts-noto-cjk)

test-infra: browser
