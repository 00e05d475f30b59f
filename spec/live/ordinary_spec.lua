-- What an ordinary user gets in a container, where there is only ptrace.
local json = require "prof.json"
local lua_frames = require "spec.support.lua_frames"
local ordinary = require "spec.support.ordinary"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local scripts = require "spec.support.scripts"
local support = require "spec.support"

local ms = sampling.ms

local function contained(line, flag)
  sampling.need "ptrace"
  local folder <close> = support.folder()
  return support.run_in(folder, ordinary.contained(flag) .. " " .. line)
end

local function workload()
  return ("%s plain %s"):format(sampling.shapes(), ms(100))
end

describe("in a container #unsanitized", function()
  it("auto takes ptrace, and says once why", function()
    local stats, said =
      ordinary.record(ordinary.contained(), "record -F " .. sampling.hz .. " -- " .. workload())
    assert.same(
      { "ptrace", 1 },
      { stats.backend, select(2, said:gsub("using the ptrace back end, since BPF", "")) }
    )
    assert.is_true(stats.samples > (support.guest and 2 or 20)) -- where slow turns lower the rate
    assert.is_true(stats.status.complete >= 0.9 * stats.samples - 1)
  end)

  for words, expected in pairs {
    ["wall -o -"] = ";main;plain;inner;burn",
    ["offcpu -o -"] = "nanosleep %d",
    ["trace"] = "spin",
    ["top"] = "spin",
    ["record --where 'func \"inner\"' -o -"] = ";inner;burn",
  } do
    it(words .. " works #host", function()
      local out, said, status =
        contained(("$prof %s -- sh -c 'sleep 0.1; %s; true'"):format(words, workload()))
      assert.equal(0, status, said)
      assert.matches(expected, out)
    end)
  end

  it("what ptrace cannot do is refused with each back end's reason #host", function()
    for words, reason in pairs {
      ["record -e page-faults -- true"] = "seccomp.*; and ptrace samples only CPU time",
      ["record -a"] = "ptrace cannot sample a cgroup or the whole machine",
      ["latency malloc -- true"] = "BPF needs root.*probes need the BPF back end",
    } do
      local _, said, status = contained("$prof " .. words)
      assert.equal(1, status)
      assert.matches(reason, said)
    end
  end)

  it("doctor shows all three back ends #host", function()
    local out, _, status = contained "$prof doctor"
    assert.equal(0, status)
    assert.matches("BPF back end +no\n.*perf back end +no\n.*ptrace back end +works", out)
    out, _, status = contained("$prof doctor", "-p")
    assert.equal(1, status)
    assert.matches("ptrace back end +no\n +%-> ptrace is not allowed", out)
  end)

  it("a script samples itself without ptrace, and none of its waits is cut short", function()
    local folder <close> = support.folder()
    local script = [[
      local prof = require "prof"
      local early = 0
      local function busy() local stop = os.clock() + 0.002; repeat for _ = 1, 999 do end until os.clock() > stop end
      local profile = assert(prof.record({ hz = 200 }, function()
        for _ = 1, 300 do
          busy()
          local start = prof.system.now()
          prof.system.wait(0.0005)
          early = early + (prof.system.now() - start < 5e5 and 1 or 0)
        end
      end))
      print(profile:stats().backend, early, profile:filter(prof.filter.func "busy"):total() / 6e8)]]
    local out = contained("$prof " .. support.write(folder / "s.lua", script), "-p")
    assert.matches("^ptrace\t0\t", out)
    -- In a guest each turn runs over its 2 ms.
    local ratio = tonumber(out:match "%S+%s*$")
    assert(ratio > 0.3 and (support.guest or math.abs(ratio - 1) <= 0.3), out)
  end)

  it("a debugger's target is refused, with the remedy #host", function()
    sampling.need_root "attaching gdb"
    local target <close> = sampling.spawn { "sleep", "600" }
    local _ <close> = sampling.spawn {
      "sh",
      "-c",
      ("exec gdb -nx -batch -iex 'set debuginfod enabled off' -p %d -ex continue >/dev/null 2>&1"):format(
        target.pid
      ),
    }
    sampling.await(function()
      return not support.read(("/proc/%d/status"):format(target.pid)):find "TracerPid:%s*0\n"
    end, "gdb")
    assert.matches("since gdb .* detach", select(2, prof.sampler { pid = target.pid, backend = "ptrace" }))
  end)

  it("a process with more privileges is refused, or said to be missing #host", function()
    sampling.need_root "a process with more privileges"
    local target <close> = sampling.spawn { "sleep", "600" }
    assert.matches("another user's.*CAP_SYS_PTRACE", (select(2, contained("$prof record -p " .. target.pid))))
    local folder <close> = support.folder()
    support.must { "install", "-m", "711", "-o", "1", sampling.shapes(), folder / "guarded" }
    local stats, said =
      ordinary.record(ordinary.contained(), ("record -- %s plain 200"):format(folder / "guarded"))
    assert.same({ 1, "guarded" }, { stats.detached, stats.detached_comm })
    assert.matches("guarded is missing: ptrace is refused", said)
  end)

  it("prof stat gives the kernel's accounts, and names what they lack #host", function()
    local words = table.concat(scripts.workload "touch=1000", " ")
    local result = json.decode(
      (contained(("$prof stat --json -- sh -c '%s; %s; sleep 0.01; true'"):format(words, workload())))
    )
    local counts = result.counters
    assert.near(1, counts["task-clock"] / (counts.user_time + counts.system_time), 0.1)
    assert.is_true(counts["task-clock"] > 1e8 and counts["context-switches"] >= 3)
    assert.near(1500, counts["page-faults"], 500)
    assert.matches("kernel's accounts", result.details["page-faults"].note)
    assert.equal("not permitted", result.details["cpu-migrations"].status)
    assert.matches("seccomp", result.details["cpu-migrations"].note)
  end)

  it("prof stat gives those of each thread of a running process #host", function()
    local process <close> = sampling.spawn { sampling.lives(), "threads", "600000", "2" }
    sampling.await(function()
      return #prof.system.list(("/proc/%d/task"):format(process.pid)) == 3
    end, "the threads")
    local line = "$prof stat --json --per-thread -e task-clock -d 0.5 -p " .. process.pid
    local result, sum = json.decode((contained(line))), 0
    for _, thread in ipairs(result.instances) do
      sum = sum + thread.counters["task-clock"]
    end
    assert.same({ 3, true }, { #result.instances, sum > 5e7 })
    assert.near(sum, result.counters["task-clock"], 3e7)
  end)

  it("counters count a script's own work only while they run", function()
    local folder <close> = support.folder()
    local script = [[
      local prof = require "prof"
      local c <close> = assert(prof.counters { "task-clock", "minor-faults", optional = { "cycles" } })
      local now = prof.system.now
      local function burn() local stop = now "thread" + 5e7; repeat until now "thread" > stop end
      burn(); c:start(); burn(); c:stop(); burn()
      print(c:read()["task-clock"] // 1e7, c:values() == c:read()["task-clock"], c:read().cycles, c:reset():values())
      print(prof.counters { "cycles" })]]
    local out = contained("$prof " .. support.write(folder / "s.lua", script))
    assert.matches("^[5-7].0\ttrue\tnil\t0\t0\tnil\nnil\tcannot count cycles: needs", out)
  end)
end)

describe("the ptrace back end #unsanitized", function()
  local function rhythm(prefix, ...)
    local program = support.fixture "stops/rhythm.c"
    local folder <close> = support.folder()
    local line = "%s $prof record --backend ptrace -F 1999 --no-lines -o p.pb.gz -- %s %d %d %d"
    sampling.need "ptrace"
    local out, said = support.run_in(folder, line:format(prefix, program, ...))
    return assert(prof.load(folder / "p.pb.gz")), tonumber(out), said
  end

  local cpu = support.read("/proc/self/status"):match "Cpus_allowed_list:%s*(%d+)"
  for name, prefix in pairs { ["any CPU"] = "", ["its CPU"] = "taskset -c " .. cpu } do
    it(
      "splits the work of a target that sleeps every other millisecond, from " .. name .. " #host",
      function()
        local profile, used, said = rhythm(prefix, 1000, 1, 1500)
        local error = 2.5 / math.sqrt(profile:stats().samples) + 0.03
        error = said:find "makes up for time" and 0.25 or error -- on a busy machine
        for part, share in pairs { half = 0.5, three_tenths = 0.3, one_fifth = 0.2 } do
          assert.near(share, sampling.weight(profile, ";" .. part .. ";") / profile:total(), error)
        end
        assert.near(1, profile:total() / used, 0.05)
      end
    )
  end

  it(
    "keeps the time from sliding to a system call that comes every 20 us, or says that it has #host",
    function()
      local profile, _, said = rhythm("", 20, 0, 1000)
      local at_call = sampling.weight(profile, "getppid") / profile:total()
      assert(at_call < 0.15 or said:find "belongs to the code just before them", at_call)
    end
  )

  it("gives many short processes on few CPUs no more than their CPU time #host", function()
    local line = "seq 48 | xargs -P 12 -I{} %s plain 15"
    local stats =
      sampling.record("ptrace", { command = { "sh", "-c", line:format(sampling.shapes()) } }):stats()
    assert.is_true(stats.counted > 0.7e9 and stats.weight < 1.4 * stats.counted)
  end)

  for name, flags in pairs { ["no frame pointers"] = false, ["frame pointers"] = "-fno-omit-frame-pointer" } do
    it("has the whole stack of a sleeper, with " .. name, function()
      local program = support.fixture("stops/sleeper.c", "gcc -O2 " .. (flags or "-fomit-frame-pointer"))
      local nap = support.guest and 1500 or 400 -- prof reads the program's tables during the first
      local profile = sampling.record("ptrace", { command = { program, tostring(nap) }, offcpu = true })
      for _, frame in ipairs { "fixed", "varying" } do
        local slept =
          sampling.weight(profile, "^;_start;[^;]*;[^;]*;main;" .. frame .. ";nap;", { status = "complete" })
        assert.is_true(slept > 0.4e6 * nap and slept < profile.duration, select(2, sampling.whole(profile)))
      end
    end)
  end

  -- The shell is the first process of a namespace, as in a container, and so it adopts orphans.
  local function in_container(script)
    sampling.need "ptrace"
    sampling.need_namespaces()
    local folder <close> = support.folder()
    support.write(folder / "s.sh", script)
    local out, said, status = support.run_in(folder, "prof=$prof unshare -pf --mount-proc sh s.sh")
    assert.equal(0, status, said)
    return out
  end

  for place, prefix in pairs { ["its session"] = "", ["another session"] = "setsid" } do
    it("follows a daemon that is adopted in " .. place .. " #host", function()
      local script = "%s $prof record --backend ptrace -o - -- sh -c '(%s &) | cat'; true"
      assert.matches(";main;plain;inner;", in_container(script:format(prefix, workload())))
    end)
  end

  it("does not take a child of its own parent's for a daemon #host", function()
    local script = [[
      mkfifo begun over
      $prof record --backend ptrace -o - -- sh -c 'echo > begun; %s work 100; read line < over' &
      read line < begun; sh -c 'sleep 0.6; %s'; echo > over; wait]]
    local out = in_container(script:format(sampling.lives(), workload()))
    assert.same({ true, false }, { out:find ";worker;" ~= nil, out:find ";inner;" ~= nil })
  end)

  for _, interpreter in ipairs { "lua5.4", "lua5.1", "luajit", "luajit -joff" } do
    it("has exact Lua frames in " .. interpreter .. " #host", function()
      local profile = lua_frames.attach(interpreter, "ptrace", 1000)
      local share, worst, believable = lua_frames.share_true(profile, lua_frames.true_chains(interpreter))
      assert(
        share >= 0.95 and believable <= 0.003,
        ("%.3f, %.3f; the worst is %s"):format(share, believable, worst)
      )
    end)
  end
end)

describe("where perf events are open, but not BPF #host #unsanitized", function()
  local function record(words)
    sampling.need "perf"
    sampling.need "ptrace"
    if tonumber((prof.system.read "/proc/sys/kernel/perf_event_paranoid")) > 2 then
      return pending "perf_event_paranoid is above 2"
    end
    local line = "record %s -- sh -c 'lua=lua5.4; $lua %s 0.7; true'"
    return ordinary.record(ordinary.powerless, line:format(words, lua_frames.script "mixed"))
  end

  it("auto stops the threads that run a VM", function()
    local stats, said = record ""
    assert.matches("using the perf back end.*a VM are stopped briefly", said)
    assert.is_true(stats.stops > 100 and stats.runtime.named >= 0.9 * stats.runtime.samples)
    assert.near(1, stats.weight / stats.counted, 0.3)
  end)

  it("the perf back end by name stops none, and marks all that it reads late", function()
    local stats, said = record "--backend perf"
    assert.same({ 0, 0 }, { stats.stops, stats.runtime.named })
    assert.matches("--backend ptrace is exact", said, 1, true)
  end)
end)
