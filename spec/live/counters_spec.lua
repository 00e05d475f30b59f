local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"
local work = require "spec.support.work"

-- The interpreter faults on a few pages of its own, and a sanitizer on many.
local SLACK = os.getenv "PROF_SANITIZER" and 400 or 80

local function assert_faults(expected, got, slack)
  assert(got >= expected and got <= expected + (slack or SLACK), ("%s faults, not %d"):format(got, expected))
end

describe("prof.counters", function()
  work.without_collections()

  it("counts known page faults and CPU time for the calling thread", function()
    sampling.need "perf"
    local c <close> = assert(prof.counters { "task-clock", "page-faults:u" })
    assert(c:start())
    local times, before = prof.times(), c:read()
    work.fault(2000)
    work.fault_in_thread(1000)
    work.burn(0.1)
    local used, passed = c:read() - before, prof.times() - times
    assert_faults(2000, used["page-faults:u"])
    assert(work.clock_agrees(used["task-clock"], passed.thread, passed.real))
    assert.is_false(used:detail("task-clock").scaled)
    assert.matches("s  task%-clock\n *2,%d%d%d  page%-faults:u$", tostring(used))
  end)

  it("opens a group on a process that is starting threads #host", function()
    sampling.need "perf"
    local target <close> = sampling.running {
      "taskset",
      "-c",
      "0",
      table.unpack(work.command "while true do work.fault_in_thread(1) end"),
    }
    for _ = 1, 300 do
      local _ <close> =
        assert(prof.counters { "task-clock", "minor-faults", "major-faults", "faults", pid = target.pid })
    end
  end)

  it("starts, stops and resets its events together", function()
    local c <close> = assert(prof.counters { "page-faults", "minor-faults", "duration_time" })
    work.fault(100)
    assert.same({ 0, 0, 0 }, { c:values() })
    c:start()
    work.fault(500)
    c:stop()
    local faults, minor, duration = c:values()
    work.fault(500)
    assert.same({ faults, minor, duration }, { c:values() })
    assert_faults(500, faults)
    assert.equal(faults, c:read()["page-faults"])
    assert.equal(c:read():detail("page-faults").enabled, c:read():detail("minor-faults").enabled)
    assert.same({ 0, 0, 0 }, { c:reset():values() })
    c:start()
    work.fault(300)
    assert_faults(300, (c:values()))
  end)

  it("allocates nothing for values", function()
    sampling.need "perf"
    local c <close> = assert(prof.counters { "task-clock", "page-faults", "duration_time" }):start()
    local function growth()
      local before = collectgarbage "count"
      for _ = 1, 200 do
        c:values()
      end
      return collectgarbage "count" - before
    end
    growth()
    local grown = growth()
    assert.equal(0, grown)
  end)

  it("follows threads and children when asked", function()
    local c <close> = assert(prof.counters { "page-faults", self = true }):start()
    work.fault_in_thread(1000)
    assert_faults(1000, c:read()["page-faults"])
  end)

  it("counts a command from its exec, with or without its children #host", function()
    sampling.need "perf"
    local function faults(pages, follow)
      local command =
        { "sh", "-c", '"$@"; exit 7', "sh", table.unpack(work.command(("work.fault(%d)"):format(pages))) }
      local c <close> = assert(prof.counters { "page-faults:u", command = command, follow = follow })
      assert(c:start():wait())
      assert.equal(7, c.exit_status)
      return c:read()["page-faults:u"]
    end
    assert.near(3000, faults(3001) - faults(1), 30)
    assert.is_true(faults(3001, false) < 500)
  end)

  it("counts a running process, and shows each thread", function()
    sampling.need "perf"
    local folder <close> = support.folder()
    support.must { "mkfifo", folder / "go" }
    local code = ([[
      print(io.open("/proc/self/stat"):read "n")
      io.stdout:flush()
      io.open(%q):read()
      work.fault(700)
      work.fault_in_thread(300)
    ]]):format(folder / "go")
    local process <close> = assert(io.popen("exec lua5.4 -e " .. support.quote(work.prelude .. code)))
    local pid = process:read "n"
    local c <close> = assert(prof.counters { "page-faults:u", "duration_time", pid = { pid, pid } }):start()
    local early = c:wait(0.01)
    support.write(folder / "go", "\n")
    assert.is_false(early)
    assert.is_true(c:wait(60))
    assert_faults(1000, c:read()["page-faults:u"], 100)
    local threads = c:read():by "thread"
    assert.same({ 1, pid, "lua5.4" }, { #threads, threads[1].id, threads[1].comm })
    assert.equal(c:read()["page-faults:u"], threads[1].reading["page-faults:u"])
  end)

  it("shares a task's count out among CPUs without scaling it", function()
    sampling.need "perf"
    local c <close> = assert(prof.counters { "page-faults", per_cpu = true }):start()
    work.fault(1000)
    local whole, sum = c:stop():read(), 0
    for _, cpu in ipairs(whole:by "cpu") do
      sum = sum + cpu.reading["page-faults"]
    end
    assert_faults(1000, sum)
    assert.same({ sum, sum }, { whole["page-faults"], (c:values()) })
  end)

  it("counts a tracepoint, and mounts nothing", function()
    work.needs_root()
    local mounts = support.read "/proc/self/mounts"
    local c <close> = assert(prof.counters { "syscalls:sys_enter_getrusage" }):start()
    for _ = 1, 17 do
      prof.usage()
    end
    assert.equal(17, c:values())
    assert.equal(mounts:find "tracefs", support.read("/proc/self/mounts"):find "tracefs")
    assert.matches("did you mean 'sched:sched_switch'", (select(2, prof.counters { "sched:sched_swich" })))
  end)

  it("counts a breakpoint #host", function()
    local name = ("mem:0x%x/8:w:u"):format(work.store(0))
    local c <close>, reason = prof.counters { name }
    if not c then
      return pending(reason)
    end
    c:start()
    work.store(123)
    assert.equal(123, c:values())
  end)

  it("skips an optional event that cannot be counted, and never calls it zero", function()
    sampling.need "perf"
    local absent = "software/config=9999/"
    local c <close> =
      assert(prof.counters { absent, "page-faults", optional = { absent, "nowhere/x/" } }):start()
    work.fault(100)
    local taken = c:read()
    assert.is_nil(taken[absent])
    assert.is_nil((c:values()))
    assert.equal("not supported", taken:detail("nowhere/x/").status)
    assert.matches("<not supported>  software/config=9999/ +this machine cannot count it", tostring(taken))
    for name, value in pairs(taken) do
      assert.equal("page-faults", name)
      assert_faults(100, value, 400)
    end
  end)

  it("leaves nothing behind when it cannot open", function()
    sampling.need "perf"
    local resources, folder <close> = require "spec.support.resources", support.folder()
    local before = resources.held()
    local c, message, errno =
      prof.counters { "page-faults", "software/config=9999/", command = { "touch", folder / "ran" } }
    local after = resources.held()
    assert.same(
      { nil, "cannot count software/config=9999/: this machine cannot count it", prof.system.errno.ENOENT },
      { c, message, errno }
    )
    assert.same(before, after)
    assert.same({}, prof.system.list(folder.path))
    assert.matches("there is no process 2147483647", (select(2, prof.counters { "cs", pid = 2 ^ 31 - 1 })))
    assert.matches("no cgroup", (select(2, prof.counters { "cs", cgroup = "no/such" })))
  end)

  it("is inert in a forked child", function()
    local c <close> = assert(prof.counters { "page-faults" }):start()
    assert.equal(
      0,
      work.in_fork(function()
        c:stop():close()
      end)
    )
    local before = c:values()
    work.fault(500)
    assert.is_true(c:values() - before >= 500)
  end)

  it("raises on misuse", function()
    local c, closed = assert(prof.counters { "page-faults" }):start(), assert(prof.counters { "page-faults" })
    local _ <close> = c
    closed:close()
    for expected, misuse in pairs {
      ["did you mean 'pid'"] = { prof.counters, { "cs", pdi = 1 } },
      ["at most one target"] = { prof.counters, { "cs", pid = 1, all = true } },
      ["at least one event"] = { prof.counters, {} },
      ["'event' must be a string or table"] = { prof.counters, { 1 } },
      ["a list of strings"] = { prof.counters, { "cs", command = "ls" } },
      ["the counters are running"] = { c.start, c },
      ["cannot stop, the counters are closed"] = { closed.stop, closed },
      ["the counters are closed"] = { closed.read, closed },
      ["did you mean 'page%-faults'"] = { c:read().detail, c:read(), "page-fault" },
      ["a reading was expected"] = { getmetatable(c:read()).__sub, c:read(), 1 },
    } do
      assert.matches(expected, select(2, pcall(table.unpack(misuse))))
    end
  end)
end)

describe("prof.bundle #host", function()
  it("derives a user's metrics, and leaves out those that lack a count", function()
    prof.bundle.register {
      name = "faults",
      events = { "page-faults" },
      optional = { "software/config=9999/" },
      metrics = {
        pairs = function(counts)
          return counts["page-faults"] // 2
        end,
        prof.bundle.ratio("unknown", "page-faults", "software/config=9999/"),
      },
    }
    local c <close> = assert(prof.counters { bundle = "faults" }):start()
    work.fault(400)
    local taken = c:read()
    assert.same(
      { { name = "unknown" }, { name = "pairs", value = taken["page-faults"] // 2 } },
      taken:metrics()
    )
  end)

  it("refuses a second bundle of one name", function()
    assert.error_matches(function()
      prof.bundle.register { name = "ipc", events = { "cycles" } }
    end, "already a bundle 'ipc'")
  end)

  it("lists each bundle, with the reason if it cannot run", function()
    prof.bundle.register_source {
      name = "abacus",
      probe = function()
        return nil, "no beads"
      end,
    }
    prof.bundle.register { name = "beads", source = "abacus", events = { "page-faults" } }
    local listed = {}
    for _, bundle in ipairs(prof.bundle.list()) do
      listed[bundle.name] = bundle.available or bundle.reason
      assert.not_equal("", bundle.name == "beads" or bundle.name == "faults" or bundle.description)
    end
    for name in ("ipc branches caches tlb topdown memory-bandwidth power"):gmatch "%S+" do
      assert.is_truthy(listed[name], name)
    end
    assert.same(
      { "no beads", true, true, true },
      { listed.beads, listed.scheduling, listed["page-faults"], listed["user-kernel"] }
    )
    assert.matches("did you mean 'scheduling'", (select(2, prof.counters { bundle = "sheduling" })))
  end)
end)
