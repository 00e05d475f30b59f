# The real readers of what prof writes, and the linters of its pages.

PROF_CACHE ?= $(abspath build/cache)
WEB_TOOLS = $(PROF_CACHE)/web
NEEDS_NPM = $(if $(shell command -v npm),,npm)
INTEROP_PACKAGES += chromium firefox-esr fonts-dejavu-core python3 valgrind $(NEEDS_NPM)
BENCH_PACKAGES += chromium libdevel-nytprof-perl python3 $(NEEDS_NPM)
export PROF_WEB_TOOLS = $(WEB_TOOLS)

.PHONY: web-tools format-web lint-web
web-tools: $(WEB_TOOLS)/package.json
$(WEB_TOOLS)/package.json: spec/interop/web/package.json
	@mkdir -p $(@D)
	@cmp -s $< $@ || { cp $< $@ && npm install --silent --ignore-scripts --prefix $(@D) || { rm $@; exit 1; }; }

# This one needs a recent Go, which Debian 12 does not have.
$(BUILD)/interop/collector: $(wildcard spec/interop/collector/*)
	cd spec/interop/collector && go build -buildvcs=false -o $(abspath $@) .

test-interop: web-tools $(BUILD)/interop/collector
bench: web-tools

lint: lint-web
PRETTIER = $(WEB_TOOLS)/node_modules/.bin/prettier --log-level warn --print-width 120 'lua/**/*.js' 'spec/interop/web/*.cjs'
format-web: web-tools
	@$(PRETTIER) --write
lint-web: web-tools
	@$(PRETTIER) --check
	@NODE_PATH=$(WEB_TOOLS)/node_modules $(WEB_TOOLS)/node_modules/.bin/eslint \
		--config spec/interop/web/eslint.config.cjs lua/prof/view spec/interop/web
	@$(WEB_TOOLS)/node_modules/.bin/stylelint --config spec/interop/web/stylelint.json \
		--config-basedir $(WEB_TOOLS) 'lua/**/*.css'
