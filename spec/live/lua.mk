# The versions of Lua, and the hosts, whose frames the specs walk.
TEST_PACKAGES += lua5.1 lua5.2 lua5.3 luajit neovim redis-server redis-tools bpftool lua-dkjson lua-penlight
GUEST_PACKAGES += luajit
