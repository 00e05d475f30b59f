-- prof.aggregate: folds samples into a state for each key, over a profile or as a session delivers them.

local as_sample = require "prof.profile.saved_sample"
local calls = require "prof.aggregate.calls"
local names = require "prof.names"
local options = require "prof.util.options"
local profile = require "prof.profile"
local windows = require "prof.aggregate.windows"

local aggregate = {
  histogram = require "prof.aggregate.histogram",
  tree = calls.tree,
  callers = calls.callers,
  callees = calls.callees,
}

local OTHER = "[other]"

---How to fold samples into a state for each key.
---@class prof.AggregateOptions
---A string is the name of a sample's field. A nil key leaves the sample out;
---@field key string|(fun(stack: prof.Stack, labels: prof.Labels, sample: prof.Sample): any)|nil the default is "all".
---@field init (fun(key: any): any)? a new state; 0 by default
---@field step (fun(state: any, weight: number, sample: prof.Sample): any)? the next state, or nil to keep this one
---@field merge (fun(state: any, other: any): any)? the two as one, or nil to keep the first; without `step`, both add
---@field finish (fun(state: any, key: any): any)? the result; the state by default
---@field limit integer? of keys, 100,000 by default; further ones share "[other]"

---`aggregation(source, { duration })` returns a table of results by key, for a profile or as a session delivers.
---It sees a profile's first measure, and a session's samples of every measure; adding up two events raises.
---@class prof.Aggregation
---@field package key function
---@field package init function
---@field package step function
---@field package adds_weights boolean
---@field package merge function?
---@field package finish function?
---@field package limit integer
---@overload fun(source: prof.Profile|prof.Sampler, given: { duration: number? }?): table
local Aggregation = {}

---The states of an aggregation that is under way.
---@class prof.Tally
---@field package how prof.Aggregation
---@field package states table
---@field package events table<any, string> what each state is a sum of, in a session of several
---@field package size integer
local Tally = {}

local tally_meta = { __name = "prof.tally", __index = Tally }

---@param tally prof.Tally
---@param key any
---@return any key under which there is room
local function admit(tally, key)
  if tally.states[key] == nil and tally.size >= tally.how.limit then
    return OTHER
  end
  tally.size = tally.size + (tally.states[key] == nil and 1 or 0)
  return key
end

---Adds one sample.
---@param sample prof.Sample
function Tally:add(sample)
  local how = self.how
  local key = how.key(sample.stack, sample.labels, sample)
  if key == nil then
    return
  end
  local state = self.states[key]
  if state == nil then
    key = admit(self, key)
    state = self.states[key] or how.init(key)
  end
  local shared = getmetatable(sample)
  local event = shared and shared.event
  if event and how.adds_weights and key ~= OTHER then
    if (self.events[key] or event) ~= event then
      local complaint = "prof.aggregate: %s and %s do not add up; make the sample's 'event' a part of the key"
      options.misuse(complaint, self.events[key], event)
    end
    self.events[key] = event
  end
  local stepped = how.step(state, sample.weight, sample)
  self.states[key] = stepped == nil and state or stepped
end

---@param value any
---@return string?
local function source_expected(value)
  local is_session = (getmetatable(value) or {}).__name == "prof.sampler"
  return not is_session and profile.expected(value) and "a profile or a sampler" or nil
end

local feed_schema = { duration = options.range(0.0, 1e9) }

---Adds a profile, or a session's samples until the duration has passed or its targets are gone.
---@param source prof.Profile|prof.Sampler
---@param given { duration: number? }?
---@return prof.Tally self
function Tally:feed(source, given)
  options.argument("prof.aggregate", "source", source, source_expected)
  options.check("prof.aggregate", given, profile.expected(source) and feed_schema or {})
  if profile.expected(source) then
    ---@cast source prof.Sampler
    for sample in source:samples(given) do
      self:add(sample)
    end
    return self
  end
  ---@cast source prof.Profile
  for stack, weight, labels, _, time, cpu, duration in source:entries() do
    self:add(as_sample(stack, weight, labels, time, cpu, duration))
  end
  return self
end

