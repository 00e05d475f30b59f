-- What the ptrace back end costs a target, beside py-spy at the same rate if that is on PATH. The machine's speed
-- wanders more than that, so each workload adds up the gaps in its own clock instead.

local json = require "prof.json"
local measure = require "spec.support.measure"
local support = require "spec.support"

local RATES, SECONDS = { 99, 999 }, 2
local FIXTURES = support.root .. "/spec/fixtures/bench/"

local workloads = {
  { name = "python3", line = "/usr/bin/python3 " .. FIXTURES .. "gaps.py", has_peer = support.has "py-spy" },
  { name = "lua5.4", line = "lua5.4 " .. FIXTURES .. "gaps.lua" },
}

local function lost(prefix, workload)
  local folder <close> = support.folder()
  local out, said =
    support.run_in(folder, ("%s %s %d %s"):format(prefix, workload.line, SECONDS, support.build))
  local stats = prefix:find "prof" and json.decode(support.read(folder / "stats"))
  return assert(tonumber(out:match "lost (%S+)"), said), stats
end

print(("%-8s %5s %10s %10s %12s %12s"):format("", "Hz", "prof", "py-spy", "held a stop", "prof's CPU"))
for _, workload in ipairs(workloads) do
  for _, hz in ipairs(RATES) do
    local runs = {}
    for i = 1, measure.runs do
      local alone = lost("", workload)
      local ours, stats =
        lost(("$prof record --backend ptrace -F %d --stats stats -o p.folded --"):format(hz), workload)
      local theirs = workload.has_peer and lost(("py-spy record -r %d -f raw -o p --"):format(hz), workload)
      runs[i] = {
        ours = 100 * (ours - alone),
        theirs = theirs and 100 * (theirs - alone) or 0,
        held = stats.stopped_time / stats.stops / 1e3,
        cpu = 100 * stats.drain_time / stats.elapsed,
      }
    end
    local peer = workload.has_peer and ("%.2f%%"):format((measure.median(runs, "theirs"))) or "-"
    local row = "%-8s %5d %9.2f%% %10s %9.0f us %11.1f%%"
    local ours, held, cpu =
      measure.median(runs, "ours"), measure.median(runs, "held"), measure.median(runs, "cpu")
    print(row:format(workload.name, hz, ours, peer, held, cpu))
  end
end
