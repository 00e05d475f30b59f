-- Adds one profile to another: profile:merge.

local measures = require "prof.profile.measures"
local names = require "prof.names"
local runtime_stats = require "prof.profile.runtime_stats"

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
-- Older files do not have these.
local LATER_COUNTS = {
  "detached",
  "stops",
  "stopped_time",
  "looks",
  "look_time",
  "cut_short",
  "slid",
  "made_up",
  "unread",
  "label_overflow",
}
local SETTINGS = { "backend", "hz", "period", "sees_kernel", "runtime_mode" }

---@param into prof.Profile
---@param other prof.Profile
---@return table
local function merged_stats(into, other)
  local a, b = into:stats(), other:stats()
  local stats = {
    samples = (a.samples or 0) + (b.samples or 0),
    lost = (a.lost or 0) + (b.lost or 0),
    lost_by = sum_by_key(a.lost_by, b.lost_by),
    status = sum_by_key(a.status, b.status),
    runtime = (a.runtime or b.runtime)
      and runtime_stats.sum(a.runtime or runtime_stats.of(into), b.runtime or runtime_stats.of(other)),
  }
  for _, name in ipairs(COUNTS) do
    stats[name] = a[name] and b[name] and a[name] + b[name]
  end
  for _, name in ipairs(LATER_COUNTS) do
    stats[name] = (a[name] or b[name]) and (a[name] or 0) + (b[name] or 0)
  end
  stats.detached_comm = b.detached_comm or a.detached_comm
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
  local is_empty = true
  for _, measure in ipairs(measures.of(into)) do
    is_empty = is_empty and measure:size() == 0
  end
  into.began = math.min(into.began or math.huge, other.began or math.huge)
  into.ended = math.max(into.ended or -math.huge, other.ended or -math.huge)
  into.began, into.ended = math.tointeger(into.began), math.tointeger(into.ended)
  if into.start_time and other.start_time then
    local finish = math.max(into.start_time + (into.duration or 0), other.start_time + (other.duration or 0))
    into.start_time = math.min(into.start_time, other.start_time)
    into.duration = finish - into.start_time
  elseif is_empty then
    into.start_time, into.duration = other.start_time or into.start_time, other.duration or into.duration
  else
    into.start_time, into.duration = nil, into.duration and other.duration and into.duration + other.duration
  end
end

---Why two measures do not add up, if they do not.
---@param a prof.Profile
---@param b prof.Profile
---@return string?
local function difference(a, b)
  if a.unit ~= b.unit then
    return ("the units differ: %s and %s"):format(a.unit, b.unit)
  elseif a.event and b.event and names.common_event(a.event) ~= names.common_event(b.event) then
    return ("the events differ: %s and %s"):format(a.event, b.event)
  elseif a._name and b._name and a._name ~= b._name then
    return ("the measures differ: %s and %s"):format(a._name, b._name)
  end
end

---For each of the other's measures, the one that it goes to, if there is one. The first two belong together,
---whatever their names, unless the profiles only have them in another order.
---@param into prof.Profile
---@param other prof.Profile
---@return table<prof.Profile, prof.Profile>? partners, string? message
local function pair_up(into, other)
  local partners, taken = {}, {}
  local is_reordered = measures.matching(into, other, other) and measures.matching(other, into, into)
  for i, measure in ipairs(measures.of(other)) do
    local namesake = measures.matching(into, other, measure)
    local partner = i == 1 and not is_reordered and into or namesake
    local why = partner and difference(partner, measure)
    if why or taken[partner] or (namesake or partner) ~= partner then
      return nil,
        why or ("the first measures differ: %s and %s"):format(measures.name(into), measures.name(other))
    end
    partners[measure], taken[partner or measure] = partner, true
  end
  return partners
end

---@param into prof.Profile
---@param other prof.Profile
---@param stacks table<integer, integer>
local function merge_measure(into, other, stacks)
  local stats = into:size() == 0 and (into:stats().lost or 0) == 0 and other:stats()
    or merged_stats(into, other)
  into.period = (into:size() == 0 or into.period == other.period) and other.period or nil
  into._name = into._name or not into.event and other._name or nil
  into.event = into.event or other.event
  measures.add(into, other, stacks):set_stats(stats)
end

---@param into prof.Profile
---@param other prof.Profile
---@return prof.Profile? into, string? message, integer? errno
return function(into, other)
  other = into == other and measures.copy(other, {}) or other
  local partners, message = pair_up(into, other)
  if not partners then
    return nil, message, ERRNO.EINVAL
  end
  merge_span(into, other)
  local stacks = into._store:importing(other._store)
  for _, measure in ipairs(measures.of(other)) do
    if partners[measure] then
      merge_measure(partners[measure], measure, stacks)
    else
      measures.add(measures.append(into, measure), measure, stacks)
    end
  end
  return into
end