---Adds the states of another tally of the same aggregation, which stays as it is.
---@param other prof.Tally
---@return prof.Tally self
function Tally:merge(other)
  local how = self.how
  if getmetatable(other) ~= tally_meta or other.how ~= how then
    options.misuse "tally:merge: 'other' must be a tally of the same aggregation"
  elseif not how.merge then
    options.misuse "tally:merge: an aggregation with its own 'step' needs its own 'merge'"
  end
  for theirs, state in pairs(other.states) do
    local key = admit(self, theirs)
    local own = self.states[key] or how.init(key)
    local merged = how.merge(own, state)
    self.states[key] = merged == nil and own or merged
  end
  return self
end

---The results so far.
---@return table
function Tally:result()
  local finish, results = self.how.finish, {}
  for key, state in pairs(self.states) do
    if finish then
      state = finish(state, key)
    end
    results[key] = state
  end
  return results
end

---An empty tally, to feed by hand or from several sources.
---@return prof.Tally
function Aggregation:tally()
  return setmetatable({ how = self, states = {}, events = {}, size = 0 }, tally_meta)
end

---Yields the results of each span of so many seconds, and the seconds at which it began. A profile needs a timeline.
---A wait or a timed call gives each window its overlap, as a sample of its own.
---@param source prof.Profile|prof.Sampler
---@param seconds number
---@param given { duration: number? }?
---@return fun(): table?, number?
function Aggregation:windows(source, seconds, given)
  options.argument("aggregation:windows", "source", source, source_expected)
  options.argument("aggregation:windows", "seconds", seconds, options.range(1e-6, 1e9))
  local is_live, length, count = profile.expected(source), math.floor(seconds * 1e9 + 0.5), 0
  local duration = options.check("aggregation:windows", given, is_live and feed_schema or {}).duration
  local next_tally = is_live and windows.live(self, source --[[@as prof.Sampler]], length, duration)
    or windows.saved(self, source --[[@as prof.Profile]], length)
  return function()
    local tally = next_tally()
    count = count + 1
    return tally and tally:result(), tally and (count - 1) * seconds
  end
end

local meta = { __name = "prof.aggregation", __index = Aggregation }

---@param self prof.Aggregation
---@param source prof.Profile|prof.Sampler
---@param given { duration: number? }?
---@return table
function meta.__call(self, source, given)
  return self:tally():feed(source, given):result()
end

---Yields the keys and values of a table of results, the greatest first.
---@param results table
---@param count integer? all by default
---@param measure (fun(value: any): number)? for values that are not numbers
---@return fun(): any, any
function aggregate.top(results, count, measure)
  options.argument("prof.aggregate.top", "count", count, "integer|nil")
  options.argument("prof.aggregate.top", "measure", measure, "callable|nil")
  local sizes, at = {}, 0
  for key, value in pairs(options.argument("prof.aggregate.top", "results", results, "table")) do
    sizes[key] =
      options.argument("prof.aggregate.top", "each value", measure and measure(value) or value, "number")
  end
  local keys = names.ranked(sizes)
  return function()
    at = at + 1
    if at <= math.min(count or #keys, #keys) then
      return keys[at], results[keys[at]]
    end
  end
end

local schema = {
  key = "callable|string",
  init = "callable",
  step = "callable",
  merge = "callable",
  finish = "callable",
  limit = options.range(1, math.maxinteger),
}

---@param a number
---@param b number
---@return number
local function sum(a, b)
  return a + b
end

---Makes an aggregation.
---@param given prof.AggregateOptions?
---@return prof.Aggregation
local function new(_, given)
  given = options.check("prof.aggregate", given, schema)
  local field = given.key
  local function by_field(_, _, sample)
    return field == nil and "all" or sample[field]
  end
  return setmetatable({
    key = (field == nil or type(field) == "string") and by_field or field,
    init = given.init or function()
      return 0
    end,
    step = given.step or sum,
    adds_weights = not given.step,
    merge = given.merge or not given.step and sum or nil,
    finish = given.finish,
    limit = given.limit or 100000,
  }, meta)
end

return setmetatable(aggregate, { __call = new })
