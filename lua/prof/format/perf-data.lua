-- Reads the file that `perf record` writes. Each event is a measure.

local names = require "prof.names"
local perf_data = require "prof.perf_data"
local perf_script = require "prof.perf_script"
local printable = require "prof.printable"
local prof = require "prof"
local reading = require "prof.reading"

local CAVEATS = {
  none = "it has no call chains, so each stack is one function; `perf record --call-graph dwarf` records them",
  fp = "its call chains follow frame pointers: code with none hides its callers, even in a stack that looks whole",
  lbr = "the callers that it has as branch records are left out; `perf script` prints them",
}

---@class prof.RecordedMeasure
---@field profile prof.Profile
---@field parts string[] the events that it adds up
---@field callers string

---@param measure prof.RecordedMeasure
---@param lost integer
---@param throttles integer
local function set_stats(measure, lost, throttles)
  local stats = measure.profile:stats()
  stats.lost, stats.lost_by.perf = lost, lost > 0 and lost or nil
  stats.throttles = throttles > 0 and throttles or nil
  measure.profile:set_stats(stats)
end

---@param bytes string
---@param how prof.ReadOptions
---@param path string?
---@return prof.Profile
local function read(bytes, how, path)
  local order, by_name = {}, {}
  local lost, throttles = perf_data.read(bytes, how, path, function(event)
    local name = perf_script.whole_event(event.name, how.event)
    if not by_name[name] then
      local unit = event.is_clock and "nanoseconds" or "count"
      local profile = prof.profile { event = name, unit = unit, period = event.period }
      order[#order + 1], by_name[name] =
        name, { profile = profile, parts = {}, callers = event.callers or "none" }
    end
    local profile = by_name[name].profile
    profile.period = profile.period == event.period and event.period or nil
    table.insert(by_name[name].parts, printable(event.name))
    return profile:tables()
  end)
  -- Of several measures, prof.load picks the one that is wanted.
  if how.event and #order == 1 and names.common_event(how.event) ~= names.common_event(order[1]) then
    reading.choose_event(order, how)
  end
  local result, said = nil, {}
  for _, name in ipairs(order) do
    local measure = by_name[name]
    set_stats(measure, lost, throttles)
    if measure.parts[2] then
      how.notice(("adding up %s; --event chooses one"):format(table.concat(measure.parts, " and ")))
    end
    if CAVEATS[measure.callers] and measure.profile:size() > 0 and not said[measure.callers] then
      said[measure.callers] = true
      how.notice(CAVEATS[measure.callers])
    end
    result = result and result:add_measure(measure.profile) or measure.profile
  end
  return result or prof.profile()
end

prof.format.register {
  name = "perf-data",
  binary = true,
  read = read,
  detect = function(start)
    return start:find "^PERFILE2" or start:find "^2ELIFREP"
  end,
}
