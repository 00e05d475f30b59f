-- Methods of a profile that make a new one from it. The original, its frames and its labels stay as they are.

local as_sample = require "prof.profile.saved_sample"
local glob = require "prof.util.glob"
local names = require "prof.view.names"
local node = require "prof.filter.node"
local options = require "prof.util.options"
local overlap = require "prof.profile.overlap"

---@class prof.Profile
local transform = {}

local LONGEST_CYCLE = 16

---Which frames: a glob of their names, a list of globs, or a test.
---@alias prof.FrameTest string|string[]|fun(frame: prof.Frame): any

---Gives a part of a profile statistics of its own. What was lost may have been in any part.
---@param part prof.Profile
---@param whole prof.Profile
local function recount(part, whole)
  part:set_stats(nil)
  local stats, before = part:stats(), whole:stats()
  stats.backend, stats.lost, stats.lost_by = before.backend, before.lost, before.lost_by
  part:set_stats(stats)
end

---Copies each sample, or without a timeline each stack's total, as `change` returns it; nil leaves it out.
---@param profile prof.Profile
---@param change fun(stack: prof.Stack, weight: number, labels: prof.Labels, ...): prof.Stack?, number?, prof.Labels?
---@return prof.Profile
local function copy(profile, change)
  local result, left_out = profile:blank(), false
  for stack, weight, labels, count, time, cpu, duration in profile:entries() do
    local new_stack, new_weight, new_labels = change(stack, weight, labels, time, cpu, duration)
    if new_stack then
      result:add_entry(new_stack, new_weight or weight, new_labels or labels, count, time, cpu, duration)
    end
    left_out = left_out or not new_stack
  end
  if left_out then
    recount(result, profile)
  end
  return result
end

---Like copy, for a change of stacks alone. Those that become equal are merged.
---@param profile prof.Profile
---@param change fun(stack: prof.Stack): prof.Stack?
---@return prof.Profile
local function restack(profile, change)
  local shared, address = {}, names.memo(function(frame)
    return ("%p"):format(frame)
  end)
  local changed = names.memo(function(stack)
    local new, ids = change(stack), {}
    if not new then
      return false
    end
    for depth, frame in ipairs(new) do
      ids[depth] = address[frame]
    end
    local key = table.concat(ids)
    shared[key] = shared[key] or new
    return shared[key]
  end)
  return copy(profile, function(stack)
    return changed[stack] or nil
  end)
end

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

---Keeps what passes a filter. Without a timeline, each stack's total counts as one sample.
---@param where prof.Filter|prof.Test
---@return prof.Profile
function transform:filter(where)
  local filter = node.from("profile:filter", where)
  local ok, message = filter:check(self)
  if not ok then
    options.misuse("profile:filter: %s", message)
  end
  return copy(self, function(stack, ...)
    return filter.test(as_sample(stack, ...)) and stack or nil
  end)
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
  elseif self:size() > 0 and not self:has_timeline() then
    options.misuse "profile:between: the profile has no timeline; record it with timeline = true"
  end
  local result, first, last = self:blank(), self:time_range()
  if not (first and last) then
    return result
  end
  start, stop = first + start, stop and first + stop or math.maxinteger
  for time, stack, weight, labels, cpu, duration in self:samples() do
    local part_time, part, part_duration = overlap(time, weight, duration, start, stop)
    if part_time and part then
      result:add_sample(part_time, stack, part, labels, cpu, part_duration)
    end
  end
  result.began, result.ended = math.min(start, last), math.min(stop, last)
  result.duration = result.ended - result.began
  result.start_time = self.start_time and self.start_time + math.floor(result.began - (self.began or first))
  recount(result, self)
  return result
end

---Multiplies every weight, and names the new unit if there is one.
---@param factor number
---@param unit string?
---@return prof.Profile
function transform:scale(factor, unit)
  options.argument("profile:scale", "factor", factor, options.range(-1e18, 1e18))
  options.argument("profile:scale", "unit", unit, "string|nil")
  local result = copy(self, function(stack, weight)
    local scaled = weight * (factor + 0.0) -- integers would wrap around
    return stack, math.tointeger(scaled) or scaled
  end)
  result.unit, result.period = unit or self.unit, nil
  return result
end

---Keeps the stacks that pass through a function, from its outermost call down.
---@param which prof.FrameTest
---@return prof.Profile
function transform:focus(which)
  local matches = frame_test("profile:focus", which)
  return restack(self, function(stack)
    for depth, frame in ipairs(stack) do
      if matches(frame) then
        return table.move(stack, depth, #stack, 1, {})
      end
    end
  end)
end

---Removes frames; their own weight goes to their callers.
---@param which prof.FrameTest
---@return prof.Profile
function transform:drop(which)
  local matches = frame_test("profile:drop", which)
  return restack(self, function(stack)
    local kept = {}
    for _, frame in ipairs(stack) do
      kept[#kept + 1] = not matches(frame) and frame or nil
    end
    return kept
  end)
end

---Gives the frames that match a new name; or, given only a function, each frame the name that it returns.
---@param which prof.FrameTest
---@param name string?
---@return prof.Profile
function transform:rename(which, name)
  local matches = frame_test("profile:rename", which)
  options.argument("profile:rename", "name", name, type(which) == "function" and "string|nil" or "string")
  local renamed = names.memo(function(frame)
    local answer = matches(frame)
    if not answer then
      return frame
    end
    local new = {}
    for field, value in pairs(frame) do
      new[field] = value
    end
    new.name = options.argument("profile:rename", "name", name or answer, "string")
    new.short_name, new.unknown = nil, nil
    return new
  end)
  return restack(self, function(stack)
    local new = {}
    for depth, frame in ipairs(stack) do
      new[depth] = renamed[frame]
    end
    return new
  end)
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
  return restack(self, function(stack)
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
  end)
end

---Adds labels to everything; or, given a function of a sample, those that it returns.
---@param labels prof.Labels|fun(sample: prof.Sample): prof.Labels?
---@return prof.Profile
function transform:label(labels)
  options.argument("profile:label", "labels", labels, "table|function")
  local share = require("prof.codec.reading").shared_labels()
  return copy(self, function(stack, weight, old, ...)
    local added = labels
    if type(labels) == "function" then
      added = labels(as_sample(stack, weight, old, ...)) or {}
    end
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
    return stack, weight, share(new)
  end)
end

return transform
