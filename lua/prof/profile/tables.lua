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

---Yields each distinct line that the rows make, in order, and their weight. A line joins the texts of a stack's
---frames and its warning, root first, after the one that `start` gives for its labels, if any.
---@param text_of fun(frame: prof.Frame): string which has no separator in it
---@param separator string
---@param start fun(labels: prof.Labels, is_empty: boolean): string?
---@return fun(): string?, number
function Tables:lines(text_of, separator, start)
  options.argument("tables:lines", "text_of", text_of, "callable")
  options.argument("tables:lines", "separator", separator, "string")
  options.argument("tables:lines", "start", start, "callable")
  return require "prof.profile.lines"(self, self.store, self.own, text_of, separator, start)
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

---Makes a function that does the same for a text, or for the part from `first` to `last`. It leaves out empty pieces.
---@param separator string one byte
---@param parse fun(piece: string): prof.Frame is called once for each distinct piece
---@return fun(text: string, callers: integer?, first: integer?, last: integer?): integer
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
  local stacks, split = store.stacks, store.stacks.split
  local earlier, from, to, below, stack = "", nil, nil, 0, 0
  return function(text, callers, first, last)
    if (callers or 0) ~= below then
      earlier, from, to, below = "", nil, nil, callers or 0
    end
    stack = split(stacks, separator, numbers, below, text, first, last, stack, earlier, from, to)
    earlier, from, to = text, first, last
    return stack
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
  if
    type(labels) ~= "table"
    or type(weight) ~= "number"
    or weight - weight ~= 0
    or type(count) ~= "number"
  then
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
