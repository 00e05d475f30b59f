local reading = require "prof.counters.reading"

local meta = reading.metatable {
  names = { "cycles" },
  about = { cycles = { unit = "count", scale = 1 } },
  groups = {},
  metrics = {},
}

-- Each part is: pool, PMU, count, time enabled, time running.
local function cycles(...)
  local parts = {}
  for index, part in ipairs { ... } do
    local source = { event = "cycles", id = part[1] .. part[2], pool = part[1], where = { pmu = part[2] } }
    parts[index] = { source = source, count = part[3], enabled = part[4], running = part[5] }
  end
  return reading.new(meta, { cycles = parts })
end

describe("a reading", function()
  it("scales each instance by its own times, and says so", function()
    local taken = cycles({ "a", "cpu", 100, 1000, 250 }, { "b", "cpu", 50, 1000, 1000 })
    assert.equal(450, taken.cycles)
    assert.equal("450  cycles  scaled from 62.5% of the time", tostring(taken))
  end)

  it("scales a difference by the times of its interval", function()
    local before, after = cycles { "a", "cpu", 1000, 100, 100 }, cycles { "a", "cpu", 1010, 200, 110 }
    assert.equal(100, (after - before).cycles)
    assert.equal(-100, (before - after).cycles)
    assert.equal(after.cycles, (after - before + before).cycles)
  end)

  it("keeps every digit of a count that needs no scaling", function()
    assert.equal((1 << 60) + 1, cycles({ "a", "cpu", (1 << 60) + 1, 7, 7 }).cycles)
  end)

  it("has no value for an event that never got a counter, but zero for a task that never ran", function()
    local starved = cycles { "a", "cpu", 0, 1000, 0 }
    assert.is_nil(starved.cycles)
    assert.matches("^<not counted>  cycles", tostring(starved))
    assert.equal(0, cycles({ "a", "cpu", 0, 0, 0 }).cycles)
  end)

  it("adds up the types of core that a task moves between, without taking that for multiplexing", function()
    local taken = cycles({ "a", "atom", 30, 1000, 300 }, { "a", "core", 140, 1000, 700 })
    assert.same({ 170, false }, { taken.cycles, taken:detail("cycles").scaled })
    local atom, core = table.unpack(taken:by "pmu")
    assert.same({ "atom", 30, 140 }, { atom.id, atom.reading.cycles, core.reading.cycles })
    assert.equal(170, (atom.reading + core.reading).cycles)
    local shared = cycles({ "a", "atom", 30, 2000, 300 }, { "a", "core", 140, 2000, 700 })
    assert.same({ 340, 60 }, { shared.cycles, shared:by("pmu")[1].reading.cycles })
  end)
end)

describe("a metric of the whole machine's clock", function()
  local function busy(counts)
    local layout, parts = { names = {}, about = {}, groups = {} }, {}
    layout.metrics = { require("prof").bundle.ratio("CPUs busy", "task-clock", "duration_time") }
    for name, count in pairs(counts) do
      layout.about[name] = { unit = "nanoseconds", scale = 1, has_idle = name == "task-clock" }
      parts[name] = { { source = { pool = name }, count = count, enabled = 0, running = 0 } }
    end
    return reading.new(reading.metatable(layout), parts):metrics()[1].value
  end

  it("leaves out idle time, or else has no value", function()
    assert.equal(0.5, busy { ["task-clock"] = 400, duration_time = 100, user_time = 30, system_time = 20 })
    assert.is_nil(busy { ["task-clock"] = 400, duration_time = 100 })
  end)
end)
