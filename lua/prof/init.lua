-- The public surface. Each part loads on first use, which keeps start-up short.

require "prof.util.host"

---@class prof
local prof = { version = "0.1.0" }

---Each public name, as its module and (unless it is the module itself) the field of that module.
---@type table<string, string[]>
local parts = {
  sampler = { "prof.sampler", "new" },
  record = { "prof.sampler.record" },
  dump = { "prof.inspect.dump" },
  heap = { "prof.inspect.heap" },
  memory = { "prof.memory" },
  ring = { "prof.ring" },
  probes = { "prof.sampler.probes.list" },
  filter = { "prof.filter" },
  policy = { "prof.policy" },
  aggregate = { "prof.aggregate" },
  allocations = { "prof.allocations", "new" },
  profile = { "prof.profile", "new" },
  format = { "prof.format" },
  load = { "prof.format", "load" },
  diff = { "prof.profile.diff" },
  symbolizer = { "prof.symbolizer", "new" },
  symbolize = { "prof.symbolizer", "rename" },
  counters = { "prof.counters", "new" },
  events = { "prof.counters.events" },
  bundle = { "prof.bundle" },
  regions = { "prof.counters.regions", "new" },
  usage = { "prof.counters.usage", "usage" },
  times = { "prof.counters.usage", "times" },
  timer = { "prof.counters.usage", "timer" },
  callgrind = { "prof.callgrind" },
  agent = { "prof.agent" },
  doctor = { "prof.doctor" },
  self_test = { "prof.doctor.self_test" },
  files = { "prof.files" },
  system = { "prof.system" },
}

return setmetatable(prof, {
  __index = function(_, name)
    local part = parts[name]
    if part then
      local module = require(part[1])
      prof[name] = part[2] and module[part[2]] or module
      return prof[name]
    end
  end,
})
