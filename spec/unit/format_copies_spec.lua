-- The bundled formats and exporters are examples to copy: each must work under another name, from a user's folder.
local perf_data = require "spec.support.perf_data"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local support = require "spec.support"

-- What only other tools write.
local INPUTS = {
  perf = "app 7/7 [001] 5.1: 9 cycles:\n\t 10 _Z1fv+0x1 (/app)\n\t 20 main+0x2 (/app)\n\n",
  bpftrace = "@[\n    f+1\n    main+2\n, app]: 7\n",
  ["perf-data"] = perf_data.file(perf_data.example()),
  cpuprofile = '{"nodes":[{"id":1,"callFrame":{"functionName":"main"}}],'
    .. '"startTime":0,"endTime":9,"samples":[1],"timeDeltas":[1]}',
}

local function each_script(kind)
  local names = {}
  for _, file in ipairs(prof.system.list("lua/prof/" .. kind)) do
    names[#names + 1] = file ~= "init.lua" and file:match "^(.*)%.lua$" or nil
  end
  return ipairs(names)
end

-- Returns a function that runs the command with that folder as the user's.
local function install(dir, kind, name, text)
  support.must { "mkdir", dir / kind }
  support.write(dir / ("%s/my-%s.lua"):format(kind, name), text)
  assert(profiles.measured():write(dir / "in.pb.gz"))
  return function(line)
    local out, err, status = support.run_in(dir, "PROF_PATH=$PWD $prof " .. line)
    assert(status == 0 and #out > 0, err)
    return out
  end
end

describe("a copy in a user's folder #host", function()
  for _, name in each_script "format" do
    it("writes and reads the same bytes, of the format " .. name, function()
      local dir <close> = support.folder()
      local text, renamed =
        support.read(("lua/prof/format/%s.lua"):format(name)):gsub('(register {%s+name = ")', "%1my-")
      assert.equal(1, renamed)
      local run = install(dir, "format", name, text)
      local written = INPUTS[name]
      if prof.format.find(name, "write") then
        written = run("convert in.pb.gz -o - --format " .. name)
        assert.equal(written, run("convert in.pb.gz -o - --format my-" .. name))
      end
      if prof.format.find(name, "read") then
        support.write(dir / "written", written)
        local line = "convert written -o - --format pprof --from "
        assert.equal(run(line .. name), run(line .. "my-" .. name))
        assert.matches("main", run("convert written -o - --from my-" .. name))
      end
    end)
  end

  -- An interval of the agent's, from its settings to its spool.
  local SPOOL = [[
    local agent = require "prof.agent.settings"
    local settings = agent.read(nil, { pid = 1, push = arg[1], url = "http://127.0.0.1:1", spool = arg[1] })
    local sink, set = assert(require "prof.agent.push"(settings, error)), { service_name = "app" }
    sink:put(assert(require("prof").load "in.pb.gz"), setmetatable({}, { __index = function() return set end }))
    io.write(settings.url, table.concat(settings.exporter.headers), table.concat(sink.spool:read(sink.spool.queue[1])))
  ]]

  it("works, of the manual's exporter", function()
    local dir <close> = support.folder()
    local text = support.read("docs/extending.md"):match "export/totals.lua <<'END'\n(.-)\nEND\n"
    local run = install(dir, "export", "totals", text)
    support.write(dir / "spool.lua", SPOOL)
    assert.matches(
      '"measure":"cpu","total":100000000}.*"measure":"page_faults","total":70}',
      run "spool.lua my-totals"
    )
  end)

  for _, name in each_script "export" do
    it("makes the same requests, of the exporter " .. name, function()
      local dir <close> = support.folder()
      local run = install(dir, "export", name, support.read(("lua/prof/export/%s.lua"):format(name)))
      support.write(dir / "spool.lua", SPOOL)
      assert.equal(run("spool.lua " .. name), run("spool.lua my-" .. name))
    end)
  end
end)
