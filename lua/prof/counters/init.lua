-- prof.counters: a set of events, given by name or by bundle.

require "prof.util.host"

local set = require "prof.counters.set"

local counters = {}

---Opens counters, stopped. A failure leaves nothing open.
---@param given prof.CounterOptions
---@return prof.Counters? counters, string? message, integer? errno
function counters.new(given)
  return set.new(given, function(name)
    return require("prof.bundle").choose(name)
  end)
end

return counters
