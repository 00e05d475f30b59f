-- What was released keeps working: its names, its flags and its files. docs/testing.md describes the fixtures.
local agent = require "spec.support.agent"
local cjson = require "cjson"
local files = require "prof.util.files"
local prof = require "prof"
local stored = require "spec.support.stored"
local support = require "spec.support"

local RELEASED = "spec/fixtures/released/"
local FILES = RELEASED .. "files/"

local function lines_of(path)
  local lines = {}
  for line in assert(files.read(path)):gmatch "[^\n]+" do
    lines[#lines + 1] = line
  end
  return assert(lines[1], path) and lines
end

local function read_by_release(name)
  return lines_of(("%sread/%s.txt.gz"):format(RELEASED, name))
end

describe("the release's", function()
  -- manual_spec holds the reference to the code, and its tables of options to those that are taken.
  it("functions, methods, fields, parameters and options are all in the reference", function()
    local current, missing = require("spec.support.reference").names(support.read "docs/api.md"), {}
    for _, line in ipairs(lines_of(RELEASED .. "names.txt")) do
      local name = line:match "[^\t]+"
      missing[#missing + 1] = not current[name] and name or nil
      for part in line:gmatch "\t([^\t]+)" do
        missing[#missing + 1] = not current[name .. " " .. part] and name .. " " .. part or nil
      end
    end
    assert.same({}, missing)
  end)

  it("functions can be reached as they were spelled", function()
    for _, line in ipairs(lines_of(RELEASED .. "names.txt")) do
      local module, path = line:match "^(%l+)([%w_.]*)%f[\t\0]"
      local value = module and require(module == "prof" and module or "prof." .. module)
      for name in (path or ""):gmatch "[%w_]+" do
        value = assert(value[name], line)
      end
    end
    assert.is_function(require("prof.symbolizer").advice)
  end)

  for _, line in ipairs(lines_of(RELEASED .. "flags.txt")) do
    local name = line:match "%S+"
    it("flags and their choices are taken by prof " .. name, function()
      -- Flags that rule each other out are neighbours, so each run takes every fourth.
      local runs, count = { {}, {}, {}, {} }, 0
      for flag in line:gmatch " (%S+)" do
        table.insert(runs[count % 4 + 1], flag)
        count = count + 1
      end
      -- The arguments are read in order, so the help is reached only past all of them.
      for i, flags in ipairs(runs) do
        local command = ("%s %s %s "):format(support.prof, name, table.concat(flags, " "))
        assert.matches("^Usage: prof " .. name, support.must(command .. (i == 1 and "-h" or "--help")))
      end
      assert.equal(2, (select(3, support.run { support.prof, name, "--unheard-of", "--help" })))
    end)
  end

  it("--version is taken", function()
    assert.equal("prof " .. prof.version .. "\n", (support.must { support.prof, "--version" }))
  end)
end)

describe("a file that the release wrote", function()
  -- Statistics may be added, and a folded line's first field also gives labels. Nothing else may differ.
  local function expect_read(name, profile)
    local wanted, known, found = read_by_release(name), {}, {}
    for _, line in ipairs(wanted) do
      known[line:match "%S+"] = true
    end
    for _, line in ipairs(stored.profile_lines(profile)) do
      line = name == "folded" and line:gsub('{comm="lua5.4" first_field="lua5.4"}', "{}") or line
      found[#found + 1] = (known[line:match "%S+"] or not line:find "^stats%.") and line or nil
    end
    for i = 1, math.max(#wanted, #found) do
      assert.equal(wanted[i], found[i])
    end
  end

  local paths = { folded = "lua.folded", speedscope = "cpu.speedscope.json.gz" }
  for name in ("cpu perf no-symbols lua labels wall offcpu latency alloc unfreed faults"):gmatch "%S+" do
    paths[name] = name .. ".pb.gz"
  end
  for name, path in pairs(paths) do
    it("is read as the release read it: " .. path, function()
      expect_read(name, assert(prof.load(FILES .. path)))
    end)

    if path:find "%.pb%.gz$" then
      it("loses nothing when it is written again: " .. path, function()
        local dir <close> = support.folder()
        assert(assert(prof.load(FILES .. path)):write(dir / path))
        expect_read(name, assert(prof.load(dir / path)))
      end)
    end
  end

  -- `new`, less the fields that `old` lacks.
  local function known_part(old, new)
    if type(old) ~= "table" or type(new) ~= "table" then
      return new
    end
    local part = {}
    for key, value in pairs(new) do
      if old[key] ~= nil or math.type(key) then
        part[key] = known_part(old[key], value)
      end
    end
    return part
  end

  -- Prof has no reader of JSON lines, so what must last is each field that their readers have been given.
  for _, name in ipairs { "cpu", "labels", "wall" } do
    it("gives the JSON lines that it gave: " .. name, function()
      local dir <close> = support.folder()
      support.must { support.prof, "convert", FILES .. name .. ".pb.gz", "-o", dir / "out.jsonl" }
      local old, new = lines_of(FILES .. name .. ".jsonl.gz"), lines_of(dir / "out.jsonl")
      assert.equal(#old, #new)
      for i, line in ipairs(old) do
        assert.same(cjson.decode(line), known_part(cjson.decode(line), cjson.decode(new[i])))
      end
    end)
  end

  it("is merged with the rest of an agent's folder, and found by its time", function()
    local dir <close> = support.folder()
    support.must { support.prof, "convert", FILES .. "kept", "-o", dir / "all.pb.gz" }
    expect_read("kept", assert(prof.load(dir / "all.pb.gz")))
    local list = assert(require("prof.agent.archive").list(FILES .. "kept"))
    assert.equal(3, #list)
    for _, file in ipairs(list) do
      assert.near(assert(prof.load(file.path)).start_time / 1e9, file.time, 0.001)
    end
  end)

  it("is sent from the spool, whose counts carry over #host", function()
    local dir <close> = support.folder()
    local server <close> = agent.server(dir, { "200" })
    local protobuf, REQUEST = require "prof.protobuf", { { 1, "series", "bytes", repeated = true } }
    support.must { "cp", "-r", FILES .. "spool", dir / "spool" }
    support.must { "chmod", "700", dir / "spool" }
    local given = { push = "pyroscope", url = server.url, spool = dir / "spool", max_age = "36500d" }
    given.command = { "true" }
    local sink = assert(require "prof.agent.push"(require("prof.agent.settings").read(nil, given), error))
    local found, spooled, sent = {}, {}, {}
    for _, item in ipairs(sink.spool.queue) do
      for _, body in ipairs(sink.spool:read(item)) do
        found[#found + 1] = ("request %d %08x"):format(#body, (require("zlib").crc32()(body)))
        -- Each series now goes in a request of its own.
        for _, series in ipairs(protobuf.decode(REQUEST, body).series) do
          spooled[#spooled + 1] = protobuf.encode(REQUEST, { series = { series } })
        end
      end
    end
    agent.await("the sending", function()
      return sink:work(0.05) == math.huge
    end)
    local outcomes = sink:health().outcomes
    sink:close()
    for i, request in ipairs(server.requests()) do
      sent[i] = request.body
    end
    table.sort(spooled)
    table.sort(sent)
    assert.same(spooled, sent)
    assert.equal(#found, outcomes.sent)
    found[#found + 1] = "outcome spool_full " .. outcomes.spool_full
    assert.same(read_by_release "spool", found)
  end)
end)
