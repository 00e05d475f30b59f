-- Frames' names, as prof's own outputs spell them.

local options = require "prof.util.options"
local shown = require "prof.view.names"

local names = {}

---A frame as in a folded stack: a Lua function with its place, and `_[k]`, `_[j]` or `_[i]` after one that is the
---kernel's, generated or inlined. It is not yet `printable`.
---@param frame prof.Frame
---@return string
function names.marked(frame)
  if type(frame) ~= "table" then -- this runs for each frame of a stream
    options.argument("names.marked", "frame", frame, "table")
  end
  return shown.marked(frame)
end

return names
