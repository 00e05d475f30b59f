-- An uncompressed pprof message as a profile.

local Naming = require "prof.profile.naming"
local columns = require "prof.codec.pprof.columns"
local measures = require "prof.profile.measures"
local names = require "prof.names"
local protobuf = require "prof.protobuf"
local reading = require "prof.reading"
local runtime_stats = require "prof.profile.runtime_stats"
local schema = require "prof.codec.pprof.schema"

---@alias prof.PprofText fun(index: integer?): string? nil for the empty string

---@param value integer?
---@return integer?
local function nonzero(value)
  return value ~= 0 and value or nil
end

---Converts each message of a table when its id is first looked up.
---@param list table[]
---@param what string
---@param convert fun(message: table): any
---@return table
local function by_id(list, what, convert)
  local messages = {}
  for _, message in ipairs(list) do
    messages[message.id or 0] = message
  end
  return names.memo(function(id)
    return convert(messages[id] or reading.reject("it refers to %s %d, which it does not have", what, id))
  end)
end

---The ids of a version 1 file's functions that were seen past their first line. Hardly ever do two such start on
---one line, so there the line tells the function. Those that fit a line may be several, and keep their names.
---@param message table
---@param functions table<integer, table>
---@return table<integer, true>
local function known_by_line(message, functions)
  local ids = {}
  for _, location in ipairs(message.recording and not message.version and message.location or {}) do
    for _, line in ipairs(location.line) do
      local first = nonzero(line.function_id) and nonzero(functions[line.function_id].start_line)
      if first and (line.line or 0) > first then
        ids[line.function_id] = true
      end
    end
  end
  return ids
end

