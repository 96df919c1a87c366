.PHONY: log-servers

# The servers whose own logs the tests label.
log-servers:
	$(call need,nginx,nginx)
	$(call need,apache2,apache2)
	$(call need,squid,squid)
	$(call need,dnsmasq,dnsmasq-base)
	$(call need,freeradius,freeradius)
	$(call need,radclient,freeradius-utils)

test-infra: log-servers
