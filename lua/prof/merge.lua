-- Adds one profile to another: profile:merge.

local measure = require("prof.view.names").measure

local EINVAL = 22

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

---@param a table
---@param b table
---@return table
local function merged_stats(a, b)
  return {
    backend = a.backend == b.backend and a.backend or nil,
    samples = (a.samples or 0) + (b.samples or 0),
    lost = (a.lost or 0) + (b.lost or 0),
    lost_by = sum_by_key(a.lost_by, b.lost_by),
    status = sum_by_key(a.status, b.status),
  }
end

---@param into prof.Profile
---@param other prof.Profile
local function merge_span(into, other)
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
    return nil, ("the units differ: %s and %s"):format(into.unit, other.unit), EINVAL
  elseif into.event and other.event and measure(into.event) ~= measure(other.event) then
    return nil, ("the events differ: %s and %s"):format(into.event, other.event), EINVAL
  elseif into == other then
    other = assert(other:blank():merge(other))
    other:set_stats(into:stats())
  end
  local stats = into:size() == 0 and (into:stats().lost or 0) == 0 and other:stats()
    or merged_stats(into:stats(), other:stats())
  merge_span(into, other)
  into.period = (into:size() == 0 or into.period == other.period) and other.period or nil
  into.event = into.event or other.event
  if other:has_timeline() then
    for time, stack, weight, labels, cpu in other:samples() do
      into:add_sample(time, stack, weight, labels, cpu)
    end
  else
    for stack, weight, labels, count in other:stacks() do
      into:add(stack, weight, labels, count)
    end
  end
  into:set_stats(stats)
  return into
end
