-- Which columns of a pprof message are measures, and their values.

local json = require "prof.json"
local measures = require "prof.profile.measures"
local names = require "prof.names"
local new_profile = require("prof.profile").new
local reading = require "prof.reading"
local units = require "prof.units"

---@class prof.PprofColumn
---@field empty prof.Profile of its kind
---@field at integer its position among a sample's values
---@field factor integer from the file's unit to the profile's
---@field timeline table?
---@field count_at integer? the position of its counts among a sample's values
---@field own_at integer? its position in prof's own lists, in a file of several measures
---@field weights (number|false)[] for each sample; false if the measure lacks it
---@field counts integer[]

---@param value integer?
---@return integer?
local function nonzero(value)
  return value ~= 0 and value or nil
end

---@param text string?
---@return table?
local function object_of(text)
  local value = text and json.decode(text)
  return type(value) == "table" and value or nil
end

---@param value any
---@param kind string
---@return any
local function if_type(value, kind)
  return type(value) == kind and value or nil
end

---@param message table
---@param text prof.PprofText
---@param at integer
---@param own table? the message that has prof's own fields for it
---@return prof.PprofColumn
local function column_at(message, text, at, own)
  local kind, period_type = message.sample_type[at], message.period_type or {}
  local unit, factor = units.base(text(kind.unit) or "count")
  local given, recording = { unit = unit, event = text(kind.type) }, own and object_of(own.recording)
  given.start_time, given.duration = nonzero(message.time_nanos), nonzero(message.duration_nanos)
  given.period = text(period_type.unit) == text(kind.unit) and nonzero((message.period or 0) * factor) or nil
  if recording then
    given.name, given.event = if_type(recording.name, "string"), if_type(recording.event, "string")
    given.period, given.stats = if_type(recording.period, "number"), if_type(recording.stats, "table")
  end
  local empty = new_profile(given)
  empty.exit_status = recording and (object_of(message.recording) or {}).exit_status
  return {
    empty = empty,
    at = at,
    factor = factor,
    timeline = (own or message).timeline,
    weights = {},
    counts = {},
  }
end

---The measures of a file that prof wrote with several, unless another tool has changed its columns since.
---@param message table
---@param text prof.PprofText
---@return prof.PprofColumn[]?
local function own_columns(message, text)
  local count, found = #message.measures, {}
  local skipped = #message.sample_type - count
  if count == 0 or skipped < 0 or skipped > 1 then
    return nil
  end
  for _, sample in ipairs(message.sample) do
    if not sample.measures or #sample.measures.count_plus_one ~= count then
      return nil
    end
  end
  for i, own in ipairs(message.measures) do
    found[i] = column_at(message, text, skipped + i, own)
    found[i].own_at = i
  end
  return found
end

---The column that pprof shows, and then the others; or only the one that was asked for. "samples" counts the
---samples of the first, and is a measure only if it is chosen or alone.
---@param message table
---@param text prof.PprofText
---@param how prof.ReadOptions
---@return prof.PprofColumn[]
local function plain_columns(message, text, how)
  local events, at_of = {}, {}
  for i, column in ipairs(message.sample_type) do
    local name = text(column.type) or "weight"
    events[#events + 1] = (name ~= "samples" or how.event or #message.sample_type == 1) and name or nil
    at_of[name] = i
  end
  local first = at_of[text(message.default_sample_type)] or at_of[events[#events]]
  if how.event and events[1] then
    first = at_of[how.event] or at_of[names.common_event(how.event)] or reading.choose_event(events, how)
  end
  first = first or reading.reject "it has no sample types"
  local found = {
    column_at(message, text, first --[[@as integer]], first == #message.sample_type and message or nil),
  }
  found[1].count_at = at_of.samples
  for _, name in ipairs(how.event and {} or events) do
    found[#found + 1] = at_of[name] and at_of[name] ~= first and column_at(message, text, at_of[name], {})
      or nil
    at_of[name] = nil
  end
  return found
end

---Fills in a column's weights and counts.
---@param column prof.PprofColumn
---@param message table
---@return string? fault
local function read_values(column, message)
  local at, own_at, total = column.at, column.own_at, 0.0
  for i, sample in ipairs(message.sample) do
    local exact, count = at == #sample.value and sample.exact_weight, sample.value[column.count_at] or 0
    if own_at then
      exact, count = sample.measures.exact_weight[own_at], sample.measures.count_plus_one[own_at] - 1
    end
    local weight = reading.scaled(exact or sample.value[at], column.factor)
    total = total + math.abs(weight + 0.0)
    if sample.value[at] < 0 then
      return ("sample %d is negative, as in a difference of profiles; give both to `prof diff`"):format(i)
    elseif total ~= total or total >= 2 ^ 63 then
      return "the weights add up to more than the limit of 2^63"
    end
    column.weights[i], column.counts[i] = (not own_at or count >= 0) and weight, math.max(count, 0)
  end
end

---@param found prof.PprofColumn[]
---@param name string
---@return prof.PprofColumn?
local function named(found, name)
  local all = found[1].empty:blank()
  for i = 2, #found do
    measures.append(all, found[i].empty)
  end
  local chosen, message = measures.find(all, name)
  for i, measure in ipairs(measures.of(all)) do
    if measure == chosen then
      return found[i]
    end
  end
  return name ~= "samples" and reading.reject("%s", message) or nil
end

---@param message table
---@param text prof.PprofText
---@param how prof.ReadOptions
---@return prof.PprofColumn[]
return function(message, text, how)
  for i, sample in ipairs(message.sample) do
    if #sample.value ~= #message.sample_type then
      reading.reject("sample %d has %d values for %d types", i, #sample.value, #message.sample_type)
    end
  end
  local found = own_columns(message, text)
  found = found and how.event and { named(found, how.event) } or found
  local kept, taken = {}, {}
  for i, column in ipairs(found and found[1] and found or plain_columns(message, text, how)) do
    local name = measures.name(column.empty)
    local fault = taken[name] and "its name is taken" or read_values(column, message)
    if fault and i == 1 then
      reading.reject("%s", fault)
    elseif fault then
      how.notice(("left out the measure %s: %s"):format(name, fault))
    else
      kept[#kept + 1], taken[name] = column, true
    end
  end
  return kept
end
