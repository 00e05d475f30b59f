-- What changes or looks at a whole machine, and so runs in a guest alone.
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local expect, ms, weight = sampling.expect, sampling.ms, sampling.weight
local WORKER = "^;_start;[^;]*;[^;]*;main;worker;"

local function setting(path, value)
  local before = support.read(path)
  support.write(path, value)
  return setmetatable({}, {
    __close = function()
      support.write(path, before)
    end,
  })
end

-- An emulated machine cannot drain itself at the usual rate, let alone follow the Lua that runs these specs.
local function watch(backend, given)
  given.hz, given.lua = 49, false
  local session = assert(prof.sampler(sampling.options(backend, given)))
  assert(session:start())
  return session
end

-- Repeats some work until it has enough samples, as a guest drops ticks when its host is busy.
local function sample_until(session, work, pattern, labels)
  for _ = 1, 20 do
    support.must(work)
    if select(2, weight(session:profile(), pattern, labels)) >= 20 then
      break
    end
  end
  return session:cut()
end

describe("a machine's values, with BPF,", function()
  it("come from any process, to a ring and to a scope", function()
    local values = require "spec.support.values"
    local command = values.command("nested", ms(40))
    local ring <close> = assert(prof.ring { all = true, event = "sched:sched_process_exec" })
    local scope = { label = "text", probe = { name = "handle", module = command[1] }, value = "str(arg1)" }
    local session <close> = watch("bpf", { all = true, scopes = { scope } })
    assert(ring:start())
    local profile = sample_until(session, command, "_work;")
    assert.equal(0, (weight(profile, ";inner_work;", { text = "outer" })))
    assert.is_true(weight(profile, ";inner_work;", { text = "inner" }) > 0)
    local programs = {}
    for _, record in ipairs((ring:poll())) do
      programs[record.values.filename] = true
    end
    assert.is_true(programs[command[1]])
  end)
end)

for _, backend in ipairs { "bpf", "perf" } do
  describe("a machine on the " .. backend:gsub("bpf", "BPF") .. " back end", function()
    it("shows its processes and its kernel threads, or kernel stacks alone", function()
      local session <close> = watch(backend, { all = true })
      local work = { sampling.lives(), "work", "500" }
      local profile, of_kernel_threads = sample_until(session, work, ";worker;"), 0
      expect(profile, ";worker;", WORKER)
      for _ = 1, 20 do
        -- Each new network namespace gives a kernel worker something to clean up.
        support.must "for i in 1 2 3 4 5 6; do unshare --net true; done; sleep 0.5"
        for stack, own, labels in session:cut():stacks() do
          if labels.comm:find "^kworker" then
            assert.same({ ";", "complete" }, { sampling.path(stack), labels.status })
            of_kernel_threads = of_kernel_threads + own
          end
        end
        if of_kernel_threads > 0 then
          break
        end
      end
      assert.is_true(of_kernel_threads > 0)
      session:close()
      local kernel_only <close> = watch(backend, { all = true, stacks = "kernel" })
      profile = sample_until(kernel_only, work, "", { comm = "lives" })
      assert.is_true(profile:total() > 0)
      assert.equal(profile:total(), (weight(profile, "^;$")))
    end)

    it("has a cgroup sampled with its descendants and nothing else", function()
      local root = assert(require("prof.util.cgroup").folder "/")
      local top = root .. "/prof-" .. backend
      support.must { "mkdir", "-p", top .. "/below" }
      local _ <close> = sampling.spawn { sampling.shapes(), "plain", "600000" }
      local script = ("echo $$ > %s/below/cgroup.procs; exec %s children %s 2"):format(
        top,
        sampling.lives(),
        250
      )
      local session <close> = watch(backend, { cgroup = "/prof-" .. backend, task_labels = true })
      local profile = sample_until(session, { "sh", "-c", script }, ";worker;")
      expect(profile, ";worker;", WORKER)
      assert.equal(0, (weight(profile, ";inner;")))
      if backend == "bpf" then
        assert.equal(
          weight(profile, ";worker;"),
          (weight(profile, ";worker;", { cgroup = "/prof-bpf/below" }))
        )
      end
    end)

    it("goes on sampling a CPU that was offline at the start, or leaves and returns", function()
      local online = "/sys/devices/system/cpu/cpu1/online"
      local _ <close> = setting(online, "0")
      local session <close> = watch(backend, { all = true })
      for _ = 1, 2 do
        support.write(online, "1")
        session:wait { duration = 1.5 }
        local work = { "taskset", "-c", "1", sampling.lives(), "work", "500" }
        expect(sample_until(session, work, ";worker;"), ";worker;", WORKER)
        support.write(online, "0")
      end
    end)

    it("samples a command while a CPU is offline", function()
      local _ <close> = setting("/sys/devices/system/cpu/cpu1/online", "0")
      expect(sampling.record(backend, { command = { sampling.lives(), "work", ms(40) } }), ";worker;", WORKER)
    end)

    it("samples where the CPUs that are online do not start at 0 #arm64", function()
      local _ <close> = setting("/sys/devices/system/cpu/cpu0/online", "0")
      local profile = sampling.record(backend, { command = { sampling.lives(), "work", ms(40) } })
      expect(profile, ";worker;", WORKER)
    end)

    it("says when the kernel throttles it", function()
      local _ <close> = setting("/proc/sys/kernel/perf_event_max_sample_rate", "250")
      local profile = sampling.record(backend, { command = { sampling.lives(), "work", "500" }, hz = 2000 })
      assert.is_true(profile:stats().throttles > 0)
    end)
  end)
