-- OTLP profiles over HTTP, as of opentelemetry-proto 1.10: for an OpenTelemetry Collector from 0.148.

local names = require "prof.names"
local prof = require "prof"
local protobuf = require "prof.protobuf"
local reading = require "prof.reading"
local units = require "prof.units"
local writing = require "prof.writing"

local Text = { { 1, "string_value", "string" } }
local ValueType = { { 1, "type" }, { 2, "unit" } }
local Profile = {
  { 1, "sample_type", ValueType },
  { 2, "samples", { { 1, "stack_index" }, { 4, "values", repeated = true } }, repeated = true },
  { 3, "time_unix_nano", "fixed64" },
  { 4, "duration_nano" },
  { 5, "period_type", ValueType },
  { 6, "period" },
}
local ScopeProfiles = {
  { 1, "scope", { { 1, "name", "string" }, { 2, "version", "string" } } },
  { 2, "profiles", Profile, repeated = true },
}
local Resource = { { 1, "attributes", { { 1, "key", "string" }, { 2, "value", Text } }, repeated = true } }
local ResourceProfiles =
  { { 1, "resource", Resource }, { 2, "scope_profiles", ScopeProfiles, repeated = true } }

local Line = { { 1, "function_index" }, { 2, "line" } }
local Mapping =
  { { 1, "start" }, { 2, "limit" }, { 3, "offset" }, { 4, "filename" }, { 5, "attributes", repeated = true } }
local Location = {
  { 1, "mapping" },
  { 2, "address" },
  { 3, "lines", Line, repeated = true },
  { 4, "attributes", repeated = true },
}
local Dictionary = {
  { 1, "mappings", Mapping, repeated = true },
  { 2, "locations", Location, repeated = true },
  { 3, "functions", { { 1, "name" }, { 3, "filename" }, { 4, "start_line" } }, repeated = true },
  { 4, "links", {}, repeated = true },
  { 5, "strings", "string", repeated = true },
  { 6, "attributes", { { 1, "key" }, { 2, "value", Text } }, repeated = true },
  { 7, "stacks", { { 1, "locations", repeated = true } }, repeated = true },
}
local Request =
  { { 1, "resource_profiles", ResourceProfiles, repeated = true }, { 2, "dictionary", Dictionary } }
local Response =
  { { 1, "partial_success", { { 1, "rejected_profiles" }, { 2, "error_message", "string" } } } }

local FEWEST_TO_HALVE = 200

---The labels that OpenTelemetry has its own names for.
local CONVENTIONS = {
  service_name = "service.name",
  host = "host.name",
  process = "process.executable.name",
  container_id = "container.id",
  pod_id = "k8s.pod.uid",
  pod = "k8s.pod.name",
  namespace = "k8s.namespace.name",
  container = "k8s.container.name",
}

---A request's dictionary, and for each of its tables a function that gives an entry's index.
---@return table dictionary, table<string, fun(entry: any): integer?> index
local function new_dictionary()
  local dictionary, index = {}, {}
  for _, field in ipairs(Dictionary) do
    local name, fields = field[2], field[3]
    local list, number_of = writing.numbered(0)
    local _ = number_of[""] -- every table starts with an empty entry
    dictionary[name] = list
    index[name] = function(entry)
      return entry
        and number_of[
          fields == "string" and entry or protobuf.encode(fields --[[@as table]], entry)
        ]
    end
  end
  return dictionary, index
end

