-- What Python frames cost at 999 Hz on the BPF back end: the target, beside the timer alone; and the profiler, beside
-- py-spy with native frames.

local json = require "prof.json"
local measure = require "spec.support.measure"
local programs = require "spec.support.python_programs"
local support = require "spec.support"

local SECONDS = 4
local PYTHONS = os.getenv "PROF_PYTHONS"

-- The machine's speed wanders more than this, so the workload adds up the gaps in its own clock.
local function lost(program, flags)
  local folder <close> = support.folder()
  local line = "$prof record --backend bpf %s -o p.pb.gz -- %s -B %s/spec/fixtures/bench/calls.py 2"
  local out, said = support.run_in(folder, line:format(flags, program, support.root))
  return 100 * assert(tonumber(out:match "lost (%S+)"), said)
end

print(("%-28s %14s %14s"):format("lost beyond the timer", "native frames", "Python frames"))
for _, program in ipairs { PYTHONS .. "/3.9/bin/python", "/usr/bin/python3", PYTHONS .. "/3.13/bin/python" } do
  local runs = {}
  for i = 1, measure.runs do
    local timer = lost(program, "--stacks kernel")
    runs[i] = { native = lost(program, "--runtime off") - timer, python = lost(program, "") - timer }
  end
  local version = support.must({ program, "-V" }):gsub("\n", "")
  print(
    ("%-28s %13.2f%% %13.2f%%"):format(
      version,
      measure.median(runs, "native"),
      (measure.median(runs, "python"))
    )
  )
end

local function cpu_time(folder, line)
  support.run_in(folder, "/usr/bin/time -o time -f '%U %S' " .. line)
  local user, system = support.read(folder / "time"):match "(%S+) (%S+)\n$"
  return tonumber(user) + tonumber(system)
end

print(("\n%-28s %14s %14s %14s %8s"):format("", "BPF a sample", "prof's CPU", "py-spy's CPU", "ratio"))
for _, program in ipairs(programs.list) do
  local runs = {}
  for i = 1, measure.runs do
    runs[i] = programs.while_running(program, 2 * SECONDS, function(folder, pid)
      local line = "$prof record --backend bpf --stats stats -o p.folded --duration %d -p %d"
      local ours, stats =
        cpu_time(folder, line:format(SECONDS, pid)), json.decode(support.read(folder / "stats"))
      line = "timeout -s INT %d %spy-spy record --native -r 999 -f raw -o spy -p %d"
      local theirs = cpu_time(folder, line:format(SECONDS, programs.BIN, pid))
      ours = ours + stats.kernel_time / 1e9
      return {
        bpf = stats.kernel_time / stats.samples / 1e3,
        ours = ours,
        theirs = theirs,
        ratio = ours / theirs,
      }
    end)
  end
  local row = { program.name }
  for _, name in ipairs { "bpf", "ours", "theirs", "ratio" } do
    row[#row + 1] = measure.median(runs, name)
  end
  print(("%-28s %11.1f us %12.2f s %12.2f s %8.2f"):format(table.unpack(row)))
end
