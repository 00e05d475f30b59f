-- Adds one profile to another: profile:merge.

local measure = require("prof.view.names").measure

local ERRNO = require("prof.system").errno

---@param a table<string, number>?
---@param b table<string, number>?
---@return table<string, number>
local function sum_by_key(a, b)
  local sums = {}
  for _, counts in ipairs { a or {}, b or {} } do
    for key, count in pairs(counts) do
      sums[key] = (sums[key] or 0) + count
    end
  end
  return sums
end

-- What warns that a recording may mislead has to outlive a merge, like its losses.
-- stylua: ignore
local COUNTS = {
  "taken", "filtered", "weight", "elapsed", "copied", "unqueued", "throttles", "lost_changes", "untracked",
  "unopened", "stale_probes", "cost", "kernel_time", "drain_time", "lua_time",
}
local SETTINGS = { "backend", "hz", "period", "sees_kernel" }

---@param a table
---@param b table
---@return table
local function merged_stats(a, b)
  local stats = {
    samples = (a.samples or 0) + (b.samples or 0),
    lost = (a.lost or 0) + (b.lost or 0),
    lost_by = sum_by_key(a.lost_by, b.lost_by),
    status = sum_by_key(a.status, b.status),
  }
  for _, name in ipairs(COUNTS) do
    stats[name] = a[name] and b[name] and a[name] + b[name]
  end
  if a.detached or b.detached then -- which older files do not have
    stats.detached, stats.detached_comm =
      (a.detached or 0) + (b.detached or 0), b.detached_comm or a.detached_comm
  end
  for _, name in ipairs(SETTINGS) do
    if a[name] == b[name] then
      stats[name] = a[name]
    end
  end
  if stats.weight and (a.coverage or 0) > 0 and (b.coverage or 0) > 0 then
    stats.coverage = stats.weight / math.max(a.weight / a.coverage + b.weight / b.coverage, 1)
  end
  return stats
end

---@param into prof.Profile
---@param other prof.Profile
local function merge_span(into, other)
  into.began = math.min(into.began or math.huge, other.began or math.huge)
  into.ended = math.max(into.ended or -math.huge, other.ended or -math.huge)
  into.began, into.ended = math.tointeger(into.began), math.tointeger(into.ended)
  if into.start_time and other.start_time then
    local finish = math.max(into.start_time + (into.duration or 0), other.start_time + (other.duration or 0))
    into.start_time = math.min(into.start_time, other.start_time)
    into.duration = finish - into.start_time
  elseif into:size() == 0 then
    into.start_time, into.duration = other.start_time or into.start_time, other.duration or into.duration
  else
    into.start_time, into.duration = nil, into.duration and other.duration and into.duration + other.duration
  end
end

---@param into prof.Profile
---@param other prof.Profile
---@return prof.Profile? into, string? message, integer? errno
return function(into, other)
  if into.unit ~= other.unit then
    return nil, ("the units differ: %s and %s"):format(into.unit, other.unit), ERRNO.EINVAL
  elseif into.event and other.event and measure(into.event) ~= measure(other.event) then
    return nil, ("the events differ: %s and %s"):format(into.event, other.event), ERRNO.EINVAL
  elseif into == other then
    other = assert(other:blank():merge(other))
    other:set_stats(into:stats())
  end
  local stats = into:size() == 0 and (into:stats().lost or 0) == 0 and other:stats()
    or merged_stats(into:stats(), other:stats())
  merge_span(into, other)
  into.period = (into:size() == 0 or into.period == other.period) and other.period or nil
  into.event = into.event or other.event
  for stack, weight, labels, count, time, cpu, duration in other:entries() do
    into:add_entry(stack, weight, labels, count, time, cpu, duration)
  end
  into:set_stats(stats)
  return into
end
