-- Gives two heaps the same paths for the same things. A table's fields have names only while it is small.

local measures = require "prof.profile.measures"
local names = require "prof.names"

local MOST_NEW_FIELDS = 16 -- more are data
local VALUES = "[values]"

---@class prof.HeapPath
---@field [integer] string its steps
---@field side integer 1 or 2
---@field prefix string the steps that have been settled

---@param step string
---@return boolean
local function is_field(step)
  return not (step:find "^%[" or step:find "^upvalue " or step:find "^local " or step:find "%)$")
end

---Whether the fields that only one heap has are the other's values, or too many to be fields.
---@param sides table<string, integer> of each step from one place, a bit for each heap that has it
---@return boolean
local function are_data(sides)
  local counts = { 0, 0, 0 }
  for step, side in pairs(sides) do
    counts[side] = counts[side] + (is_field(step) and 1 or 0)
  end
  local unnamed = counts[3] == 0 and (counts[1] == 0 and 1 or counts[2] == 0 and 2) or 0
  return counts[1] + counts[2] > MOST_NEW_FIELDS or (sides[VALUES] or 0) & unnamed ~= 0
end

---@param paths prof.HeapPath[] each at least that deep
---@param depth integer
---@return prof.HeapPath[] deeper
local function settle(paths, depth)
  local places, deeper = names.memo(function()
    return {}
  end), {}
  for _, path in ipairs(paths) do
    local sides = places[path.prefix]
    sides[path[depth]] = (sides[path[depth]] or 0) | path.side
  end
  local has_data = names.memo(are_data)
  for _, path in ipairs(paths) do
    local sides, step = places[path.prefix], path[depth]
    path[depth] = depth > 1 and sides[step] ~= 3 and is_field(step) and has_data[sides] and VALUES or step
    path.prefix = path.prefix .. "\0" .. path[depth]
    deeper[#deeper + 1] = path[depth + 1] and path or nil
  end
  return deeper
end

---@param stack prof.Stack
---@return string[]
local function steps_of(stack)
  local steps = {}
  for at, frame in ipairs(stack) do
    steps[at] = frame.name
  end
  return steps
end

---@param before prof.Profile
---@param after prof.Profile
---@return prof.Profile before, prof.Profile after
return function(before, after)
  local profiles, by_steps, paths, depth = { before, after }, { {}, {} }, {}, 0
  for side, profile in ipairs(profiles) do
    for stack in profile:stacks() do
      local path = steps_of(stack) --[[@as prof.HeapPath]]
      path.side, path.prefix = side, ""
      by_steps[side][table.concat(path, "\0")], paths[#paths + 1] = path, path[1] and path or nil
    end
  end
  while paths[1] do
    depth = depth + 1
    paths = settle(paths, depth)
  end
  for side, profile in ipairs(profiles) do
    profiles[side] = measures.copy(profile, {
      untimed = true,
      stack = function(stack)
        local steps = steps_of(stack)
        return table.move(by_steps[side][table.concat(steps, "\0")] or steps, 1, #steps, 1, steps)
      end,
    })
  end
  return profiles[1], profiles[2]
end
