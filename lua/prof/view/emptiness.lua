-- The likely reason why a recording has no samples.

local units = require "prof.units"

local CLOCKS = { ["cpu-clock"] = true, ["task-clock"] = true, ["wall-clock"] = true }
local OF_PROBES = {
  calls = true,
  latency = true,
  allocations = true,
  ["unfreed allocations"] = true,
  ["peak allocations"] = true,
}

---@param profile prof.Profile an empty one
---@return string? reason nil if prof did not record it
return function(profile)
  local stats, event = profile:stats(), profile.event or ""
  if not stats.backend then
    return nil
  elseif stats.is_narrowed then
    return "it has samples, but none that passes the filter or lies in the range of time"
  end
  local unfinished = (stats.lost_by or {}).unfinished or 0
  if stats.samples > 0 or event:find "allocations$" and (stats.filtered or 0) > 0 then
    return event == "unfreed allocations" and "all that was allocated was freed"
      or event:find "allocations$" and "no allocation passed the filter, was sampled, or succeeded"
      or nil
  elseif OF_PROBES[event] and unfinished > 0 and unfinished == stats.lost then
    return "no call was seen to end: the function still runs, never returns, or is left by an exception"
      .. " or by a jump that prof could not follow"
  elseif stats.lost > 0 then
    return "every sample was lost: try a lower rate, or a larger buffer"
  elseif (stats.filtered or 0) > 0 then
    return ("the filter dropped all %s samples"):format(units.grouped(stats.filtered))
  elseif (stats.detached or 0) > 0 then
    return stats.backend == "ptrace" and "the program refused to be traced"
      or "the kernel ended the recording of a program as it started"
  elseif OF_PROBES[event] and stats.probed_files == 0 then
    return "the function is in no file that the target loaded: its own copy may be stripped or inlined"
  elseif OF_PROBES[event] then
    return "no call was made: the target may have been idle, or may use an inlined copy or another module's"
  elseif event == "off-cpu" then
    return "no thread was blocked; 'prof record' shows where they ran"
  elseif not CLOCKS[event] then
    return ("%s did not happen%s in the target"):format(event, stats.period == 1 and "" or " often enough")
  elseif stats.elapsed and stats.period and stats.elapsed < 20 * stats.period then
    return "the recording was too short for this rate: raise the rate, or give the target more to do"
  elseif stats.backend == "ptrace" and stats.period and (stats.counted or 0) >= 20 * stats.period then
    return "the target ran, but never while prof looked: its tasks are short, or crowd prof off the CPUs;"
      .. " record as root, with BPF"
  end
  return ("the target used next to no CPU time%s; 'prof wall' shows what it waits for"):format(
    stats.sees_kernel and "" or " outside the kernel, which needs privileges to sample"
  )
end
