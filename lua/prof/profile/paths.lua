-- A heap profile's stacks are retaining paths. A step such as `[values]` means nothing without those before it.

local measures = require "prof.profile.measures"

local paths = {}

---@param profile prof.Profile
---@return boolean
function paths.are_stacks_of(profile)
  return profile.event == "heap" or profile.event == "heap objects"
end

---A profile whose functions are what a table of it should list: in a heap's, each step is named by its whole path.
---@param profile prof.Profile
---@return prof.Profile
function paths.as_functions(profile)
  if not paths.are_stacks_of(profile) then
    return profile
  end
  return measures.copy(profile, {
    stack = function(stack)
      local spelled = {}
      for at, frame in ipairs(stack) do
        spelled[at] = at > 1 and spelled[at - 1] .. ";" .. frame.name or frame.name
      end
      return spelled
    end,
  })
end

return paths
