local allocating = require "spec.support.allocating"
local inspecting = require "spec.support.inspecting"
local lua_replay = require "spec.support.lua_replay"
local support = require "spec.support"

local LUAS = assert(os.getenv "PROF_LUAS", "run this with `make test-interop`")

local function linked(prefix, include, library)
  return ("-I%s/%s -L%s/lib -Wl,-rpath,%s/lib -l%s"):format(prefix, include, prefix, prefix, library)
end

-- Builds one of Debian's source packages as a library, in the layout of a prefix.
local function built(suite, package, name, script)
  local source = support.must({ "spec/layouts/download", suite, package }):gsub("\n$", "")
  local steps =
    '[ -e "$2/lib" ] || { rm -rf "$2" && cp -r "$1" "$2" && cd "$2" && mkdir part && %s && mv part lib; }'
  support.must { "sh", "-c", steps:format(script), "sh", source, LUAS .. "/" .. name }
  return LUAS .. "/" .. name
end

local early_54 = built(
  "bullseye",
  "lua5.4",
  "lua-5.4.2",
  "rm src/lua.c src/luac.c "
    .. "&& gcc -O2 -fPIC -shared -DLUA_USE_POSIX -DDEB_HOST_MULTIARCH='\"\"' src/*.c -lm -o part/liblua.so"
)
local short_references = built(
  "bookworm",
  "luajit",
  "luajit-32",
  "make -s -j2 -C src XCFLAGS=-DLUAJIT_DISABLE_GC64 "
    .. "&& cp src/libluajit.so part/libluajit-5.1.so.2 && cp src/libluajit.so part"
)
local openresty = linked(LUAS .. "/openresty", "include/luajit-2.1", "luajit-5.1")

for _, vm in ipairs {
  {
    name = "Lua 5.4.2",
    version = "5.4.2",
    flags = linked(early_54, "src", "lua"),
    misnames = { metamethods = true, ["the operators of later versions"] = true },
  },
  { name = "Lua 5.5", version = "5.5", flags = linked(LUAS .. "/lua-5.5", "include", "lua") },
  { name = "OpenResty's LuaJIT of 2026", version = "jit", flags = openresty, compiles = true },
  {
    name = "LuaJIT with 32-bit references",
    version = "jit",
    flags = linked(short_references, "src", "luajit"),
    compiles = true,
  },
  {
    name = "LuaJIT's interpreter with 32-bit references",
    version = "jit",
    flags = linked(short_references, "src", "luajit"),
    every = "1",
  },
} do
  lua_replay.describe(vm)
end

inspecting.describe("Lua 5.5", LUAS .. "/lua-5.5/bin/lua")
inspecting.describe("OpenResty's LuaJIT of 2026", LUAS .. "/openresty/bin/luajit")
inspecting.describe("LuaJIT with 32-bit references", short_references .. "/src/luajit")

describe("prof alloc", function()
  it("has the frames of Lua 5.5 in each allocation", function()
    allocating.expect_counted(LUAS .. "/lua-5.5/bin/lua", "lua/counted.lua", 100)
  end)

  for _, program in ipairs { LUAS .. "/openresty/bin/luajit", short_references .. "/src/luajit" } do
    it("samples the allocator of " .. program:sub(#LUAS + 2), function()
      local command = ("%s -joff %s/spec/fixtures/lua/counted.lua 300"):format(program, support.root)
      local profile, said = allocating.run("--every 16k", command)
      assert.not_matches("probed", said)
      assert.is_true(allocating.in_lua(profile) > 450000 * 28) -- no table is smaller
    end)
  end
end)
