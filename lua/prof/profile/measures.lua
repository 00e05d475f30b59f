-- A profile's measures. The profile itself is the first; each further one is a profile too, and all share a store.
-- Only the first has the time span.

local Store = require "prof.profile.store"
local names = require "prof.names"
local options = require "prof.util.options"
local runtime_stats = require "prof.profile.runtime_stats"

---@class prof.ProfileState
---@field _store prof.Store
---@field _rows prof.Rows
---@field _name string? of the measure, if that is not its event
---@field _stats table?
---@field _others prof.Profile[]
---@field _blank fun(self: prof.Profile, store: prof.Store, span: table?): prof.Profile

local measures = {}

---@param profile prof.Profile
---@return prof.Profile[]
function measures.of(profile)
  return { profile, table.unpack(profile._others) }
end

---@param measure prof.Profile
---@return string
function measures.name(measure)
  return measure._name or measure.event or "weight"
end

---@param measure prof.Profile
---@return string
local function common_name(measure)
  return measure._name or names.common_event(measure.event or "weight")
end

---The measures' names for other tools: the common ones, as far as those tell them apart.
---@param profile prof.Profile
---@return string[]
function measures.common_names(profile)
  local list, uses = measures.of(profile), {}
  for _, measure in ipairs(list) do
    uses[common_name(measure)] = (uses[common_name(measure)] or 0) + 1
  end
  local found = {}
  for i, measure in ipairs(list) do
    found[i] = uses[common_name(measure)] == 1 and common_name(measure) or measures.name(measure)
  end
  return found
end

---@param profile prof.Profile
---@param key_of fun(measure: prof.Profile): string
---@param key string
---@return prof.Profile?
local function only(profile, key_of, key)
  local found = {}
  for _, measure in ipairs(measures.of(profile)) do
    found[#found + 1] = key_of(measure) == key and measure or nil
  end
  return not found[2] and found[1] or nil
end

---The measure of exactly that name.
---@param profile prof.Profile
---@param name string
---@return prof.Profile?
function measures.named(profile, name)
  return only(profile, measures.name, name)
end

---The measure that goes by the same name as one of another profile.
---@param profile prof.Profile
---@param other prof.Profile that profile
---@param measure prof.Profile
---@return prof.Profile?
function measures.matching(profile, other, measure)
  local common = common_name(measure)
  return measures.named(profile, measures.name(measure))
    or only(other, common_name, common) and only(profile, common_name, common)
end

---The measure that a user means: by its name, or else the only one with that common name or unit.
---@param profile prof.Profile
---@param name string
---@return prof.Profile? measure, string? message
function measures.find(profile, name)
  local found = measures.named(profile, name)
    or only(profile, common_name, names.common_event(name))
    or only(profile, function(measure)
      return measure.unit
    end, name)
  if found then
    return found
  end
  local all = {}
  for i, measure in ipairs(measures.of(profile)) do
    all[i] = measures.name(measure)
  end
  return nil,
    ("there is no measure '%s'%s; it has %s"):format(name, options.hint(name, all), table.concat(all, ", "))
end

---Gives a profile an empty further measure, described as one of another profile is.
---@param profile prof.Profile
---@param like prof.Profile
---@return prof.Profile measure
function measures.append(profile, like)
  local measure = like:_blank(profile._store, {})
  table.insert(profile._others, measure)
  return measure
end

---Adds one measure's entries to another.
---@param into prof.Profile
---@param from prof.Profile
---@param stacks table<integer, integer>? of store:importing, if several measures are to share it
---@return prof.Profile into
function measures.add(into, from, stacks)
  local rows, label_numbers = into._rows, into._store.label_numbers
  stacks = stacks or into._store:importing(from._store)
  for stack, weight, labels, count, time, cpu, duration in from._rows:entries(from._store.labels) do
    rows:add(stacks[stack], weight, label_numbers[labels], count, time, cpu, duration)
  end
  return into
end

---One of a profile's measures as a profile by itself.
---@param profile prof.Profile
---@param measure prof.Profile
---@return prof.Profile
function measures.alone(profile, measure)
  return measures.add(measure:_blank(profile._store, profile), measure)
end

---Gives a part of a measure statistics of its own. What was lost may have been in any part.
---@param part prof.Profile
---@param whole prof.Profile
function measures.recount(part, whole)
  part:set_stats(nil)
  local stats, before = part:stats(), whole:stats()
  stats.backend, stats.lost, stats.lost_by = before.backend, before.lost, before.lost_by
  stats.runtime, stats.runtime_mode =
    stats.runtime or before.runtime and runtime_stats.new(), before.runtime_mode
  stats.is_narrowed = before.is_narrowed or whole:size() > 0 or nil
  part:set_stats(stats)
end

---@class prof.Changes
---@field frame (fun(frame: prof.Frame): prof.Frame|false)? for each frame once; false leaves it out
---@field stack (fun(stack: prof.Stack): prof.Stack?)? or for each stack once; nil leaves it out
---Is given a measure and what `tables:entries` yields of it, and returns those values or nothing. It comes first.
---@field entry function?
---@field untimed boolean? go by the totals, and drop the timeline
---@field recount boolean? the statistics of a measure that loses entries are to be its own

---A changed copy of all measures. It has a store of its own, so that it holds on to nothing that it left out.
---@param profile prof.Profile
---@param changes prof.Changes
---@return prof.Profile
function measures.copy(profile, changes)
  local from, store, change = profile._store, Store.new(), changes.entry
  local stacks = changes.stack and store:rewriting(from, changes.stack)
    or store:importing(from, changes.frame)
  local result = profile:_blank(store)
  for i, measure in ipairs(measures.of(profile)) do
    local into, rows, is_part = i == 1 and result or measures.append(result, measure), measure._rows, false
    local function add(stack, weight, labels, ...)
      if stack and stacks[stack] then
        into._rows:add(stacks[stack] --[[@as integer]], weight, store.label_numbers[labels], ...)
      else
        is_part = true
      end
    end
    for stack, weight, labels, count, time, cpu, duration in
      (changes.untimed and rows.totals or rows.entries)(rows, from.labels)
    do
      if change then
        add(change(measure, stack, weight, labels, count, time, cpu, duration))
      else
        add(stack, weight, labels, count, time, cpu, duration)
      end
    end
    if is_part and changes.recount then
      measures.recount(into, measure)
    end
  end
  return result
end

---What to tell a user who is shown only the first measure; nothing if there is no other.
---@param profile prof.Profile
---@return string?
function measures.left_out(profile)
  local others = {}
  for i, measure in ipairs(profile._others) do
    others[i] = measures.name(measure)
  end
  return others[1] and ("%s and leaves out %s"):format(measures.name(profile), table.concat(others, ", "))
end

return measures
