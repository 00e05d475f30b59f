-- speedscope's JSON: a profile for each thread.

local evented = require "prof.codec.evented"
local first_field = require "prof.codec.first_field"
local json = require "prof.codec.json"
local names = require "prof.view.names"
local prof = require "prof"
local reading = require "prof.codec.reading"
local tables = require "prof.codec.tables"
local units = require "prof.view.units"

local SCHEMA = "https://www.speedscope.app/file-format-schema.json"

---The format lays samples end to end, and shows one with an empty stack as idle time. With those between them,
---waits lie where they happened.
---@param thread prof.ThreadSamples
---@param first integer
---@param last integer
---@return table[] samples, number length
local function with_gaps(thread, first, last)
  local samples, at = {}, 0
  local function skip_to(time, least)
    if time - at > least then
      samples[#samples + 1], at = { stack = {}, weight = time - at }, time
    end
  end
  for _, sample in ipairs(thread) do
    local early = sample.duration and 0 or sample.weight -- a tick stands for the time before it, roughly
    skip_to(sample.time - first - early, early)
    samples[#samples + 1], at = sample, at + sample.weight
  end
  skip_to(last - first, 0)
  return samples, at
end

---@param profile prof.Profile
---@param out prof.Output
---@param how prof.WriteOptions
local function write(profile, out, how)
  local frames, number_of = tables.numbered(0)
  local numbers = names.memo(function(frame)
    return number_of[json.encode { name = names.marked(frame), file = frame.file, line = frame.start_line }]
  end)
  local threads, profiles = tables.threads(profile), {}
  local first, last = profile:time_range()
  local is_placed = threads[1] and profile.unit == "nanoseconds" and profile:has_durations()
  for i, thread in ipairs(threads[1] and threads or { { name = "all", total = 0 } }) do
    local stacks, weights = {}, json.array {}
    local samples, length = thread, thread.total ---@type table[], number
    if is_placed and first and last then
      samples, length = with_gaps(thread, first, last)
    end
    for at, sample in ipairs(samples) do
      local path = { sample.warning and numbers[sample.warning] }
      for _, frame in ipairs(sample.stack) do
        path[#path + 1] = numbers[frame]
      end
      stacks[at], weights[at] = "[" .. table.concat(path, ",") .. "]", sample.weight
    end
    profiles[i] = {
      type = "sampled",
      name = thread.name .. (thread.tid and (" (thread %d)"):format(thread.tid) or ""),
      unit = (profile.unit == "nanoseconds" or profile.unit == "bytes") and profile.unit or "none",
      startValue = 0,
      endValue = length,
      samples = json.joined(stacks),
      weights = weights,
    }
  end
  local file = {
    ["$schema"] = SCHEMA,
    exporter = "prof@" .. prof.version,
    name = how.title or require("prof.view.summary").title(profile),
    shared = { frames = json.joined(frames) },
    profiles = profiles,
  }
  out:write(json.encode(file), "\n")
end

---@param value any
---@param what string
---@return table
local function list(value, what)
  return type(value) == "table" and value or reading.reject("'%s' is missing, or is not a list", what)
end

---@param value any
---@return number
local function amount(value)
  return type(value) == "number" and value >= 0 and value < math.huge and value
    or reading.reject("%s is not a weight", json.encode(value))
end

---@alias prof.SpeedscopeAdd fun(stack: prof.Stack, weight: number)

---@param source table
---@param frames table<integer, prof.Frame>
---@param add prof.SpeedscopeAdd
local function read_sampled(source, frames, add)
  local samples, weights = list(source.samples, "samples"), list(source.weights, "weights")
  if #samples ~= #weights then
    reading.reject("a profile has %d samples but %d weights", #samples, #weights)
  end
  for i = 1, #samples do
    local stack = list(samples[i], "samples")
    for depth = 1, #stack do
      stack[depth] = frames[stack[depth]]
    end
    add(stack, amount(weights[i]))
  end
end

---The tally of each evented profile. A small file can hold many deep stacks, so they are counted before any is made.
---@param sources table[]
---@param taken_out prof.EventTally[]
---@return table<table, prof.EventTally>
local function tallies_of(sources, taken_out)
  local tallies, size = {}, 0
  for _, source in ipairs(sources) do
    if source.type == "evented" then
      tallies[source] = evented.tally(list(source.events, "events"), taken_out, tonumber(source.endValue))
      size = size + tallies[source]:size()
    elseif source.type ~= "sampled" then
      reading.reject("unknown type of profile %s", json.encode(source.type))
    end
  end
  reading.check_size(size)
  return tallies
end

---@param file table
---@return table<integer, prof.Frame>
local function frames_of(file)
  local shared = list(list(file.shared, "shared").frames, "frames")
  return names.memo(function(number)
    local source = math.type(number) and shared[number + 1]
    if type(source) ~= "table" then
      reading.reject("it refers to frame %s, which it does not have", json.encode(number))
    end
    local frame = names.parse(tostring(source.name or ""))
    frame.file = frame.file or type(source.file) == "string" and source.file or nil
    frame.start_line = frame.start_line or math.tointeger(source.line)
    return frame
  end)
end

---@param source any
---@return string unit, integer factor
local function unit_of(source)
  local unit = tostring(list(source, "profiles").unit or "none")
  return units.base(unit == "none" and "count" or unit)
end

---@param text string
---@param how prof.ReadOptions
---@return prof.Profile? profile, string? why, integer? line
local function read(text, how)
  local rest, taken_out = evented.take_out(text)
  for numbers in rest:gmatch "[,[]%s*%[([%d,%s]*)" do -- only a stack is a list of numbers within a list
    reading.check_text_depth(numbers, ",")
  end
  local file, why, line = json.decode(rest)
  if not file and rest ~= text then -- for the number of the line
    file, why, line = json.decode(text)
  end
  if type(file) ~= "table" then
    return nil, why or "expected a JSON object", line
  end
  local sources, frames, share = list(file.profiles, "profiles"), frames_of(file), reading.shared_labels()
  local kinds, seen = tables.numbered(1)
  for _, source in ipairs(sources) do
    local _ = seen[unit_of(source)]
  end
  local tallies = tallies_of(sources, taken_out)
  local profile = prof.profile { unit = reading.choose_event(kinds, #kinds > 1 and how or {}) }
  for _, source in ipairs(sources) do
    local unit, factor = unit_of(source)
    local name = type(source.name) == "string" and source.name ~= "all" and source.name or nil
    local comm, tid = (name or ""):match "^(.*) %(thread (%d+)%)$"
    -- Folded lines are written as they are, into one profile with no thread's name.
    local ours = tostring(file.exporter):find "^prof@"
    local as_folded = ours and not name and first_field.labeller(how.thread_first)
    local labels_by_status = names.memo(function(status)
      return share { comm = comm or name, tid = tonumber(tid), status = status or nil }
    end)
    local function add(stack, weight)
      if unit == profile.unit and (stack[1] or not ours) then -- our empty stacks are idle time
        local labels = as_folded and as_folded(stack) or labels_by_status[reading.take_status(stack) or false]
        profile:add(stack, reading.scaled(weight, factor), labels)
      end
    end
    if tallies[source] then
      tallies[source]:stacks(frames, add)
    else
      read_sampled(source, frames, add)
    end
  end
  return profile
end

prof.format.register {
  name = "speedscope",
  extension = ".speedscope.json",
  timeline = true,
  write = write,
  read = read,
  detect = function(start)
    -- Its schema counts wherever it stands, so that what was pasted before it is named as the fault.
    return start:find '"%$schema"%s*:%s*"https:[\\/]+www%.speedscope%.app'
      or start:find "^%s*{"
        and (start:find "speedscope%.app" or start:find '"profiles"%s*:' or start:find '"shared"%s*:%s*{')
  end,
}
