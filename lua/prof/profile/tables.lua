-- profile:tables: a profile with its stacks as numbers.

local names = require "prof.names"
local options = require "prof.util.options"

---A profile's first measure with each stack as a number, so that a format needs no list for it. Equal stacks have
---one number, and 0 is the empty one. Equal frames are one table, and so are equal labels.
---@class prof.Tables
---@field private store prof.Store
---@field private own prof.Rows
---@field private warned table<integer, integer> by labels and stack
local Tables = {}

local meta = { __name = "prof.tables", __index = Tables }

local NO_LABELS = {}

---As `profile:stacks`.
---@return fun(): integer, number, prof.Labels, integer
function Tables:rows()
  return self.own:totals(self.store.labels)
end

---As `profile:entries`.
---@return fun(): integer, number, prof.Labels, integer, integer?, integer?, integer?
function Tables:entries()
  return self.own:entries(self.store.labels)
end

---A stack's leaf, and the stack of its callers. Nothing for the empty one.
---@param stack integer
---@return prof.Frame? frame, integer callers
function Tables:top(stack)
  return self.store:top(stack)
end

---A new list of a stack's frames, root first; or with a map, of `map[frame]`.
---@param stack integer
---@param map table<prof.Frame, any>?
---@return any[]
function Tables:frames(stack, map)
  return self.store.stacks:list(stack, self.store:settled().frames, map)
end

---Joins `texts[frame]` for a stack's frames, root first.
---@param stack integer
---@param texts table<prof.Frame, string>
---@param separator string
---@return string
function Tables:join(stack, texts, separator)
  return self.store.stacks:join(stack, self.store:settled().frames, texts, separator)
end

---The stack as it is to be shown: one that is not whole has `[incomplete: reason]` where its callers are missing.
---@param stack integer
---@param labels prof.Labels
---@return integer
function Tables:with_warning(stack, labels)
  if not labels.status or labels.status == "complete" then
    return stack
  end
  local key = self.store.label_numbers[labels] << 32 | stack
  self.warned[key] = self.warned[key] or self:number(names.with_warning(self:frames(stack), labels))
  return self.warned[key]
end

---The number of a list of frames or names, root first. The list may be reused.
---@param frames (string|prof.Frame)[]
---@param callers integer? a stack to put them on
---@return integer
function Tables:number(frames, callers)
  if type(frames) ~= "table" then
    options.argument("tables:number", "frames", frames, "table")
  end
  return (self.store:push(callers or 0, frames, "tables:number"))
end

---Makes a function that does the same for a text, whose empty pieces it leaves out.
---@param separator string one byte
---@param parse fun(piece: string): prof.Frame is called once for each distinct piece
---@return fun(text: string, callers: integer?): integer
function Tables:splitter(separator, parse)
  options.argument("tables:splitter", "separator", separator, function(value)
    return (type(value) ~= "string" or #value ~= 1) and "one byte" or nil
  end)
  options.argument("tables:splitter", "parse", parse, "callable")
  local store = self.store
  local numbers = names.memo(function(piece)
    return store.frame_numbers[parse(piece)]
      or options.misuse "tables:splitter: 'parse' must return a string, or a table with a name"
  end)
  local last_text, last_callers, last_stack = "", 0, 0 -- in a sorted file, most of a line is the one before
  return function(text, callers)
    callers = callers or 0
    local before = callers == last_callers and last_text or ""
    last_stack = store.stacks:split(callers, text, separator, numbers, before, last_stack)
    last_text, last_callers = text, callers
    return last_stack
  end
end

local LENGTH = options.range(0, math.maxinteger)

---@param value any
---@return string?
local function finite(value)
  return not (type(value) == "number" and value - value == 0) and "a finite number" or nil
end

---@param where string
---@param store prof.Store
---@param rows prof.Rows
---@param stack integer
---@param weight number
---@param labels prof.Labels?
---@param count integer?
---@param time integer?
---@param cpu integer?
---@param duration integer?
local function add(where, store, rows, stack, weight, labels, count, time, cpu, duration)
  labels, count = labels or NO_LABELS, not time and count or 0
  if type(labels) ~= "table" or finite(weight) or type(count) ~= "number" then
    options.argument(where, "weight", weight, finite)
    options.argument(where, "labels", labels, "table")
    options.argument(where, "count", count, "integer")
  elseif time and type(time) ~= "number" then
    options.argument(where, "time", time, "integer")
  elseif time and duration ~= nil and not (math.type(duration) == "integer" and duration >= 0) then
    duration = math.tointeger(options.argument(where, "duration", duration, LENGTH))
  end
  rows:add(stack, weight, store.label_numbers[labels], count, time, cpu, duration)
end

---As `profile:add_entry`.
---@param stack integer
---@param weight number
---@param labels prof.Labels?
---@param count integer?
---@param time integer?
---@param cpu integer?
---@param duration integer?
function Tables:add(stack, weight, labels, count, time, cpu, duration)
  self.store.stacks:top(stack) -- which raises if there is no such stack
  add("tables:add", self.store, self.own, stack | 0, weight, labels, count, time, cpu, duration)
end

return {
  add = add,
  ---@param store prof.Store
  ---@param rows prof.Rows
  ---@return prof.Tables
  new = function(store, rows)
    return setmetatable({ store = store, own = rows, warned = {} }, meta)
  end,
}
