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
