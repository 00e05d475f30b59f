-- speedscope's JSON: a profile for each thread.

local json = require "prof.json"
local names = require "prof.names"
local prof = require "prof"
local reading = require "prof.reading"
local units = require "prof.units"
local writing = require "prof.writing"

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
      samples[#samples + 1], at = { stack = 0, weight = time - at }, time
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
  local frames, number_of = writing.numbered(0)
  local numbers = names.memo(function(frame)
    return tostring(
      number_of[json.encode { name = names.marked(frame), file = frame.file, line = frame.start_line }]
    )
  end)
  local tables, threads, profiles = profile:tables(), writing.threads(profile), {}
  local first, last = profile:time_range()
  local is_placed = threads[1] and profile.unit == "nanoseconds" and profile:has_durations()
  for i, thread in ipairs(threads[1] and threads or { { name = "all", total = 0 } }) do
    local stacks, weights = {}, json.array {}
    local samples, length = thread, thread.total ---@type table[], number
    if is_placed and first and last then
      samples, length = with_gaps(thread, first, last)
    end
    for at, sample in ipairs(samples) do
      stacks[at], weights[at] = "[" .. tables:join(sample.stack, numbers, ",") .. "]", sample.weight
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
    name = how.title or profile:summary().title,
    shared = { frames = json.joined(frames) },
    profiles = profiles,
  }
  out:write(json.encode(file), "\n")
end

-- Events, which open and close frames, are added up into a call tree. An event is one step in the tree, whatever its
-- depth, and a stack is made only once, at the end.

local ROOT = 0
local PIECE_BYTES = 1 << 16
local MARK = "prof:tally"

---Nodes are numbers, in the order in which they were first opened.
---@class prof.EventTally
---@field parent integer[]
---@field frame integer[]
---@field depth integer[]
---@field weight number[]
---@field child table<integer, integer> by parent and frame
---@field node integer the innermost open one
---@field events integer
---@field last number the time of the latest event
---@field fault string? what is wrong with its events, which matters only if they turn out to be a profile's
local Tally = {}
Tally.__index = Tally

---@return prof.EventTally
local function new_tally()
  local columns = { parent = {}, frame = {}, depth = { [ROOT] = 0 }, weight = {}, child = {} }
  columns.node, columns.events, columns.last = ROOT, 0, 0
  return setmetatable(columns, Tally)
end

---@param at number
function Tally:advance(at)
  if self.node ~= ROOT then
    local step = at + 0.0 - self.last
    if not (step >= 0 and step < math.huge) then
      reading.reject("%s is not a step forward in time", json.encode(step))
    end
    self.weight[self.node] = self.weight[self.node] + step
  end
  self.last = at
end

---@param frame any
function Tally:open(frame)
  if math.type(frame) ~= "integer" or frame >> 32 ~= 0 then
    reading.reject("it refers to frame %s, which it does not have", json.encode(frame))
  end
  local key = self.node << 32 | frame
  local node = self.child[key]
  if not node then
    node = #self.parent + 1
    self.child[key], self.parent[node], self.frame[node] = node, self.node, frame
    self.depth[node], self.weight[node] = self.depth[self.node] + 1, 0
    reading.check_depth(self.depth[node] - 1) -- one may be a warning
  end
  self.node = node
end

---@param events table[]
function Tally:add(events)
  for i = 1, #events do
    local event = events[i]
    local at = type(event) == "table" and tonumber(event.at)
    self:advance(at or reading.reject("event %d has no time", self.events + i))
    if event.type == "O" then
      self:open(event.frame)
    elseif event.type == "C" and self.node ~= ROOT and self.frame[self.node] == event.frame then
      self.node = self.parent[self.node]
    else
      reading.reject("event %d closes a frame that is not the innermost open one", self.events + i)
    end
  end
  self.events = self.events + #events
end

---How many frames its stacks have in all.
---@return integer
function Tally:size()
  local size = 0
  for node, weight in ipairs(self.weight) do
    size = size + (weight > 0 and self.depth[node] or 0)
  end
  return size
end

