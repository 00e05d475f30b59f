# `make layouts` rewrites the runtimes' generated headers from the VMs' sources, and checks those of any other
# folders in LAYOUT_SOURCES against them. spec/interop/layouts_spec.lua fails while they are out of date.

PROF_CACHE ?= $(abspath build/cache)
export PROF_CACHE
# Debian's patched sources include a header of these libraries.
LAYOUT_PACKAGES = gcc dpkg-dev debian-archive-keyring liblua5.1-0-dev liblua5.2-dev liblua5.3-dev liblua5.4-dev
INTEROP_PACKAGES += $(LAYOUT_PACKAGES)

.PHONY: layouts
layouts:
	@$(call apt_install,$(LAYOUT_PACKAGES))
	$(Q)LUA_PATH_5_4='./?.lua;./?/init.lua;;' $(LUA) spec/layouts/write.lua $(LAYOUT_SOURCES)
