local json = require "prof.json"
local prof = require "prof"
local support = require "spec.support"
local sysfs = require "spec.support.sysfs"
local work = require "spec.support.work"

local function with_user_access(level)
  local path = "/proc/sys/kernel/perf_user_access"
  support.write(path, level)
  return setmetatable({}, {
    __close = function()
      support.write(path, "0")
    end,
  })
end

local function system_reads()
  return tonumber(support.read("/proc/thread-self/io"):match "syscr: (%d+)")
end

describe("the emulated PMU #exact", function()
  -- What a longer loop adds, which leaves out the instructions of calling and reading.
  local function added_by_million_turns(c)
    local function count(turns)
      local before = c:values()
      work.loop(turns)
      return c:values() - before
    end
    count(1)
    return count(1001000) - count(1000)
  end

  for _, case in ipairs {
    { "by read(2)", access = "1", fast = false, calls = true },
    { "in user space", access = "1", fast = true, calls = false },
    { "by read(2) where user access is off", access = "0", fast = true, calls = true },
  } do
    it("counts a known loop exactly " .. case[1], function()
      local _ <close> = with_user_access(case.access)
      local c <close> = assert(prof.counters { "instructions:u", "cycles:u", fast = case.fast }):start()
      local reads = system_reads()
      reads = 2 * system_reads() - reads
      assert.equal(2000000, added_by_million_turns(c))
      assert.equal(case.calls and 6 or 0, system_reads() - reads)
      assert.equal(case.fast and not case.calls, (c:page "instructions:u" or { index = 0 }).index > 0)
      local taken = c:stop():read()
      assert.near(2, taken["cycles:u"] / taken["instructions:u"], 0.01)
    end)
  end

  it("scales 12 multiplexed events to within 1%", function()
    local names, turns = {}, 200000000
    for index = 1, 12 do
      names[index] = ("armv8*/inst_retired,name=copy%d/u"):format(index)
    end
    local c <close> = assert(prof.counters(names)):start()
    work.loop(turns)
    local taken = c:stop():read()
    for slot, name in ipairs(names) do
      assert.is_true(taken:detail(name).scaled and taken:detail(name).share < 0.7)
      assert.near(1, taken[name] / (2 * turns), 0.01)
      assert.near(taken[name], select(slot, c:values()), 1)
    end
  end)

  it("counts and samples generic events as on a processor with two types of core", function()
    local real = prof.events.resolve "inst_retired"
    local files = { ["armv8_absent/type"] = "9999", ["armv8_absent/cpus"] = "1" }
    files["armv8_present/type"], files["armv8_present/cpus"] = tostring(real.type), "0"
    for _, name in ipairs { "armv8_absent", "armv8_present" } do
      files[name .. "/format/event"] = "config:0-15"
      files[name .. "/events/inst_retired"], files[name .. "/events/cpu_cycles"] =
        "event=0x0008", "event=0x0011"
    end
    local _ <close> = sysfs(files)
    local command = work.command "work.loop(50000000)"
    local profile =
      assert(prof.record { event = "cycles:p", period = 1000000, command = command, backend = "bpf" })
    assert.near(2e8, require("spec.support.sampling").weight(profile, ";loop;"), 2e7)
    local c <close> = assert(prof.counters { "instructions:u", all = true, cpus = { 0 } }):start()
    work.loop(10000000)
    assert.near(2e7, c:stop():read()["instructions:u"], 1e6)
  end)

  it("passes the self-test", function()
    local _ <close> = with_user_access "1"
    local out = support.run { support.prof, "doctor", "--self-test" }
    for _, name in ipairs {
      "instructions",
      "instructions, read directly",
      "cycles",
      "stacks by cycles, armv8_%w+",
    } do
      assert.matches("\nok +" .. name .. " ", out)
    end
  end)

  it("never calls a group that does not fit zero", function()
    local names = { group = true }
    for index = 1, 7 do
      names[index] = "instructions:" .. ("u"):rep(index)
    end
    local c <close> = assert(prof.counters(names)):start()
    work.loop(1000000)
    assert.equal("not counted", c:read():detail("instructions:u").status)
    assert.is_nil((c:values()))
    names[8], names[9] = "instructions", "instructions:k"
    assert.matches("no room for it in this group", (select(2, prof.counters(names))))
  end)

  it("reads by system call in a forked child, which has no mapped pages", function()
    local _ <close> = with_user_access "1"
    local c <close> = assert(prof.counters { "instructions:u" }):start()
    assert.equal(
      0,
      work.in_fork(function()
        assert(c:values() > 0 and not c:page "instructions:u")
        c:close()
      end)
    )
  end)

  it("leaves regions nothing of the cost of measuring", function()
    local _ <close> = with_user_access "1"
    local regions <close> = assert(prof.regions { "instructions:u" })
    local loop = regions:wrap("loop", work.loop)
    for _ = 1, 200 do
      loop(5000)
    end
    assert.near(10000, regions:report().loop.events["instructions:u"].per_call, 200)
  end)

  it("runs the ipc bundle", function()
    local result = json.decode((support.must "prof stat --json --bundle ipc -- true"))
    assert.near(0.5, result.metrics["instructions per cycle"], 0.01)
  end)
end)

