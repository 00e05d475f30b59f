-- A profile as an uncompressed pprof message.

local json = require "prof.codec.json"
local names = require "prof.view.names"
local protobuf = require "prof.codec.protobuf"
local schema = require "prof.codec.pprof.schema"
local tables = require "prof.codec.tables"
local units = require "prof.view.units"

---A table of messages that have an id, and a function that gives equal messages the same one.
---@param fields prof.ProtobufField[]
---@return string[] encoded, fun(message: table): integer
local function identified(fields)
  local list, id_of = tables.numbered(1, function(encoded, id)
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

  local mapping_of = tables.mappings()
  local base_names = names.memo(names.base_name)

  local function line_of(frame, path, outermost)
    return {
      function_id = function_id {
        name = text(names.full(frame)),
        system_name = text(frame.name),
        filename = text(frame.file),
        start_line = frame.start_line,
      },
      line = frame.line,
      kind = text(frame.kind),
      short_name = text(frame.short_name),
      unknown = text(frame.unknown and tostring(frame.unknown)),
      module = frame.module ~= (path and base_names[path]) and text(frame.module or ""),
      inlined = outermost and frame.inlined and 1,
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

  return tables.locations(function(frames)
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
      label.num = value
    elseif type(value) == "string" then
      label.str = text(value)
    else
      label.str, label.is_json = text(json.encode(value)), 1
    end
    list[i] = protobuf.encode(schema.Label, label)
  end
  return list
end

---@param profile prof.Profile
---@return table?
local function timeline_of(profile)
  local positions, position = {}, 0
  for stack, _, labels in profile:stacks() do
    positions[labels] = positions[labels] or {}
    positions[labels][stack], position = position, position + 1
  end
  local columns, at, previous = { sample_index = {}, time_step = {}, weight = {}, cpu_plus_one = {} }, 0, 0
  columns.duration, columns.began, columns.ended = {}, profile.began, profile.ended
  for time, stack, weight, labels, cpu, duration in profile:samples() do
    if not math.tointeger(weight) then
      return nil
    end
    at, time = at + 1, units.round(time)
    columns.sample_index[at], columns.time_step[at], previous =
      positions[labels][stack], time - previous, time
    columns.weight[at], columns.cpu_plus_one[at] = math.tointeger(weight), (cpu or -1) + 1
    columns.duration[at] = duration or 0
  end
  return columns
end

---@param profile prof.Profile
---@return string
return function(profile)
  local strings, index_of = tables.numbered(0)
  local function text(value)
    return value and index_of[value]
  end
  text ""
  local stats = profile:stats()
  local message = {
    string_table = strings,
    sample = {},
    time_nanos = profile.start_time,
    duration_nanos = profile.duration and units.round(profile.duration),
    period = profile.period and units.round(profile.period),
    period_type = { type = text(names.measure(profile.event or "weight")), unit = text(profile.unit) },
    timeline = profile:has_timeline() and timeline_of(profile),
    recording = json.encode {
      event = profile.event,
      period = profile.period,
      exit_status = profile.exit_status,
      stats = stats,
    },
  }
  -- The format forbids two columns of one name.
  local counted = false
  for _, _, _, count in profile:stacks() do
    counted = counted or (count > 0 and profile.event ~= "samples")
  end
  message.sample_type = { message.period_type }
  if counted then
    table.insert(message.sample_type, 1, { type = text "samples", unit = text "count" })
  end

  local locate = locator(message, text)
  local encoded_labels = names.memo(function(labels)
    return encode_labels(labels, text)
  end)
  for stack, weight, labels, count in profile:stacks() do
    local whole = units.round(weight)
    message.sample[#message.sample + 1] = protobuf.encode(schema.Sample, {
      location_id = locate(names.with_warning(stack, labels)), -- other readers draw no label in a graph
      value = counted and { count, whole } or { whole },
      label = encoded_labels[labels],
      exact_weight = whole ~= weight and weight,
    })
  end
  return protobuf.encode(schema.Profile, message)
end
