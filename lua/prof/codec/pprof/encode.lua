-- A profile as an uncompressed pprof message.

local Rows = require "prof.profile.rows"
local json = require "prof.json"
local measures = require "prof.profile.measures"
local names = require "prof.names"
local protobuf = require "prof.protobuf"
local schema = require "prof.codec.pprof.schema"
local units = require "prof.units"
local writing = require "prof.writing"

local BATCH = 1000

---A table of messages that have an id, and a function that gives equal messages the same one.
---@param fields prof.ProtobufField[]
---@return string[] encoded, fun(message: table): integer
local function identified(fields)
  local list, id_of = writing.numbered(1, function(encoded, id)
    return protobuf.encode(fields, { id = id }) .. encoded
  end)
  return list, function(message)
    return id_of[protobuf.encode(fields, message)]
  end
end

---Fills the message's tables of mappings, functions and locations as stacks are looked up.
---@param message table
---@param text fun(value: string?): integer?
---@return fun(stack: prof.Stack): integer[]
local function locator(message, text)
  local mapping_id, function_id, location_id
  message.mapping, mapping_id = identified(schema.Mapping)
  message["function"], function_id = identified(schema.Function)
  message.location, location_id = identified(schema.Location)

  local mapping_of = writing.mappings()
  local base_names = names.memo(names.base_name)

  local function line_of(frame, path, outermost)
    return {
      function_id = function_id {
        name = text(names.full(frame)),
        system_name = text(frame.name),
        filename = text(frame.file),
        start_line = frame.start_line,
        fingerprint = frame.fingerprint,
        name_rank = frame.name_rank,
      },
      line = frame.line,
      kind = text(frame.kind),
      short_name = text(frame.short_name),
      unknown = text(frame.unknown and tostring(frame.unknown)),
      module = frame.module ~= (path and base_names[path]) and text(frame.module or ""),
      inlined = outermost and frame.inlined and 1,
      in_vm = frame.in_vm and 1,
    }
  end

  local mapping_ids = names.memo(function(mapping)
    return mapping_id {
      memory_start = mapping.start,
      memory_limit = mapping.limit,
      file_offset = mapping.offset,
      filename = text(mapping.path),
      build_id = text(mapping.build_id),
      has_functions = 1,
    }
  end)

  return writing.locations(function(frames)
    local lines, mapping = {}, mapping_of(frames[1])
    for i = #frames, 1, -1 do
      lines[#lines + 1] = line_of(frames[i], mapping and mapping.path, i == 1)
    end
    return location_id {
      mapping_id = mapping and mapping_ids[mapping],
      address = frames[1].address,
      line = lines,
    }
  end)
end

---@param labels prof.Labels
---@param text fun(value: string?): integer?
---@return string[]
local function encode_labels(labels, text)
  local list = {}
  for i, key in ipairs(names.sorted_keys(labels)) do
    local value, label = labels[key], { key = text(key) }
    if math.type(value) == "integer" then
      -- pprof's own tools drop a zero that has no unit. The key is what they take for the unit anyway.
      label.num, label.num_unit = value, value == 0 and label.key or nil
    elseif type(value) == "string" then
      label.str = text(value)
    else
      label.str, label.is_json = text(json.encode(value)), 1
    end
    list[i] = protobuf.encode(schema.Label, label)
  end
  return list
end

---A row for each stack and label set that any measure has: the file's samples.
---@param all prof.Profile[]
---@return prof.Rows
local function union_of(all)
  if #all == 1 then
    return all[1]._rows
  end
  local union = Rows.new()
  for _, measure in ipairs(all) do
    for row, stack in ipairs(measure._rows.stack) do
      union:add(stack, 0, measure._rows.labels[row], 0)
    end
  end
  return union
end

---@param profile prof.Profile
---@param measure prof.Profile
---@param samples prof.Rows
---@return table?
local function timeline_of(profile, measure, samples)
  if not measure:has_timeline() then
    return nil
  end
  local columns, at, previous = { sample_index = {}, time_step = {}, weight = {}, cpu_plus_one = {} }, 0, 0
  columns.duration, columns.began, columns.ended = {}, profile.began, profile.ended
  local label_numbers = profile._store.label_numbers
  for stack, weight, labels, _, taken, cpu, duration in measure:tables():entries() do
    if not math.tointeger(weight) then
      return nil
    end
    local time = units.round(taken --[[@as integer]])
    at = at + 1
    columns.sample_index[at], columns.time_step[at], previous =
      samples:find(stack, label_numbers[labels]) - 1, time - previous, time
    columns.weight[at], columns.cpu_plus_one[at] = math.tointeger(weight), (cpu or -1) + 1
    columns.duration[at] = duration or 0
  end
  return columns
end

---Fills in the message's types and period, and what only prof reads of each measure.
---@param message table
---@param profile prof.Profile
---@param samples prof.Rows
---@param text fun(value: string?): integer?
---@return boolean is_counted whether a column of the first measure's counts comes first
local function describe(message, profile, samples, text)
  local all, columns, is_counted = measures.of(profile), measures.common_names(profile), false
  for _, count in ipairs(profile._rows.count) do
    is_counted = is_counted or count > 0
  end
  message.sample_type, message.measures = {}, {}
  for i, measure in ipairs(all) do
    local recording = { name = measure._name, event = measure.event, period = measure.period }
    recording.stats, recording.exit_status = measure:stats(), #all == 1 and profile.exit_status or nil
    message.sample_type[i] = { type = text(columns[i]), unit = text(measure.unit) }
    message.measures[i] =
      { recording = json.encode(recording), timeline = timeline_of(profile, measure, samples) }
    is_counted = is_counted and columns[i] ~= "samples" -- the format forbids two columns of one name
  end
  message.period_type, message.period = message.sample_type[1], profile.period and units.round(profile.period)
  if #all == 1 then
    message.recording, message.timeline = message.measures[1].recording, message.measures[1].timeline
    message.measures = nil
  else
    message.recording = json.encode { exit_status = profile.exit_status }
    message.default_sample_type = message.period_type.type
  end
  if is_counted then
    table.insert(message.sample_type, 1, { type = text "samples", unit = text "count" })
  end
  return is_counted
end

---A sample's values, and what only prof reads of them, in a file of several measures.
---@param all prof.Profile[]
---@param stack integer
---@param labels integer
---@param is_counted boolean
---@return table sample
local function sample_of_all(all, stack, labels, is_counted)
  local values, counts, weights, is_whole = {}, {}, {}, true
  for i, measure in ipairs(all) do
    local rows = measure._rows
    local row = rows:find(stack, labels)
    weights[i], counts[i] = rows.weight[row] or 0, row and units.round(rows.count[row]) + 1 or 0
    values[i] = units.round(weights[i])
    is_whole = is_whole and values[i] == weights[i]
  end
  if is_counted then
    table.insert(values, 1, math.max(counts[1] - 1, 0))
  end
  return { value = values, measures = { count_plus_one = counts, exact_weight = not is_whole and weights } }
end

---@param profile prof.Profile
---@return string
return function(profile)
  local strings, index_of = writing.numbered(0)
  local function text(value)
    return value and index_of[value]
  end
  text ""
  local all, tables, label_sets = measures.of(profile), profile:tables(), profile._store.labels
  local samples, message = union_of(all), { string_table = strings, version = 2 }
  message.time_nanos, message.duration_nanos =
    profile.start_time, profile.duration and units.round(profile.duration)
  local is_counted, locate = describe(message, profile, samples, text), locator(message, text)
  local encoded_labels = names.memo(function(labels)
    return encode_labels(labels, text)
  end)
  -- A message may come in parts, and so its samples need not all be strings of their own at once.
  local parts, batch = { protobuf.encode(schema.Profile, { sample_type = message.sample_type }) }, {}
  for row, stack in ipairs(samples.stack) do
    local labels, weight = label_sets[samples.labels[row]], samples.weight[row]
    local sample
    -- Other readers draw no label in a graph, so a stack carries its warning.
    local locations = locate(tables:frames(tables:with_warning(stack, labels)))
    if #all > 1 then
      sample = sample_of_all(all, stack, samples.labels[row], is_counted)
      sample.location_id, sample.label = locations, encoded_labels[labels]
    else
      local whole = units.round(weight)
      local values = is_counted and { samples.count[row], whole } or { whole }
      sample = {
        location_id = locations,
        value = values,
        label = encoded_labels[labels],
        exact_weight = whole ~= weight and weight,
      }
    end
    batch[#batch + 1] = protobuf.encode(schema.Sample, sample)
    if #batch == BATCH or row == #samples.stack then
      parts[#parts + 1], batch = protobuf.encode(schema.Profile, { sample = batch }), {}
    end
  end
  message.sample_type = nil
  parts[#parts + 1] = protobuf.encode(schema.Profile, message)
  return table.concat(parts)
end