---Calls `take` with each stack in which time was spent.
---@param frames table<integer, prof.Frame>
---@param take fun(stack: prof.Stack, weight: number)
function Tally:stacks(frames, take)
  local path, nodes, length = {}, {}, 0 -- the stack before, most of which is also this one's
  for node, weight in ipairs(self.weight) do
    if weight > 0 then
      local at, depth = node, self.depth[node]
      while depth > 0 and (depth > length or nodes[depth] ~= at) do
        path[depth], nodes[depth] = frames[self.frame[at]], at
        at, depth = self.parent[at], depth - 1
      end
      length = self.depth[node]
      take({ table.unpack(path, 1, length) }, weight)
    end
  end
end

---@param text string
---@param from integer just after the list's bracket
---@param stop integer where its closing one is
---@return prof.EventTally? tally nil if the list is not one of flat objects
local function tally_of_text(text, from, stop)
  local tally = new_tally()
  repeat
    local cut, next_from =
      text:sub(from + PIECE_BYTES, math.min(stop, from + 2 * PIECE_BYTES)):match "}()%s*,%s*(){"
    local last = cut and from + PIECE_BYTES + cut - 2 or stop - 1
    local events = json.decode("[" .. text:sub(from, last) .. "]")
    if not events then
      return nil
    end
    tally.fault = select(2, pcall(tally.add, tally, events))
    from = from + PIECE_BYTES + (next_from or 0) - 1
  until not cut or tally.fault
  return tally
end

---Adds up the lists of events a piece at a time: decoded whole, they take six times the room of their text.
---@param text string a whole file
---@return string rest the file with a mark in place of each list
---@return prof.EventTally[]
local function take_out_events(text)
  local parts, tallies, copied = {}, {}, 0
  local _, key_end = text:find('"events"', 1, true)
  while key_end do
    local from = text:match("^%s*:%s*%[()", key_end + 1)
    local stop = from and text:find("]", from, true)
    local tally = stop and tally_of_text(text, from, stop)
    if stop and tally then
      tallies[#tallies + 1] = tally
      parts[#parts + 1] = text:sub(copied + 1, from - 2) .. ('{"%s":%d}'):format(MARK, #tallies)
      copied = stop
    end
    _, key_end = text:find('"events"', stop or (from and #text) or key_end, true)
  end
  return copied == 0 and text or table.concat(parts) .. text:sub(copied + 1), tallies
end

---The tally of a profile's events, up to its end.
---@param events table a list, or the mark that stands for one
---@param tallies prof.EventTally[]
---@param end_value number?
---@return prof.EventTally
local function tally_of(events, tallies, end_value)
  local tally = tallies[events[MARK]] or new_tally()
  if tally.fault then
    reading.reject("%s", tally.fault)
  end
  tally:add(events)
  tally:advance(end_value or tally.last)
  return tally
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
      tallies[source] = tally_of(list(source.events, "events"), taken_out, tonumber(source.endValue))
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
  local rest, taken_out = take_out_events(text)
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
  local sources, frames = list(file.profiles, "profiles"), frames_of(file)
  local kinds, seen = writing.numbered(1)
  for _, source in ipairs(sources) do
    local _ = seen[unit_of(source)]
  end
  local tallies = tallies_of(sources, taken_out)
  local profile = prof.profile { unit = reading.choose_event(kinds, #kinds > 1 and how or {}) }
  local tables = profile:tables()
  for _, source in ipairs(sources) do
    local unit, factor = unit_of(source)
    local name = type(source.name) == "string" and source.name ~= "all" and source.name or nil
    local comm, tid = (name or ""):match "^(.*) %(thread (%d+)%)$"
    -- Folded lines are written as they are, into one profile with no thread's name.
    local ours = tostring(file.exporter):find "^prof@"
    local as_folded = ours and not name and reading.labeller(how.thread_first)
    local labels_by_status = names.memo(function(status)
      return { comm = comm or name, tid = tonumber(tid), status = status or nil }
    end)
    local function add(stack, weight)
      if unit == profile.unit and (stack[1] or not ours) then -- our empty stacks are idle time
        local labels = as_folded and as_folded(stack) or labels_by_status[reading.take_status(stack) or false]
        tables:add(tables:number(stack), reading.scaled(weight, factor), labels)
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
