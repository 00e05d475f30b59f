local prof = require "prof"

local policy, system = prof.policy, prof.system

-- A model of a session on a clock of its own, in which each sample costs `price` nanoseconds.
local function model(fields)
  local session = { time = 0, elapsed = 0, cost = 0, paused = false, kept = prof.profile() }
  function session.set(self, changes)
    for name, value in pairs(changes) do
      self[name] = value
    end
    return true
  end
  function session.stats(self)
    return {
      elapsed = self.elapsed,
      cost = self.cost,
      hz = self.hz,
      period = self.period,
      paused = self.paused,
    }
  end
  function session.cut(self)
    local kept = self.kept
    self.kept = prof.profile()
    return kept
  end
  -- Returns how many seconds of them it sampled.
  function session.run(self, rule, seconds)
    local before = self.elapsed
    stub(system, "now", function()
      return self.time
    end)
    for _ = 1, seconds * 4 do
      local active = self.paused and 0 or 0.25
      self.time, self.elapsed = self.time + 0.25e9, self.elapsed + active * 1e9
      self.cost = self.cost + active * (self.hz or 1e6 / (self.period or 1)) * (self.price or 0)
      self.kept:add({ ("second %d"):format((self.time - 1) // 1e9) }, active)
      rule(self, self:stats())
    end
    system.now:revert()
    return (self.elapsed - before) / 1e9
  end
  session:set(fields)
  return session
end

describe("cpu_above, for the whole machine,", function()
  it("goes by the time that the CPUs were busy, and not by their clocks", function()
    local asked, busy = nil, 0
    stub(prof, "counters", function(given)
      asked, busy = given.events, 0
      local counters = {}
      function counters.start()
        return counters
      end
      function counters.values()
        return busy * 0.75, busy * 0.25
      end
      return counters
    end)
    finally(function()
      prof.counters:revert()
    end)
    local session, condition, verdicts =
      model { given = { all = true }, pids = {} }, policy.cpu_above(0.5), {}
    session:run(function()
      busy = busy + (#verdicts < 2 and 0.4 or 0.6) * 0.25e9
      verdicts[#verdicts + 1] = condition(session)
    end, 1)
    assert.same({ { "user_time", "system_time" }, { false, false, true, true } }, { asked, verdicts })
  end)
end)

describe("a budget", function()
  it("follows the price of a sample down and up, to no more than the chosen rate", function()
    local session, budget = model { hz = 5000, price = 10000 }, policy.budget(0.01)
    for _, case in ipairs { { 10000, 1000 }, { 100000, 100 }, { 5000, 2000 }, { 100, 5000 } } do
      session.price = case[1]
      session:run(budget, 3)
      assert.near(case[2], session.hz, case[2] * 0.11)
    end
  end)

  it("keeps within its bounds", function()
    local session, budget = model { hz = 99, price = 1e9 }, policy.budget(0.01, { min_hz = 7, max_hz = 500 })
    session:run(budget, 3)
    assert.equal(7, session.hz)
    session.price = 1
    session:run(budget, 3)
    assert.equal(500, session.hz)
  end)

  it("moves the period of an event that has no rate", function()
    local session = model { period = 10, price = 10000 }
    session:run(policy.budget(0.01), 3)
    assert.near(1000, session.period, 110)
  end)
end)

describe("a policy", function()
  local function between(from, to)
    return function(session)
      return session.time >= from * 1e9 and session.time <= to * 1e9
    end
  end

  it("keeps a duty cycle", function()
    assert.equal(5, model({ hz = 99 }):run(policy.duty(1, 3), 20))
  end)

  it("samples while a condition holds, and a while after", function()
    local session, trigger = model { hz = 99 }, policy.trigger(between(5, 7), { hold = 1 })
    session:run(trigger, 1)
    assert.near(3, session:run(trigger, 20), 0.25)
  end)

  it("raises the rate while a condition holds", function()
    local session, rates = model { hz = 9 }, {}
    local both = policy.all { policy.trigger(between(2, 3), { hz = 999, hold = 0 }), policy.duty(100, 1) }
    for second = 1, 4 do
      session:run(both, 1)
      rates[second] = session.hz
    end
    assert.same({ 9, 999, 999, 9 }, rates)
  end)

  it("hands over the last seconds, and not again until they have passed", function()
    local seen = {}
    local recorder = policy.flight {
      seconds = 2,
      when = between(10, 12.5),
      output = function(profile, count)
        seen[count] = prof.aggregate {
          key = function(stack)
            return stack[1].name
          end,
        }(profile)
      end,
    }
    model({ hz = 99 }):run(recorder, 20)
    assert.same({ { ["second 8"] = 1, ["second 9"] = 1 }, { ["second 10"] = 1, ["second 11"] = 1 } }, seen)
  end)

  it("raises on misuse, before anything is recorded", function()
    for message, misuse in pairs {
      ["'share' must be a number from"] = { policy.budget, 5 },
      ["'off' must be"] = { policy.duty, 1 },
      ["'output' must be"] = { policy.flight, { when = print } },
      ["/no/such"] = { policy.flight, { when = print, output = "/no/such/%d.svg" } },
    } do
      assert.matches(message, select(2, pcall(table.unpack(misuse))), 1, true)
    end
  end)
end)
