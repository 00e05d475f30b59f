-- perf's flags, and the views of `perf report` and `perf annotate`, on real recordings.

local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local function run(line)
  local folder <close> = support.folder()
  local out, err, status = support.run_in(folder, line)
  return out, err, status, prof.load(folder / "p.pb.gz")
end

local function weights_by(profile, label)
  local sums = {}
  for _, weight, labels in profile:stacks() do
    sums[labels[label]] = (sums[labels[label]] or 0) + weight
  end
  return sums
end

local BURN = "timeout 0.1 md5sum /dev/zero"

describe("perf's flags #host", function()
  it("-g, --call-graph and -F max are understood", function()
    sampling.need "bpf"
    local _, _, _, profile = run("$prof record -F max -o p.pb.gz -- " .. BURN)
    local limit = tonumber(support.read "/proc/sys/kernel/perf_event_max_sample_rate")
    assert.near(0.75 * limit, profile:stats().hz, 0.2 * limit)
    profile = select(4, run("$prof record -g --call-graph dwarf,8192 -o p.pb.gz -- " .. BURN))
    assert.is_true(sampling.whole(profile) > 0.9)
    assert.matches(
      "no_frame_pointer",
      (select(2, run("$prof record --call-graph fp -o p.pb.gz -- " .. BURN)))
    )
    assert.matches("takes dwarf or fp, not 'x'", (select(2, run "$prof record --call-graph x -- true")))
  end)

  for _, backend in ipairs { "bpf", "perf", "ptrace" } do
    it("-D leaves out the start, on the " .. backend .. " back end", function()
      sampling.need(backend)
      local work = "timeout 0.1 sha1sum /dev/zero; sleep 0.6; timeout 0.3 md5sum /dev/zero"
      local comms = weights_by(
        select(4, run(("$prof record --backend %s -D 500 -o p.pb.gz -- sh -c '%s'"):format(backend, work))),
        "comm"
      )
      assert.is_nil(comms.sha1sum)
      assert.is_true(comms.md5sum > 0)
    end)
  end

  it("a command beside a target says for how long, and is not sampled or counted", function()
    sampling.need "perf"
    local process <close> = sampling.running { "sha1sum", "/dev/zero" }
    local _, _, status, profile =
      run(("$prof record -p %d -o p.pb.gz -- timeout 0.3 md5sum /dev/zero"):format(process.pid))
    assert.same(
      { 124, { "sha1sum" } },
      { status, require("prof.names").sorted_keys(weights_by(profile, "comm")) }
    )
    local out, _, code =
      run(("$prof stat --json -e page-faults -p %d -- sh -c 'sleep 0.1; exit 3'"):format(process.pid))
    local counts = require("prof.json").decode(out)
    assert.same({ 3, 0 }, { code, counts.counters["page-faults"] })
    assert.is_true(counts.elapsed >= 1e8)
  end)

  it("-C keeps to some CPUs", function()
    sampling.need "bpf"
    sampling.need_namespaces()
    local work = "taskset 1 timeout 0.2 sha1sum /dev/zero; taskset 2 timeout 0.2 md5sum /dev/zero"
    local line = ("unshare -pf --mount-proc $prof record -C 1 -o p.pb.gz -- sh -c '%s'"):format(work)
    local comms = weights_by(select(4, run(line)), "comm")
    assert.is_nil(comms.sha1sum)
    assert.is_true(comms.md5sum > 0)
    assert.matches("'2%-1' is not a list of CPUs", (select(2, run "$prof record -C 2-1 -p $$")))
    assert.matches("there is no CPU 9999", (select(2, run "$prof stat -C 9999 -p $$")))
  end)

  it("-C finds a thread that was asleep already on the CPU where it last ran", function()
    sampling.need "bpf"
    local process <close> = sampling.spawn { "taskset", "2", "sleep", "1000" }
    require("spec.support.inspecting").await_asleep(process.pid, 1)
    local function waits(cpu)
      local line = ("taskset 1 $prof offcpu -C %d -p %d -d 0.05 -o p.pb.gz"):format(cpu, process.pid)
      return select(4, run(line)):size()
    end
    assert.same({ 0, 1 }, { waits(0), waits(1) })
  end)

  it("a command beside a target ends a script that cannot keep up", function()
    sampling.need "perf"
    local process <close> = sampling.running { "sha1sum", "/dev/zero" }
    local session <close> = assert(prof.sampler { pid = process.pid, during = { "sleep", "0.05" }, hz = 999 })
    assert(session:start())
    local count = 0
    for _ in session:samples() do
      count = count + 1
      assert(count < 2000, "it goes on")
      prof.system.wait(0.002)
    end
    assert.equal(0, session:finish())
  end)

  it("give way to a script's own flags of those names", function()
    local parser = require("prof.cli").parser("own", "")
    parser:option "-D --delay"
    parser:option "--cpu"
    parser:option "-g --group"
    local recording = require "prof.recording"
    local args = recording.declare(parser):parse {
      "--delay",
      "5",
      "--cpu",
      "80",
      "-g",
      "x",
      "-o",
      "/dev/null",
      "--format",
      "folded",
      "--",
      "true",
    }
    local given = recording.options(args)
    assert.same({ "5", "80", "x" }, { args.delay, args.cpu, args.group })
    assert.same({ { "true" } }, { given.command, given.delay, given.all, given.where })
  end)

  it("stat -x has perf's fields, -D leaves out the start, and -r gives the spread of the time", function()
    sampling.need "perf"
    local _, fields = run "$prof stat -x, -e task-clock,page-faults -- true"
    assert.matches("^%d+%.%d%d,msec,task%-clock,%d+,100%.00,,\n%d+,,page%-faults,%d+,100%.00,,\n$", fields)
    assert.matches(
      "^%d+;;page%-faults;[%d.]+%%;%d+;100%.00;;\n$",
      (select(2, run "$prof stat -x';' -r 2 -e page-faults -- true"))
    )
    assert.is_true(
      tonumber(select(2, run "$prof stat -x, -D 500 -e page-faults -- sleep 0.6"):match "%d+") < 20
    )
    local _, table = run "$prof stat -r 2 -e page-faults -- sh -c '[ -e ran ] && sleep 0.5; touch ran'"
    assert.is_true(tonumber(table:match "± ([%d.]+)%%  elapsed") > 50)
  end)
end)

