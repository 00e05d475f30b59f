-- A target must not notice that it is stopped.
local ordinary = require "spec.support.ordinary"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local SIGKILL, SIGCONT, SIGSTOP = 9, 18, 19
local HZ = support.guest and 499 or 4999

local function fewer(count)
  return support.guest and count // 10 or count
end

local function state_of(pid)
  return support.read(("/proc/%d/stat"):format(pid)):match "%) (%S)"
end

local function is_traced(pid)
  return not support.read(("/proc/%d/status"):format(pid)):find "TracerPid:%s*0\n"
end

-- Returns how often the fixture saw something amiss, and the last statistics. Stops are rare in a slow guest, so it
-- runs until there have been enough.
local function watch(words)
  local line = ("record --backend ptrace -F %d -- %s %s"):format(HZ, ordinary.watchful(), words)
  local faults, stops = 0, 0
  for _ = 1, 30 do
    local stats, _, out = ordinary.record("", line)
    faults, stops = faults + tonumber(out:match "^%d+"), stops + stats.stops
    if stops >= 15 then
      return faults, stats
    end
  end
  error "it was hardly stopped"
end

describe("a target of prof.dump #host", function()
  for _, words in ipairs { "epoll 3000 4", "signals 50000", "pipe 300", "children 300" } do
    it("notices nothing: " .. words, function()
      sampling.need "ptrace"
      local folder <close> = support.folder()
      local dumps, line = 0, ("exec %s %s > %s"):format(ordinary.watchful(), words, folder / "out")
      repeat
        local process <close> = sampling.spawn { "sh", "-c", line }
        repeat
          local profile = prof.dump { pid = process.pid, symbols = false }
          dumps = dumps + (profile and profile:stats().stops or 0)
        until process.child:wait()
        assert.matches("^0%s", support.read(folder / "out"))
      until dumps >= 10
    end)
  end
end)

