-- An uncompressed pprof message as a profile.

local json = require "prof.codec.json"
local names = require "prof.view.names"
local prof = require "prof"
local protobuf = require "prof.codec.protobuf"
local reading = require "prof.codec.reading"
local schema = require "prof.codec.pprof.schema"
local units = require "prof.view.units"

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

  local modules, kinds = names.memo(names.base_name), names.memo(reading.kind_of)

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
    frame.name = frame.kind ~= "lua" and text(definition.name) or text(definition.system_name)
    frame.file, frame.line = text(definition.filename), nonzero(line.line)
    frame.start_line = message.recording and definition.start_line or nonzero(definition.start_line)
    frame.short_name, frame.unknown = text(line.short_name), text(line.unknown)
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

---The column of weights, and that of sample counts if there is one. By default it is the one that pprof shows.
---@param message table
---@param text prof.PprofText
---@param how prof.ReadOptions
---@return integer weights, integer? counts
local function choose_columns(message, text, how)
  local events, columns, counts = {}, {}, nil
  for i, column in ipairs(message.sample_type) do
    local name = text(column.type) or "weight"
    columns[name], counts = i, name == "samples" and i or counts
    events[#events + 1] = (name ~= "samples" or how.event or #message.sample_type == 1) and name or nil
  end
  local default = text(message.default_sample_type)
  local event = how.event and not columns[how.event] and columns[names.measure(how.event)]
    or columns[reading.choose_event(events, how, columns[default] and default or events[#events]) or false]
  return event or reading.reject "it has no sample types", counts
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

---Whether the timeline tells the same as the samples: another tool may have changed only them.
---@param timeline table?
---@param entries table[]
---@return boolean
local function agrees(timeline, entries)
  if not timeline or #timeline.time_step ~= #timeline.sample_index then
    return false
  end
  local sums = {}
  for i, index in ipairs(timeline.sample_index) do
    if not (entries[index + 1] and timeline.weight[i] and timeline.cpu_plus_one[i]) then
      return false
    end
    sums[index + 1] = (sums[index + 1] or 0) + timeline.weight[i]
  end
  for i, entry in ipairs(entries) do
    if sums[i] ~= entry.weight then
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
---@param entries table[]
---@param timeline table?
local function fill(profile, entries, timeline)
  if timeline and agrees(timeline, entries) then
    local time = 0
    for i, index in ipairs(timeline.sample_index) do
      local entry, cpu = entries[index + 1], nonzero(timeline.cpu_plus_one[i])
      time = time + timeline.time_step[i]
      local weight = timeline.weight[i]
      local duration = math.max(timeline.duration[i] or lasts(profile, entry.labels) and weight or 0, 0)
      profile:add_sample(time, entry.stack, weight, entry.labels, cpu and cpu - 1, duration)
    end
    profile.began, profile.ended = timeline.began, timeline.ended
    return
  end
  for _, entry in ipairs(entries) do
    if entry.weight ~= 0 or entry.count > 0 then
      profile:add(entry.stack, entry.weight, entry.labels, entry.count)
    end
  end
end

---@param message table
---@param text prof.PprofText
---@param column integer
---@return prof.Profile profile, integer factor
local function empty_profile(message, text, column)
  local kind, period_type = message.sample_type[column], message.period_type or {}
  local unit, factor = units.base(text(kind.unit) or "count")
  local given = { unit = unit, event = text(kind.type) }
  given.start_time, given.duration = nonzero(message.time_nanos), nonzero(message.duration_nanos)
  given.period = text(period_type.unit) == text(kind.unit) and nonzero((message.period or 0) * factor) or nil
  local recording = message.recording and column == #message.sample_type and json.decode(message.recording)
  if type(recording) ~= "table" then
    return prof.profile(given), factor
  end
  given.event, given.period, given.stats = recording.event, recording.period, recording.stats
  local profile = prof.profile(given)
  profile.exit_status = recording.exit_status
  return profile, factor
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

---@param bytes string
---@param how prof.ReadOptions
---@return prof.Profile
return function(bytes, how)
  local message = protobuf.decode(schema.Profile, bytes)
  local function text(index)
    local value = message.string_table[(index or 0) + 1] or reading.reject "its string table is cut short"
    return value ~= "" and value or nil
  end
  local weights, counts = choose_columns(message, text, how)
  local profile, factor = empty_profile(message, text, weights)
  local locations, share, entries = locations_of(message, text), reading.shared_labels(), {}
  check_size(message.sample, locations)
  for i, sample in ipairs(message.sample) do
    if #sample.value ~= #message.sample_type then
      reading.reject("sample %d has %d values for %d types", i, #sample.value, #message.sample_type)
    elseif sample.value[weights] < 0 then
      reading.reject("sample %d is negative, as in a difference of profiles; give both to `prof diff`", i)
    end
    local stack = {}
    for at = #sample.location_id, 1, -1 do
      local frames = locations[sample.location_id[at]]
      table.move(frames, 1, #frames, #stack + 1, stack)
      reading.check_depth(#stack - 1) -- one may be a warning
    end
    local labels = labels_of(sample, text)
    local status = reading.take_status(stack) or labels.first_field and reading.take_status(stack, 2) or nil
    if status and not labels.status then
      labels.status = status
    end
    entries[i] = {
      stack = stack,
      labels = share(labels),
      weight = reading.scaled(
        weights == #sample.value and sample.exact_weight or sample.value[weights],
        factor
      ),
      count = counts and math.max(sample.value[counts], 0) or 0,
    }
  end
  fill(profile, entries, message.timeline)
  return profile
end
