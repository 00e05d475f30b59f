-- A session's statistics, from the C side's counts.

local stats = {}

---@class prof.Stats
---@field backend "bpf"|"perf"
---@field taken integer samples of the targets: those kept, filtered and lost
---@field samples integer those kept
---@field filtered integer
---@field lost integer
---@field lost_by table<string, integer>
---@field status table<string, integer>
---@field weight integer
---@field elapsed integer nanoseconds of sampling
---@field cost integer nanoseconds of the profiler's CPU time
---@field hz number?
---@field period integer?
---@field paused boolean?
---@field coverage number? the perf back end: the share of the event's count that samples stand for

local LEVELS = { buffer = true, kernel_memory = true }

---What was counted between two readings.
---@param now table
---@param before table?
---@return table
function stats.since(now, before)
  local difference = {}
  for name, value in pairs(now) do
    if type(value) == "table" then
      difference[name] = stats.since(value, before and before[name])
    elseif type(value) == "number" and before and not LEVELS[name] then
      difference[name] = value - (before[name] or 0)
    else
      difference[name] = value
    end
  end
  return difference
end

---@param counts table the C side's, with `elapsed` and `lua_time`
---@param rejected { samples: integer, weight: integer, status: table<string, integer> } by the script's filter
---@return prof.Stats
function stats.derive(counts, rejected)
  local result = stats.since(counts)
  result.samples, result.filtered = counts.samples - rejected.samples, counts.filtered + rejected.samples
  result.weight, result.lost = counts.weight - rejected.weight, 0
  for _, count in pairs(counts.lost_by) do
    result.lost = result.lost + count
  end
  for status, count in pairs(counts.status) do
    count = count - (rejected.status[status] or 0)
    result.status[status] = (count > 0 or status == "complete") and count or nil
  end
  result.cost = counts.drain_time + counts.kernel_time + counts.lua_time
  result.coverage = counts.counted > 0 and math.min(counts.weight / counts.counted, 1) or nil
  result.counted = nil
  return result
end

return stats
