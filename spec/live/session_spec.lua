local prof = require "prof"
local sampling = require "spec.support.sampling"
local scripts = require "spec.support.scripts"
local support = require "spec.support"

local ms, weight = sampling.ms, sampling.weight

local function balances(stats)
  assert.equal(stats.taken, stats.samples + stats.filtered + stats.lost)
end

describe("a sampler's options", function()
  local function complaint(given)
    local ok, message = pcall(prof.sampler, given)
    assert.is_false(ok)
    return message
  end

  it("are checked before a command is launched", function()
    local folder <close> = support.folder()
    local command = { "touch", folder / "ran" }
    assert.matches("unknown option 'hertz'", complaint { command = command, hertz = 9 })
    assert.matches(
      "unknown option 'bufer' (did you mean 'buffer'?)",
      complaint { command = command, bufer = 9 },
      1,
      true
    )
    assert.matches("'buffer' must be a power of two", complaint { command = command, buffer = 100000 })
    assert.matches("'hz' must be a number from 1", complaint { command = command, hz = 0 })
    assert.matches("not both", complaint { command = command, hz = 9, period = 90000 })
    assert.matches("exactly one target.*not command and pid", complaint { command = command, pid = 1 })
    assert.matches("exactly one target", complaint {})
    assert.matches("'command' must be a list of strings", complaint { command = "ls -l" })
    assert.matches("'pid' must be a positive integer", complaint { pid = { 1, -2 } })
    assert.is_nil(io.open(folder / "ran"))
  end)

  it("give the system's failures as results #host", function()
    sampling.need "perf"
    assert.same(
      { nil, "there is no process 2147483647", prof.system.errno.ESRCH },
      { prof.sampler { pid = 2147483647, quiet = true } }
    )
    assert.same(
      { nil, "cannot run no-such-program: command not found", prof.system.errno.ENOENT },
      { prof.record { command = { "no-such-program" } } }
    )
    assert.same(
      { nil, "cannot run /dev/null: Permission denied", prof.system.errno.EACCES },
      { prof.record { command = { "/dev/null" }, quiet = true } }
    )
    assert.matches(
      "did you mean 'page%-faults'",
      select(2, prof.sampler { self = true, event = "page-fault" })
    )
    assert.matches("no cgroup", select(2, prof.sampler { cgroup = "/no/such", quiet = true }))
  end)
end)

