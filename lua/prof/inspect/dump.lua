-- prof.dump: where each thread and each suspended coroutine is now.

local inspect = require "prof.inspect"
local options = require "prof.util.options"
local settings = require "prof.sampler.settings"
local system = require "prof.system"

local schema = options.merged(inspect.schema, require("prof.symbolizer").schema, {
  runtime = settings.schema.runtime,
  symbols = "boolean",
  coroutines = "boolean",
})

---What to dump.
---@class prof.DumpOptions: prof.NamingOptions
---@field pid integer|integer[]
---@field children boolean? also their descendants
---@field coroutines boolean? false leaves out the suspended ones, whose search takes longer in a large heap
---@field runtime "mixed"|"full"|"only"|false|nil as for a sampler
---@field symbols boolean? the same

---The [stacks of a running process](inspecting.md#stacks), with a weight of 1 for each thread and each suspended
---coroutine. The label `state` is a thread's letter or "suspended", and `coroutine` is true for a coroutine. Its
---statistics have the fields of a SnapshotStats too. It needs only the right to ptrace.
---@param given prof.DumpOptions
---@return prof.Profile? profile, string? message, integer? errno
return function(given)
  given = options.check("prof.dump", given, schema)
  local now = system.now "realtime"
  local all, message, errno =
    inspect.run("prof.dump", given, { threads = true, coroutines = given.coroutines ~= false })
  if not all then
    return nil, message, errno
  end
  local profile = all.samples
  profile.unit, profile.event, profile.start_time, profile.duration = "count", "stacks", now, nil
  inspect.add_stats(all, profile:stats())
  return profile
end
