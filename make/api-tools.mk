# The programs that check and drive the API.
# The Go ones are pinned to versions that ask for no newer Go than Debian 12's.
API_BIN := .tools/api/bin
NODE_BIN := .tools/node/node_modules/.bin
BUF := $(NODE_BIN)/buf

# $(call need,PROGRAM,DEBIAN_PACKAGES)
need = command -v $(1) >/dev/null || (apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y $(2))
go_install = $(call need,go,golang-go ca-certificates); CGO_ENABLED=0 GOBIN=$(abspath $(API_BIN)) go install $(1)

$(API_BIN)/ghz:
	$(call go_install,github.com/bojand/ghz/cmd/ghz@v0.93.0)

$(API_BIN)/grpcurl:
	$(call go_install,github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.8.9)

.tools/node/package.json: tests/rpc/node/package.json
	$(call need,npm,npm)
	mkdir -p $(@D) && cp $< $@
	npm install --prefix $(@D) --silent --no-audit --no-fund || (rm $@; exit 1)
