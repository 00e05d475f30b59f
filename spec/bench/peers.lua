-- prof beside perf, bpftrace and lightswitch.
-- WORKLOADS="xz node" and TOOLS="prof|perf" pick some, and RUNS sets the repeats.

local cjson = require "cjson"
local contest = require "spec.support.contest"
local measure = require "spec.support.measure"
local support = require "spec.support"

if arg[1] then
  return print(
    cjson.encode(contest.run(contest.find(contest.tools, arg[1]), contest.find(contest.workloads, arg[2])))
  )
end

-- An agent watches every process that it can see, so it runs in a PID namespace with only the workload.
local function run_once(tool, workload)
  if not (tool.is_agent or workload.is_wide) then
    return contest.run(tool, workload)
  end
  local inside = contest.MOUNT_TRACEFS .. ' && "$@"'
  local command = { "unshare", "-pf", "--mount-proc", "sh", "-c", inside, "sh" }
  table.move({ support.prof, arg[0], tool.name, workload.name }, 1, 4, #command + 1, command)
  return cjson.decode((support.must(command)))
end

local function print_ratios(found)
  local function of(name, field)
    return (measure.median(found[name], field))
  end
  local function to_best(field)
    local best = math.huge
    for name in pairs(found) do
      best = name:find "^prof" and best or math.min(best, of(name, field))
    end
    return of("prof", field) / best
  end
  if found.perf then
    local function to_perf(field, name)
      return of(found[name] and name or "prof", field) / of("perf", field)
    end
    local line =
      "  prof / perf: CPU %.3f (target 0.15), wait %.3f (0.05), bytes %.4f as pprof, %.4f folded (0.01)"
    print(line:format(to_perf "cpu", to_perf "wait", to_perf("bytes", "prof, pprof"), to_perf "bytes"))
    line = "  prof / best peer: CPU %.2f (target 1), memory with maps %.2f (0.5)"
    print(line:format(to_best "cpu", to_best "memory"))
  end
  local own = of("prof", "own_clock")
  local line = "  in BPF, by the program's own clock: %.1f us a sample, %.2f%% of the target's CPU time"
  print(line:format(own / 1e3, own * of("prof", "samples") / 1e7 / of("prof", "target")))
end

-- The machine interrupts a program now and then with no profiler too.
local function print_interruptions(found)
  local alone = {}
  for i = 1, measure.runs do
    alone[i] = tonumber((support.must { contest.interrupted }))
  end
  print "  what the target loses to a sample, the timer's interrupt included:"
  for _, tool in ipairs(contest.tools) do
    local lost = found[tool.name] and measure.median(found[tool.name], "lost") - measure.median(alone)
    io.write(lost and ("    %-12s %5.1f us\n"):format(tool.name, lost) or "")
  end
end

local function why_not(tool, workload)
  return not ("|%s|"):format(os.getenv "TOOLS" or tool.name):find("|" .. tool.name .. "|", 1, true)
      and "it was not picked"
    or not support.has(tool.program) and "it is not installed"
    or tool.one_process and workload.forks and "it does not follow children"
end

local function compare(workload)
  local found = {}
  -- The tools take turns, so that a change in the machine's speed falls on all of them.
  for turn = 1, measure.runs do
    for _, tool in ipairs(contest.tools) do
      if not why_not(tool, workload) then
        found[tool.name] = found[tool.name] or {}
        found[tool.name][turn] = run_once(tool, workload)
      end
    end
  end
  print(("%s: medians of %d, and the range of CPU time"):format(workload.name, measure.runs))
  print "  tool          whole   own CPU s               wait s   RSS MB  maps MB"
  for _, tool in ipairs(contest.tools) do
    local runs = found[tool.name]
    if runs then
      local cpu, least, most = measure.median(runs, "cpu")
      local function of(field)
        return (measure.median(runs, field))
      end
      local line = "  %-12s %5.1f%%  %6.3f (%.3f to %.3f) %7.3f  %7.1f  %7.1f  %s"
      print(
        line:format(
          tool.name,
          100 * of "whole",
          cpu,
          least,
          most,
          of "wait",
          of "rss",
          of "maps",
          runs[1].remark or ""
        )
      )
    else
      print(("  %-12s cannot run: %s"):format(tool.name, why_not(tool, workload)))
    end
  end
  print_ratios(found)
  if found.prof[1].lost then
    print_interruptions(found)
  end
  io.stdout:flush()
end

local function start_up()
  local dir <close> = support.folder()
  local ways = {
    { name = "prof", line = support.prof .. " record -o out.folded -- true" },
    {
      name = "perf",
      line = "perf record -q -F 999 -e cpu-clock --call-graph dwarf --no-bpf-event -B -N -o perf.data -- true; "
        .. "perf script -i perf.data --no-inline",
    },
    { name = "--no-lines", line = support.prof .. " record --no-lines -o out.folded -- true" },
    {
      name = "bpftrace",
      line = "bpftrace -e 'profile:hz:999 /pid == cpid/ { @[ustack] = count(); }' -c /bin/true",
    },
  }
  for turn = 1, 4 * measure.runs + 1 do
    for _, way in ipairs(ways) do
      local began = measure.seconds()
      measure.finish(contest.start(dir, ("{ %s; } >/dev/null 2>&1"):format(way.line)))
      way[turn] = 1e3 * measure.seconds(began)
      os.remove(dir / "perf.data")
    end
  end
  for _, way in ipairs(ways) do
    print(("record -- true, %-10s %4.0f ms (%.0f to %.0f)"):format(way.name, measure.median(way)))
  end
  local function to_perf(way)
    return measure.median(way) / measure.median(ways[2])
  end
  print(
    ("  prof / perf: start-up %.2f (target 0.15), or with no lines, as perf, %.2f"):format(
      to_perf(ways[1]),
      to_perf(ways[3])
    )
  )
end

start_up()
for _, workload in ipairs(contest.workloads) do
  if (" %s "):format(os.getenv "WORKLOADS" or workload.name):find(" " .. workload.name .. " ", 1, true) then
    compare(workload)
  end
end