end

describe("prof stat -C", function()
  it("counts on those CPUs alone", function()
    sampling.need "perf"
    local out = support.must {
      support.prof,
      "stat",
      "--json",
      "--per-cpu",
      "-e",
      "cs",
      "-C",
      "1",
      "--",
      "sleep",
      "0.1",
    }
    local instances = require("prof.json").decode(out).instances
    assert.same({ 1, 1 }, { #instances, instances[1].cpu })
  end)
end)

describe("a user with no privileges", function()
  local function as_nobody(...)
    return support.run { "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", support.prof, ... }
  end

  it("gets whole stacks and counts where perf events are closed, as they are in Debian", function()
    local _ <close> = setting("/proc/sys/kernel/perf_event_paranoid", "3")
    local out, err = as_nobody("record", "-F", "199", "-o", "-", "--", sampling.lives(), "work", ms(50))
    assert.matches("using the ptrace back end.*CAP_BPF and CAP_PERFMON", err)
    assert.matches("sudo sysctl kernel.perf_event_paranoid=2", err, 1, true)
    assert.matches("lives;_start;[^\n]*;main;worker;burn;spin %d", out)
    assert.matches("sudo sysctl kernel.perf_event_paranoid=2", as_nobody "doctor", 1, true)
    assert.matches(
      "%d +page%-faults +from the kernel's accounts",
      (select(2, as_nobody("stat", "--", "true")))
    )
  end)

  it("may launch under Yama, with the command's children, and is told how to attach", function()
    local _ <close> = setting("/proc/sys/kernel/yama/ptrace_scope", "1")
    local record = { "record", "--backend", "ptrace", "-F", "199", "-o", "-" }
    local function run(...)
      return as_nobody(table.unpack(table.move({ ... }, 1, select("#", ...), 8, { table.unpack(record) })))
    end
    assert.matches(";main;worker;burn;spin %d", (run("--", sampling.lives(), "children", ms(200), "2")))
    local other <close> =
      sampling.spawn { "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "sleep", "600" }
    sampling.await(function()
      return support.read(("/proc/%d/comm"):format(other.pid)) == "sleep\n"
    end, "sleep")
    assert.matches("sudo sysctl kernel.yama.ptrace_scope=0", select(2, run("-p", other.pid)), 1, true)
    local _ <close> = setting("/proc/sys/kernel/yama/ptrace_scope", "2")
    assert.matches("sudo sysctl kernel.yama.ptrace_scope=1", select(2, run("--", "true")), 1, true)
  end)

  it("gets whole stacks once they are open", function()
    local _ <close> = setting("/proc/sys/kernel/perf_event_paranoid", "2")
    local out, err = as_nobody("record", "-F", "199", "-o", "-", "--", sampling.lives(), "work", ms(50))
    assert.matches("using the perf back end", err)
    assert.matches("lives;_start;[^\n]*;main;worker;burn;spin %d", out)
  end)
end)
