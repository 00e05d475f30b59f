-- Reads the text that `perf script` prints.

local names = require "prof.names"
local perf_script = require "prof.perf_script"
local printable = require "prof.printable"
local prof = require "prof"
local reading = require "prof.reading"

local DEFAULT_MAX_STACK = 127
local MOST_WARNINGS = 5

---The samples of one event, as a column for each of their fields.
---@class prof.PerfEvent
---@field stack integer[]
---@field task prof.PerfTask[]
---@field time (integer|false)[]
---@field period (number|false)[]
---@field parts table<string, string> how each part of it was printed
---@field cut integer how many stacks are as deep as perf goes by default

---@param line string `address symbol (path)`, perhaps with a line break and `file:line`
---@return prof.Frame
local function parse_frame(line)
  local address, text, source = line:match "^%s*(%x+)%s*([^\n]*)\n?(.*)"
  local before_mark = text:match "^(.*)%(inlined%)%s*$"
  local frame = reading.frame(reading.trim(before_mark or text), tonumber(address, 16))
  local file, number = source:match "^%s*(.+):(%d+)"
  frame.inlined = before_mark ~= nil or source:find("(inlined)", 1, true) ~= nil or nil
  if file and file ~= "??" and tonumber(number) > 0 then
    frame.file, frame.line = file, math.tointeger(tonumber(number))
  end
  return frame
end

---The frames of one line, outermost first. Java's perf maps spell inlining as `outer->inner`.
---@param line string
---@return prof.Frame[]
local function parse_frames(line)
  local frame = parse_frame(line)
  if frame.kind ~= "jit" or not frame.name:find "^L.*%->L" then
    return { frame }
  end
  local frames = {}
  for name in (frame.name .. "->"):gmatch "(.-)%->" do
    frames[#frames + 1] = {
      name = name,
      kind = "jit",
      module = frame.module,
      address = frame.address,
      inlined = #frames > 0 or nil,
    }
  end
  return frames
end

---A function from a sample to the number of its stack.
---@param tables prof.Tables
---@return fun(sample: prof.PrintedSample): integer
local function stack_maker(tables)
  local frames, stacks = names.memo(parse_frames), {}
  return function(sample)
    local key = table.concat(sample, "\0")
    if not stacks[key] then
      local list = {}
      for i = #sample, 1, -1 do
        local run = frames[sample[i]]
        table.move(run, 1, #run, #list + 1, list)
      end
      stacks[key] = tables:number(list)
    end
    return stacks[key]
  end
end

---@param profile prof.Profile
---@param name string
---@param event prof.PerfEvent
local function fill(profile, name, event)
  local is_time = event.period[1]
    and names.common_event(name:match "^[^/]*") == "cpu"
    and not name:find "^cpu/"
  profile.event, profile.unit = name, is_time and "nanoseconds" or "count"
  local has_ids, tables = true, profile:tables()
  for _, task in ipairs(event.task) do -- all have the same fields, so one with no id shows that none has
    has_ids = has_ids and task.tid ~= nil
  end
  local labels_of = names.memo(function(task)
    local comm = has_ids and task.comm or task.name
    return { comm = comm ~= "" and comm or nil, pid = task.pid, tid = has_ids and task.tid or nil }
  end)
  for i, task in ipairs(event.task) do
    tables:add(event.stack[i], event.period[i] or 1, labels_of[task], 1, event.time[i] or nil, task.cpu)
  end
end

---With --deltatime a sample has the time since the one before: the first has 0, and the others go up and down.
---@param times (integer|false)[]
---@return boolean
local function are_steps(times)
  local falls = 0
  for i = 2, #times do
    falls = falls + (times[i] and times[i - 1] and times[i] < times[i - 1] and 1 or 0)
  end
  return falls > #times / 10
end

---@param found string[] perf's warnings
---@param event prof.PerfEvent?
---@param how prof.ReadOptions
local function give_notices(found, event, how)
  local said, count = {}, 0
  for _, warning in ipairs(found) do
    count = count + (said[warning] and 0 or 1)
    if not said[warning] and count <= MOST_WARNINGS then
      how.notice("perf said: " .. printable(warning))
    end
    said[warning] = true
  end
  if count > MOST_WARNINGS then
    how.notice(("perf gave %d more warnings"):format(count - MOST_WARNINGS))
  end
  local parts = names.sorted_keys(event and event.parts or {})
  if event and #parts > 1 then
    for i, part in ipairs(parts) do
      parts[i] = printable(event.parts[part])
    end
    how.notice(("adding up %s; --event chooses one"):format(table.concat(parts, " and ")))
  end
  if event and event.cut > 0 then
    local remark = "%d stacks have %d frames, where perf stops by default: their roots may be missing"
    how.notice(remark:format(event.cut, DEFAULT_MAX_STACK))
  end
end

---@param text string
---@param how prof.ReadOptions
---@return prof.Profile? profile, string? why, integer? line
local function read(text, how)
  local profile, order, events, first_time = prof.profile(), {}, {}, nil
  local stack_of = stack_maker(profile:tables())
  local event_of = names.memo(function(printed)
    local name, part = perf_script.whole_event(printed, how.event)
    if not events[name] then
      order[#order + 1] = name
      events[name] = { stack = {}, task = {}, time = {}, period = {}, parts = {}, cut = 0 }
    end
    events[name].parts[part] = printed
    return events[name]
  end)
  local lost, found, bad_line = perf_script.scan(text, function(sample)
    local event = event_of[sample.event or "samples"]
    local at = #event.stack + 1
    event.stack[at], event.task[at] = stack_of(sample), sample.task
    event.time[at], event.period[at] = sample.time or false, sample.period or false
    first_time = first_time or sample.time
    event.cut = event.cut + (#sample == DEFAULT_MAX_STACK and 1 or 0)
  end)
  if bad_line then
    return nil, "expected a sample's heading or a frame, as `perf script` prints them", bad_line
  end
  local name = reading.choose_event(order, how)
  give_notices(found, events[name or false], how)
  if name and first_time == 0 and are_steps(events[name].time) then
    how.notice "its times are steps, as --deltatime prints them, so it has no timeline"
    events[name].time = {}
  end
  if name then
    local is_unnamed = name == "samples" and events[name].period[1]
    if is_unnamed then
      how.notice "its weights are the periods of an event that it does not name; add 'event' to perf script's -F"
    end
    fill(profile, is_unnamed and "unnamed events" or name, events[name])
  end
  local stats = profile:stats()
  stats.lost, stats.lost_by.perf = lost, lost > 0 and lost or nil
  profile:set_stats(stats)
  return profile
end

---@param start string
---@return any
local function detect(start)
  local is_other = reading.other_file(start) or start:find '^[%s[]*{%s*"' or start:find "%f[^\n\0]@[%w_]*%["
  return not is_other and perf_script.detect(start)
end

prof.format.register { name = "perf", read = read, detect = detect }
