local prof = require "prof"
local sampling = require "spec.support.sampling"
local scripts = require "spec.support.scripts"
local support = require "spec.support"

local policy = prof.policy

describe("a session whose rate changes tenfold #host #unsanitized", function()
  for _, case in ipairs {
    { "bpf", 499, 4990 },
    { "bpf", 4990, 499 },
    { "perf", 499, 4990 },
    { "perf", 4990, 499 },
  } do
    local backend, first, second = table.unpack(case)
    it(("still adds up to the CPU time (%s, %d to %d Hz)"):format(backend, first, second), function()
      local profile = sampling.record(backend, {
        command = scripts.workload "early=1000",
        hz = first,
        buffer = prof.system.identity().uid == 0 and 1 << 26 or nil,
        tick = 0.02,
        stream = true,
        policy = function(session, stats)
          assert(session:set { hz = stats.weight > 0.5e9 and second or first })
        end,
      })
      assert.near(1e9, scripts.weight(profile, "early"), 0.1e9)
      -- Neither rate alone would give this many.
      assert.near(2745, profile:stats().samples, 1750)
    end)
  end
end)

describe("a policy, with BPF, #host #unsanitized", function()
  it("holds its cost near a budget", function()
    sampling.need "bpf"
    local function share_of(session, seconds)
      local before, process = session:stats(), prof.system.now "process"
      session:wait { duration = seconds }
      local after = session:stats()
      -- Not the session's own sum: this process's clock, and the time in the BPF program.
      local cost = prof.system.now "process" - process + after.kernel_time - before.kernel_time
      return cost / (after.elapsed - before.elapsed)
    end
    -- Deep stacks, so that the cost of ticks and of changing the rate is small beside that of the samples.
    local command = { sampling.shapes(), "deep", "60000", "500" }
    local session <close> = assert(prof.sampler { command = command, hz = 9973, stream = false, tick = 0.1 })
    assert(session:start())
    session:wait { duration = 0.3 }
    local budget = share_of(session, 0.5) / 4
    assert(session:set { policy = policy.budget(budget) })
    session:wait { duration = 0.7 }
    local share = share_of(session, 2)
    assert.is_true(share > budget / 2 and share < budget * 1.6, ("%g against %g"):format(share, budget))
  end)

  it("samples only the busy part, on a trigger", function()
    sampling.need "bpf"
    local trigger, states = policy.trigger(policy.cpu_above(0.05), { hold = 0.1 }), {}
    local profile = assert(prof.record {
      command = scripts.workload("sleep=500", "late=400", "sleep=700"),
      tick = 0.05,
      policy = function(session, stats)
        trigger(session, stats)
        local state = session:stats().paused and "paused" or "on"
        states[#states + 1] = state ~= states[#states] and state or nil
      end,
    })
    assert.matches("paused on paused$", table.concat(states, " "))
    assert.is_true(scripts.weight(profile, "late") > 0.1e9)
  end)

  it("writes the last seconds when a counter jumps", function()
    sampling.need "bpf"
    local dir <close> = support.folder()
    local when = policy.counter_above("page-faults", 5000)
    assert(prof.record {
      command = scripts.workload("early=100", "sleep=1700", "late=50", "touch=10000", "sleep=300"),
      tick = 0.05,
      policy = policy.flight { seconds = 1, when = when, output = dir / "jump-%d.folded" },
    })
    assert.same({ "jump-1.folded" }, prof.system.list(dir.path))
    local profile = assert(prof.load(dir / "jump-1.folded"))
    assert.equal(0, scripts.weight(profile, "early"))
    assert.is_true(scripts.weight(profile, "late") > 0)
  end)
end)

describe("a live aggregation #host", function()
  it("sees what the profile does, whole or by windows", function()
    local by_leaf = prof.aggregate {
      key = function(stack)
        return #stack > 0 and stack[#stack].name or "none"
      end,
    }
    local streamed <close> = assert(prof.sampler { command = scripts.workload "early=200" })
    assert(streamed:start())
    local result = by_leaf(streamed)
    assert.same(by_leaf(streamed:profile()), result)
    assert.is_true(result.hot > 0)

    local windowed <close> = assert(prof.sampler { command = scripts.workload "early=400", keep = false })
    local total, windows = 0, 0
    assert(windowed:start())
    for sums, start in prof.aggregate({}):windows(windowed, 0.1) do
      assert.near(windows * 0.1, start, 1e-9)
      total, windows = total + (sums.all or 0), windows + 1
    end
    assert.equal(windowed:stats().weight, total)
    assert.is_true(windows >= 3)
  end)
end)
