-- Gecko's JSON, for the Firefox Profiler and Perfetto. Its samples have no weights, so a heavy one is repeated.

local json = require "prof.json"
local names = require "prof.names"
local prof = require "prof"
local writing = require "prof.writing"

local VERSION = 27
local MOST_REPEATED = 200000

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
      while divisor and weight and weight > 0 do
        divisor, weight = weight, divisor % weight
      end
      divisor = weight and divisor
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
    product = title .. (profile:has_timeline() and "" or " (the order is not that of time)"),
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

prof.format.register { name = "gecko", extension = ".gecko.json", timeline = true, write = write }
