local prof = require "prof"
local sampling = require "spec.support.sampling"
local scripts = require "spec.support.scripts"
local support = require "spec.support"

local f = prof.filter

describe("blocked time, with BPF,", function()
  it("is weighted by its length, not by the number of waits", function()
    sampling.need "bpf"
    local dir <close> = support.folder()
    local out = scripts.run("offcpu -o " .. dir / "off.pb.gz", "sleeps")
    local profile = assert(prof.load(dir / "off.pb.gz"))
    local long, short = out:match "rare_long (%d+)\nfrequent_short (%d+)"
    -- About 75%, in a quarter of the calls. The workload's own clock allows for a busy machine.
    assert.near(
      long / (long + short),
      scripts.weight(profile, "rare_long") / scripts.weight(profile, "nap"),
      0.03
    )
    assert.near(long + short, scripts.weight(profile, "nap"), (long + short) * 0.1)
    assert.equal(
      scripts.weight(profile, "nap"),
      profile:filter(f.func "nap" & f.state "S" & f.func "main"):total()
    )
  end)

  it("is state R from the wake-up on, as in the scheduler's own account #host", function()
    sampling.need "bpf"
    local dir <close> = support.folder()
    local crowded = support.fixture("scripts/crowded.c", "gcc -O2 -pthread")
    local out = support.must { support.prof, "wall", "-o", dir / "wall.pb.gz", "--", crowded }
    local pid, waited = out:match "(%d+) (%d+)"
    if waited == "0" then
      return pending "this kernel keeps no schedstat"
    end
    local workers = assert(prof.load(dir / "wall.pb.gz")):filter(~f.tid(tonumber(pid)))
    assert.near(1, workers:filter(f.state "R"):total() / tonumber(waited), 0.1)
  end)

  it("covers a thread that was blocked before the start and still is at the end", function()
    sampling.need "bpf"
    local process <close> = scripts.launch(scripts.workload("pid", "sleep=60000"))
    sampling.await(function()
      return prof.system.read(("/proc/%d/stat"):format(process.pid)):find "%) S"
    end, "the workload to sleep")
    local profile = assert(prof.record { pid = process.pid, offcpu = true, duration = 1 })
    local whole = profile:filter(f.func "nap" & f.func "main" & f.status "complete")
    assert.near(profile.duration, whole:total(), profile.duration * 0.2)
  end)

  it("is split between cuts, with none of it lost or counted twice #host", function()
    sampling.need "bpf"
    local session <close> =
      assert(prof.sampler { command = scripts.workload("early=1", "sleep=900"), offcpu = true })
    local began = prof.system.now()
    assert(session:start())
    local parts = {}
    repeat
      local is_over = session:wait { duration = 0.2 }
      parts[#parts + 1] = scripts.weight(session:cut(), "nap")
    until is_over
    local total = 0
    for _, part in ipairs(parts) do
      total = total + part
    end
    assert.is_true(math.max(table.unpack(parts)) < total)
    assert.is_true(total > 0.89e9 and total < prof.system.now() - began, total)
  end)

  it("adds up with CPU time to wall time #host", function()
    sampling.need "bpf"
    local profile = assert(prof.record { command = scripts.workload("early=300", "sleep=600"), wall = true })
    local running = profile:filter(f.func "early" & ~f.label "state"):total()
    assert.near(0.3e9, running, 0.09e9)
    local asleep = profile:filter(f.func "nap" & f.state "S"):total()
    assert.is_true(asleep >= 0.59e9 and asleep <= 0.75e9, asleep)
    assert.is_true(profile:total() < profile.duration * 1.1)
  end)
end)

describe("the span of a wait, with BPF,", function()
  local MS = 1000000

  -- The seconds from a profile's start to its sleep. On a slow machine the loader may wait longer than that lasts.
  local function sleep_starts(profile)
    local start, most = nil, 0
    for time, stack, weight in profile:samples() do
      if weight > most and sampling.path(stack):find ";nap;" then
        start, most = time, weight
      end
    end
    return (start - profile:time_range()) / 1e9
  end

  local function sleeper()
    local process = scripts.launch(scripts.workload("pid", "sleep=60000"))
    sampling.await(function()
      return prof.system.read(("/proc/%d/stat"):format(process.pid)):find "%) S"
    end, "the workload to sleep")
    return process
  end

  for name, given in pairs {
    offcpu = { offcpu = true },
    wall = { wall = true },
    ["a filter in Lua"] = { offcpu = true, where = f.func "nap" },
    ["a timed call"] = { probes = { { name = "nap", returns = true } } },
  } do
    it("is in a timeline that covers the run, for " .. name, function()
      sampling.need "bpf"
      given.command, given.timeline = scripts.workload("early=50", "sleep=400", "early=200"), true
      local profile = assert(prof.record(given))
      local start, first, last = sleep_starts(profile), profile:time_range()
      assert.near(100 * MS, profile:between(start + 0.2, start + 0.3):total(), 1)
      assert.is_true(start > 0.04 and last - first > start * 1e9 + 590 * MS)
      assert.near(profile.duration, last - first, profile.duration / 100)
      for _, _, weight, labels, _, duration in profile:samples() do
        assert.equal((labels.state or labels.probe) and weight, duration)
      end
    end)
  end

  it("fills each live window while it goes on", function()
    sampling.need "bpf"
    local process <close> = sleeper()
    local session <close> = assert(prof.sampler { pid = process.pid, offcpu = true })
    local seen = {}
    assert(session:start())
    for sums in prof.aggregate({}):windows(session, 0.1, { duration = 0.5 }) do
      seen[#seen + 1] = sums.all or 0
    end
    -- The first also has the moments from the session's start.
    assert.same({ 100 * MS, 100 * MS, 100 * MS, 100 * MS }, table.move(seen, 2, #seen, 1, {}))
  end)

  it("is cut to a flight recorder's last seconds", function()
    sampling.need "bpf"
    local process <close> = sleeper()
    local recorder = prof.policy.flight { seconds = 0.1 }
    local session <close> = assert(prof.sampler { pid = process.pid, offcpu = true, timeline = true })
    assert(session:start())
    session:wait { duration = 0.5 }
    assert(session:stop())
    local profile = recorder:profile(session)
    assert.near(100 * MS, profile:total(), 5 * MS)
    assert.near(100 * MS, profile.duration, 1)
  end)
end)

describe("an event sampled by period, with BPF,", function()
  it("weighs a tracepoint's stacks by their hits", function()
    sampling.need "bpf"
    local command = scripts.workload "getppid=5000"
    local profile =
      assert(prof.record { command = command, event = "syscalls:sys_enter_getppid", period = 10 })
    -- Each CPU counts on its own, and may be left with less than a period.
    assert.near(5000, profile:filter(f.func "ask_parent" & f.func "main"):total(), 100)
    assert.equal(profile:total(), profile:stats().samples * 10)
  end)
end)
