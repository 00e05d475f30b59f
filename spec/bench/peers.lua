-- prof beside perf, bpftrace and lightswitch. Each tool attaches to a workload that is then let go, so that
-- what it uses is its own. WORKLOADS="xz node" picks some, and RUNS sets the repeats.

local cjson = require "cjson"
local core = require "prof.core"
local measure = require "spec.support.measure"
local prof = require "prof"
local support = require "spec.support"

local dir <close> = support.folder()
local fixtures = support.root .. "/spec/fixtures/bench/"
local shapes = support.fixture("stacks/shapes.c", "gcc -O2 -fno-builtin -fomit-frame-pointer")
support.must(("cat /usr/bin/* 2>/dev/null | head -c 8000000 > %s"):format(dir / "big"))

local REDIS = "exec redis-server --port 0 --unixsocket %s --save '' >/dev/null"
local LOAD = "until redis-cli -s $0 ping; do sleep .05; done; timeout 3 redis-benchmark -s $0 -l -P 16 -r 9999 "
  .. "-t set,get,zadd; redis-cli -s $0 shutdown nosave"

local workloads = {
  { name = "xz", line = "exec xz -9kf " .. dir / "big" },
  { name = "python3", line = "exec /usr/bin/python3 " .. fixtures .. "load.py" },
  { name = "lua5.4", line = "exec lua5.4 " .. fixtures .. "load.lua" },
  { name = "redis", line = REDIS:format(dir / "socket"), load = { "sh", "-c", LOAD, dir / "socket" } },
  { name = "g++", line = ("g++ -xc++ -c %stemplates.txt -o %s"):format(fixtures, dir / "o"), forks = true },
  { name = "node", line = "exec node " .. fixtures .. "load.js" },
  { name = "200-short", line = "for i in $(seq 200); do ls -l /usr/bin >/dev/null; done", forks = true },
  { name = "30-frames", line = "exec " .. shapes .. " deep 3000 23" },
  { name = "900-frames", line = "exec " .. shapes .. " deep 3000 893" },
}

