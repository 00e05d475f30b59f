-- The best name that a session has seen for each function of a VM, so that later samples and cuts have it too.

local Naming = require "prof.profile.naming"

local MOST_FUNCTIONS = 20000 -- a whole machine has no end of them

---@class prof.KnownNames
---@field private naming prof.Naming
local KnownNames = {}
KnownNames.__index = KnownNames

---@return prof.KnownNames
function KnownNames.new()
  return setmetatable({ naming = Naming.new() }, KnownNames)
end

---The frame under its function's best name so far, with no number.
---@param frame prof.Frame
---@return prof.Frame
function KnownNames:best(frame)
  if not frame.fingerprint then
    return frame
  elseif self.naming.count >= MOST_FUNCTIONS then
    self.naming = Naming.new()
  end
  return Naming.apply(frame, (self.naming:learn(frame)))
end

return KnownNames