describe("a target of ptrace", function()
  for _, call in ipairs { "epoll", "poll", "nanosleep", "sigtimedwait", "socket" } do
    it("has no wait interrupted: " .. call, function()
      local threads = (support.guest and 2 or 8) * (call == "socket" and 6 or 1)
      assert.equal(0, (watch(("%s %d %d"):format(call, fewer(10000), threads))))
    end)
  end

  it("has each wait interrupted that a signal of its own should end", function()
    assert.equal(0, (watch("interrupted " .. fewer(5000))))
  end)

  it("handles no signal outside the wait that lets it in", function()
    assert.equal(0, (watch("masked " .. (support.guest and 5000 or 1000))))
  end)

  it("gets each signal once, as it was sent", function()
    assert.equal(0, (watch("signals " .. fewer(100000))))
  end)

  it("hears of its children's stops and exits, and of no others", function()
    assert.equal(0, (watch("children " .. fewer(1000))))
  end)

  it("reads all the zeros and random bytes that it asks for", function()
    assert.same({ 0, 0 }, { watch("zeros " .. fewer(5000)), (watch("random " .. fewer(1000))) })
  end)

  it("writes all that it means to into a pipe, in order", function()
    local faults, stats = watch("pipe " .. fewer(1000))
    assert.same({ 0, 0 }, { faults, stats.cut_short })
  end)

  it("has few of its large writes to a socket cut short in a container, and each is told of #host", function()
    local line = ("record -F %d -- %s stream 1000"):format(HZ, ordinary.watchful())
    local stats, said, out = ordinary.record(ordinary.contained(), line)
    assert.matches("^" .. stats.cut_short .. " faults", out)
    assert.is_true(stats.cut_short < 100)
    assert.equal(stats.cut_short > 0, said:find "large transfers early" ~= nil)
  end)

  it("may trace itself, as LeakSanitizer does #host #unsanitized", function()
    local program = support.fixture("stops/sleeper.c", "gcc -O2 -fsanitize=leak")
    local line = "record --backend ptrace -F %d -- sh -c 'for i in $(seq 200); do %s 0 || echo; done'"
    local stats, _, failures = ordinary.record("", line:format(HZ, program))
    -- No check can be one step with the stop, so a few in 10,000 fail on a busy machine. With none, 1 in 20 do.
    assert.is_true(stats.stops > 0 and #failures <= 2, #failures)
  end)

  it("gets the privileges of a setuid program that it starts #unsanitized", function()
    sampling.need_root "making a setuid program"
    sampling.need "ptrace"
    local folder <close> = support.folder()
    support.must { "install", "-m", "4755", "-o", "1", ordinary.watchful(), folder / "setuid" }
    if select(3, support.run { folder / "setuid", "privileged", "word" }) ~= 0 then
      return pending "setuid has no effect here"
    end
    local line = ("record --backend ptrace -F %d -- %s setuid %d"):format(
      HZ,
      ordinary.watchful(),
      fewer(1000)
    )
    local _, _, out =
      ordinary.record(("SETUID_COPY=%s %s"):format(folder / "setuid", ordinary.powerless), line)
    assert.matches("^0 faults", out)
  end)

  it("is never stopped while it sleeps, or while it is stopped already", function()
    local sleeper <close> = sampling.spawn { "sleep", "600" }
    local stopped <close> = sampling.running { sampling.shapes(), "plain", "60000" }
    stopped.child:kill(SIGSTOP)
    sampling.await(function()
      return state_of(stopped.pid) == "T"
        and support.read(("/proc/%d/wchan"):format(sleeper.pid)):find "sleep"
    end, "both to rest")
    local given = { pid = { sleeper.pid, stopped.pid }, wall = true, duration = 0.3 }
    local profile = sampling.record("ptrace", given)
    assert.same({ 0, "T" }, { profile:stats().stops, state_of(stopped.pid) })
    assert.is_true(sampling.weight(profile, "nanosleep;$", { state = "S" }) > 0)
    assert.is_true(sampling.weight(profile, "", { state = "T" }) > 0)
  end)

  describe("goes on #host #unsanitized", function()
    local function start_prof(folder, target)
      sampling.need "ptrace"
      local words =
        { "setsid", support.prof, "record", "--backend", "ptrace", "-F", "20000", "-p", tostring(target.pid) }
      local recorder = sampling.spawn(table.move({ "-o", folder / "p.folded" }, 1, 2, #words + 1, words))
      local deadline = prof.system.now() + 60e9
      repeat
        assert(prof.system.now() < deadline, "it was never traced")
      until is_traced(target.pid)
      return recorder
    end

    it("when prof is killed at any moment", function()
      local folder <close> = support.folder()
      local target <close> = sampling.running { ordinary.watchful(), "signals", "2000000000" }
      for _ = 1, tonumber(os.getenv "PROF_ROUNDS") or 20 do
        local recorder <close> = start_prof(folder, target)
        prof.system.wait(math.random() / 100)
        recorder.child:kill(SIGKILL)
        recorder.child:wait(true)
        assert.is_false(is_traced(target.pid))
        assert.matches("[RSD]", state_of(target.pid))
      end
    end)

    it("when prof is stopped while it holds it", function()
      local folder <close> = support.folder()
      local target <close> = sampling.running { ordinary.watchful(), "signals", "2000000000" }
      local recorder <close> = start_prof(folder, target)
      sampling.await(function()
        recorder.child:kill(SIGCONT)
        prof.system.wait(0.002)
        recorder.child:kill(SIGSTOP)
        prof.system.wait(0.01)
        return state_of(recorder.pid) == "T" and state_of(target.pid) == "t"
      end, "prof to be stopped with its target")
      sampling.await(function()
        return state_of(target.pid) == "R"
      end, "the target to run")
    end)
  end)
end)

describe("a host of the ptrace back end #unsanitized", function()
  it("waits for its own children as ever, while they are sampled", function()
    local command = ("exec %s plain %s"):format(sampling.shapes(), sampling.ms(support.guest and 800 or 100))
    local profile, ok, how, status = sampling.record("ptrace", {}, os.execute, command)
    assert.same({ true, "exit", 0 }, { ok, how, status })
    if (tonumber((prof.system.read "/proc/sys/kernel/yama/ptrace_scope")) or 0) == 0 or ordinary.is_root then
      sampling.expect(profile, ";inner;", ";main;plain;inner;")
    end
  end)
end)
