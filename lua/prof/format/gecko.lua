-- Gecko's JSON, for the Firefox Profiler and Perfetto. Its samples have no weights, so a heavy one is repeated.
-- The Profiler's own "processed" form is read too.

local json = require "prof.json"
local names = require "prof.names"
local prof = require "prof"
local reading = require "prof.reading"
local units = require "prof.units"
local writing = require "prof.writing"

local VERSION = 27
local MOST_REPEATED = 200000
local UNORDERED = " (the order is not that of time)"

local CATEGORIES, CATEGORY_OF = { { name = "Other", color = "grey", subcategories = { "Other" } } }, {}
for _, kind in ipairs(names.kinds) do
  if kind.hue then
    CATEGORY_OF[kind.key] = #CATEGORIES
    local name = kind.label:gsub("^%l", string.upper)
    table.insert(CATEGORIES, { name = name, color = kind.hue, subcategories = { "Other" } })
  end
end

---@param rows string[]
---@param ... string the columns
---@return table
local function schema_table(rows, ...)
  local schema = {}
  for i, column in ipairs { ... } do
    schema[column] = i - 1
  end
  return { schema = schema, data = json.joined(rows) }
end

---The weight of one written sample: what divides all weights, unless that would make too many, or too few
---to fill the spans of waits.
---@param threads prof.ThreadSamples[]
---@param has_durations boolean
---@return number
local function quantum_of(threads, has_durations)
  local total, count = 0, 0
  local divisor = 0 ---@type integer?
  for _, thread in ipairs(threads) do
    total, count = total + thread.total, count + #thread
    for _, sample in ipairs(thread) do
      local weight = math.tointeger(sample.weight)
      divisor = divisor and weight and units.common_divisor(divisor, weight)
    end
  end
  local fine = total / math.max(MOST_REPEATED // 10, 2 * count)
  if divisor and total <= divisor * math.max(MOST_REPEATED, 2.0 * count) then
    return has_durations and fine > 0 and math.min(divisor, fine) or math.max(divisor, 1)
  end
  return fine
end

---Gives a thread its tables of strings, frames and stacks, which fill as samples are looked up.
---@param tables prof.Tables
---@return table written, table<integer, integer> stack_of, fun() finish
local function thread_tables(tables)
  local strings, string_of = writing.numbered(0)
  local frames, frame_of = writing.numbered(0)
  local stacks, stack_of = writing.numbered(0, function(key)
    return ("[%s,%d]"):format(key >> 32 == 0 and "null" or (key >> 32) - 1, key & 0xffffffff)
  end)
  local numbers = names.memo(function(frame)
    local module = not names.kind(frame).is_script
      and frame.module
      and (" (in %s)"):format(frame.module:gsub("%)", "]"))
    local location, category =
      string_of[names.full(frame) .. (module or "")], CATEGORY_OF[frame.kind or "native"]
    return frame_of[("[%d,false,0,null,%s,null,%d,0]"):format(location, frame.line or "null", category or 0)]
  end)
  local written = { stringTable = json.array(strings) }
  local look_up = names.memo(function(number) -- a stack is walked once, not for each of its samples
    local stack = -1
    for _, frame in ipairs(tables:frames(number, numbers)) do
      stack = stack_of[(stack + 1) << 32 | frame]
    end
    return stack
  end)
  return written,
    look_up,
    function()
      written.stackTable = schema_table(stacks, "prefix", "frame")
    -- stylua: ignore
    written.frameTable = schema_table(frames,
      "location", "relevantForJS", "innerWindowID", "implementation", "line", "column", "category", "subcategory")
    end
end

---@param rows { time: number, stack: integer }[]
---@return string[]
local function in_order(rows)
  local order, encoded = {}, {}
  for i = 1, #rows do
    order[i] = i
  end
  table.sort(order, function(a, b) -- timed calls nest
    return rows[a].time < rows[b].time or rows[a].time == rows[b].time and a < b
  end)
  for i, at in ipairs(order) do
    encoded[i] = ("[%d,%.4f,0]"):format(rows[at].stack, rows[at].time)
  end
  return encoded
end

---@param tables prof.Tables
---@param thread prof.ThreadSamples
---@param id integer for a thread that has none
---@param scale { quantum: number, interval: number, origin: integer, step: number }
---@return table
local function encode_thread(tables, thread, id, scale)
  local written, stack_of, finish = thread_tables(tables)
  local rows, owed, time, spent = {}, 0.5, -scale.interval, 0
  for _, sample in ipairs(thread) do
    owed = owed + sample.weight / scale.quantum
    local repeats = math.floor(owed)
    local stack = repeats > 0 and stack_of[sample.stack]
    owed = owed - repeats
    local at, length = ((sample.time or scale.origin) - scale.origin) / 1e6, (sample.duration or 0) / 1e6
    spent = sample.duration and math.max(spent, at + length) or spent
    for left = repeats - 1, 0, -1 do
      if sample.duration then
        time = at + length * (repeats - 1 - left) / repeats
      elseif sample.time then -- the time that a tick stands for lies before it, back to the last wait
        spent = math.max(spent, at - left * scale.step)
        time = math.min(spent, at)
      else
        time = time + scale.interval
      end
      rows[#rows + 1] = { time = time, stack = stack }
    end
  end
  finish()
  written.name, written.processName, written.processType = thread.name, thread.name, "default"
  written.pid, written.tid = thread.pid or thread.tid or id, thread.tid or thread.pid or id
  written.registerTime, written.unregisterTime = 0, json.null
  written.samples = schema_table(in_order(rows), "stack", "time", "eventDelay")
  written.markers = schema_table({}, "name", "startTime", "endTime", "phase", "category", "data")
  return written
end

---@param profile prof.Profile
---@param out prof.Output
---@param how prof.WriteOptions
local function write(profile, out, how)
  local threads, is_time = writing.threads(profile), profile.unit == "nanoseconds"
  local began, ended = profile:time_range()
  local scale = { quantum = quantum_of(threads, profile:has_durations()), origin = began or math.maxinteger }
  scale.interval = is_time and scale.quantum / 1e6 or 1
  scale.step = is_time and scale.interval or 0
  local written = json.array {}
  for _, thread in ipairs(threads) do
    local first = thread[1]
    if is_time and first and first.time and not first.duration and not profile.began then
      scale.origin = math.min(scale.origin, first.time - first.weight)
    end
  end
  for id, thread in ipairs(threads) do
    written[id] = encode_thread(profile:tables(), thread, id, scale)
  end
  local title = how.title or profile:summary().title
  local meta = {
    version = VERSION,
    product = title .. (profile:has_timeline() and "" or UNORDERED),
    interval = scale.interval,
    startTime = (profile.start_time or 0) / 1e6,
    shutdownTime = json.null,
    categories = CATEGORIES,
    markerSchema = json.array {},
    presymbolicated = true,
    processType = 0,
    stackwalk = 1,
    debug = 0,
    gcpoison = 0,
    asyncstack = 0,
    profSample = { weight = scale.quantum, unit = profile.unit, event = profile.event },
  }
  if profile.ended and profile:has_timeline() then
    meta.profilingStartTime, meta.profilingEndTime = 0, (ended - scale.origin) / 1e6
  end
  local none = json.array {}
  out:write(
    json.encode { meta = meta, threads = written, libs = none, processes = none, pausedRanges = none },
    "\n"
  )
end

-- Both forms have tables whose rows refer to each other by number, from 0. Gecko's are rows under a schema, and the
-- processed ones are columns.

local WEIGHTS = {
  samples = { unit = "count", event = "samples", weight = 1 },
  ["tracing-ms"] = { unit = "nanoseconds", event = "wall-clock", weight = 1000000 },
  bytes = { unit = "bytes", event = "bytes", weight = 1 },
}

local CPU_UNITS = { ns = 1, ["µs"] = 1000 }

---@param value any
---@param what string
---@return table
local function part(value, what)
  return type(value) == "table" and value
    or reading.reject("'%s' is missing, or is not a list or an object", what)
end

---@param value any
---@return string?
local function text_or_nil(value)
  return type(value) == "string" and value or nil
end

---@param value any
---@return integer?
local function positive(value)
  return math.type(value) == "integer" and value > 0 and value or nil
end

---@alias prof.GeckoWeighing { unit: string, event: string?, weight: number, column: string? }
---@alias prof.GeckoCell fun(row: any, column: string): any

---@param source any a table of either form, or a list of strings, whose one column has any name
---@param what string
---@return prof.GeckoCell cell, integer length
local function cells(source, what)
  source = part(source, what)
  local rows, schema = source.schema and part(source.data, what), source.schema and part(source.schema, what)
  local length = rows and #rows or positive(source.length) or #source
  return function(row, column)
    if math.type(row) ~= "integer" or row < 0 or row >= length then
      reading.reject("it refers to row %s of '%s', which it does not have", json.encode(row), what)
    elseif rows then
      return math.type(schema[column]) and part(rows[row + 1], what)[schema[column] + 1] or nil
    end
    return source[row + 1] or source[column] and part(source[column], column)[row + 1]
  end,
    length
end

---@param meta table
---@return table<integer, string> kinds of frame, by category
local function kinds_of(meta)
  local by_label, kinds = {}, {}
  for _, kind in ipairs(names.kinds) do
    by_label[kind.label:lower()] = kind.hue and kind.key
  end
  by_label.javascript = meta.profSample and by_label.javascript -- Firefox has its engine's native code there too
  for i, category in ipairs(part(meta.categories or {}, "categories")) do
    kinds[i - 1] = by_label[tostring(part(category, "categories").name):lower()]
  end
  return kinds
end

---@param location string `name`, `name (in module)` or `name (file:line:column)`, of which the column may be missing
---@param kind string?
---@return prof.Frame
local function parse_location(location, kind)
  local bare, module = location:sub(1, 4096):match "^(.*) %(in ([^)]*)%)$"
  local name, file, line =
    location:sub(1, 4096):gsub("(:%d+):%d+%)%[?%d*%]?$", "%1)"):match "^(.-) %((.+):(%d+)%)$"
  local is_script = kind and names.kind({ name = "", kind = kind }).is_script
  if name and not bare and (is_script or location:find ":%d+:%d+%)%[?%d*%]?$") then
    name = name == "" and "(anonymous)" or name
    return {
      name = name,
      kind = is_script and kind or "javascript",
      file = file,
      start_line = positive(tonumber(line)),
    }
  end
  local frame = names.parse(bare or location)
  frame.kind = module and module:find "^%[kernel" and "kernel" or kind or frame.kind
  frame.module = module and module:match "[^/]*$"
  return frame
end

---@class prof.GeckoProcess
---@field file table
---@field kinds table<integer, string>
---@field frames_at fun(path: string, build_id: string, address: integer): prof.Frame[]?

---The frames of an address that the file has no name for.
---@param process prof.GeckoProcess
---@param frame prof.Frame
---@param library table
---@param address any
---@return prof.Frame[]
local function look_up(process, frame, library, address)
  if not positive(address) then
    return { frame }
  end
  local path, build_id = text_or_nil(library.path), text_or_nil(library.codeId)
  frame.name = ("%s+0x%x"):format(frame.module or "", address)
  return path and build_id and process.frames_at(path, build_id, address) or { frame }
end

---@param process prof.GeckoProcess
---@param owner table what holds the tables
---@param are_callers boolean? whose addresses are those after their calls
---@return fun(row: any): prof.Frame[]
local function gecko_frames(process, owner, are_callers)
  local frames, strings = cells(owner.frameTable, "frameTable"), cells(owner.stringTable, "stringTable")
  return function(row)
    local location = tostring(strings(frames(row, "location"), "text"))
    local frame = parse_location(location, process.kinds[frames(row, "category")])
    local address = location:find "^0x%x+$" and tonumber(location) - (are_callers and 1 or 0)
    for _, library in ipairs(address and part(process.file.libs or {}, "libs") or {}) do
      local start = positive(part(library, "libs").start)
      if start and start <= address and address < (positive(library["end"]) or 0) then
        frame.module = text_or_nil(library.name)
        return look_up(process, frame, library, address - start + (positive(library.offset) or 0))
      end
    end
    frame.line = positive(frames(row, "line"))
    return { frame }
  end
end

---@param process prof.GeckoProcess
---@param owner table
---@return fun(row: any): prof.Frame[]
local function processed_frames(process, owner)
  local shared = part(process.file.shared or {}, "shared")
  local strings = cells(owner.stringArray or shared.stringArray, "stringArray")
  local frames, functions = cells(owner.frameTable, "frameTable"), cells(owner.funcTable, "funcTable")
  local resources, sources =
    cells(owner.resourceTable or {}, "resourceTable"), cells(shared.sources or {}, "sources")
  local libraries = part(owner.libs or process.file.libs or {}, "libs")
  return function(row)
    local func, kind = frames(row, "func"), process.kinds[frames(row, "category")]
    local name, resource = tostring(strings(functions(func, "name"), "text")), functions(func, "resource")
    local source, is_script = functions(func, "source"), functions(func, "isJS")
    local file = source and sources(source, "filename") or functions(func, "fileName")
    local frame = is_script and { name = name, kind = "javascript" } or parse_location(name, kind)
    frame.file = file and text_or_nil(strings(file, "text")) or frame.file
    frame.start_line = positive(functions(func, "lineNumber")) or frame.start_line
    frame.line, frame.inlined = positive(frames(row, "line")), positive(frames(row, "inlineDepth")) and true
    if is_script or not resource or resource == -1 then
      return { frame }
    end
    local number = frames(row, "lib") or resources(resource, "lib")
    local library = part(math.type(number) and libraries[number + 1] or {}, "libs")
    frame.module = text_or_nil(library.name) or frame.module
    return frame.unknown and look_up(process, frame, library, frames(row, "address")) or { frame }
  end
end

---A function from a row of a stack table to its stack's number, and its status if it has one.
---@param process prof.GeckoProcess
---@param owner table
---@param tables prof.Tables
---@return fun(row: any): integer, string?
local function stack_maker(process, owner, tables)
  local stacks, statuses = cells(owner.stackTable, "stackTable"), {}
  local frames =
    names.memo(owner.funcTable and processed_frames(process, owner) or gecko_frames(process, owner, true))
  local leaves = owner.funcTable and frames or names.memo(gecko_frames(process, owner))
  local layout = owner.stackTable.schema or owner.stackTable
  if not (layout.prefix or layout.prefixOffset) then
    reading.reject "its 'stackTable' has no column of callers that prof knows"
  end
  local function parent_of(row)
    local offset = positive(stacks(row, "prefixOffset"))
    return offset and row - offset or stacks(row, "prefix")
  end
  local stack_of = reading.tree(tables, parent_of, function(row)
    local own = frames[stacks(row, "frame") or -1]
    local status = own[1].name:match "^%[incomplete: (.*)%]$"
    statuses[row] = status or statuses[parent_of(row)]
    return not (status or own[1].name == "(root)") and own or {}
  end)
  return function(row)
    local stack, frame, parent = stack_of(row), stacks(row, "frame"), parent_of(row)
    local is_address = leaves ~= frames and leaves[frame][1].module
    return is_address and tables:number(leaves[frame], parent and stack_of(parent) or 0) or stack,
      statuses[row]
  end
end

---@param value any
---@param what string
---@return number
local function amount(value, what)
  return type(value) == "number" and math.abs(value + 0.0) < 2 ^ 62 and value
    or reading.reject("%s is not a %s", json.encode(value), what)
end

---@param thread table
---@param stack_of fun(row: any): integer, string?
---@param tables prof.Tables
---@param each number the weight of a sample
---@param origin number? milliseconds to add to its times, if those are true ones
---@param column string of the weights
local function add_samples(thread, stack_of, tables, each, origin, column)
  local samples, count = cells(thread.samples, "samples")
  if
    not thread.samples.schema and count > #part(thread.samples.time or thread.samples.timeDeltas, "time")
  then
    reading.reject("a thread has %d samples, but fewer times", count)
  end
  local labels = names.memo(function(status)
    local pid, tid = positive(tonumber(thread.pid)), positive(tonumber(thread.tid))
    return { comm = text_or_nil(thread.name), pid = pid, tid = tid, status = status or nil }
  end)
  local time = 0.0
  for row = 0, count - 1 do
    local node, weight =
      samples(row, "stack"), amount(samples(row, column) or column == "weight" and 1 or 0, "weight")
    local delta = samples(row, "timeDeltas")
    time = delta and time + amount(delta, "time") or amount(samples(row, "time"), "time")
    if weight < 0 then
      reading.reject "it has negative weights, as a comparison does: give the two profiles to `prof diff`"
    elseif node and weight > 0 then
      local stack, status = stack_of(node)
      local at = origin and math.floor(amount((origin + time) * 1e6, "time") + 0.5)
      weight = amount(reading.scaled(weight, each), "weight")
      tables:add(stack, weight, labels[status or false], 0, at)
    end
  end
end

---@param meta table
---@param thread table
---@return prof.GeckoWeighing
local function weighing(meta, thread)
  local own = meta.profSample
  if type(own) == "table" then
    local weight = math.abs(amount(own.weight, "weight"))
    return { unit = tostring(own.unit), event = text_or_nil(own.event), weight = weight }
  end
  local weights = part(thread.samples, "samples").weightType or "samples"
  return WEIGHTS[weights] or reading.reject("its weights are of an unknown type, %s", json.encode(weights))
end

---Firefox samples a thread that sleeps too, and notes the CPU time that it has used since the sample before.
---@param meta table
---@param thread table
---@return prof.GeckoWeighing?
local function cpu_weighing(meta, thread)
  local each = not meta.profSample and CPU_UNITS[part(meta.sampleUnits or {}, "sampleUnits").threadCPUDelta]
  local has_column = part(thread.samples.schema or thread.samples, "samples").threadCPUDelta
  return each
      and has_column
      and { unit = "nanoseconds", event = "cpu-time", weight = each, column = "threadCPUDelta" }
    or nil
end

---@param text string
---@param how table
---@return prof.Profile? profile, string? why, integer? line
local function read(text, how)
  local top, why, line = json.decode(text)
  if type(top) ~= "table" then
    return nil, why or "expected a JSON object", line
  end
  local frames_at, closer = reading.libraries()
  local _ <close>, meta, files, order, measures = closer, part(top.meta, "meta"), { top }, {}, {}
  local start = amount(meta.startTime or 0, "time")
  local has_times = not tostring(meta.product):find(UNORDERED, 1, true)
  for _, file in ipairs(files) do -- which grows by each one's child processes
    local own = part(part(file, "processes").meta, "meta")
    local process, makers = { file = file, kinds = kinds_of(own), frames_at = frames_at }, {}
    local origin = has_times and amount(own.startTime or 0, "time") - start or nil
    for _, thread in ipairs(part(file.threads, "threads")) do
      local owner = part(thread, "threads").stackTable and thread or file.shared or thread
      for _, kind in ipairs { weighing(meta, thread), cpu_weighing(meta, thread) } do
        local name = kind.event or kind.unit
        if not measures[name] then
          measures[name] = prof.profile { unit = kind.unit, event = kind.event }
          order[#order + 1] = measures[name]
        end
        local tables = measures[name]:tables()
        local stack_of = owner ~= thread and makers[name]
          or stack_maker(process, part(owner, "shared"), tables)
        makers[name] = owner ~= thread and stack_of or nil
        add_samples(thread, stack_of, tables, kind.weight, origin, kind.column or "weight")
      end
    end
    table.move(part(file.processes or {}, "processes"), 1, #(file.processes or {}), #files + 1, files)
  end
  local profile = order[1] or prof.profile()
  for i = 2, #order do
    local _ = order[i]:size() > 0 and profile:add_measure(order[i])
  end
  if measures["cpu-time"] and measures["cpu-time"]:size() > 0 then
    how.notice "its samples may be of threads that slept; --event cpu-time weighs them by the CPU time used"
  end
  profile.start_time = start > 0 and math.tointeger(start * 1e6 // 1) or nil
  return profile
end

---@param start string
---@return any
local function detect(start)
  return start:find '^%s*{%s*"libs"%s*:%s*%['
    or start:find "^%s*{"
      and (start:find '"meta"%s*:%s*{' and start:find '"interval"%s*:' or start:find '"stackTable"%s*:')
end

prof.format.register {
  name = "gecko",
  extension = ".gecko.json",
  timeline = true,
  write = write,
  read = read,
  detect = detect,
}
