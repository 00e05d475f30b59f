-- Deals samples out to consecutive windows of time. One with a duration is cut at each boundary that it crosses.

local as_sample = require "prof.profile.saved_sample"
local options = require "prof.util.options"
local overlap = require "prof.profile.overlap"
local system = require "prof.system"

local windows = {}

-- How long after its end a window still waits for its samples, in nanoseconds.
local GRACE = 50000000

---@param sample prof.Sample
---@param from integer
---@param to integer
---@return prof.Sample
local function part_of(sample, from, to)
  local part = {}
  for name, value in next, sample do
    part[name] = value
  end
  part.time, part.weight, part.duration = overlap(sample.time, sample.weight, sample.duration, from, to)
  part.whole = rawget(sample, "whole") or sample
  return setmetatable(part, getmetatable(sample))
end

---Adds what lies before the limit to the tally, and the rest to `later`.
---@param samples prof.Sample[]
---@param limit integer
---@param tally prof.Tally
---@param later prof.Sample[]
local function deal(samples, limit, tally, later)
  for _, sample in ipairs(samples) do
    if sample.time >= limit then
      later[#later + 1] = sample
    elseif sample.time + (rawget(sample, "duration") or 0) <= limit then -- not a label of that name
      tally:add(sample)
    else
      later[#later + 1] = part_of(sample, limit, math.maxinteger)
      tally:add(part_of(sample, sample.time, limit))
    end
  end
end

---@param how prof.Aggregation
---@param source prof.Profile
---@param length integer
---@return fun(): prof.Tally?
function windows.saved(how, source, length)
  if source:size() > 0 and not source:has_timeline() then
    options.misuse "aggregation:windows: the profile has no timeline; record it with timeline = true"
  end
  local first, starting, last = source:time_range() or 0, {}, 0
  for time, stack, weight, labels, cpu, duration in source:samples() do
    local index = (time - first) // length + 1
    starting[index], last = starting[index] or {}, math.max(last, index)
    table.insert(starting[index], as_sample(stack, weight, labels, time, cpu, duration))
  end
  local at, later = 0, {}
  return function()
    if at >= last and not later[1] then
      return nil
    end
    local tally, running = how:tally(), later
    at, later = at + 1, {}
    deal(running, first + at * length, tally, later)
    deal(starting[at] or {}, first + at * length, tally, later)
    starting[at] = nil
    return tally
  end
end

---@param how prof.Aggregation
---@param session prof.Sampler
---@param length integer
---@param duration number?
---@return fun(): prof.Tally?
function windows.live(how, session, length, duration)
  local limit, later, is_over = system.now(), {}, false
  local deadline = duration and limit + math.floor(duration * 1e9 + 0.5) or math.maxinteger
  return function()
    if limit >= deadline or is_over and not later[1] then
      return nil
    end
    local tally, batch = how:tally(), later
    limit, later = math.min(limit + length, deadline), {}
    local is_due = false
    while true do
      deal(batch, limit, tally, later)
      if is_over or is_due then
        return tally
      end
      local left = limit + GRACE - system.now()
      is_due = left <= 0
      if is_due then
        session:flush()
      end
      batch, is_over = session:poll(math.max(left, 0) / 1e9)
    end
  end
end

return windows
