-- The path from the ring to the script, beside bare loops; and how a recording's cost grows.

local measure = require "spec.support.measure"
local prof = require "prof"
local support = require "spec.support"

local dir <close> = support.folder()
local shapes = require("spec.support.contest").shapes
local lives = support.fixture("stacks/lives.c", "gcc -O2 -fomit-frame-pointer -pthread")

for _, case in ipairs { { 2, 300 }, { 256, 3000 }, { 256, 30000 } } do
  local runs = {}
  for i = 1, measure.runs do
    local drained, bare =
      support.must({ support.build .. "/drivers/drain_speed", case[1], case[2] }):match "(%S+) (%S+)"
    runs[i] = { drained = tonumber(drained), ratio = drained / bare }
  end
  local drained = measure.median(runs, "drained")
  local line = "ring to store, %3d CPUs, %5d stacks: %4.0f ns a sample, %.1f times a bare loop (target 3); "
    .. "one thread saturates at %.0f CPUs at 999 Hz"
  print(line:format(case[1], case[2], drained, measure.median(runs, "ratio"), 1e9 / drained / 999))
end

local function iterate(iterator)
  local began, sum, count = prof.system.now "thread", 0, 0
  for sample in iterator do
    sum, count = sum + sample.weight, count + 1
  end
  return (prof.system.now "thread" - began) / count, count
end

local runs = {}
for i = 1, measure.runs do
  local session <close> =
    assert(prof.sampler { command = { shapes, "deep", "2000", "23" }, hz = 20000, lines = false })
  assert(session:start())
  session:wait()
  session:stop()
  local ours, count = iterate(session:samples())
  local one, left = { weight = 1 }, count
  local bare = iterate(function()
    left = left - 1
    return left >= 0 and one or nil
  end)
  local shared = { __index = one }
  left = count
  local least = iterate(function()
    left = left - 1
    return left >= 0 and setmetatable({ time = left, weight = 1, cpu = 0, sequence = left }, shared) or nil
  end)
  runs[i] = { ours = ours, ratio = ours / bare, floor = least / bare }
end
local line = "s:samples() reading one field: %.0f ns a sample, %.1f times a bare iterator (target 6); "
  .. "one that makes such a table, %.1f"
print(
  line:format(measure.median(runs, "ours"), measure.median(runs, "ratio"), (measure.median(runs, "floor")))
)

-- A program with that many call paths, each as hot as the others, and as many cold functions as asked.
local function generated(paths, cold)
  local source, path = { '#include "burn.h"\nvolatile int sink;' }, dir / ("p%d-%d"):format(paths, cold)
  for i = 1, paths + cold do
    source[#source + 1] = ("FRAME void f%d(void) { spin(); sink = %d; }"):format(i, i)
  end
  source[#source + 1] = "int main(void) { while (cpu_ms() < 1000) {"
  for i = 1, paths do
    source[#source + 1] = ("f%d();"):format(i)
  end
  support.write(path .. ".c", table.concat(source, "\n") .. "} return 0; }")
  support.must { "gcc", "-O0", "-Ispec/fixtures/stacks", path .. ".c", "-o", path }
  return path
end

-- The profiler's own CPU time and peak memory, which a script of its own reports.
local function cost(hz, command, output)
  local script = [[
    local prof = require "prof"
    local p = assert(prof.record { command = { "sh", "-c", arg[2] }, hz = tonumber(arg[1]), lines = false })
    assert(p:write(arg[3]))
    local peak = prof.system.read("/proc/self/status"):match "VmHWM:%s*(%d+)"
    print(prof.system.now "process" + p:stats().kernel_time, p:size(), peak)]]
  local results = {}
  for i = 1, measure.runs do
    local out = support.must {
      support.prof,
      support.write(dir / "cost.lua", script),
      hz,
      command,
      dir / (output or "p.folded"),
    }
    results[i] =
      { cpu = out:match "^%d+" / 1e6, rss = out:match "(%d+)\n" / 1e3, stacks = out:match "\t(%d+)" + 0 }
  end
  return measure.median(results, "cpu"), measure.median(results, "rss"), (measure.median(results, "stacks"))
end

print "ten times the...   CPU ms, kernel part included      RSS MB"
for _, case in ipairs {
  { "duration", { 999, shapes .. " plain 400" }, { 999, shapes .. " plain 4000" } },
  { "rate", { 999, shapes .. " plain 1000" }, { 9990, shapes .. " plain 1000" } },
  { "threads", { 999, lives .. " threads 1 100" }, { 999, lives .. " threads 1 1000" } },
  { "processes", { 999, lives .. " children 1 100" }, { 999, lives .. " children 1 1000" } },
  { "distinct stacks", { 4999, generated(300, 0) }, { 4999, generated(3000, 0) } },
  { "binary size", { 999, generated(10, 2000) }, { 999, generated(10, 20000) } },
} do
  local cpu, rss = cost(table.unpack(case[2]))
  local more_cpu, more_rss = cost(table.unpack(case[3]))
  print(
    ("%-17s %5.0f -> %5.0f (%.1f times)   %5.1f -> %5.1f"):format(
      case[1],
      cpu,
      more_cpu,
      more_cpu / cpu,
      rss,
      more_rss
    )
  )
end

local paths = support.fixture "bench/paths.c"
for _, output in ipairs { "p.folded", "p.pb.gz" } do
  local cpu, rss, stacks = cost(25000, paths .. " 2050", output)
  local more_cpu, more_rss, more = cost(25000, paths .. " 20500", output)
  local text = "%d -> %d stacks to %s: %.0f -> %.0f ms, %.1f times (target 10); %.0f -> %.0f MB (300)"
  print(text:format(stacks, more, output, cpu, more_cpu, more_cpu / cpu, rss, more_rss))
end
