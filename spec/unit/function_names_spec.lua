-- One row for each of a script's functions, whatever its callers called it.
local cjson = require "cjson"
local prof = require "prof"
local support = require "spec.support"

local function lua(name, rank, start_line, fingerprint, line)
  local frame = { name = name, kind = "lua", file = "app.lua", start_line = start_line }
  frame.fingerprint, frame.name_rank, frame.line = fingerprint, fingerprint and rank, line or start_line + 1
  return frame
end

local function profile_of(...)
  local profile = prof.profile { unit = "nanoseconds", event = "cpu-clock" }
  for _, entry in ipairs { ... } do
    profile:add({ "main", entry[1] }, entry[2], { comm = "app" }, entry[2])
  end
  return profile
end

local function selves(profile)
  local found = {}
  for _, row in ipairs(profile:functions()) do
    found[row.name:gsub(" %(app.lua(:%d+)%)", "%1")] = row.self > 0 and row.self or nil
  end
  return found
end

local function mixture()
  return profile_of(
    { lua("function", 0, 3, 77), 20 },
    { lua("encode", 3, 3, 77, 5), 20 },
    { lua("callback", 1, 3, 77), 18 },
    { lua("function", 0, 9, 2), 7 },
    { lua("function", 0, 9, 1), 5 }
  )
end
local MIXTURE = { ["encode:3"] = 58, ["function:9"] = 5, ["function#2:9"] = 7 }

describe("a function of a script", function()
  for extension in ("txt folded svg html pb.gz speedscope.json gecko.json callgrind jsonl"):gmatch "%S+" do
    it("has one name, and two on a line have two, in ." .. extension, function()
      local dir <close> = support.folder()
      local path = dir / ("out." .. extension)
      assert(mixture():write(path))
      local text = assert(require("prof.util.files").read(path))
      assert.truthy(text:find "encode" and text:find "function#2")
      assert.falsy(text:find "callback %(" or text:find '"callback"' or text:find "function %(app.lua:3")
      if extension == "folded" or extension == "pb.gz" or extension == "speedscope.json" then
        assert.same(MIXTURE, selves(assert(prof.load(path))))
      elseif extension == "jsonl" then
        local leaf = cjson.decode(text:match "[^\n]+").stack[2]
        assert.same({ "encode", 77, 3 }, { leaf.name, leaf.fingerprint, leaf.name_rank })
      end
    end)
  end

  it("gets the same name in any order, and equal stacks are one", function()
    local frames =
      { lua("fn", 2, 3, 7), lua("write", 2, 3, 7), lua("print", 2, 3, 7), lua("handler", 1, 3, 7) }
    for first = 0, 3 do
      local profile = prof.profile()
      for i = 0, 3 do
        profile:add({ frames[(first + i) % 4 + 1] }, 1)
        assert.equal(i + 1, select(2, profile:stacks()()))
      end
      assert.same({ 1, "print" }, { profile:size(), profile:stacks()()[1].name })
    end
    assert.equal("fn", frames[1].name)
  end)

  it("takes the best name of merged files, before a filter is applied", function()
    local dir <close> = support.folder()
    assert(profile_of({ lua("fn", 1, 3, 77), 1 }, { lua("function", 0, 9, 2), 2 }):write(dir / "a.pb.gz"))
    assert(mixture():write(dir / "b.pb.gz"))
    local function merged(...)
      support.must { support.prof, "convert", dir / "a.pb.gz", dir / "b.pb.gz", "-o", dir / "c.pb.gz", ... }
      return selves(assert(prof.load(dir / "c.pb.gz")))
    end
    assert.same({ ["encode:3"] = 59, ["function:9"] = 5, ["function#2:9"] = 9 }, merged())
    assert.same({ ["encode:3"] = 59 }, merged("--where", 'func "encode"'))
  end)

  it("keeps its number through a filter, and loses it to a new name", function()
    assert.same({ ["function#2:9"] = 7 }, selves(mixture():filter(prof.filter.func "function#2")))
    assert.same({ ["encode:3"] = 58, ["step:9"] = 12 }, selves(mixture():rename("function", "step")))
  end)

  local function changes(before, after)
    local diff, found = assert(prof.diff(before, after, { absolute = true })), {}
    for _, row in ipairs(diff.rows) do
      found[row.name:gsub(" %(app.lua(:%d+)%)", "%1")] = row.name ~= "main"
          and { row.self.before, row.self.after }
        or nil
    end
    return found, diff
  end

  it("is paired in a diff under another name, or after an edit", function()
    for _, new in ipairs { lua("encode", 3, 3, 77), lua("encode", 3, 3, 78), lua("encode", 3, 3) } do
      local found, diff = changes(profile_of { lua("fn", 1, 3, 77), 4 }, profile_of { new, 6 })
      assert.same({ ["encode:3"] = { 4, 6 } }, found)
      local dir <close> = support.folder()
      assert(diff:write(dir / "diff.svg"))
      assert.falsy(support.read(dir / "diff.svg"):find "encode#")
    end
  end)

  it("is not paired with its neighbour on the line, nor with one that has moved there", function()
    assert.same(
      { ["encode:3"] = { 0, 58 }, ["function:9"] = { 0, 5 }, ["function#2:9"] = { 3, 7 } },
      (changes(profile_of { lua("function", 0, 9, 2), 3 }, mixture()))
    )
    assert.same(
      { ["parse:3"] = { 4, 0 }, ["encode:3"] = { 0, 6 } },
      (changes(profile_of { lua("parse", 3, 3, 1), 4 }, profile_of { lua("encode", 3, 3, 2), 6 }))
    )
  end)

  it("is told by its line in a file of version 1, unless it fits that line", function()
    local dir <close> = support.folder()
    local old = profile_of(
      { lua("function", 0, 3), 20 },
      { lua("encode", 0, 3), 20 },
      { lua("fn", 0, 3), 17 },
      { lua("fn", 0, 3, nil, 3), 1 },
      { lua("get", 0, 8, nil, 8), 2 },
      { lua("set", 0, 8, nil, 8), 3 }
    )
    local protobuf, schema = require "prof.protobuf", require "prof.codec.pprof.schema"
    local version = protobuf.encode(schema.Profile, { version = 2 })
    local bytes = require "prof.codec.pprof.encode"(old)
    assert.equal(version, bytes:sub(-#version))
    support.write(dir / "old.pb", bytes:sub(1, -#version - 1))
    local loaded = assert(prof.load(dir / "old.pb"))
    assert.same({ ["encode:3"] = 58, ["get:8"] = 2, ["set:8"] = 3 }, selves(loaded))
    assert.same({ samples = 63, named = 63, missing_by = {} }, loaded:stats().runtime)
    assert.equal(59, selves(assert(loaded:merge(profile_of { lua("dump", 3, 3, 77), 1 })))["dump:3"])
  end)
end)

describe("the module", function()
  for vm, name in pairs { luajit = "LuaJIT", ["lua5.1"] = "Lua 5.1", ["lua5.3"] = "Lua 5.3" } do
    it("tells " .. name .. " at once how to be profiled #host", function()
      for _, module in ipairs { "prof", "prof.sampler", "prof.json", "prof.names" } do
        local code = ("package.path = 'lua/?.lua;lua/?/init.lua' print(pcall(require, %q))"):format(module)
        local said = support.must { vm, "-e", code }
        assert.matches("^false\tthe module prof is for Lua 5.4, and this is " .. name, said)
        assert.matches(("`prof record -- %s script.lua`"):format(vm), said, 1, true)
      end
    end)
  end
end)