describe("prof report #host", function()
  it("--asm puts a function's weight on its instructions, under their lines", function()
    sampling.need "bpf"
    local folder <close> = support.folder()
    local source = "__attribute__((noinline)) long hot(long n) {\n  long sum = 0;\n  for (long i = 1; i < 3e7; i++)\n"
      .. "    sum += n / i;\n  return sum;\n}\nint main(int count, char **_) { return !hot(count); }\n"
    support.write(folder / "a.c", source)
    local out, err = support.run_in(
      folder,
      "gcc -O1 -g a.c -o a && $prof record -o a.pb.gz -- ./a && $prof report --asm hot a.pb.gz"
    )
    assert.matches("a.c:4  sum %+= n / i;\n[^:]*div", out, err)
    local sum = 0
    for share in out:gmatch "\n *([%d.]+)%%" do
      sum = sum + tonumber(share)
    end
    assert.near(
      tonumber(support.run_in(folder, "$prof report a.pb.gz"):match "([%d.]+)%%[^\n]* hot\n"),
      sum,
      1
    )
    assert.matches(
      "\n +[%d.]+%% +%x+ +%l+ +%x+ <hot>",
      (support.run_in(folder, "$prof report --asm main a.pb.gz"))
    )
    err = select(2, support.run_in(folder, "gcc -O2 a.c -o a && $prof report --asm hot a.pb.gz"))
    assert.matches("is another build than the one that was recorded", err)
  end)

  it("names the package and the server that would name a stripped program", function()
    sampling.need "bpf"
    local _, err = run("$prof record -o p.pb.gz -- " .. BURN .. " 2>/dev/null; $prof report p.pb.gz")
    assert.matches(
      "prof: md5sum %(%d+%%%)[^:]*: no symbols; install coreutils%-dbgsym[^,]*, or set DEBUGINFOD_URLS=https://",
      err
    )
  end)
end)
