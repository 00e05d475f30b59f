local prof = require "prof"
local sampling = require "spec.support.sampling"
local scripts = require "spec.support.scripts"
local support = require "spec.support"

local function record(backend, given, period, count)
  given.command = { support.fixture "stacks/lockstep.c", tostring(period), tostring(count) }
  local profile = sampling.record(backend, given)
  local first, second = scripts.weight(profile, "first"), scripts.weight(profile, "second")
  return profile, first / (first + second), first + second
end

for _, backend in ipairs { "bpf", "perf", "ptrace" } do
  describe(("a program in step with the rate, with %s, #host"):format(backend), function()
    for _, case in ipairs { { 999, 1001001 }, { 4999, 200040 }, { 4999, 66680 }, { 4999, 400080 } } do
      it(("is split evenly: %d Hz, a period of %d ns"):format(case[1], case[2]), function()
        local profile, share = record(backend, { hz = case[1] }, case[2], 2500000 // case[1])
        -- Five times the error of samples taken at random, which is what a busy machine makes of them.
        assert.near(0.5, share, 2.5 / math.sqrt(profile:stats().samples))
        assert(profile.period or backend ~= "bpf")
        assert(not profile.period or profile.period * profile:stats().samples == profile:total())
      end)
    end

    for _, event in ipairs(backend ~= "ptrace" and { "page-faults", "syscalls:sys_enter_getppid" } or {}) do
      it("is split evenly: every other one of " .. event, function()
        sampling.need_root "an event of the kernel's"
        local _, share, total = record(backend, { event = event, period = 2, stacks = "user" }, 0, 100)
        assert.near(0.5, share, 0.25)
        assert.near(200, total, 6)
      end)
    end
  end)
end

describe("a profile's period", function()
  it("is given only while it is the weight of every sample", function()
    local session <close> =
      assert(prof.sampler(sampling.options("perf", { command = scripts.workload "early=60000", hz = 1000 })))
    assert(session:set { hz = 500 } and session:start())
    assert.equal(2e6, session:profile().period)
    assert(session:set { hz = 100 })
    assert.is_nil(session:cut().period)
    assert.same({ 1e7, 1e7 }, { session:cut().period, session:stats().period })
  end)
end)