-- The peers mark no stack as whole, so theirs count if they begin where a thread does.
local function whole_share(path)
  local profile = prof.load(path)
  local whole = 0
  for stack, weight in profile and profile:stacks() or next, {} do
    local is_whole = not stack[1] or stack[1].kind == "kernel"
    for depth = 1, math.min(#stack, 5) do
      local name = stack[depth].name
      is_whole = is_whole
        or name:find "libc_start_"
        or name:find "clone3?$"
        or name:find "start_thread"
        or name:find "^_dl_start"
    end
    whole = whole + (is_whole and weight or 0)
  end
  return profile and whole / profile:total() or 0
end

local function prof_tool(name, flags)
  return {
    name = name,
    program = support.prof,
    record = "record " .. flags .. " --stats stats -o out.folded -p $PID",
    ends_itself = true,
    ready = 0.5,
    inspect = function(run)
      local stats = cjson.decode(support.read(dir / "stats"))
      run.whole, run.samples = stats.status.complete / stats.samples, stats.samples
      run.bytes = #support.read(dir / "out.folded") / stats.samples
      run.own_clock = stats.kernel_time / stats.samples
    end,
  }
end

local tools = {
  prof_tool("prof", "--no-lines"), -- as perf script is run: no lines, no inlined calls
  prof_tool("prof+lines", ""),
  {
    name = "perf",
    program = "perf",
    record = "record -q -F 999 -e cpu-clock --call-graph dwarf --no-bpf-event -B -N -o perf.data -p $PID",
    report = "perf script -i perf.data --no-inline > out.txt 2>/dev/null",
    ready = 1,
    inspect = function(run)
      local samples = select(2, support.read(dir / "out.txt"):gsub("cpu%-clock", ""))
      run.whole, run.bytes =
        whole_share(dir / "out.txt"), require("prof.files").status(dir / "perf.data").size / samples
    end,
  },
  {
    name = "bpftrace",
    program = "bpftrace",
    record = [[-e "profile:hz:999 /pid == $PID/ { @[kstack, ustack] = count(); }" > out.txt]],
    one_process = true,
    ready = 2,
    inspect = function(run)
      run.whole = whole_share(dir / "out.txt")
    end,
  },
  {
    name = "lightswitch",
    program = "lightswitch",
    record = "--pids $PID --sample-freq 997 --duration 600 --profile-format pprof "
      .. "--profile-name out.pb --cache-dir-base . >/dev/null",
    one_process = true,
    ready = 3,
    inspect = function(run)
      run.whole = whole_share(dir / "out.pb")
    end,
  },
}

-- A process's peak memory starts at that of the one it was forked from, so tools are started by a small one.
local TIMED = "exec /usr/bin/time -q -f %M -o out.peak "

local function peak()
  return support.read(dir / "out.peak"):match "(%d+)\n$" * 1024 / 1e6
end

local function run_once(tool, workload)
  support.must(("cd %s && rm -f out.* perf.data"):format(dir.path))
  -- The workload waits inside a shell of its own, as a peer cannot follow an exec from a copy of this script.
  support.must { "mkfifo", dir / "out.gate" }
  local target = measure.start(("read go < %s; %s"):format(dir / "out.gate", workload.line))
  local line = ("cd %s; PID=%d; %s%s %s 2>out.err"):format(
    dir.path,
    target:pid(),
    TIMED,
    tool.program,
    tool.record
  )
  local recorder, run = measure.start(line), {}
  prof.system.wait(tool.ready)
  local pid = tonumber((support.run { "pgrep", "-P", recorder:pid() }))
  assert(pid, tool.name .. " ended early: " .. support.read(dir / "out.err"))
  support.write(dir / "out.gate", "go\n")
  if workload.load then
    support.run(workload.load)
  end
  repeat
    local maps, time = measure.bpf(pid)
    run.maps, run.bpf_time = math.max(run.maps or 0, maps), math.max(run.bpf_time or 0, time)
  until prof.system.wait(0.25, target:fd())
  local ended = measure.seconds()
  run.target = measure.finish(target)
  if not tool.ends_itself then
    os.execute(("kill -INT %d 2>/dev/null"):format(pid))
  end
  run.cpu, run.rss = measure.finish(recorder), peak()
  if tool.report then
    local cpu = measure.finish(measure.start(("cd %s; %s%s"):format(dir.path, TIMED, tool.report)))
    run.cpu, run.rss = run.cpu + cpu, math.max(run.rss, peak())
  end
  run.wait = measure.seconds(ended)
  tool.inspect(run)
  return run
end

local function ratios(found)
  local function of(name, field)
    return found[name] and measure.median(found[name], field)
  end
  if found.perf then
    local line =
      "  prof / perf: CPU %.3f (target 0.2), wait %.3f (0.1), memory with maps %.2f (0.5), bytes %.4f (0.01)"
    local memory = (of("prof", "rss") + of("prof", "maps")) / of("perf", "rss")
    local function ratio(field)
      return of("prof", field) / of("perf", field)
    end
    print(line:format(ratio "cpu", ratio "wait", memory, ratio "bytes"))
  end
  local own, samples = of("prof", "own_clock"), of("prof", "samples")
  local line =
    "  in BPF, by the program's own clock: %.1f us a sample, %.2f%% of the target's CPU time (target 0.8%%)"
  print(line:format(own / 1e3, own * samples / 1e7 / of("prof", "target")))
  if of("prof", "bpf_time") > 0 and found.lightswitch then
    local ratio = of("prof", "bpf_time") / of("lightswitch", "bpf_time")
    print(("  in BPF, by the kernel's statistics: prof / lightswitch %.2f (target 0.33)"):format(ratio))
  end
end

local function compare(workload)
  print(("%s: medians of %d, and the range of CPU time"):format(workload.name, measure.runs))
  print "  tool          whole   own CPU s               wait s   RSS MB  maps MB"
  local found = {}
  for _, tool in ipairs(tools) do
    local runs = {}
    if not support.has(tool.program) then
      print(("  %-12s cannot run: not installed"):format(tool.name))
    elseif tool.one_process and workload.forks then
      print(("  %-12s cannot run: it does not follow children"):format(tool.name))
    else
      for i = 1, measure.runs do
        runs[i] = run_once(tool, workload)
      end
      local cpu, least, most = measure.median(runs, "cpu")
      local function of(field)
        return (measure.median(runs, field))
      end
      local line = "  %-12s %5.1f%%  %6.3f (%.3f to %.3f) %7.3f  %7.1f  %7.1f"
      print(line:format(tool.name, 100 * of "whole", cpu, least, most, of "wait", of "rss", of "maps"))
      found[tool.name] = runs
    end
  end
  ratios(found)
  io.stdout:flush()
end

local function start_up()
  local lines = {
    { "prof", support.prof .. " record --no-lines -o out.folded -- true" },
    { "prof+lines", support.prof .. " record -o out.folded -- true" },
    {
      "perf",
      "perf record -q -F 999 -e cpu-clock --call-graph dwarf --no-bpf-event -B -N -o perf.data -- true; "
        .. "perf script -i perf.data --no-inline",
    },
  }
  local times = {}
  for _, entry in ipairs(lines) do
    local runs = {}
    for i = 1, 4 * measure.runs + 1 do
      local began = measure.seconds()
      measure.finish(
        measure.start(("cd %s; rm -f perf.data*; { %s; } >/dev/null 2>&1"):format(dir.path, entry[2]))
      )
      runs[i] = { time = 1e3 * measure.seconds(began) }
    end
    times[entry[1]] = measure.median(runs, "time")
    print(("record -- true, %-10s %4.0f ms (%.0f to %.0f)"):format(entry[1], measure.median(runs, "time")))
  end
  print(("  prof / perf: start-up %.2f (target 0.33)"):format(times.prof / times.perf))
end

core.raise_file_limit()
start_up()
for _, workload in ipairs(workloads) do
  if (" %s "):format(os.getenv "WORKLOADS" or workload.name):find(" " .. workload.name .. " ", 1, true) then
    compare(workload)
  end
end
