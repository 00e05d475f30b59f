-- What a user must know of the stops that gave a profile, or that should have.

local units = require "prof.units"

local FEWEST_SAMPLES = 100

---@param stats prof.Stats
---@return string[]
return function(stats)
  local warnings, weight = {}, stats.weight or 0
  local function warn(is_so, text, part)
    warnings[#warnings + 1] = is_so and text:format(part and units.percent(part, weight)) or nil
  end
  if (stats.cut_short or 0) > 0 then
    local text = "stops ended %s of the target's large transfers early, as Ctrl-Z would: unless it goes on with the"
      .. " rest, that is lost; record as root, or where perf events are open"
    warnings[1] = text:format(units.grouped(stats.cut_short))
  end
  warn(
    (stats.slid or 0) > 0.02 * weight,
    "about %s of the time is booked to system calls, but belongs to the code just before them: let prof run on the"
      .. " target's CPUs and keep those less busy, or record as root",
    stats.slid
  )
  warn(
    (stats.made_up or 0) > 0.1 * weight and stats.samples >= FEWEST_SAMPLES,
    "%s of the weight makes up for time in which prof could not stop the target, so code that runs just after a sleep"
      .. " or just before one may have too little: keep the CPUs less busy, or lower the rate",
    stats.made_up
  )
  warn(
    stats.backend == "ptrace"
      and stats.counted
      and weight > 1.25 * stats.counted
      and stats.samples >= FEWEST_SAMPLES,
    "%s of the weight is more than the CPU time that was seen: short tasks that wait for a CPU have too much",
    weight - (stats.counted or 0)
  )
  local runtime = stats.runtime
  warn(
    stats.backend == "perf" and stats.stops == 0 and runtime and runtime.named < runtime.samples / 2,
    "the perf back end reads a VM only after each sample: --backend ptrace is exact"
  )
  return warnings
end
