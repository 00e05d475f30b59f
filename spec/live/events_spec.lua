local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local PAGES, CALLS, BURNT_MS = 3000, 500, 300

local function workload()
  return { support.fixture "stacks/three_kinds.c", tostring(BURNT_MS), tostring(PAGES), tostring(CALLS) }
end

local function names(profile)
  local list = {}
  for at, type in ipairs(profile.types) do
    list[at] = type.name .. " " .. type.unit
  end
  return list
end

local function expect_both(profile, expect_time)
  assert.same({ "cpu-clock nanoseconds", "page-faults count" }, names(profile))
  local time, faults = profile:select "cpu-clock", profile:select "page-faults"
  expect_time(sampling.weight(time, ";compute;"), BURNT_MS, 0.15)
  -- BPF counts by CPU, so each turn that another process takes there can add or lose a part of a period.
  assert.near(PAGES, sampling.weight(faults, ";touch;"), 200 + 10 * faults:stats().lost)
  assert.is_true(sampling.weight(faults, ";compute;") < 30)
end

for _, backend in ipairs { "bpf", "perf" } do
  describe(("several events on the %s back end"):format(backend:gsub("bpf", "BPF")), function()
    local function options(given)
      given.event, given.command = given.event or { "cpu-clock", "page-faults" }, workload()
      given.hz, given.period, given.stacks = sampling.hz, given.period or 10, given.stacks or "user"
      return sampling.options(backend, given)
    end

    it("survive cuts, a merge and pprof", function()
      local expect_time = sampling.time_check()
      local session <close> = assert(prof.sampler(options {}))
      assert(session:start())
      local all = session:cut()
      repeat
        local is_over = session:wait { duration = 0.05 }
        assert(all:merge(session:cut()))
      until is_over
      expect_both(all, expect_time)
      local folder <close> = support.folder()
      assert(all:write(folder / "both.pb.gz"))
      local loaded = assert(prof.load(folder / "both.pb.gz"))
      expect_both(loaded, expect_time)
      assert.equal(10, loaded:select("page-faults").period)
      assert.equal(all:total(), session:stats().weight)
    end)

    it("stay apart through a filter in Lua and a change of rate, and each sample says its own", function()
      local seen = {}
      local function note(sample)
        seen[sample.event] = (seen[sample.event] or 0) + sample.weight
        return true
      end
      local expect_time = sampling.time_check()
      local session <close> = assert(prof.sampler(options { where = note }))
      assert(session:start())
      assert(session:set { hz = sampling.hz + 100 })
      session:wait()
      local profile = session:profile()
      expect_both(profile, expect_time)
      assert.same(
        { ["cpu-clock"] = profile:total(), ["page-faults"] = profile:select("page-faults"):total() },
        seen
      )
    end)

    it("are added up apart, or not at all", function()
      local session <close> = assert(prof.sampler(options {}))
      assert(session:start())
      local apart, together = prof.aggregate({ key = "event" }):tally(), prof.aggregate():tally()
      local complaint
      for sample in session:samples() do
        apart:add(sample)
        complaint = complaint or select(2, pcall(together.add, together, sample))
      end
      assert.equal(session:profile():select("page-faults"):total(), apart:result()["page-faults"])
      assert.matches("do not add up", complaint)
    end)

    it("lose nothing to a long period in a burst", function()
      local command = { "lua5.4", "-e", "local _ = ('x'):rep(40 << 20)" }
      local given =
        { command = command, event = "page-faults", period = 1000, buffer = 1 << 22, backend = backend }
      sampling.need(backend)
      local stats = assert(prof.record(given)):stats()
      assert.same({ 0, true }, { stats.lost, stats.taken < 30 })
    end)

    it("may be tracepoints", function()
      sampling.need_root "a tracepoint"
      local events = { "syscalls:sys_enter_getppid", "cpu-clock", "syscalls:sys_enter_getpgid" }
      local profile = assert(prof.record(options { event = events, period = 1, stacks = "kernel" }))
      assert.same({ CALLS, 2 * CALLS }, { profile:total(), profile:select(events[3]):total() })
      assert.is_true(profile:select("cpu-clock"):total() > 0)
    end)
  end)

  describe(
    ("a rate that keeps changing, on the %s back end #host"):format(backend:gsub("bpf", "BPF")),
    function()
      it("loses no CPU time", function()
        local process <close> = sampling.spawn { "sha256sum", "/dev/zero" }
        local session <close> =
          assert(prof.sampler(sampling.options(backend, { pid = process.pid, hz = 2000 })))
        local function used()
          return tonumber(prof.system.read(("/proc/%d/schedstat"):format(process.pid)):match "%d+")
        end
        assert(session:start())
        local before = used()
        -- A slow turn is shorter than its period, so a clock that began anew for it would never fire.
        for turn = 1, 600 do
          assert(session:set { hz = turn % 2 == 1 and 200 or 2000 })
          prof.system.wait(turn % 2 == 1 and 0.003 or 0.001)
        end
        assert(session:stop())
        assert.near(1, session:stats().weight / (used() - before), 0.25)
      end)
    end
  )
end

describe("-e #host", function()
  for _, flags in ipairs { "-e cpu-clock -e page-faults", "-e cpu-clock,page-faults" } do
    it("keeps each event: " .. flags, function()
      sampling.need "perf"
      local expect_time = sampling.time_check()
      local folder <close> = support.folder()
      local line = ("$prof record %s -c 10 -o both.pb.gz -- %s"):format(flags, table.concat(workload(), " "))
      local _, said = support.run_in(folder, line)
      local profile = assert(prof.load(folder / "both.pb.gz"))
      expect_both(profile, expect_time)
      local samples = profile:stats().samples + profile:select("page-faults"):stats().samples
      assert.equal(samples, tonumber((said:match("([%d,]+) samples, "):gsub(",", ""))))
    end)
  end
end)

describe("bursts of page faults at a low frequency #host #unsanitized", function()
  local BURSTS = "for _ = 1, 40 do local _ = ('x'):rep(40 << 20) collectgarbage() end"

  local function record(backend)
    sampling.need(backend)
    local folder <close> = support.folder()
    local line = '$prof record --backend %s -e page-faults -F 19 -o out.pb.gz -- lua5.4 -e "%s"'
    local _, said = support.run_in(folder, line:format(backend, BURSTS))
    return assert(prof.load(folder / "out.pb.gz")), said
  end

  it("add up on the BPF back end, and the perf back end says if they do not", function()
    local rough, said = record "perf"
    local counted = rough:stats().counted
    local ratio = rough:total() / counted
    assert.equal(ratio < 0.8 or ratio > 1.25, said:find "give a period" ~= nil, said)
    assert.near(1, record("bpf"):total() / counted, 0.5)
  end)
end)
