-- A profile: the weights of one or more measures by stack and labels, and perhaps the time of each sample.

require "prof.util.host"

local Rows = require "prof.profile.rows"
local Store = require "prof.profile.store"
local measures = require "prof.profile.measures"
local options = require "prof.util.options"
local runtime_stats = require "prof.profile.runtime_stats"
local tables = require "prof.profile.tables"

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
---@field kind "native"|"kernel"|"jit"|"lua"|"python"|"java"|"javascript"|string|nil
---@field inlined boolean? into the frame before it
---@field file string?
---@field line integer? where it calls the next frame, or for the last, where it was
---@field start_line integer? where the function is defined
---@field fingerprint integer? tells a script's function from others that start on its line; 0 if only the line is known
---@field name_rank integer? how good the name of such a function is, from 0 for none to 3; a profile keeps the best
---@field in_vm boolean? a native frame that is a VM's own work, which only `runtime = "full"` keeps
---@field module string? the base name of its executable or library
---@field build_id string?
---@field address integer? in the file
---@field unknown string? [why](symbols.md#frames-without-a-name) it has no real name
---@field mapping prof.Mapping?

---Root first. Stacks are shared, and so read-only.
---@alias prof.Stack prof.Frame[]

---A recording's have `pid`, `tid`, `comm` and `status`, where they apply `state`, `probe`, `lua_vm`, `vm_state`,
---`trace`, `uid` and `cgroup`, and the script's own. They are shared, and so read-only.
---@alias prof.Labels table<string, string|number|boolean>

---Weights by stack and labels, and perhaps a timeline of each sample. It may hold several
---[measures](formats.md#measures); fields and methods that tell of one mean the first. `filter`, `scale`, `focus`,
---`drop`, `rename`, `fold_recursion`, `label` and `between` return a new profile, with all of them.
---@class prof.Profile: prof.ProfileState
---@field types { name: string, unit: string }[] its measures
---@field unit string of the weights: "nanoseconds", "bytes", "count" or any word
---@field event string?
---@field period number? the weight of a sample, if that is fixed
---@field start_time integer? nanoseconds since 1970
---@field duration integer? nanoseconds
---@field began integer? when the recording did, on the clock of its samples
---@field ended integer? the same
---@field exit_status integer? of a launched command
local Profile = {}

local meta = { __name = "prof.profile" }

---`types` is made when it is read, since a script may set `unit` and `event`.
---@param self prof.Profile
---@param key any
function meta.__index(self, key)
  if key ~= "types" then
    return Profile[key]
  end
  local types = {}
  for i, measure in ipairs(measures.of(self)) do
    types[i] = { name = measures.name(measure), unit = measure.unit }
  end
  return types
end

-- These load on first use, with the filters that they need.
for _, name in ipairs {
  "filter",
  "scale",
  "focus",
  "drop",
  "rename",
  "fold_recursion",
  "label",
  "between",
  "waiters",
  "without_wakers",
} do
  Profile[name] = function(...)
    return require("prof.profile.transform")[name](...)
  end
end

---@param self prof.Profile
function meta.__tostring(self)
  return ("prof.profile: %d stacks, %s %s"):format(self:size(), self:total(), self.unit)
end

local profile = {}

---The fields of a new profile.
---@class prof.ProfileOptions
---@field unit string? "count" by default
---@field event string?
---@field name string? of its measure; by default the event, or "weight"
---@field period number?
---@field start_time integer? nanoseconds since 1970
---@field duration number? nanoseconds
---@field stats table? what `stats` is to return

local schema = {
  unit = "string",
  event = "string",
  name = "string",
  period = "number",
  start_time = "integer",
  duration = "number",
  stats = "table",
}

---@param given prof.ProfileOptions
---@param store prof.Store
---@return prof.Profile
local function create(given, store)
  return setmetatable({
    unit = given.unit or "count",
    event = given.event,
    period = given.period,
    start_time = given.start_time,
    duration = given.duration,
    _name = given.name,
    _stats = given.stats,
    _store = store,
    _rows = Rows.new(),
    _others = {},
  }, meta)
end

---An empty profile.
---@param given prof.ProfileOptions?
---@return prof.Profile
function profile.new(given)
  return create(options.check("prof.profile", given, schema), Store.new())
end

---As a prof.Expected: what was wanted, if the value is no profile.
---@param value any
---@return string?
function profile.expected(value)
  return getmetatable(value) ~= meta and "a profile" or nil
end

---@param self prof.Profile
---@param stack (string|prof.Frame)[]
---@return integer
local function number_of(self, stack)
  if type(stack) ~= "table" then
    options.argument("profile:add", "stack", stack, "table")
  end
  return self._store:number(stack)
end

---Adds weight to a stack. Frames, lists of frames and labels are kept, not copied: do not change them.
---Those that hold the same are one, whichever tables they came in.
---@param stack (string|prof.Frame)[] root first
---@param weight number
---@param labels prof.Labels?
---@param count integer? the samples behind the weight, if that is known
function Profile:add(stack, weight, labels, count)
  tables.add("profile:add", self._store, self._rows, number_of(self, stack), weight, labels, count)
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
  end
  local number = number_of(self, stack)
  tables.add("profile:add_sample", self._store, self._rows, number, weight, labels, 1, time, cpu, duration)
end

---Yields stack, weight, labels, and the number of samples (0 if that is not known). The same names can come more
---than once, at different addresses or with different labels.
---@return fun(): prof.Stack, number, prof.Labels, integer
function Profile:stacks()
  return self._rows:totals(self._store.labels, self._store:settled().views)
end

---Yields the timeline in the order it was added, as `add_sample` takes it: time, stack, weight, labels, cpu,
---duration.
---@return fun(): integer, prof.Stack, number, prof.Labels, integer?, integer?
function Profile:samples()
  local next_sample = self._rows:samples(self._store.labels, self._store:settled().views)
  return function()
    local stack, weight, labels, _, time, cpu, duration = next_sample()
    ---@cast time integer
    return time, stack, weight, labels, cpu, duration
  end
end

---Yields the profile in all the detail that it has: each sample if there is a timeline, or else each stack. The
---values are stack, weight, labels, count, and for a sample its time, CPU and duration.
---@return fun(): prof.Stack, number, prof.Labels, integer, integer?, integer?, integer?
function Profile:entries()
  return self._rows:entries(self._store.labels, self._store:settled().views)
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

---Whether it has samples and each has a time, so that `samples` tells all that `stacks` does.
---@return boolean
function Profile:has_timeline()
  return self._rows:has_timeline()
end

---Whether it has a timeline in which some sample has a duration.
---@return boolean
function Profile:has_durations()
  return self:has_timeline() and next(self._rows.durations) ~= nil
end

---Where its time starts and ends, on the clock of its samples: the recording's span, widened to hold each of them.
---@return integer? first, integer? last
function Profile:time_range()
  local first, last, durations = self.began, self.ended, self._rows.durations
  for at, time in ipairs(self._rows.timeline.time) do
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

---How many times `stacks` yields: once for each stack and set of labels.
---@return integer
function Profile:size()
  return #self._rows.stack
end

---The sum of the weights.
---@return number
function Profile:total()
  local total = 0
  for row = 1, self:size() do
    total = total + self._rows.weight[row]
  end
  return total
end

---The recording's statistics, or for any other profile what its entries tell.
---@return table stats with the fields of a Stats
function Profile:stats()
  if self._stats then
    return self._stats
  end
  local stats = { samples = 0, lost = 0, lost_by = {}, status = {}, runtime = runtime_stats.of(self) }
  for _, _, labels, count in self:tables():rows() do
    local status = labels.status or "complete"
    stats.samples, stats.status[status] = stats.samples + count, (stats.status[status] or 0) + count
  end
  return stats
end

---@param store prof.Store
---@param span table? the profile whose time it is to have; by default this one
---@return prof.Profile
function Profile:_blank(store, span)
  local given = { name = self._name, unit = self.unit, event = self.event, period = self.period }
  given.stats, span = self._stats, span or self
  local blank = create(given, store)
  blank.start_time, blank.duration, blank.exit_status = span.start_time, span.duration, span.exit_status
  blank.began, blank.ended = span.began, span.ended
  return blank
end

---An empty profile of the same event and time span, and with the same statistics. It has only the first measure.
---@return prof.Profile
function Profile:blank()
  return self:_blank(Store.new())
end

---One measure as a new profile, with its own period, counts and statistics.
---@param name string as in `types`; or a common name such as "cpu", or a unit, if only one has that
---@return prof.Profile
function Profile:select(name)
  local measure, message = measures.find(self, options.argument("profile:select", "name", name, "string"))
  if not measure then
    options.misuse("profile:select: %s", message)
  end
  return measures.alone(self, measure --[[@as prof.Profile]])
end

---Gives this profile a copy of another's measures, after its own, and returns this one. Their names must be new.
---@param other prof.Profile
---@return prof.Profile self
function Profile:add_measure(other)
  local added = measures.of(options.argument("profile:add_measure", "other", other, profile.expected))
  for _, measure in ipairs(added) do
    if measures.named(self, measures.name(measure)) then
      options.misuse("profile:add_measure: there is a measure '%s' already", measures.name(measure))
    end
  end
  local stacks = self._store:importing(other._store)
  for _, measure in ipairs(added) do
    measures.add(measures.append(self, measure), measure, stacks)
  end
  return self
end

---The profile with its stacks as numbers, for formats.
---@return prof.Tables
function Profile:tables()
  return tables.new(self._store, self._rows)
end

---The call tree that a flame graph shows: merged by name, under each thread's name, with `[incomplete: reason]` where
---callers are missing. What weighs nothing is left out.
---@param least number? leave out the nodes with less than this share of the total, from 0 to 1
---@return prof.TreeNode root
function Profile:tree(least)
  options.argument("profile:tree", "least", least or 0, options.range(0.0, math.huge))
  return require("prof.view.tree").build(self, least or 0)[0]
end

---Self and total weight by function, the greatest self first. A heap's rows are its retaining paths, and an
---allocation is its caller's own.
---@return prof.FunctionRow[]
function Profile:functions()
  return (require "prof.view.functions"(require("prof.profile.listed").functions(self)))
end

---Its size, and how much is lost, cut short or unnamed.
---@return prof.Summary
function Profile:summary()
  return require "prof.view.summary"(self)
end

---Adds all of another profile to this one, each measure to that of its name, and returns this one. A further measure
---that only one of them has is kept as it is. It fails if the first measures, or two of a name, differ in unit
---or event.
---@param other prof.Profile
---@return prof.Profile? self, string? message, integer? errno
function Profile:merge(other)
  return require "prof.profile.merge"(
    self,
    options.argument("profile:merge", "other", other, profile.expected)
  )
end

---A new profile, as that `runtime` would have recorded it. One recorded with "full" gives every mode, and one with
---"mixed" also gives "only". It fails where frames are needed that were not kept.
---@param mode "mixed"|"full"|"only"|"off"|false
---@return prof.Profile? profile, string? message, integer? errno
function Profile:runtime(mode)
  return require "prof.profile.runtime_mode"(self, mode)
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
