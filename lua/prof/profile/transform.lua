-- Methods of a profile that make a new one from it. The original, its frames and its labels stay as they are.

local as_sample = require "prof.profile.saved_sample"
local glob = require "prof.util.glob"
local measures = require "prof.profile.measures"
local names = require "prof.names"
local node = require "prof.filter.node"
local options = require "prof.util.options"
local overlap = require "prof.profile.overlap"
local waiters = require "prof.profile.waiters"

---@class prof.Profile
local transform = {}

local LONGEST_CYCLE = 16

---Which frames: a glob of their names, a list of globs, or a test.
---@alias prof.FrameTest string|string[]|fun(frame: prof.Frame): any

---@param where string
---@param which prof.FrameTest
---@return fun(frame: prof.Frame): any
local function frame_test(where, which)
  options.argument(where, "frames", which, "string|table|function")
  if type(which) == "function" then
    return which
  end
  local globs = type(which) == "table" and which or { which }
  for i = 1, math.max(#globs, 1) do
    options.argument(where, "frames", globs[i], "string")
  end
  return glob.frames(globs)
end

---Keeps what passes a filter. Without a timeline, each stack's total counts as one sample. Each measure
---is tested by itself.
---@param where prof.Filter|prof.Test
---@return prof.Profile
function transform:filter(where)
  local filter = node.from("profile:filter", where)
  local ok, message = filter:check(self)
  if not ok then
    options.misuse("profile:filter: %s", message)
  end
  local views = self._store:settled().views
  return measures.copy(self, {
    recount = true,
    entry = function(_, stack, weight, labels, count, ...)
      if filter.test(as_sample(views[stack], weight, labels, ...)) then
        return stack, weight, labels, count, ...
      end
    end,
  })
end

---@param where string
---@param name string
---@param seconds number?
---@return integer?
local function nanoseconds(where, name, seconds)
  return seconds ~= nil
      and math.floor(options.argument(where, name, seconds, options.range(0.0, 1e9)) * 1e9 + 0.5)
    or nil
end

---Keeps what lies from one time up to another, in seconds from its start. Of a wait or a timed call that is the
---overlap, with its share of the weight. It needs a timeline.
---@param from number? its start by default
---@param to number? its end by default
---@return prof.Profile
function transform:between(from, to)
  local start, stop =
    nanoseconds("profile:between", "from", from) or 0, nanoseconds("profile:between", "to", to)
  if stop and stop < start then
    options.misuse "profile:between: 'to' must not be before 'from'"
  end
  local all, first, last = measures.of(self), nil, nil
  for i, measure in ipairs(all) do
    if measure:size() > 0 and not measure:has_timeline() then
      local which = i == 1 and "the profile" or ("the measure '%s'"):format(measures.name(measure))
      options.misuse("profile:between: %s has no timeline; record it with timeline = true", which)
    end
    local began, ended = measure:time_range()
    if began and ended then
      first, last = math.min(first or began, began), math.max(last or ended, ended)
    end
  end
  if not (first and last) then
    return measures.copy(self, {})
  end
  start, stop = first + start, stop and first + stop or math.maxinteger
  local result = measures.copy(self, {
    entry = function(_, stack, weight, labels, count, time, cpu, duration)
      local part_time, part, part_duration = overlap(time, weight, duration, start, stop)
      return part_time and stack, part, labels, count, part_time, cpu, part_duration
    end,
  })
  result.began, result.ended = math.min(start, last), math.min(stop, last)
  result.duration = result.ended - result.began
  result.start_time = self.start_time and self.start_time + math.floor(result.began - (self.began or first))
  for i, measure in ipairs(measures.of(result)) do
    measures.recount(measure, all[i])
  end
  return result
end

---Multiplies every weight. With a new unit it is a conversion, of only those measures that have the first's unit.
---@param factor number
---@param unit string?
---@return prof.Profile
function transform:scale(factor, unit)
  options.argument("profile:scale", "factor", factor, options.range(-1e18, 1e18))
  options.argument("profile:scale", "unit", unit, "string|nil")
  local function is_scaled(measure)
    return not unit or measure.unit == self.unit
  end
  local result = measures.copy(self, {
    entry = function(measure, stack, weight, ...)
      local scaled = is_scaled(measure) and weight * (factor + 0.0) or weight -- integers would wrap around
      if scaled - scaled ~= 0 then
        options.misuse("profile:scale: a weight of %s is too large for that", weight)
      end
      return stack, math.tointeger(scaled) or scaled, ...
    end,
  })
  for _, measure in ipairs(measures.of(result)) do
    if is_scaled(measure) then
      measure.unit, measure.period = unit or measure.unit, nil
    end
  end
  return result
end

---Keeps the stacks that pass through a function, from its outermost call down.
---@param which prof.FrameTest
---@return prof.Profile
function transform:focus(which)
  local matches = frame_test("profile:focus", which)
  local function from_match(stack)
    for depth, frame in ipairs(stack) do
      if matches(frame) then
        return table.move(stack, depth, #stack, 1, {})
      end
    end
  end
  return measures.copy(self, { stack = from_match, recount = true })
end

---Ends each blocked stack at the program's function that waited: the innermost that is neither the kernel's nor a
---standard library's. A VM's frames come before native ones.
---@return prof.Profile
function transform:waiters()
  local tables = self:tables()
  return measures.copy(self, {
    entry = function(_, stack, weight, labels, ...)
      local is_blocked = labels.state or select(2, waiters.split(tables, stack, labels))
      return is_blocked and waiters.of(tables, stack, labels) or stack, weight, labels, ...
    end,
  })
end

---Leaves out the frames of [wakers](values.md#wakers), whose time it is not. A profile that has none is its own result.
---@return prof.Profile
function transform:without_wakers()
  local tables, has_any = self:tables(), false
  for _, frame in ipairs(self._store.frames) do
    has_any = has_any or frame.name:find "^%[woken by " ~= nil
  end
  return not has_any and self
    or measures.copy(self, {
      entry = function(_, stack, weight, labels, ...)
        return (waiters.split(tables, stack, labels)), weight, labels, ...
      end,
    })
end

---Removes frames; their own weight goes to their callers.
---@param which prof.FrameTest
---@return prof.Profile
function transform:drop(which)
  local matches = frame_test("profile:drop", which)
  return measures.copy(self, {
    frame = function(frame)
      return not matches(frame) and frame
    end,
  })
end

---Gives the frames that match a new name; or, given only a function, each frame the name that it returns.
---@param which prof.FrameTest
---@param name string?
---@return prof.Profile
function transform:rename(which, name)
  local matches = frame_test("profile:rename", which)
  options.argument("profile:rename", "name", name, type(which) == "function" and "string|nil" or "string")
  local function renamed(frame)
    local answer = matches(frame)
    if not answer then
      return frame
    end
    local new = {}
    for field, value in pairs(frame) do
      new[field] = value
    end
    new.name = options.argument("profile:rename", "name", name or answer, "string")
    new.short_name, new.unknown, new.fingerprint, new.name_rank = nil, nil, nil, nil
    return new
  end
  return measures.copy(self, { frame = renamed })
end

---The length of a run of functions that the path ends with twice over.
---@param path string[]
---@return integer?
local function repeated_tail(path)
  for length = 1, math.min(#path // 2, LONGEST_CYCLE) do
    local same = 0
    while same < length and path[#path - same] == path[#path - same - length] do
      same = same + 1
    end
    if same == length then
      return length
    end
  end
end

---Keeps one turn of each recursion, direct or among up to 16 functions: `a;b;b;c;b;c;d` becomes `a;b;c;d`.
---@return prof.Profile
function transform:fold_recursion()
  local name_of = names.memo(names.of_function)
  local function fold(stack)
    local folded, path = {}, {}
    for _, frame in ipairs(stack) do
      folded[#folded + 1], path[#path + 1] = frame, name_of[frame]
      -- The inner turn stays, since the leaf's line is where the time went.
      for _ = 1, repeated_tail(path) or 0 do
        path[#path] = nil
      end
      local length = #folded - #path
      if length > 0 then
        table.move(folded, #path + 1, #folded + length, #path - length + 1)
      end
    end
    return folded
  end
  return measures.copy(self, { stack = fold })
end

---Adds labels to everything; or, given a function of a sample, those that it returns.
---@param labels prof.Labels|fun(sample: prof.Sample): prof.Labels?
---@return prof.Profile
function transform:label(labels)
  options.argument("profile:label", "labels", labels, "table|function")
  local function with(old, added)
    local new = {}
    for name, value in pairs(old) do
      new[name] = value
    end
    for name, value in
      pairs(options.argument("profile:label", "labels", added, "table") --[[@as table]])
    do
      options.argument("profile:label", "a label's name", name, "string")
      new[name] = options.argument("profile:label", name, value, "string|number|boolean")
    end
    return new
  end
  local views, fixed =
    self._store:settled().views, names.memo(function(old)
      return with(old, labels)
    end)
  return measures.copy(self, {
    entry = function(_, stack, weight, old, count, ...)
      local new = type(labels) == "table" and fixed[old]
        or with(old, labels(as_sample(views[stack], weight, old, ...)) or {})
      return stack, weight, new, count, ...
    end,
  })
end

return transform
