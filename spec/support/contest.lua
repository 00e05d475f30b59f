-- The workloads and the tools that the benchmarks set against each other, and one run of a tool on a workload.

local cjson = require "cjson"
local files = require "prof.util.files"
local measure = require "spec.support.measure"
local prof = require "prof"
local support = require "spec.support"

local contest = {}

local FIXTURES = support.root .. "/spec/fixtures/bench/"
local LOAD = "until redis-cli -s socket ping; do sleep .05; done; "
  .. "timeout 3 redis-benchmark -s socket -l -P 16 -r 9999 -t set,get,zadd; redis-cli -s socket shutdown nosave"

local CROWD = "mkfifo hold; exec 3<>hold 4<hold; for i in $(seq 1000); do "
  .. "awk 'BEGIN { getline; while (i < 100000) sum += i++ }' <&4 3>&- & done; sleep 1"

-- Where lightswitch looks for it. Only for a guest, or a mount namespace of the benchmark's own.
contest.MOUNT_TRACEFS = "mount -t tmpfs none /sys/kernel/debug && mkdir /sys/kernel/debug/tracing && "
  .. "mount -t tracefs tracefs /sys/kernel/debug/tracing"

contest.interrupted = support.fixture "bench/interrupted.c"
contest.shapes = support.fixture("stacks/shapes.c", "gcc -O2 -fno-builtin -fomit-frame-pointer")

-- Each line runs in a scratch folder.
contest.workloads = {
  { name = "xz", line = "exec xz -9kf big", prepare = "cat /usr/bin/* 2>/dev/null | head -c 8000000 > big" },
  { name = "python3", line = "exec /usr/bin/python3 " .. FIXTURES .. "load.py" },
  { name = "lua5.4", line = "exec lua5.4 " .. FIXTURES .. "load.lua" },
  { name = "luajit", line = "exec luajit " .. FIXTURES .. "load.lua" },
  {
    name = "redis",
    line = "exec redis-server --port 0 --unixsocket socket --save '' >/dev/null",
    load = LOAD,
  },
  { name = "g++", line = ("g++ -xc++ -c %stemplates.txt -o o"):format(FIXTURES), forks = true },
  { name = "node", line = "exec node " .. FIXTURES .. "load.js" },
  { name = "200-short", line = "for i in $(seq 200); do ls -l /usr/bin >/dev/null; done", forks = true },
  {
    name = "make-j",
    line = ("exec make -s -j4 -C %s CC=gcc CFLAGS=-O1 BUILD=$PWD $PWD/libprof.a 2>/dev/null"):format(
      support.root
    ),
    forks = true,
  },
  -- These are all running when the tool comes, and it takes the whole of their PID namespace.
  { name = "1000-wide", before = CROWD, line = "exec 3>&-; wait", forks = true, is_wide = true },
  { name = "30-frames", line = ("exec %s > lost"):format(contest.interrupted) },
  { name = "900-frames", line = "exec " .. contest.shapes .. " deep 3000 893" },
}

