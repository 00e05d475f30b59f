local prof = require "prof"
local sampling = require "spec.support.sampling"

local function start(given)
  given.self = true
  local session = assert(prof.sampler(sampling.options("perf", given)))
  assert(session:start())
  return session
end

-- A sample of work that begins after the call.
local function next_sample(session)
  local began = prof.system.now()
  while true do
    for _ = 1, 100000 do
    end
    for _, sample in ipairs((session:poll())) do
      if sample.time > began then
        return sample
      end
    end
  end
end

describe("scopes of labels", function()
  it("may be closed in any order, and twice", function()
    local session <close> = start {}
    local function now()
      local labels = next_sample(session).labels
      return { labels.a, labels.b, labels.both }
    end
    local a, b = session:label { a = 1, both = "a" }, session:label { b = 2, both = "b" }
    assert.same({ 1, 2, "b" }, now())
    a.close()
    assert.same({ nil, 2, "b" }, now())
    b.close()
    assert.same({}, now())
    local _ <close> = session:label { a = 3 }
    b.close()
    assert.same({ 3 }, now())
  end)

  it("hold no memory once closed, and their samples keep their labels", function()
    local session <close> = start { stream = false }
    local function memory()
      collectgarbage()
      return collectgarbage "count" * 1024
    end
    local before, count = memory(), require("spec.support").guest and 5000 or 50000
    local function samples()
      session:flush()
      return session:stats().samples
    end
    -- Until it is sampled, since a guest may drop all the ticks of a short while.
    local function labelled_work(i)
      local enough = i % 1000 == 0 and samples() + 2
      while enough and samples() < enough do
        for _ = 1, 100000 do
        end
      end
    end
    for i = 1, count do
      local _ <close> = session:label { request = i }
      labelled_work(i)
    end
    assert(session:stop())
    -- A set of labels takes some 200 bytes, and those that were sampled have to stay.
    assert.is_true(memory() - before < 400e3 + 400 * session:stats().samples)
    local early = 0
    for _, _, labels in session:profile():stacks() do
      early = early
        + (labels.request and labels.request % 1000 == 0 and labels.request < count / 2 and 1 or 0)
    end
    assert.is_true(early > 0)
  end)

  it("do not hide a sample's own fields, and are not hidden by them", function()
    local session <close> = start {
      where = function()
        return true
      end,
    }
    local _ <close> = session:label { status = 404, probe = "p", labels = "l", mode = "m", weight = "w" }
    local sample = next_sample(session)
    local labels = sample.labels
    assert.same(
      { 404, "p", "l", "m", "w" },
      { labels["user.status"], labels.probe, labels.labels, labels.mode, labels.weight }
    )
    assert.same(
      { labels.status, "string", "number" },
      { sample.status, type(sample.status), type(sample.weight) }
    )
    assert.is_true(sample.probe == nil and sample.mode ~= "m")
    assert.is_true(session:profile():filter(prof.filter.label("user.status", 404)):total() > 0)
  end)
end)