---@param index table<string, fun(entry: any): integer?>
---@return fun(stack: prof.Stack): integer[]
local function locator(index)
  local function attribute(key, value)
    return { value and index.attributes { key = index.strings(key), value = { string_value = value } } }
  end
  local frame_types = names.memo(function(kind)
    return attribute("profile.frame.type", kind)
  end)
  local mapping_of = writing.mappings()
  local mapping_indices = names.memo(function(mapping)
    return index.mappings {
      start = mapping.start,
      limit = mapping.limit,
      offset = mapping.offset,
      filename = index.strings(mapping.path),
      attributes = attribute("process.executable.build_id.gnu", mapping.build_id),
    }
  end)
  return writing.locations(function(frames)
    local outer, lines = frames[1], {}
    for i = #frames, 1, -1 do
      local frame = frames[i]
      local name, file = index.strings(names.full(frame)), index.strings(frame.file)
      local function_index = index.functions { name = name, filename = file, start_line = frame.start_line }
      lines[#lines + 1] = { function_index = function_index, line = frame.line }
    end
    local mapping = mapping_of(outer)
    return index.locations {
      mapping = mapping and mapping_indices[mapping],
      address = outer.address,
      lines = lines,
      attributes = frame_types[names.kind(outer).frame_type or outer.kind or "native"],
    } or 0
  end)
end

---The longest period of which each weight is a whole number, if the rate has changed or was not kept exactly.
---@param period integer?
---@param samples { values: integer[] }[]
---@return integer
local function common_period(period, samples)
  local common = period or 0
  for _, sample in ipairs(samples) do
    common = units.common_divisor(common, sample.values[1])
  end
  return math.max(common, 1)
end

---@param batch prof.Series[]
---@return string body, integer size
local function encode(batch)
  local dictionary, index = new_dictionary()
  local locate, resources = locator(index), {}
  for i, one in ipairs(batch) do
    local profile, attributes, samples = one.profile, {}, {}
    for at, name in ipairs(names.sorted_keys(one.labels)) do
      attributes[at] = { key = CONVENTIONS[name] or name, value = { string_value = one.labels[name] } }
    end
    -- Stacks that are equal in all that is sent make one sample.
    local tables, weights = profile:tables(), {}
    for stack, weight in tables:rows() do
      local number = index.stacks { locations = locate(tables:frames(stack)) } or 0
      weights[number] = (weights[number] or 0) + weight
    end
    for at, number in ipairs(names.sorted_keys(weights)) do
      samples[at] = { stack_index = number, values = { units.round(weights[number]) } }
    end
    local kind = { type = index.strings(profile.event), unit = index.strings(profile.unit) }
    local message = { sample_type = kind, period_type = kind, samples = samples }
    message.time_unix_nano, message.duration_nano = profile.start_time, profile.duration
    message.period = profile.period and units.round(profile.period)
    -- Stores know CPU time only as a count of samples.
    if profile.event == "cpu" and profile.unit == "nanoseconds" then
      message.sample_type = { type = index.strings "samples", unit = index.strings "count" }
      message.period = common_period(message.period, samples)
      for _, sample in ipairs(samples) do
        sample.values[1] = sample.values[1] // message.period
      end
    end
    message.period = message.period or 1 -- without one, Pyroscope names a profile ""
    local scope = { scope = { name = "prof", version = prof.version }, profiles = { message } }
    resources[i] = { resource = { attributes = attributes }, scope_profiles = { scope } }
  end
  local request = protobuf.encode(Request, { resource_profiles = resources, dictionary = dictionary })
  return writing.gzip(request), #request
end

---For each table of a dictionary, the table that each of its fields is an index into.
local REFERENCES = {
  strings = {},
  attributes = { key = "strings" },
  functions = { name = "strings", filename = "strings" },
  mappings = { filename = "strings", attributes = "attributes" },
  lines = { function_index = "functions" },
  locations = { mapping = "mappings", lines = "lines", attributes = "attributes" },
  stacks = { locations = "locations" },
  samples = { stack_index = "stacks" },
  types = { type = "strings", unit = "strings" },
  profiles = { sample_type = "types", period_type = "types", samples = "samples" },
}

---A request for one resource of another, with only what that needs of its dictionary.
---@param resource table
---@param old table the dictionary
---@return string
local function extract(resource, old)
  local dictionary, index = new_dictionary()
  local numbers = names.memo(function()
    return { [0] = 0 }
  end)
  ---@param value any an index into that table, an entry of it, or a list of either
  local function copy(name, value)
    if math.type(value) then
      numbers[name][value] = numbers[name][value] or index[name](copy(name, old[name][value + 1]))
      return numbers[name][value]
    elseif type(value) ~= "table" then
      return value
    end
    local result = {}
    for key, item in pairs(value) do
      local target = math.type(key) and name or REFERENCES[name][key]
      result[key] = target and copy(target, item) or item
    end
    return result
  end
  local scope = resource.scope_profiles[1]
  scope = { scope = scope.scope, profiles = copy("profiles", scope.profiles) }
  local resources = { { resource = resource.resource, scope_profiles = { scope } } }
  return writing.gzip(protobuf.encode(Request, { resource_profiles = resources, dictionary = dictionary }))
end

---@param body string
---@param by_series boolean?
---@return string[]?
local function split(body, by_series)
  local request, bodies = protobuf.decode(Request, reading.gunzip(body)), {}
  local function add(resource)
    bodies[#bodies + 1] = extract(resource, request.dictionary)
  end
  local resources = request.resource_profiles
  local profile = resources[1].scope_profiles[1].profiles[1]
  local samples = profile.samples
  if resources[2] then
    for _, resource in ipairs(resources) do
      add(resource)
    end
  elseif not by_series and #samples >= FEWEST_TO_HALVE then
    profile.duration_nano = (profile.duration_nano or 0) // 2
    profile.samples = table.move(samples, 1, #samples // 2, 1, {})
    add(resources[1])
    profile.time_unix_nano = profile.time_unix_nano + profile.duration_nano
    profile.samples = table.move(samples, #samples // 2 + 1, #samples, 1, {})
    add(resources[1])
  end
  return bodies[1] and bodies
end

---Pyroscope 2.0 has 500 for all that goes wrong behind its door, and no 413.
---@param given integer
---@param body string
---@return integer
local function status(given, body)
  if given ~= 400 and given ~= 500 then
    return given
  elseif body:find "exceeds the size limit" or body:find "exceeds the samples count limit" then
    return 413
  elseif given == 400 or not body:find "push series with index" or body:find " invalid_argument: " then
    return given
  end
  return (body:find "[Uu]navailable" or body:find "empty ring") and 503 or 429
end

---@type prof.Exporter
return {
  path = "/v1development/profiles",
  headers = { "Content-Type: application/x-protobuf", "Content-Encoding: gzip" },
  -- These suit Pyroscope, whether it is the server or lies behind it.
  max_stacks = 16000,
  max_depth = 1000,
  max_bytes = 1000000,
  alone = true,
  split = split,
  retried = { [429] = true, [502] = true, [503] = true, [504] = true },
  encode = encode,
  status = status,
  objection = function(body)
    local readable, response = pcall(protobuf.decode, Response, body)
    local partial = readable and response.partial_success or {}
    return (partial.rejected_profiles or 0) > 0 and (partial.error_message or "some profiles were rejected")
      or nil
  end,
}
