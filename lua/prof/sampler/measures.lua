-- What a session measures, and how that makes up the measures of its profiles.

local options = require "prof.util.options"

local measures = {}

---Something that a session measures. Each sample belongs to one, which its context names.
---@class prof.SessionMeasure
---@field name string
---@field description prof.ProfileOptions of a profile of it
---@field probe string? whose calls it is made of
---@field rate integer? of an event: its period, or with `is_frequency` its samples a second
---@field is_frequency boolean?

---All that a session measures: each event, the first with the blocked time, and then each probe.
---@param native table
---@param probes table[]
---@return prof.SessionMeasure[]
function measures.list(native, probes)
  local list, taken = {}, {}
  for at, sampled in ipairs(native.events) do
    local is_wall = native.blocked and at == 1
    local name = is_wall and "wall-clock" or sampled.event.name
    local description = { unit = sampled.event.unit, event = name }
    description.period = not (is_wall or sampled.is_frequency) and sampled.rate or nil
    list[at] =
      { name = name, description = description, rate = sampled.rate, is_frequency = sampled.is_frequency }
  end
  if native.blocked and not list[1] then
    list[1] = { name = "off-cpu", description = { unit = "nanoseconds", event = "off-cpu" } }
  end
  for _, measure in ipairs(list[1] and list or { { name = "calls" }, { name = "latency" } }) do
    taken[measure.name] = "event"
  end
  for _, probe in ipairs(probes) do
    local name = taken[probe.name] == "event" and "probe:" .. probe.name or probe.name
    local description =
      { unit = probe.returns and "nanoseconds" or "count", event = probe.returns and "latency" or "calls" }
    if not (taken[name] or probe.wanted.scope or probe.is_left_out) then
      list[#list + 1], taken[name] = { name = name, description = description, probe = probe.name }, "probe"
    end
  end
  return list
end

---The measures of a session's profile, each as those of the session that add up to it. Without an event, the first
---is all the probes that are like the first: calls and their latencies do not add up.
---@param method string
---@param all prof.SessionMeasure[]
---@param probe string? the only one that is wanted
---@return prof.SessionMeasure[][]
function measures.contents(method, all, probe)
  local contents, first = {}, all[1]
  for _, measure in ipairs(all) do
    if probe and measure.probe == probe then
      return { { measure } }
    elseif contents[1] and first.probe and measure.description.event == first.description.event then
      table.insert(contents[1], measure)
    else
      contents[#contents + 1] = { measure }
    end
  end
  if probe or not first then
    options.misuse("sampler:%s: there is no probe '%s'", method, probe)
  end
  return contents
end

return measures
