# `make lint` checks and `make format` rewrites. FILES='...' narrows either one.

PROF_CACHE ?= $(abspath build/cache)
LINT_PACKAGES = clang-format clang-tidy lua-check $(if $(shell command -v npm),,npm)
# conda-forge's StyLua parses only Lua 5.1, so this is its authors' own build.
STYLUA_VERSION = 2.5.2
STYLUA_HOME = $(PROF_CACHE)/stylua-bin-$(STYLUA_VERSION)
STYLUA = $(STYLUA_HOME)/node_modules/.bin/stylua
LUALS_VERSION = 3.17.1
LUALS_HOME = $(PROF_CACHE)/lua-language-server-$(LUALS_VERSION)

FILES = $(shell find bpf csrc docs lua rockspec spec -type f 2>/dev/null)
C_FILES = $(filter %.c %.h %.cc %.cpp,$(FILES))
LUA_FILES = $(filter %.lua %.rockspec lua/bin/prof,$(FILES))
# Fixtures are left out of clang-tidy: they misbehave on purpose, and each has its own compiler flags.
TIDIED = $(patsubst %,$(BUILD)/tidy/%.ok,$(filter csrc/% bpf/% spec/drivers/% spec/fuzz/%,$(filter %.c,$(FILES))))

.PHONY: deps-lint format lint lint-format lint-luacheck lint-layers lint-types lint-tidy
lint: lint-format lint-luacheck lint-layers lint-types lint-tidy

deps-lint:
	@$(call apt_install,$(BUILD_PACKAGES) $(LINT_PACKAGES))

$(STYLUA_HOME)/node_modules: | deps-lint
	npm install --silent --ignore-scripts --prefix $(STYLUA_HOME) @johnnymorganz/stylua-bin@$(STYLUA_VERSION)

$(LUALS_HOME)/bin/lua-language-server:
	micromamba create --quiet --yes --prefix $(LUALS_HOME) -c conda-forge lua-language-server=$(LUALS_VERSION)

format: | $(STYLUA_HOME)/node_modules
	@$(if $(C_FILES),clang-format -i $(C_FILES))
	@$(if $(LUA_FILES),$(STYLUA) $(LUA_FILES))

lint-format: | $(STYLUA_HOME)/node_modules
	@status=0; $(if $(C_FILES),clang-format --dry-run --Werror $(C_FILES) || status=1;) \
		$(if $(LUA_FILES),$(STYLUA) --check $(LUA_FILES) &&) exit $$status

lint-luacheck: deps-lint
	@$(if $(LUA_FILES),luacheck --quiet --no-color $(LUA_FILES))

lint-layers: deps-lint
	@$(LUA) spec/lint/layers.lua $(C_FILES) $(LUA_FILES)
	@$(LUA) spec/lint/cycles.lua $(C_FILES) $(LUA_FILES)

lint-types: | $(LUALS_HOME)/bin/lua-language-server
	@mkdir -p $(BUILD)/types
	@$| --check lua --configpath $(abspath .luarc.json) --checklevel Warning --logpath $(abspath $(BUILD)/types) \
		--metapath $(abspath $(BUILD)/types/meta) > $(BUILD)/types/report || \
		{ sed 's/.*\r//; s/\x1b\[[0-9;]*m//g' $(BUILD)/types/report; exit 1; }

lint-tidy: $(TIDIED)
$(BUILD)/tidy/%.ok: % .clang-tidy $(wildcard csrc/*/*.h csrc/*/*/*.h bpf/*.h bpf/*/*.h) \
		| deps-lint $(BUILD)/system_calls.h
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- -fno-caret-diagnostics \
		$(if $(filter bpf/% csrc/base/error.c,$<),,-include spec/lint/analyzer.h) \
		$(if $(filter bpf/%,$<),$(filter-out -MMD -MP,$(BPF_CFLAGS)),$(PROF_CPPFLAGS) $(WARNINGS))
	@touch $@

# The API reference follows the annotations; spec/unit/manual_spec.lua fails while it is out of date.
.PHONY: docs
docs: all
	$(BUILD)/bin/prof spec/lint/api.lua > $(BUILD)/api.md && mv $(BUILD)/api.md docs/api.md
