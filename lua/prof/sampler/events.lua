-- The events that a session samples, and their rates.

local options = require "prof.util.options"

local events = {}

local ERRNO = require("prof.system").errno
local MAX_EVENTS, TRACEPOINT, DEFAULT_HZ, SHORTEST_CLOCK_PERIOD = 8, 2, 999, 10000

---@class prof.SampledEvent
---@field event prof.Event
---@field rate integer its period, or with `is_frequency` its samples a second
---@field is_frequency boolean

---@param event prof.Event
---@return boolean
function events.is_tracepoint(event)
  return event.type == TRACEPOINT
end

---@param event prof.Event
---@return boolean
local function is_clock(event)
  return event.unit == "nanoseconds"
end

---A clock is given a fixed period, so that each sample's weight is exact. Other events may be asked for a rate.
---@param where string
---@param event prof.Event
---@param hz number?
---@param period integer?
---@return prof.SampledEvent
local function at_rate(where, event, hz, period)
  if hz and period then
    options.misuse("%s: give 'hz' or 'period', not both", where)
  elseif hz and events.is_tracepoint(event) then
    options.misuse("%s: a tracepoint takes a 'period', not 'hz'", where)
  elseif is_clock(event) and period and period < SHORTEST_CLOCK_PERIOD then
    -- The kernel would use its shortest and still report the smaller period.
    options.misuse("%s: a clock's 'period' is in nanoseconds, and must be at least 10000", where)
  end
  if period or events.is_tracepoint(event) then
    return { event = event, rate = math.tointeger(period) or 1, is_frequency = false }
  end
  hz = hz or DEFAULT_HZ
  local rate = math.floor((is_clock(event) and 1e9 / hz or hz) + 0.5)
  return { event = event, rate = rate, is_frequency = not is_clock(event) }
end

---Each event at the rate that is asked of it. Among clocks and other events, `period` is for the others alone, and
---`hz` for those that have none.
---@param where string
---@param list table[] each with its `event`; one that has a rate keeps it unless a new one is for it
---@param given { hz: number?, period: integer? }
---@return prof.SampledEvent[]
function events.at_rates(where, list, given)
  local clocks, tracepoints, result = 0, 0, {}
  for _, it in ipairs(list) do
    clocks = clocks + (is_clock(it.event) and 1 or 0)
    tracepoints = tracepoints + (events.is_tracepoint(it.event) and 1 or 0)
  end
  for at, it in ipairs(list) do
    local hz, period = given.hz, given.period
    if clocks > 0 and clocks < #list then
      period = not is_clock(it.event) and period or nil
      local has_period = period or it.rate and not (it.is_frequency or is_clock(it.event))
      hz = not has_period and hz or nil
    end
    hz = not (events.is_tracepoint(it.event) and tracepoints < #list) and hz or nil
    result[at] = it.rate and not (hz or period) and it or at_rate(where, it.event, hz, period)
  end
  return result
end

---@param where string
---@param given { event: string|string[]?, hz: number?, period: integer? }
---@param with_waits boolean? blocked time is to be added to the first
---@return prof.SampledEvent[]? list, string? message, integer? errno
function events.resolve(where, given, with_waits)
  local names = given.event or "cpu-clock"
  if type(names) == "string" then
    names = { names }
  end
  if #names == 0 or #names > MAX_EVENTS then
    options.misuse("%s: 'event' must list from 1 to %d events", where, MAX_EVENTS)
  end
  local list, seen = {}, {}
  for at, name in ipairs(names) do
    local event, message, errno =
      require("prof.counters.events.names").resolve(options.argument(where, "event", name, "string"))
    if not event then
      return nil, message, errno
    elseif event.uncore then
      return nil, ("%s counts for a whole package, and cannot be sampled"):format(event.name), ERRNO.EINVAL
    elseif with_waits and at == 1 and not is_clock(event) then
      options.misuse("%s: blocked time can only be added to a clock, not to '%s'", where, name)
    end
    list[#list + 1], seen[name] = not seen[name] and { event = event } or nil, true
  end
  return events.at_rates(where, list, given)
end

return events
