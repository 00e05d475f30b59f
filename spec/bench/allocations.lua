-- How much `prof alloc` slows a program, sampled and exact, beside heaptrack; and how far the sampled shares are from
-- the exact ones. The time is the program's own, from a shell around it. A sampled run repeats the program, for enough
-- samples.

local measure = require "spec.support.measure"
local prof = require "prof"
local support = require "spec.support"

local PYTHON = [[
import ast, glob
for path in sorted(glob.glob("/usr/lib/python3*/[a-e]*.py")): ast.dump(ast.parse(open(path).read()))]]

local COROUTINES = [[
local cjson = require "cjson"
for _ = 1, 30000 do
  coroutine.wrap(function() coroutine.yield(cjson.encode(cjson.decode '{"abc":[1,2,"def"]}')) end)()
  pcall(cjson.decode, "{bad")
end]]

local workloads = {
  {
    name = "luacheck",
    line = "lua5.1 /usr/bin/luacheck -qqq --no-config --no-cache /usr/share/lua/5.1/luacheck",
    rounds = 8,
  },
  { name = "python3", line = "/usr/bin/python3 work.py", variables = "PYTHONMALLOC=malloc", rounds = 10 },
  { name = "coroutines", line = "lua5.4 work.lua", rounds = 30 },
}

local function seconds(folder, workload, rounds, outside, inside)
  local loop = ("for i in $(seq %d); do %s %s; done >/dev/null"):format(rounds, inside or "", workload.line)
  local timed = "a=$(date +%s%N); " .. loop .. "; echo took $(($(date +%s%N) - a))"
  local line = ("%s %s sh -c %s"):format(workload.variables or "", outside or "", support.quote(timed))
  local out, said = support.run_in(folder, line)
  return assert(tonumber(out:match "took (%d+)"), said) / 1e9 / rounds
end

-- The greatest difference in points among the callers.
local function worst_difference(exact, sampled)
  local worst = 0
  for _, row in ipairs(assert(prof.diff(assert(prof.load(exact)), assert(prof.load(sampled)))).rows) do
    worst = math.max(worst, math.abs(row.self.points))
  end
  return worst
end

local COLUMNS = { "alone", "--every 512k", "exact", "--unfreed", "heaptrack" }

print(("%-10s%14s%14s%14s%14s%14s   worst share"):format("", table.unpack(COLUMNS)))
for _, workload in ipairs(workloads) do
  local folder <close> = support.folder()
  support.write(folder / "work.py", PYTHON)
  support.write(folder / "work.lua", COROUTINES)
  local runs, worst = {}, 0
  for i = 1, 3 * measure.runs do
    local alone = seconds(folder, workload, workload.rounds)
    runs[i] = {
      alone = alone,
      ["--every 512k"] = seconds(
        folder,
        workload,
        workload.rounds,
        "$prof alloc --every 512k -o some.pb.gz --"
      ) / alone,
      exact = seconds(folder, workload, 1, "$prof alloc -o exact.pb.gz --") / alone,
      ["--unfreed"] = seconds(folder, workload, 1, "$prof alloc --unfreed -o held.pb.gz --") / alone,
      heaptrack = seconds(folder, workload, 1, "", "heaptrack -o theirs") / alone,
    }
    worst = math.max(worst, worst_difference(folder / "exact.pb.gz", folder / "some.pb.gz"))
  end
  io.write(("%-10s"):format(workload.name))
  for _, column in ipairs(COLUMNS) do
    io.write(("%14.2f"):format(measure.median(runs, column)))
  end
  local function blocks(name)
    return assert(prof.load(folder / name)):stats().samples
  end
  print(
    ("   %.1f points, with %d samples of %d blocks"):format(worst, blocks "some.pb.gz", blocks "exact.pb.gz")
  )
end
