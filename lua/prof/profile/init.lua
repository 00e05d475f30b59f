-- A profile: weights by stack and labels, and optionally the time and duration of each sample.

local options = require "prof.util.options"

---The segment of a file that a frame lies in.
---@class prof.Mapping
---@field path string
---@field build_id string?
---@field start integer
---@field limit integer
---@field offset integer

---A function on a stack. Frames are shared, and so read-only.
---@class prof.Frame
---@field name string
---@field short_name string? a shorter form, for graphs
---@field kind "native"|"kernel"|"jit"|"lua"|nil
---@field inlined boolean? into the frame before it
---@field file string?
---@field line integer? where it calls the next frame, or for the last, where it was
---@field start_line integer? where the function is defined
---@field module string? the base name of its executable or library
---@field build_id string?
---@field address integer? in the file
---@field unknown string? [why](symbols.md#frames-without-a-name) it has no real name
---@field mapping prof.Mapping?

---Root first. Stacks are shared, and so read-only.
---@alias prof.Stack prof.Frame[]

---A recording's have `pid`, `tid`, `comm` and `status`, where they apply `state`, `probe` and `lua_vm`, and the
---script's own. They are shared, and so read-only.
---@alias prof.Labels table<string, string|number|boolean>

---Weights by stack and labels, and perhaps a timeline of each sample. `filter`, `scale`, `focus`, `drop`, `rename`,
---`fold_recursion`, `label` and `between` return a new profile.
---@class prof.Profile
---@field unit string of the weights: "nanoseconds", "bytes", "count" or any word
---@field event string?
---@field period number? the weight of a sample, if that is fixed
---@field start_time integer? nanoseconds since 1970
---@field duration integer? nanoseconds
---@field began integer? when the recording did, on the clock of its samples
---@field ended integer? the same
---@field exit_status integer? of a launched command
---@field private _stats table?
---@field private _entries { stack: prof.Stack[], labels: prof.Labels[], weight: number[], count: integer[] }
---@field private _timeline { time: integer[], entry: integer[], weight: number[], cpu: (integer|false)[] }
---@field private _durations table<integer, integer> of the timeline's samples that have one
---@field private _untimed boolean? it has weight that is not in the timeline
---@field private _index table<prof.Labels, table<prof.Stack, integer>>
---@field private _known table<prof.Frame, true>
---@field private _frames table<string, prof.Frame> those given as names
---@field private _named table<string, prof.Stack> those given as lists of names
local Profile = {}

local meta = { __name = "prof.profile", __index = Profile }

-- These load on first use, with the filters that they need.
for _, name in ipairs { "filter", "scale", "focus", "drop", "rename", "fold_recursion", "label", "between" } do
  Profile[name] = function(...)
    return require("prof.profile.transform")[name](...)
  end
end

---@param self prof.Profile
function meta.__tostring(self)
  return ("prof.profile: %d stacks, %s %s"):format(self:size(), self:total(), self.unit)
end

local profile = {}

local NO_LABELS = {}
local LENGTH = options.range(0, math.maxinteger)

---The fields of a new profile.
---@class prof.ProfileOptions
---@field unit string? "count" by default
---@field event string?
---@field period number?
---@field start_time integer? nanoseconds since 1970
---@field duration number? nanoseconds
---@field stats table? what `stats` is to return

local schema = {
  unit = "string",
  event = "string",
  period = "number",
  start_time = "integer",
  duration = "number",
  stats = "table",
}

---An empty profile.
---@param given prof.ProfileOptions?
---@return prof.Profile
function profile.new(given)
  given = options.check("prof.profile", given, schema)
  return setmetatable({
    unit = given.unit or "count",
    event = given.event,
    period = given.period,
    start_time = given.start_time,
    duration = given.duration,
    _stats = given.stats,
    _entries = { stack = {}, labels = {}, weight = {}, count = {} },
    _timeline = { time = {}, entry = {}, weight = {}, cpu = {} },
    _durations = {},
    _index = {},
    _known = {},
    _frames = {},
    _named = {},
  }, meta)
end

---As a prof.Expected: what was wanted, if the value is no profile.
---@param value any
---@return string?
function profile.expected(value)
  return getmetatable(value) ~= meta and "a profile" or nil
end

---@param stack table
---@param known table<prof.Frame, true> saves looking into each frame again, which is most of the cost of adding
---@return boolean
local function has_only_frames(stack, known)
  for depth = 1, #stack do
    local frame = stack[depth]
    if not known[frame] then
      if type(frame) ~= "table" or not frame.name then
        return false
      end
      known[frame] = true
    end
  end
  return true
end

---A stack of frames is kept as it is. One with names in it is copied, so the caller may reuse its table.
---@private
---@param stack (string|prof.Frame)[]
---@return prof.Stack
function Profile:_shared(stack)
  if has_only_frames(stack, self._known) then
    return stack
  end
  local copy, ids = {}, {}
  for i = 1, #stack do
    local frame = stack[i]
    if type(frame) == "string" then
      self._frames[frame] = self._frames[frame] or { name = frame, kind = "native" }
      frame = self._frames[frame]
    elseif type(frame) ~= "table" or not frame.name then
      options.misuse("profile:add: frame %d must be a string, or a table with a name", i)
    end
    copy[i], ids[i] = frame, ("%p"):format(frame)
  end
  local key = table.concat(ids)
  self._named[key] = self._named[key] or copy
  return self._named[key]
end

---@param value any
---@return string?
local function finite(value)
  return not (type(value) == "number" and value - value == 0) and "a finite number" or nil
end

---@private
---@param stack (string|prof.Frame)[]
---@param weight number
---@param labels prof.Labels?
---@param count integer
---@return integer entry
function Profile:_add(stack, weight, labels, count)
  labels = labels or NO_LABELS
  if type(stack) ~= "table" or type(labels) ~= "table" or finite(weight) or type(count) ~= "number" then
    options.argument("profile:add", "stack", stack, "table")
    options.argument("profile:add", "weight", weight, finite)
    options.argument("profile:add", "labels", labels, "table")
    options.argument("profile:add", "count", count, "integer")
  end
  local index, entries = self._index[labels], self._entries
  if not index then
    index = {}
    self._index[labels] = index
  end
  stack = index[stack] and stack or Profile._shared(self, stack)
  local at = index[stack]
  if at then
    entries.weight[at], entries.count[at] = entries.weight[at] + weight, entries.count[at] + count
  else
    at = #entries.stack + 1
    index[stack] = at
    entries.stack[at], entries.labels[at], entries.weight[at], entries.count[at] =
      stack, labels, weight, count
  end
  return at
end

---Adds weight to a stack. Frames, lists of frames and labels are kept, not copied: do not change them.
---@param stack (string|prof.Frame)[] root first
---@param weight number
---@param labels prof.Labels?
---@param count integer? the samples behind the weight, if that is known
function Profile:add(stack, weight, labels, count)
  self:_add(stack, weight, labels, count or 0)
  self._untimed = true
end

---Adds one sample, to the totals and to the timeline. With a duration, as a wait has, it starts at that time, and
---its weight is spread over its span.
---@param time integer nanoseconds, CLOCK_MONOTONIC
---@param stack (string|prof.Frame)[]
---@param weight number
---@param labels prof.Labels?
---@param cpu integer?
---@param duration integer? nanoseconds
function Profile:add_sample(time, stack, weight, labels, cpu, duration)
  if type(time) ~= "number" then
    options.argument("profile:add_sample", "time", time, "integer")
  elseif duration ~= nil and not (math.type(duration) == "integer" and duration >= 0) then
    duration = math.tointeger(options.argument("profile:add_sample", "duration", duration, LENGTH))
  end
  local timeline = self._timeline
  local at = #timeline.time + 1
  timeline.entry[at] = self:_add(stack, weight, labels, 1)
  timeline.time[at], timeline.weight[at], timeline.cpu[at] = time, weight, cpu or false
  self._durations[at] = duration ~= 0 and duration or nil
end

---Yields stack, weight, labels, and the number of samples (0 if that is not known). The same names can come more
---than once.
---@return fun(): prof.Stack, number, prof.Labels, integer
function Profile:stacks()
  local entries, at = self._entries, 0
  local stack, weight, labels, count = entries.stack, entries.weight, entries.labels, entries.count
  return function()
    at = at + 1
    return stack[at], weight[at], labels[at], count[at]
  end
end

---Yields the timeline in the order it was added, as `add_sample` takes it: time, stack, weight, labels, cpu,
---duration.
---@return fun(): integer, prof.Stack, number, prof.Labels, integer?, integer?
function Profile:samples()
  local entries, timeline, durations, at = self._entries, self._timeline, self._durations, 0
  return function()
    at = at + 1
    local entry = timeline.entry[at]
    return timeline.time[at],
      entries.stack[entry],
      timeline.weight[at],
      entries.labels[entry],
      timeline.cpu[at] or nil,
      durations[at]
  end
end

---Yields the profile in all the detail that it has: each sample if there is a timeline, or else each stack. The
---values are stack, weight, labels, count, and for a sample its time, CPU and duration.
---@return fun(): prof.Stack, number, prof.Labels, integer, integer?, integer?, integer?
function Profile:entries()
  if not self:has_timeline() then
    return self:stacks()
  end
  local next_sample = self:samples()
  return function()
    local time, stack, weight, labels, cpu, duration = next_sample()
    return stack, weight, labels, 1, time, cpu, duration
  end
end

---Adds what `entries` yields: a sample if it has a time, or else a stack's total.
---@param stack (string|prof.Frame)[]
---@param weight number
---@param labels prof.Labels?
---@param count integer?
---@param time integer?
---@param cpu integer?
---@param duration integer?
function Profile:add_entry(stack, weight, labels, count, time, cpu, duration)
  if time then
    self:add_sample(time, stack, weight, labels, cpu, duration)
  else
    self:add(stack, weight, labels, count)
  end
end

---Whether every sample has a time, so that `samples` tells all that `stacks` does.
---@return boolean
function Profile:has_timeline()
  return not self._untimed and #self._timeline.time > 0
end

---Whether it has a timeline in which some sample has a duration.
---@return boolean
function Profile:has_durations()
  return self:has_timeline() and next(self._durations) ~= nil
end

---Where its time starts and ends, on the clock of its samples: the recording's span, widened to hold each of them.
---@return integer? first, integer? last
function Profile:time_range()
  local first, last, durations = self.began, self.ended, self._durations
  for at, time in ipairs(self._timeline.time) do
    local finish = time + (durations[at] or 0)
    first, last = math.min(first or time, time), math.max(last or finish, finish)
  end
  return first, last
end

---False for bare numbers, as those of a folded file are.
---@return boolean
function Profile:states_unit()
  return self.unit ~= "count" or self.event ~= nil
end

---How many stacks it has.
---@return integer
function Profile:size()
  return #self._entries.stack
end

---The sum of the weights.
---@return number
function Profile:total()
  local total = 0
  for _, weight in ipairs(self._entries.weight) do
    total = total + weight
  end
  return total
end

---The recording's statistics, or for any other profile what its entries tell.
---@return table stats with the fields of a Stats
function Profile:stats()
  if self._stats then
    return self._stats
  end
  local stats = { samples = 0, lost = 0, lost_by = {}, status = {} }
  for _, _, labels, count in self:stacks() do
    local status = labels.status or "complete"
    stats.samples, stats.status[status] = stats.samples + count, (stats.status[status] or 0) + count
  end
  return stats
end

---An empty profile of the same event and time span, and with the same statistics.
---@return prof.Profile
function Profile:blank()
  local blank =
    profile.new { unit = self.unit, event = self.event, period = self.period, stats = self._stats }
  blank.start_time, blank.duration, blank.exit_status = self.start_time, self.duration, self.exit_status
  blank.began, blank.ended = self.began, self.ended
  return blank
end

---Adds all of another profile to this one, and returns this one.
---@param other prof.Profile
---@return prof.Profile? self, string? message, integer? errno
function Profile:merge(other)
  return require "prof.profile.merge"(
    self,
    options.argument("profile:merge", "other", other, profile.expected)
  )
end

---Replaces what `stats` returns; after nil it goes by the entries.
---@param stats table?
function Profile:set_stats(stats)
  self._stats = options.argument("profile:set_stats", "stats", stats, "table|nil")
end

---Writes a file whole or not at all; "-" is standard output.
---@param path string
---@param how prof.WriteOptions? the format is that of the extension unless one is given
---@return true? ok, string? message, integer? errno
function Profile:write(path, how)
  return require("prof.format").write(self, path, how)
end

return profile
