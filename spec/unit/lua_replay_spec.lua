local lua_replay = require "spec.support.lua_replay"
local replay = require "spec.support.replay"
local support = require "spec.support"

local LUA_54 = { name = "Lua 5.4", version = "5.4", flags = "-I/usr/include/lua5.4 -llua5.4" }
local LUAJIT = { name = "LuaJIT", version = "jit", flags = "-I/usr/include/luajit-2.1 -lluajit-5.1" }
local VMS = {
  { name = "Lua 5.1", version = "5.1", flags = "-I/usr/include/lua5.1 -llua5.1" },
  {
    name = "Lua 5.2",
    version = "5.2",
    flags = "-I/usr/include/lua5.2 -llua5.2",
    misnames = { hooks = true },
  },
  { name = "Lua 5.3", version = "5.3", flags = "-I/usr/include/lua5.3 -llua5.3" },
  LUA_54,
  {
    name = "Lua 5.4 inside its host",
    version = "5.4",
    flags = "-I/usr/include/lua5.4 -l:liblua5.4.a -lm",
    is_linked_in = true,
  },
  LUAJIT,
  { name = "LuaJIT with its compiler on", version = "jit", flags = LUAJIT.flags, compiles = true },
}

for _, vm in ipairs(VMS) do
  lua_replay.describe(vm)
end

describe("a replay of Lua's images", function()
  for _, case in ipairs {
    { LUA_54, "call.pc", 8, "names" },
    { LUA_54, "call.is_tail", 0xff, "tail calls" },
    { LUA_54, "call.is_finalizing", 0x80, "finalizers" },
    { LUAJIT, "prototype.first_line", 4, "names" },
    { LUAJIT, "state.call", 16, "names" },
  } do
    local vm, field, bits, scene = table.unpack(case)
    it(("fails if %s has a wrong %s"):format(vm.name, field), function()
      local fields =
        support.must { support.fixture("replay/lua_fields.c", 'gcc -I"${IN%/spec/*}"/bpf -I"${IN%/spec/*}"') }
      local folder <close> = support.folder()
      local scenes =
        replay.scenes(lua_replay.save(vm, folder / "images"), fields:match(field .. " (%d+)"), bits)
      assert.is_true(#lua_replay.judge_stops({ scenes[scene] }, vm) > 0)
    end)
  end
end)
