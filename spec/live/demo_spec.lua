local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

-- Nothing of the make that runs this spec may reach the one that it runs.
local MAKE = "env -u MAKEFLAGS -u MAKELEVEL -u V make "

describe("the demo #host #unsanitized", function()
  -- Returns the kinds that have rows in the table, a function from a filter to its share, and what was said.
  local function demo(prefix)
    local dir <close> = support.folder()
    local out, err =
      support.must(("%s %s docs/demo.lua %s lua spec"):format(prefix, support.prof, dir / "d.pb.gz"))
    local kinds, profile = {}, assert(prof.load(dir / "d.pb.gz"))
    for kind in out:gmatch "%% +%d+ ms  (%a+)" do
      kinds[kind] = true
    end
    local function share(filter)
      return profile:filter(filter):total() / profile:total()
    end
    return kinds, share, err
  end

  it("shows Lua, C and kernel frames in whole stacks, with BPF", function()
    sampling.need "bpf"
    local kinds, share = demo ""
    assert.same({ Lua = true, C = true, kernel = true }, kinds)
    assert.is_true(share(prof.filter.status "complete") >= 0.99)
    assert.is_true(share(prof.filter.func "luacheck.stages.run") > 0.7)
  end)

  it("names Lua functions and their callers without privileges too", function()
    sampling.need "ptrace"
    local kinds, share, err = demo(require("spec.support.ordinary").contained())
    assert.matches("using the ptrace back end", err)
    assert.is_true(share(prof.filter.status "complete") >= 0.98)
    assert.is_true(kinds.Lua)
    assert.is_true(share(prof.filter.func "luacheck.stages.run") > 0.7)
  end)
end)

describe("the build #host #unsanitized", function()
  it("says one line, or with V=1 its commands", function()
    local dir <close> = support.folder()
    local words = ("BUILD=%s %s %s"):format(dir.path, dir / "csrc/base/error.o", dir / "csrc/base/table.o")
    assert.equal("Building prof (V=1 shows the commands)\n", (support.must(MAKE .. words)))
    assert.matches("%-c csrc/base/table.c", (support.must(MAKE .. "-B V=1 " .. words)))
    assert.equal("", (support.must(MAKE .. "-B -s " .. words)))
  end)
end)
