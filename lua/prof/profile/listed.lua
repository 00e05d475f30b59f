-- What a table lists of a profile whose leaves say little by themselves.

local measures = require "prof.profile.measures"

local listed = {}

---Whether its stacks are retaining paths.
---@param profile prof.Profile
---@return boolean
function listed.is_heap(profile)
  return profile.event == "heap" or profile.event == "heap objects"
end

---@param profile prof.Profile
---@return boolean
function listed.is_allocations(profile)
  return (profile.event or ""):find "allocations$" ~= nil
end

---A step such as `[values]` means nothing without those before it.
---@param stack prof.Stack
---@return string[]
local function whole_paths(stack)
  local spelled = {}
  for at, frame in ipairs(stack) do
    spelled[at] = at > 1 and spelled[at - 1] .. ";" .. frame.name or frame.name
  end
  return spelled
end

---@param stack prof.Stack
---@return prof.Stack
local function up_to_caller(stack)
  local is_allocator, depth = require("prof.allocations.allocators").is_allocator, #stack
  for at = #stack, 2, -1 do
    if is_allocator(stack[at].name) then
      depth = at - 1
    elseif not stack[at].inlined then
      break
    end
  end
  return table.move(stack, 1, depth, 1, {})
end

---A profile of allocations with each stack cut at the allocator's caller; any other as it is.
---@param profile prof.Profile
---@return prof.Profile
function listed.without_allocators(profile)
  return listed.is_allocations(profile) and measures.copy(profile, { stack = up_to_caller, untimed = true })
    or profile
end

---A profile whose functions are the rows: a heap's whole paths, or the callers of allocators.
---@param profile prof.Profile
---@return prof.Profile
function listed.functions(profile)
  return listed.is_heap(profile) and measures.copy(profile, { stack = whole_paths, untimed = true })
    or listed.without_allocators(profile)
end

return listed