-- The peers mark no stack as whole, so theirs count if they begin where a thread does, or in the kernel. The second
-- share leaves out the latter, which is also what perf shows of some walks that fail.
function contest.whole_share(path)
  local profile = prof.load(path)
  if not profile or profile:total() == 0 then
    return 0, 0
  end
  local rooted, kernel = 0, 0
  for stack, weight in profile:stacks() do
    local is_rooted = false
    for depth = 1, math.min(#stack, 5) do
      local name = stack[depth].name
      is_rooted = is_rooted
        or name:find "libc_start_"
        or name:find "clone3?$"
        or name:find "start_thread"
        or name:find "^_dl_start"
    end
    -- perf ends a walk that fails with the address -1, which reads as a kernel frame.
    local is_kernel = not stack[1] or stack[1].kind == "kernel" and stack[1].address ~= -1
    rooted, kernel =
      rooted + (is_rooted and weight or 0), kernel + (is_kernel and not is_rooted and weight or 0)
  end
  return (rooted + kernel) / profile:total(), rooted / profile:total()
end

local function prof_tool(name, flags, output, wide)
  return {
    name = name,
    program = support.prof,
    record = ("record -F $HZ %s --stats stats -o %s $TARGET"):format(flags, output),
    wide = wide or "-a",
    ends_itself = true,
    ready = 0.5,
    inspect = function(dir, run)
      local stats = cjson.decode(support.read(dir / "stats"))
      local samples = math.max(stats.samples, 1)
      run.whole, run.samples = (stats.status.complete or 0) / samples, stats.samples
      run.bytes, run.own_clock = files.status(dir / output).size / samples, stats.kernel_time / samples
      run.remark = stats.coverage and stats.coverage < 0.9 and ("covers %.0f%%"):format(100 * stats.coverage)
        or nil
    end,
  }
end

contest.tools = {
  prof_tool("prof", "--no-lines", "out.folded"), -- as perf script is run: no lines, no inlined calls
  prof_tool("prof, pprof", "", "out.pb.gz"), -- with them, to the format that is for keeping
  prof_tool("prof, perf", "--no-lines --backend perf", "out.folded", "-p $PID --children"),
  prof_tool("prof, ptrace", "--no-lines --backend ptrace", "out.folded", "-p $PID --children"),
  {
    name = "perf",
    program = "perf",
    record = "record -q -F $HZ -e cpu-clock --call-graph dwarf --no-bpf-event -B -N -o perf.data $TARGET",
    wide = "-p $PID,$(pgrep -d, -P $PID)", -- its -a would copy the stacks of those outside the namespace too
    report = "perf script -i perf.data --no-inline > out.txt 2>/dev/null",
    ready = 1,
    inspect = function(dir, run)
      local samples = select(2, support.read(dir / "out.txt"):gsub("cpu%-clock", ""))
      run.whole, run.bytes =
        contest.whole_share(dir / "out.txt"), files.status(dir / "perf.data").size / samples
    end,
  },
  {
    name = "bpftrace",
    program = "bpftrace",
    record = [[-e "profile:hz:$HZ /pid == $PID/ { @[kstack, ustack] = count(); }" > out.txt]],
    one_process = true,
    ready = 2,
    inspect = function(dir, run)
      run.whole = contest.whole_share(dir / "out.txt")
    end,
  },
  {
    name = "lightswitch",
    program = "lightswitch",
    record = "--pids $PID --sample-freq $HZ --duration 600 --profile-format pprof "
      .. "--profile-name out.pb --cache-dir-base . >&2",
    hz = 997, -- it takes only primes
    one_process = true,
    is_agent = true,
    ready = 1,
    inspect = function(dir, run)
      run.whole = contest.whole_share(dir / "out.pb")
      -- On a kernel with no /proc/modules it walks the stacks and then drops them.
      if assert(prof.load(dir / "out.pb")):size() == 0 then
        run.whole = (support.read(dir / "out.err"):match ".*successfully unwound: ([%d.]+)" or 0) / 100
        run.remark = "whole by its own count: it wrote an empty profile"
      end
    end,
  },
}

function contest.find(list, name)
  for _, entry in ipairs(list) do
    if entry.name == name then
      return entry
    end
  end
end

-- Starts a shell line in a folder.
function contest.start(dir, line)
  return measure.start(("cd %s; %s"):format(dir.path, line))
end

-- A process's peak memory starts at that of the one it was forked from, so tools are started by a small one.
local TIMED = "exec /usr/bin/time -q -f %M -o out.peak "

-- The tool attaches to a workload that is then let go, so that what it uses is its own.
function contest.run(tool, workload)
  local dir <close> = support.folder()
  local function peak()
    return support.read(dir / "out.peak"):match "(%d+)\n$" * 1024 / 1e6
  end
  measure.finish(contest.start(dir, "mkfifo gate; " .. (workload.prepare or "")))
  -- The workload waits inside a shell of its own, as a peer cannot follow an exec from a copy of this script.
  local target =
    contest.start(dir, ("%s; : > ready; read go < gate; %s"):format(workload.before or ":", workload.line))
  while not files.status(dir / "ready") do
    prof.system.wait(0.01)
  end
  local line = 'PID=%d HZ=%d; TARGET="%s"; exec 2>out.err; %s%s %s'
  local aim = workload.is_wide and tool.wide or "-p $PID"
  local recorder =
    contest.start(dir, line:format(target:pid(), tool.hz or 999, aim, TIMED, tool.program, tool.record))
  prof.system.wait(tool.ready * (workload.is_wide and 4 or 1))
  local pid, run = tonumber((support.run { "pgrep", "-P", recorder:pid() })), {}
  assert(pid, tool.name .. " ended early: " .. support.read(dir / "out.err"))
  support.write(dir / "gate", "go\n")
  if workload.load then
    measure.finish(contest.start(dir, ("{ %s; } >/dev/null 2>&1"):format(workload.load)))
  end
  repeat
    run.maps = math.max(run.maps or 0, (measure.bpf(pid)))
  until prof.system.wait(0.25, target:fd())
  local ended = measure.seconds()
  run.target = measure.finish(target)
  if not tool.ends_itself or aim == "-a" then
    os.execute(("kill -INT %d 2>/dev/null"):format(pid))
  end
  run.cpu, run.rss = measure.finish(recorder), peak()
  if tool.report then
    run.cpu = run.cpu + measure.finish(contest.start(dir, TIMED .. tool.report))
    run.rss = math.max(run.rss, peak())
  end
  run.wait, run.memory = measure.seconds(ended), run.rss + run.maps
  run.lost = tonumber(prof.system.read(dir / "lost") or "")
  tool.inspect(dir, run)
  return run
end

return contest
