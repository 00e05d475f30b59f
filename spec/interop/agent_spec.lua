-- The agent against the OpenTelemetry Collector's own OTLP receiver.

local agent = require "spec.support.agent"
local cjson = require "cjson"
local profiles = require "spec.support.profiles"
local support = require "spec.support"

-- Starts a receiver, which writes a line for each sample to the file "received".
local function receive(dir)
  local address = "127.0.0.1:" .. agent.free_ports(1)
  local receiver = { support.build .. "/interop/collector", address }
  local running = agent.background(receiver, support.write(dir / "received", ""))
  agent.await("the receiver", function()
    return support.read(dir / "received"):find "ready"
  end)
  return running, address
end

describe("the OpenTelemetry Collector's receiver", function()
  it("gets the stacks, totals and labels of a real program", function()
    local dir <close> = support.folder()
    local _ <close>, address = receive(dir)
    local options = ("--push otlp --url http://%s --spool %s --metrics %s"):format(
      address,
      dir / "spool",
      dir / "health"
    )
    local command = support.fixture "agent/burn.c" .. " 20 25000 75000"
    support.must(
      ("%s agent %s -F 1000 --interval 0.5 --label zone=a -- %s"):format(support.prof, options, command)
    )

    local total, by_caller = 0, {}
    for line in support.read(dir / "received"):gmatch "\n({[^\n]*)" do
      local sample = cjson.decode(line)
      assert.same({ "samples", "count", "a" }, { sample.type, sample.unit, sample.resource.zone })
      assert.near(os.time(), sample.time, 120)
      local name = table.concat(sample.stack, ";"):match "^_start;.*;main;(%a+)"
      if name then
        assert.equal("burn", sample.resource["service.name"])
        by_caller[name] = (by_caller[name] or 0) + sample.values[1]
      end
      total = total + sample.values[1]
    end
    local health = agent.metrics(dir / "health")
    assert.equal(health.samples_total, total)
    assert.equal(health.intervals_total, health.delivered_intervals_total)
    assert.near(500, by_caller.light, 100)
    assert.near(1500, by_caller.heavy, 200)
  end)

  it("gets each measure of an interval", function()
    local dir <close> = support.folder()
    local _ <close>, address = receive(dir)
    local given = { pid = 1, push = "otlp", url = "http://" .. address, spool = dir / "spool" }
    local sink, set =
      assert(require "prof.agent.push"(require("prof.agent.settings").read(nil, given), error)),
      { zone = "a" }
    sink:put(
      profiles.measured(),
      require("prof.names").memo(function()
        return set
      end)
    )
    sink:flush()
    sink:close()
    local totals = {}
    for line in support.read(dir / "received"):gmatch "\n({[^\n]*)" do
      local sample = cjson.decode(line)
      local type = sample.type .. " " .. sample.unit
      totals[type] = (totals[type] or 0) + sample.values[1]
    end
    assert.same({ ["samples count"] = 100, ["page_faults count"] = 70 }, totals)
  end)
end)
