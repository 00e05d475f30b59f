-- A profile's frames, stacks and label sets, each kept once and known by a number. The stacks are in C, and one is
-- a list of frames only while a script holds it. Frames that differ only in the name by which one function was
-- called are one frame, so a better name changes no stack.

local Naming = require "prof.profile.naming"
local core = require "prof.core"
local interned = require "prof.profile.interned"
local names = require "prof.names"
local options = require "prof.util.options"

---@class prof.Store
---@field stacks any 0 is the empty one
---@field frames prof.Frame[] their names may be out of date until `settled`
---@field frame_numbers table<prof.Frame|string, integer>
---@field labels prof.Labels[]
---@field label_numbers table<prof.Labels, integer>
---@field views table<integer, prof.Stack> the same
---@field naming prof.Naming
---@field private numbers_of table<prof.NamedFunction, integer[]>
---@field private numbers table<prof.Stack, integer> of the lists that were given, and will not change
local Store = {}
Store.__index = Store

local WEAK_KEYS = { __mode = "k" }

---@param given any
---@return prof.Frame?
local function as_frame(given)
  if type(given) == "string" then
    return { name = given, kind = "native" }
  end
  return type(given) == "table" and given.name and given or nil
end

---@return prof.Store
function Store.new()
  local stacks, frames, naming, numbers_of = core.stacks(), {}, Naming.new(), {}
  local _, frame_numbers = interned(function(given)
    local frame = as_frame(given)
    if frame and frame.fingerprint then
      naming:learn(frame)
      return Naming.copy(frame, nil, nil, frame.fingerprint)
    end
    return frame
  end, function(given, number)
    local frame = as_frame(given) --[[@as prof.Frame]]
    local known = frame.fingerprint and naming:learn(frame)
    frames[number] = known and known.shown and Naming.apply(frame, known) or frame
    if known then
      numbers_of[known] = numbers_of[known] or {}
      table.insert(numbers_of[known], number)
    end
  end)
  local self = { stacks = stacks, frames = frames, frame_numbers = frame_numbers }
  self.naming, self.numbers_of = naming, numbers_of
  self.labels, self.label_numbers = interned()
  self.numbers = setmetatable({}, WEAK_KEYS)
  self.views = setmetatable({}, {
    __mode = "v",
    __index = function(views, stack)
      local view = stack and stacks:list(stack, frames)
      if view then
        views[stack] = view
      end
      return view
    end,
  })
  return setmetatable(self, Store)
end

---The store, with each function's frames under its best name. Frames that a script holds stay as they are.
---@return prof.Store self
function Store:settled()
  if not self.naming.pending[1] then
    return self
  end
  local frames, is_changed = self.frames, false
  for _, known in ipairs(self.naming:settle()) do
    for _, number in ipairs(self.numbers_of[known] or {}) do
      local frame = Naming.apply(frames[number], known)
      is_changed = is_changed or frame ~= frames[number]
      frames[number], self.frame_numbers[frame] = frame, number
    end
  end
  for stack in pairs(is_changed and self.views or {}) do
    self.views[stack] = nil
  end
  return self
end

---The stack that has some frames on top of another. The list is not kept.
---@param below integer
---@param list (string|prof.Frame)[]
---@param where string? the function to name in a complaint
---@return integer stack, boolean has_no_names, boolean has_own_frames
function Store:push(below, list, where)
  local stack, detail, has_own_frames = self.stacks:push(below, list, self.frame_numbers, self.frames)
  if not stack then
    options.misuse("%s: frame %d must be a string, or a table with a name", where or "profile:add", detail)
  end
  return stack, detail, has_own_frames
end

---The number of a script's stack. One with names in it may be reused by the script, so it is read each time.
---@param list (string|prof.Frame)[]
---@return integer
function Store:number(list)
  local known = self.numbers[list]
  if known then
    return known
  end
  local stack, has_no_names, has_own_frames = self:push(0, list)
  self.numbers[list] = has_no_names and stack or nil
  if has_own_frames and not rawget(self.views, stack) then
    self.views[stack] = list
  end
  return stack
end

---@param stack integer
---@return prof.Frame? frame, integer below
function Store:top(stack)
  local frame, below = self.stacks:top(stack)
  return self:settled().frames[frame], below
end

---The frames that some stacks have, each once.
---@param stacks integer[]
---@return prof.Frame[]
function Store:frames_of(stacks)
  local list = self:settled().stacks:used(stacks)
  for i, number in ipairs(list) do
    list[i] = self.frames[number]
  end
  return list
end

---A table from the stacks of another store to their numbers in this one. Each frame and stack is mapped once.
---@param other prof.Store
---@param change (fun(frame: prof.Frame): prof.Frame|false)? what stands for a frame here; false leaves it out
---@return table<integer, integer>
function Store:importing(other, change)
  local frames = names.memo(function(number)
    local frame = other:settled().frames[number]
    if change then
      frame = change(frame) --[[@as prof.Frame]]
    end
    return frame and self.frame_numbers[frame]
  end)
  local memo = (other ~= self or change) and other.stacks:memo()
  return names.memo(function(stack)
    return memo and self.stacks:import(0, other.stacks, stack, frames, memo) or stack
  end)
end

---The same, for a change that needs to see whole stacks. False stands for one that it leaves out.
---@param other prof.Store
---@param change fun(stack: prof.Stack): prof.Stack?
---@return table<integer, integer|false>
function Store:rewriting(other, change)
  return names.memo(function(stack)
    local list = change(other.stacks:list(stack, other:settled().frames))
    return list and self:push(0, list) or false
  end)
end

return Store
