local support = require "spec.support"

local quote = support.quote
-- Nothing of the make that runs this spec, or of its module paths, may reach the builds or what they install.
local CLEAN = "env -i PATH=/usr/bin:/bin HOME=/nonexistent MAKEFLAGS=-j2 "
-- Debian's packages stand in for the Lua dependencies. Optimizing would only triple the time.
local ROCKS = CLEAN .. "luarocks --lua-version 5.4 --tree %s %s --deps-mode none CFLAGS=-O0"

-- A git repository of the files as they are now, committed or not.
local function copy_checkout(path)
  support.must(([[
    mkdir %s && tar -c --exclude=./.git --exclude=./build . | tar -x -C %s && cd %s && git init -q && git add -A &&
    git -c user.name=spec -c user.email=spec@localhost -c commit.gpgsign=false commit -qm copy
  ]]):format(quote(path), quote(path), quote(path)))
  return path
end

-- The command and the module both record, from a folder with nothing else in it.
local function assert_records(prefix)
  local folder <close> = support.folder()
  local function run(line)
    return support.must(("cd %s && %s%s"):format(quote(folder.path), CLEAN, line))
  end
  local busy = "lua5.4 -e 'while os.clock() < 0.3 do end'"
  run(("%s/bin/prof record -o out.folded -o out.svg -o out.html -- %s"):format(prefix, busy))
  assert.matches("lua5%.4[^\n]*;__libc_start_main[^\n]* %d+\n", support.read(folder / "out.folded"))
  assert.matches("<script", support.read(folder / "out.svg"))
  assert.matches("CPUs busy", (select(2, run(prefix .. "/bin/prof stat --bundle scheduling -- true"))))
  support.write(
    folder / "module.lua",
    [[
    local profile = assert(require("prof").record { command = { "lua5.4", "-e", "while os.clock() < 0.3 do end" } })
    print(profile:total() > 0, package.searchpath("prof.core", package.cpath))
  ]]
  )
  local paths =
    "LUA_PATH='P/share/lua/5.4/?.lua;P/share/lua/5.4/?/init.lua;;' LUA_CPATH='P/lib/lua/5.4/?.so;;'"
  local out = run(paths:gsub("P/", prefix .. "/") .. " lua5.4 module.lua")
  assert.equal("true\t" .. prefix .. "/lib/lua/5.4/prof/core.so\n", out)
end

describe("prof records after", function()
  local folder, checkout
  before_each(function()
    folder = support.folder()
    checkout = copy_checkout(folder / "checkout")
  end)
  after_each(function()
    local _ <close> = folder
  end)

  local function in_checkout(line)
    support.must(("cd %s && %s"):format(quote(checkout), line))
  end

  local function remove_checkout()
    support.must { "rm", "-rf", checkout }
  end

  it("luarocks make into an empty tree", function()
    in_checkout(ROCKS:format(folder / "tree", "make"))
    remove_checkout()
    assert_records(folder / "tree")
  end)

  it("installing a packed source rock", function()
    in_checkout(CLEAN .. "make rock BUILD=" .. folder.path)
    remove_checkout()
    support.must(ROCKS:format(folder / "tree", "install " .. folder / "rock/prof-dev-1.src.rock"))
    assert_records(folder / "tree")
  end)

  it("installing from a local git URL", function()
    in_checkout(CLEAN .. "make rock BUILD=" .. folder.path)
    support.must(ROCKS:format(folder / "tree", "install " .. folder / "rock/prof-dev-1.rockspec"))
    remove_checkout()
    assert_records(folder / "tree")
  end)

  it("make install with PREFIX and DESTDIR", function()
    local prefix, stage = folder / "prefix", folder / "stage"
    in_checkout(CLEAN .. ("make install CFLAGS=-O0 PREFIX=%s DESTDIR=%s"):format(prefix, stage))
    remove_checkout()
    assert.is_nil(io.open(prefix))
    assert(os.rename(stage .. prefix, prefix))
    assert_records(prefix)
  end)
end)
