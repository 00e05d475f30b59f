-- Busted's helper: finds the module that `make` built.
package.cpath = (os.getenv "PROF_BUILD" or "build") .. "/lib/?.so;" .. package.cpath
-- Busted forgets modules between files, and the C module's metatables belong to the whole Lua state.
require "prof.core"

local busted = require "busted"
local resources = require "spec.support.resources"

local held
busted.before_each(function()
  held = resources.held()
end)
busted.after_each(function()
  local leaked = resources.leaked_since(held)
  assert(#leaked == 0, "the spec leaked " .. table.concat(leaked, ", "))
end)

-- Only a spec's own file is given the `pending` that ends it; the module's just declares another.
local support = require "spec.support"
busted.subscribe({ "test", "start" }, function(element)
  support.skip = element.env and element.env.pending
  return nil, true
end)

-- A machine that cannot run the BPF specs must not pass CI by skipping them.
busted.subscribe({ "pending" }, function(element, parent, message, trace)
  local words = ("%s %s %s"):format(parent.name, element.name, message)
  if os.getenv "CI" and words:lower():find "bpf" then
    local skip = { descriptor = "skip", name = element.name, trace = element.trace }
    busted.publish({ "error", "skip" }, skip, parent, "a BPF spec may not be skipped in CI: " .. words, trace)
  end
  return nil, true
end)

-- Busted tells of failures at its end, which a guest that crashes or a run that is cut off never reaches.
for _, kind in ipairs(os.getenv "CI" and { "failure", "error" } or {}) do
  busted.subscribe({ kind, "it" }, function(element, parent, message)
    io.stderr:write(("\n%s %s: %s\n"):format(parent.name, element.name, tostring(message):sub(1, 600)))
    return nil, true
  end)
end
