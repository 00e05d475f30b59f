# `make rock` writes a rockspec that fetches from ROCK_URL, and packs the source rock, into $(BUILD)/rock.

INTEROP_PACKAGES += luarocks git zip unzip
ROCK_URL ?= git+file://$(CURDIR)

.PHONY: rock install-rock
# LuaRocks moves the modules after this step, and with --deps-mode none leaves their tree off the command's path.
ROCK_TREE = $(abspath $(SCRIPTS_DIR)/..)
install-rock: install
	$(call launcher,$(ROCK_TREE)/share/lua/5.4,$(ROCK_TREE)/lib/lua/5.4) > $(BINDIR)/prof

rock:
	mkdir -p $(BUILD)/rock
	sed 's|^source = .*|source = { url = "$(ROCK_URL)" }|' rockspec/prof-dev-1.rockspec > $(BUILD)/rock/prof-dev-1.rockspec
	cd $(BUILD)/rock && luarocks --lua-version 5.4 pack prof-dev-1.rockspec

# `make test-clang` builds the BPF programs with each of Debian's later compilers, and loads them here and on Linux 6.1.
CLANGS ?= clang-19 clang-22

.PHONY: test-clang
test-clang: $(addprefix test-with-,$(CLANGS))
test-with-%: all drivers $(addprefix $(PROF_JITS)/,openjdk-21 nodejs-22)
	@$(call apt_install,$(TEST_PACKAGES) $*)
	$(Q)mkdir -p $(BUILD)/$* && cp -a -u $(BUILD)/csrc $(BUILD)/system_calls.h $(BUILD)/$*
	$(MAKE) --no-print-directory BUILD=$(BUILD)/$* CC='$(CC)' CLANG=$* all
	$(MAKE) --no-print-directory BUILD=$(BUILD)/$* CC='$(CC)' CLANG=$* test SPECS=spec/interop/loading_spec.lua
	spec/vm/run x86_64 env PROF_BUILD=$(abspath $(BUILD))/$* lua5.4 /usr/bin/busted spec/interop/loading_spec.lua
