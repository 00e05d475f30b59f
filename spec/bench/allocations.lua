-- How much `prof alloc` slows a program, sampled and exact, beside heaptrack; and how far the sampled shares are from
-- the exact ones. The time is the program's own, from a shell around it. A sampled run repeats the program, for enough
-- samples.

local measure = require "spec.support.measure"
local prof = require "prof"
local support = require "spec.support"

local PYTHON = [[
import ast, glob
for path in sorted(glob.glob("/usr/lib/python3*/[a-e]*.py")): ast.dump(ast.parse(open(path).read()))]]

local workloads = {
  {
    name = "luacheck",
    line = "lua5.1 /usr/bin/luacheck -qqq --no-config --no-cache /usr/share/lua/5.1/luacheck/stages",
    rounds = 50,
  },
  { name = "python3", line = "/usr/bin/python3 work.py", variables = "PYTHONMALLOC=malloc", rounds = 20 },
}

local function seconds(folder, workload, rounds, outside, inside)
  local loop = ("for i in $(seq %d); do %s %s; done >/dev/null"):format(rounds, inside or "", workload.line)
  local timed = "a=$(date +%s%N); " .. loop .. "; echo took $(($(date +%s%N) - a))"
  local line = ("%s %s sh -c %s"):format(workload.variables or "", outside or "", support.quote(timed))
  local out, said = support.run_in(folder, line)
  return assert(tonumber(out:match "took (%d+)"), said) / 1e9 / rounds, said
end

-- The greatest difference in points among the callers.
local function worst_difference(exact, sampled)
  local worst = 0
  for _, row in ipairs(assert(prof.diff(assert(prof.load(exact)), assert(prof.load(sampled)))).rows) do
    worst = math.max(worst, math.abs(row.self.points))
  end
  return worst
end

print(
  ("%-9s %7s %12s %7s %10s %14s"):format("", "alone", "--every 512k", "exact", "heaptrack", "worst share")
)
for _, workload in ipairs(workloads) do
  local folder <close> = support.folder()
  support.write(folder / "work.py", PYTHON)
  local runs, worst = {}, 0
  local exact, said = seconds(folder, workload, 1, "$prof alloc --buffer 1073741824 -o exact.pb.gz --")
  local theirs = seconds(folder, workload, 1, "", "heaptrack -o theirs")
  for i = 1, 3 * measure.runs do
    local alone = seconds(folder, workload, workload.rounds)
    runs[i] = {
      alone = alone,
      ratio = seconds(folder, workload, workload.rounds, "$prof alloc --every 512k -o some.pb.gz --") / alone,
    }
    worst = math.max(worst, worst_difference(folder / "exact.pb.gz", folder / "some.pb.gz"))
  end
  local alone, ratio = measure.median(runs, "alone"), measure.median(runs, "ratio")
  local row = "%-9s %5.2f s %12.2f %7.1f %10.1f %7.1f points"
  print(row:format(workload.name, alone, ratio, exact / alone, theirs / alone, worst))
  print(("  sampled: %d samples"):format(assert(prof.load(folder / "some.pb.gz")):stats().samples))
  print("  exact: " .. said:match "prof: ([^\n]*)\n$")
end
