-- Controls Callgrind from a script that runs under it. Anywhere else each call does nothing, and returns false
-- and the reason.

require "prof.util.host"

local core = require "prof.core"
local options = require "prof.util.options"
local printable = require "prof.printable"
local system = require "prof.system"

local callgrind = {}

---@type string?
local inactive
-- Valgrind's own test for its presence does not tell Callgrind from its other tools.
if not (system.read "/proc/self/maps" or ""):find "/callgrind%-%w+%-linux" then
  inactive = "inactive: not running under valgrind --tool=callgrind"
elseif not core.callgrind then
  inactive = "inactive: prof was built without Valgrind's headers; rebuild it with valgrind installed"
end

---Callgrind cannot be asked whether it is instrumenting, so this is unknown until the first start or stop.
---@type boolean?
local instrumenting

---Whether the script runs under Callgrind. If not, the other calls do nothing, and report the same.
---@return boolean active, string? reason
function callgrind.active()
  return not inactive, inactive
end

---@param name string
---@param reason string?
---@return boolean active, string? reason
local function request(name, reason)
  if not inactive then
    core.callgrind(name, reason)
  end
  return not inactive, inactive
end

---@param on boolean
---@return boolean active, string? reason
local function instrument(on)
  instrumenting = on
  return request(on and "start" or "stop")
end

---Starts instrumenting; run Valgrind with --instr-atstart=no.
---@return boolean active, string? reason
function callgrind.start()
  return instrument(true)
end

---Stops instrumenting.
---@return boolean active, string? reason
function callgrind.stop()
  return instrument(false)
end

---Switches collection on or off, while instrumenting goes on; see --collect-atstart.
---@return boolean active, string? reason
function callgrind.toggle()
  return request "toggle"
end

---Forgets the costs so far.
---@return boolean active, string? reason
function callgrind.zero()
  return request "zero"
end

---Writes the costs so far to a file of their own, and forgets them.
---@param reason string? appears in the file's header
---@return boolean active, string? reason
function callgrind.dump(reason)
  options.argument("prof.callgrind.dump", "reason", reason, "string|nil")
  return request("dump", reason and printable(reason))
end

local Scope = {
  __name = "prof.callgrind.scope",
  __close = function(scope)
    instrument(scope.before)
  end,
  __tostring = function()
    return "prof.callgrind scope (" .. (inactive or "active") .. ")"
  end,
}

---@param on boolean
---@return { active: boolean }
local function scoped(on)
  local scope = setmetatable({ active = not inactive, before = instrumenting }, Scope)
  if instrumenting == nil then
    scope.before = not on
  end
  instrument(on)
  return scope
end

---Instruments until its `<close>` variable goes out of scope.
---@return { active: boolean }
function callgrind.enable()
  return scoped(true)
end

---Stops instrumenting until its `<close>` variable goes out of scope.
---@return { active: boolean }
function callgrind.disable()
  return scoped(false)
end

return callgrind