---The frames of each location, outermost first, by id.
---@param message table
---@param text prof.PprofText
---@return table<integer, prof.Frame[]>
local function locations_of(message, text)
  local functions = by_id(message["function"], "function", function(definition)
    return definition
  end)
  local mappings = by_id(message.mapping, "mapping", function(mapping)
    return {
      path = text(mapping.filename),
      build_id = text(mapping.build_id),
      start = mapping.memory_start or 0,
      limit = mapping.memory_limit or 0,
      offset = mapping.file_offset or 0,
    }
  end)

  local modules, kinds = names.memo(names.base_name), names.memo(names.kind_of_file)
  local is_known_by_line = known_by_line(message, functions)

  local function frame_at(location)
    local mapping = nonzero(location.mapping_id) and mappings[location.mapping_id] or { limit = 0 }
    return {
      address = message.recording and location.address or nonzero(location.address),
      mapping = mapping.path and mapping.limit ~= 0 and mapping or nil,
      module = mapping.path and modules[mapping.path],
      build_id = mapping.build_id,
      kind = kinds[mapping.path or ""],
    }
  end

  local function describe(frame, line)
    local definition = nonzero(line.function_id) and functions[line.function_id] or {}
    frame.kind = text(line.kind) or frame.kind
    frame.name = not names.kind(frame).is_script and text(definition.name) or text(definition.system_name)
    frame.file, frame.line = text(definition.filename), nonzero(line.line)
    frame.start_line = message.recording and definition.start_line or nonzero(definition.start_line)
    frame.short_name, frame.unknown = text(line.short_name), text(line.unknown)
    frame.fingerprint, frame.name_rank, frame.in_vm =
      definition.fingerprint, definition.name_rank, line.in_vm == 1 or nil
    local nameless = is_known_by_line[line.function_id] and names.kind(frame).nameless
    if nameless then
      frame.fingerprint, frame.name_rank = Naming.ANY, frame.name == nameless and 0 or 1
    end
    if line.module then
      frame.module = text(line.module)
    end
    if not frame.name then
      local mapping, address = frame.mapping, frame.address or 0
      local offset = mapping and address - mapping.start + mapping.offset
      frame.name = offset and ("%s+0x%x"):format(frame.module, offset) or ("0x%x"):format(address)
      frame.unknown = "no_symbol"
    end
    return frame
  end

  return by_id(message.location, "location", function(location)
    local frames, lines = {}, location.line[1] and location.line or { {} }
    for i = #lines, 1, -1 do
      local frame = describe(frame_at(location), lines[i])
      frame.inlined = i < #lines or lines[i].inlined == 1 or nil
      frames[#frames + 1] = frame
    end
    return frames
  end)
end

---@param sample table
---@param text prof.PprofText
---@return prof.Labels
local function labels_of(sample, text)
  local labels = {}
  for _, label in ipairs(sample.label) do
    local key = text(label.key) or ""
    local value = text(label.str) or label.num or (label.str and "" or 0) ---@type any
    if label.is_json then
      value = value == "true" or (value ~= "false" and (tonumber(value) or value))
    end
    labels[key] = labels[key] and ("%s,%s"):format(labels[key], value) or value -- a key may repeat
  end
  return labels
end

---The file's samples, as the numbers of their stacks and labels in a store.
---@class prof.PprofSamples
---@field stack integer[]
---@field labels integer[]

---Whether the timeline tells the same as the samples: another tool may have changed only them.
---@param timeline table?
---@param weights (number|false)[]
---@return boolean
local function agrees(timeline, weights)
  if not timeline or #timeline.time_step ~= #timeline.sample_index then
    return false
  end
  local sums = {}
  for i, index in ipairs(timeline.sample_index) do
    if not (weights[index + 1] and timeline.weight[i] and timeline.cpu_plus_one[i]) then
      return false
    end
    sums[index + 1] = (sums[index + 1] or 0) + timeline.weight[i]
  end
  for i, weight in ipairs(weights) do
    if (sums[i] or false) ~= weight then
      return false
    end
  end
  return true
end

---In a file with no durations, the event and the labels tell which weights are lengths of time.
---@param profile prof.Profile
---@param labels prof.Labels
---@return boolean
local function lasts(profile, labels)
  local event = profile.unit == "nanoseconds" and profile.event
  return event == "off-cpu" or event == "latency" or event == "wall-clock" and #tostring(labels.state) == 1
end

---@param profile prof.Profile
---@param measure prof.Profile
---@param column prof.PprofColumn
---@param samples prof.PprofSamples
local function fill(profile, measure, column, samples)
  local timeline, rows, label_sets = column.timeline, measure._rows, profile._store.labels
  if timeline and agrees(timeline, column.weights) then
    local time = 0
    for i, index in ipairs(timeline.sample_index) do
      local labels, weight, cpu =
        samples.labels[index + 1], timeline.weight[i], nonzero(timeline.cpu_plus_one[i])
      local duration = math.max(timeline.duration[i] or lasts(measure, label_sets[labels]) and weight or 0, 0)
      time = time + timeline.time_step[i]
      rows:add(samples.stack[index + 1], weight, labels, 1, time, cpu and cpu - 1, duration)
    end
    profile.began, profile.ended = timeline.began, timeline.ended
    return
  end
  for i, weight in ipairs(column.weights) do
    if weight and (weight ~= 0 or column.counts[i] > 0) then
      rows:add(samples.stack[i], weight, samples.labels[i], column.counts[i])
    end
  end
end

---A location can hold any number of inlined frames, so a small file can stand for very many.
---@param samples table[]
---@param locations table<integer, prof.Frame[]>
local function check_size(samples, locations)
  local size = 0
  for _, sample in ipairs(samples) do
    local ids = sample.location_id
    for at = 1, #ids do
      size = size + #locations[ids[at]]
    end
  end
  reading.check_size(size)
end

---@param message table
---@param text prof.PprofText
---@param store prof.Store
---@return prof.PprofSamples
local function samples_of(message, text, store)
  local locations, samples = locations_of(message, text), { stack = {}, labels = {} }
  check_size(message.sample, locations)
  for i, sample in ipairs(message.sample) do
    local stack, depth, ids = {}, 0, sample.location_id
    for at = #ids, 1, -1 do
      local frames = locations[ids[at]]
      stack[depth + 1] = frames[1]
      if frames[2] then
        reading.check_depth(depth - 1)
        table.move(frames, 2, #frames, depth + 2, stack)
      end
      depth = depth + #frames
    end
    reading.check_depth(depth - 1) -- one may be a warning
    local labels = labels_of(sample, text)
    local status = reading.take_status(stack) or labels.first_field and reading.take_status(stack, 2) or nil
    if status and not labels.status then
      labels.status = status
    end
    samples.stack[i], samples.labels[i] = store:push(0, stack), store.label_numbers[labels]
  end
  return samples
end

---@param bytes string
---@param how prof.ReadOptions
---@return prof.Profile
return function(bytes, how)
  local message = protobuf.decode(schema.Profile, bytes)
  local function text(index)
    local value = message.string_table[(index or 0) + 1] or reading.reject "its string table is cut short"
    return value ~= "" and value or nil
  end
  local found = columns(message, text, how)
  local profile = found[1].empty
  local samples = samples_of(message, text, profile._store)
  for i, column in ipairs(found) do
    fill(profile, i == 1 and profile or measures.append(profile, column.empty), column, samples)
  end
  for _, measure in ipairs(measures.of(profile)) do
    local stats = measure._stats
    if
      stats and (not message.version or stats.runtime ~= nil and not runtime_stats.is_valid(stats.runtime))
    then
      stats.runtime = runtime_stats.of(measure)
    end
  end
  return profile
end