describe("counting more than a process", function()
  it("counts every CPU", function()
    local c <close> =
      assert(prof.counters { "cpu-clock", "page-faults", "duration_time", "user_time", all = true }):start()
    support.must {
      "taskset",
      "-c",
      "1",
      table.unpack(work.command "work.fault(5000) while os.clock() < 0.5 do work.loop(1000000) end"),
    }
    local taken = c:stop():read()
    local first, second = table.unpack(taken:by "cpu")
    assert.is_true(second.reading["page-faults"] >= 5000 and first.reading["page-faults"] < 2000)
    assert.near(2, taken["cpu-clock"] / taken.duration_time, 0.3)
    assert.is_true(taken.user_time > 0)
  end)

  it("counts a cgroup with its descendants, and nothing else", function()
    support.must "mkdir -p /sys/fs/cgroup/counted/inner"
    finally(function()
      support.run "rmdir /sys/fs/cgroup/counted/inner /sys/fs/cgroup/counted"
    end)
    local c <close> = assert(prof.counters { "page-faults", "system_time", cgroup = "counted" }):start()
    local join = 'echo $$ >/sys/fs/cgroup/counted/inner/cgroup.procs; exec "$@"'
    support.must { "sh", "-c", join, "sh", table.unpack(work.command "work.fault(3000)") }
    work.fault(3000)
    assert.near(3200, c:read()["page-faults"], 200)
    assert.is_true(c:read().system_time > 0)
  end)

  it("counts each unit of an uncore PMU on its own CPU, with its scale", function()
    -- The kernel's software clock stands behind each made-up unit.
    local files = {}
    for unit = 0, 1 do
      for _, event in ipairs { "cas_count_read", "cas_count_write" } do
        local path = ("uncore_imc_%d/"):format(unit)
        files[path .. "type"], files[path .. "cpumask"] = "1", tostring(unit)
        path = path .. "events/" .. event
        files[path], files[path .. ".scale"], files[path .. ".unit"] = "config=0", "1e-6", "MiB"
      end
    end
    local _ <close> = sysfs(files)
    local c <close> = assert(prof.counters { bundle = "memory-bandwidth", command = { "sleep", "0.5" } })
    assert(c:start():wait())
    local taken = c:stop():read()
    assert.near(2000, taken:metrics()[1].value, 300)
    assert.near(1000, taken:by("pmu")[2].reading:metrics()[1].value, 150)
    assert.matches("MiB +uncore_imc/cas_count_read/ +for the whole machine", tostring(taken))
  end)
end)

describe("prof stat without privileges", function()
  local nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups prof stat "

  it("counts user space, and does not call the kernel's events zero", function()
    local result =
      json.decode((support.must(nobody .. "--json -e faults,cs,task-clock,sched:sched_switch -- true")))
    assert.is_true(result.counters.faults > 0 and result.counters["task-clock"] > 0)
    assert.matches("user space only", result.details.faults.note)
    assert.same({ nil, "not permitted" }, { result.counters.cs, result.details.cs.status })
    assert.equal("not permitted", result.details["sched:sched_switch"].status)
  end)

  it("says what the whole machine needs", function()
    local _, err, status = support.run(nobody .. "-a --duration 0.1")
    assert.equal(1, status)
    assert.matches("needs root, CAP_PERFMON or kernel.perf_event_paranoid <= 0 (it is 2)", err, 1, true)
  end)
end)
