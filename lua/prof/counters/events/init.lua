-- prof.events: what the names of events mean, which there are, and which work here.

local core = require "prof.core"
local generic = require "prof.counters.events.generic"
local parser = require "prof.counters.events.names"
local options = require "prof.util.options"
local pmu = require "prof.counters.events.pmu"
local tracepoints = require "prof.counters.events.tracepoints"

local events = { resolve = parser.resolve, split = parser.split }

---Times that prof.counters takes from the kernel's accounts. They are not events, so they cannot be sampled.
---@type table<string, true>
events.times = parser.times

---Whether the caller can count an event here, or a list of them, found by opening them.
---@param name string|(string|string[])[]
---@return boolean? works, string? reason, integer? errno
function events.probe(name)
  local counters <close>, message, errno = require("prof.counters.set").new { events = name }
  return counters and true, message, errno
end

---The kinds of event: software, time, hardware, cache, pmu, tracepoint and vendor.
---@type string[]
events.kinds = { "software", "time", "hardware", "cache", "pmu", "tracepoint", "vendor" }

---The names of one of `kinds`.
---@param kind string
---@return string[]
function events.list(kind)
  options.argument("prof.events.list", "kind", kind, events.kinds)
  if kind == "tracepoint" then
    return tracepoints.names()
  elseif kind == "time" then
    return { "duration_time", "user_time", "system_time" }
  elseif kind == "vendor" then
    return core.vendor_events()
  end
  local names = {}
  for _, entry in ipairs(generic.listed) do
    names[#names + 1] = entry.kind == kind and entry.name or nil
  end
  for _, name in ipairs(kind == "pmu" and pmu.names() or {}) do
    for _, alias in ipairs(pmu.aliases(name)) do
      names[#names + 1] = ("%s/%s/"):format(name, alias)
    end
  end
  return names
end

return events