for _, backend in ipairs { "bpf", "perf", "ptrace" } do
  describe("a session on the " .. backend:gsub("bpf", "BPF") .. " back end", function()
    local function start(samples, given)
      given = given or {}
      given.command = given.command or { sampling.lives(), "work", ms(samples) }
      local session = assert(prof.sampler(sampling.options(backend, given)))
      assert(session:start())
      return session
    end

    it("yields each sample once, and ends when the target does", function()
      local began, kept, total = prof.system.now(), {}, 0
      -- On crowded CPUs a tracer can wait out all of a short program.
      local session <close> = start(backend == "ptrace" and not support.guest and 600 or 100)
      for sample in session:samples() do
        kept[#kept + 1], total = sample, total + sample.weight
      end
      assert(session:stop())
      local profile = session:profile()
      assert.same({ #kept, total, 0 }, { profile:stats().samples, profile:total(), profile.exit_status })
      balances(profile:stats())
      local pid = session.pids[1]
      session:close()
      collectgarbage()
      local sample, fields = nil, {}
      for _, each in ipairs(kept) do
        sample = sample or sampling.path(each.stack):find ";spin;" and each
      end
      for name, value in pairs(sample) do
        fields[name] = value
      end
      assert.same({ pid, pid, "lives", "complete" }, { fields.pid, fields.tid, fields.comm, fields.status })
      assert.is_true(sample.time > began and sample.time < prof.system.now() and sample.cpu >= 0)
      assert.matches(";main;worker;", sampling.path(sample.stack))
    end)

    it("ends samples at the duration, and loses none when a loop is left early #host", function()
      local session <close> = start(1000000)
      local count = 0
      for _ = 1, 5 do
        for _ in session:samples() do -- luacheck: ignore 512
          count = count + 1
          break
        end
      end
      for _ in session:samples { duration = 0.2 } do
        count = count + 1
      end
      assert(session:stop())
      assert.equal(session:stats().samples, count + #session:poll())
      assert.equal(0, session:finish())
    end)

    it("serves an event loop through its descriptor #host", function()
      local session <close> = start(1000000)
      local count, is_over, is_killed = 0, false, false
      while not is_over do
        assert.equal(session:fd(), prof.system.wait(60, session:fd()))
        local samples
        samples, is_over = session:poll()
        count = count + #samples
        if count > 20 and not is_killed then
          is_killed = support.must { "kill", tostring(session.pids[1]) }
        end
      end
      assert.is_true(count > 20)
      assert.equal(session:stats().samples, count)
    end)

    it("cuts with no gap and no overlap #host", function()
      local session <close> = start(1000000, { stream = false })
      local total, samples = 0, 0
      local function cut()
        local part = session:cut()
        total, samples = total + part:total(), samples + part:stats().samples
        assert.equal(part:stats().samples, select(2, weight(part, "")))
        return part:total() > 0
      end
      for _ = 1, 10 do
        sampling.await(cut, "samples")
      end
      assert(session:stop())
      cut()
      assert.same({ session:stats().weight, session:stats().samples }, { total, samples })
    end)

    it("takes no samples while it is stopped, and starts again #host", function()
      local session <close> = start(1000000)
      session:wait { duration = 0.1 }
      assert(session:stop())
      prof.system.wait(0.05)
      local before = session:profile():stats().samples
      prof.system.wait(0.1)
      assert.equal(before, session:profile():stats().samples)
      assert(session:start())
      sampling.await(function()
        return session:stats().samples > before
      end, "more samples")
    end)

    if backend ~= "ptrace" then
      it("weighs page faults one by one", function()
        local profile = sampling.record(
          backend,
          { command = scripts.workload "touch=1000", event = "page-faults", period = 1 }
        )
        local stats = profile:stats()
        assert.same({ "count", stats.samples }, { profile.unit, profile:total() })
        assert.is_true(stats.samples + stats.lost >= 1000)
        balances(stats)
      end)
    end

    it("accounts for every sample with a tiny ring and a script that sleeps #host", function()
      local command = { sampling.shapes(), "deep", "400", "900" }
      local queue = backend == "ptrace" and 5 or 100 -- which has no ring, and lowers a rate that it cannot keep
      local session <close> = start(0, { command = command, hz = 20000, buffer = 65536, queue = queue })
      local delivered, gaps = 0, 0
      for sample in session:samples() do
        delivered, gaps = delivered + 1, gaps + (sample.gap or 0)
        prof.system.wait(delivered % queue == 0 and 0.05 or 0)
      end
      assert(session:stop())
      local stats = session:stats()
      balances(stats)
      assert.equal(stats.samples - stats.unqueued, delivered + #session:poll())
      assert.is_true(stats.lost > 0 and gaps > 0 and gaps <= stats.lost + stats.unqueued)
    end)

    it("follows a storm of threads, processes and libraries #host", function()
      local library = support.fixture("stacks/plugin.c", "gcc -O2 -shared -fPIC")
      local script = "$0 threads 0 3000 & $0 children 0 300 & $0 plugins 0 8000 $1; wait"
      local profile =
        sampling.record(backend, { command = { "sh", "-c", script, sampling.lives(), library } })
      balances(profile:stats())
      assert.equal(0, profile.exit_status)
      sampling.expect(profile, ";plugins;", "^;_start;[^;]*;[^;]*;main;plugins;", 0.05)
    end)

    it("raises on misuse, and closes twice #host", function()
      local session <close> = start(1000000)
      assert.error_matches(function()
        session:start()
      end, "sampler:start: the sampler is already running")
      assert.matches("running", tostring(session))
      local next_sample = session:samples()
      session:close()
      session:close()
      assert.is_nil(next_sample())
      assert.is_nil(prof.system.read(("/proc/%d/comm"):format(session.pids[1])))
      for _, method in ipairs {
        "start",
        "stop",
        "samples",
        "poll",
        "fd",
        "profile",
        "stats",
        "cut",
        "wait",
        "finish",
      } do
        assert.error_matches(function()
          session[method](session)
        end, "the sampler is closed")
      end
    end)

    it(
      "survives being closed from its own callbacks, abandoned in a coroutine, or collected #host",
      function()
        for _, name in ipairs { "policy", "where" } do
          local session
          local function close()
            session:close()
          end
          session = start(1000000, { [name] = close, tick = 0.01 })
          pcall(session.wait, session, { duration = 60 })
          assert.matches("closed", tostring(session))
        end
        local watched, pid = setmetatable({}, { __mode = "k" }), nil
        coroutine.wrap(function()
          local session = start(1000000)
          watched[session], pid = true, session.pids[1]
          for _ in session:samples() do
            coroutine.yield()
          end
        end)()
        for _ = 1, 3 do
          collectgarbage()
        end
        assert.is_nil(next(watched))
        assert.is_nil(prof.system.read(("/proc/%d/comm"):format(pid)))
      end
    )

    it("never runs a command that was not started #host", function()
      local folder <close> = support.folder()
      assert(prof.sampler(sampling.options(backend, { command = { "touch", folder / "ran" } }))):close()
      assert.is_nil(io.open(folder / "ran"))
    end)

    it("fails cleanly at each descriptor that it cannot have #host #unsanitized", function()
      sampling.need(backend)
      local script = [[
        local prof = require "prof"
        local function count() return #prof.system.list "/proc/self/fd" end
        local function threads() return #prof.system.list "/proc/self/task" end
        assert(prof.record { command = { "true" }, backend = arg[1] }) -- loads every module
        local before, held, failures = count(), {}, 0
        for file in function() return io.open "/dev/null" end do held[#held + 1] = file end
        while true do
          local profile, message = prof.record { command = { "true" }, backend = arg[1], lines = false }
          if profile then break end
          assert(type(message) == "string", message)
          failures = failures + 1
          table.remove(held):close()
        end
        for _, file in ipairs(held) do file:close() end
        for _ = 1, 1000 do prof.system.wait(threads() > 1 and 0.01 or 0) end -- a joined one lingers in /proc
        print(failures > 4, count() - before, threads())]]
      local folder <close> = support.folder()
      local out = support.must {
        "prlimit",
        "--nofile=256",
        support.prof,
        support.write(folder / "s.lua", script),
        backend,
      }
      assert.equal("true\t0\t1\n", out)
    end)
  end)
end

describe("the BPF back end with several rings", function()
  it("pairs the ends of waits that cross from one to another", function()
    local script = "for i in 1 2 3 4 5 6 7 8; do sleep 0.05; done"
    local profile = sampling.record("bpf", { command = { "sh", "-c", script }, wall = true, rings = 8 })
    local slept = weight(profile, "nanosleep", { comm = "sleep", state = "S" })
    assert.is_true(slept >= 0.38e9 and slept <= profile.duration)
    assert.equal(0, profile:stats().lost_by.unfinished)
  end)

  it(
    "ends each wait of a thousand short processes, though the kernel may leave out a switch #host",
    function()
      local script = "spin() { for i in $(seq 250); do sleep 0.001; done; }; spin & spin & spin & spin; wait"
      local profile = sampling.record("bpf", { command = { "sh", "-c", script }, wall = true, rings = 2 })
      assert.equal(0, profile:stats().lost_by.unfinished)
    end
  )
end)

describe("the drain thread #host", function()
  local SCRIPT = [[
    local prof = require "prof"
    local session <close> = assert(prof.sampler { command = { "true" }, backend = arg[1] })
    local least = 19
    for _, tid in ipairs(prof.system.list "/proc/self/task") do
      local stat = prof.system.read(("/proc/self/task/%s/stat"):format(tid))
      least = math.min(least, stat:match("%)" .. (" %S+"):rep(16) .. " (%S+)") + 0)
    end
    print(least)]]

  it("goes before a crowd of busy threads, unless it traces them or prof was made nice", function()
    sampling.need "bpf"
    if support.must { "nice", "-n", "-1", "nice" } ~= "-1\n" then
      support.skip "needs the right to raise a priority, and none lowered"
    end
    local folder <close> = support.folder()
    local script = support.write(folder / "s.lua", SCRIPT)
    assert.equal("-20\n", (support.must { support.prof, script, "bpf" }))
    assert.equal("0\n", (support.must { support.prof, script, "ptrace" }))
    assert.equal("5\n", (support.must { "nice", "-n", "5", support.prof, script, "bpf" }))
  end)
end)

describe("a C host #host #unsanitized", function()
  for _, backend in ipairs { "bpf", "perf", "ptrace" } do
    it("forks, closes a state with a live sampler, and runs two in two threads: " .. backend, function()
      sampling.need(backend)
      local host =
        support.fixture("stacks/host.c", 'gcc -O2 -I/usr/include/lua5.4 "$IN" -llua5.4 -pthread -o "$OUT"')
      local paths = ("package.path, package.cpath = %q, %q"):format(package.path, package.cpath)
      assert.equal("survived\n", (support.must { host, paths .. (" backend = %q"):format(backend) }))
    end)
  end
end)
