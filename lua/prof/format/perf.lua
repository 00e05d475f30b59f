-- Reads the text that `perf script` prints.

local heading = require "prof.codec.perf.heading"
local names = require "prof.view.names"
local printable = require "prof.printable"
local printed_frame = require "prof.codec.printed_frame"
local prof = require "prof"
local reading = require "prof.codec.reading"
local scan = require "prof.codec.perf.scan"
local signature = require "prof.codec.signatures"
local warnings = require "prof.codec.perf.warnings"

local DEFAULT_MAX_STACK = 127
local MOST_WARNINGS = 5

-- The PMUs of which a hybrid CPU has one for each kind of core.
local CORE_PMUS = { "^cpu_core$", "^cpu_atom$", "^cpu_lowpower$", "^armv[789]_", "^apple_%a+_pmu$" }

---The samples of one event, as a column for each of their fields.
---@class prof.PerfEvent
---@field stack prof.Stack[]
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
  local frame = printed_frame(reading.trim(before_mark or text), tonumber(address, 16))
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

---A function from a sample to its stack, which is shared with equal ones.
---@return fun(sample: prof.PerfSample): prof.Stack
local function stack_maker()
  local frames, stacks = names.memo(parse_frames), {}
  return function(sample)
    local key = table.concat(sample, "\0")
    if not stacks[key] then
      stacks[key] = {}
      for i = #sample, 1, -1 do
        local run = frames[sample[i]]
        table.move(run, 1, #run, #stacks[key] + 1, stacks[key])
      end
    end
    return stacks[key]
  end
end

---The event that a printed one is a part of. cycles:u and cycles:k are parts of cycles, and so are
---cpu_core/cycles/ and cpu_atom/cycles/, unless one of them is asked for.
---@param printed string
---@param wanted string?
---@return string event, string part what tells this part from the others
local function whole_event(printed, wanted)
  local pmu, inside, after = printed:match "^([%w_]+)/(.+)/(%a*)$"
  local event = names.plain_event(inside or printed)
  local modifiers = (inside or printed):sub(#event + 2) .. (after or "")
  if printed == wanted or not pmu then
    return printed == wanted and printed or event, modifiers
  end
  local own = ("%s/%s/"):format(pmu, event)
  -- A raw code need not mean the same on both kinds of core.
  local is_named = not event:find "^[%w_]+=" and not event:find "^r%x+$"
  for _, pattern in ipairs(own ~= wanted and is_named and CORE_PMUS or {}) do
    if pmu:find(pattern) then
      return event, pmu .. modifiers
    end
  end
  return own == wanted and own or printed, modifiers
end

---@param name string
---@param event prof.PerfEvent
---@return prof.Profile
local function profile_of(name, event)
  local is_time = event.period[1] and names.measure(name:match "^[^/]*") == "cpu" and not name:find "^cpu/"
  local profile = prof.profile { event = name, unit = is_time and "nanoseconds" or "count" }
  local has_ids, share = true, reading.shared_labels()
  for _, task in ipairs(event.task) do -- all have the same fields, so one with no id shows that none has
    has_ids = has_ids and task.tid ~= nil
  end
  local labels_of = names.memo(function(task)
    local comm = has_ids and task.comm or task.name
    return share { comm = comm ~= "" and comm or nil, pid = task.pid, tid = has_ids and task.tid or nil }
  end)
  for i, task in ipairs(event.task) do
    profile:add_entry(
      event.stack[i],
      event.period[i] or 1,
      labels_of[task],
      1,
      event.time[i] or nil,
      task.cpu
    )
  end
  return profile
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

---@param found prof.PerfWarning[]
---@param event prof.PerfEvent?
---@param how prof.ReadOptions
local function give_notices(found, event, how)
  local said, count = {}, 0
  for _, warning in ipairs(found) do
    count = count + (said[warning.text] and 0 or 1)
    if not said[warning.text] and count <= MOST_WARNINGS then
      how.notice("perf said: " .. printable(warning.text))
    end
    said[warning.text] = true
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
  local stack_of, tasks, found = stack_maker(), names.memo(heading.task), warnings.find(text)
  local order, events, lost, first_time = {}, {}, 0, nil
  local event_of = names.memo(function(printed)
    local name, part = whole_event(printed, how.event)
    if not events[name] then
      order[#order + 1] = name
      events[name] = { stack = {}, task = {}, time = {}, period = {}, parts = {}, cut = 0 }
    end
    events[name].parts[part] = printed
    return events[name]
  end)
  local bad_line = scan.samples(warnings.lines(text, found), scan.is_as_printed(text), function(sample)
    local event = event_of[sample.event or "samples"]
    local at = #event.stack + 1
    event.stack[at], event.task[at] = stack_of(sample), tasks[sample.task]
    event.time[at], event.period[at] = sample.time or false, sample.period or false
    first_time = first_time or sample.time
    event.cut = event.cut + (#sample == DEFAULT_MAX_STACK and 1 or 0)
  end, function(record)
    lost = lost + (math.tointeger(tonumber(record:match "^PERF_RECORD_LOST%s+lost%s+(%d+)")) or 0)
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
  local profile = name and profile_of(name, events[name]) or prof.profile()
  local stats = profile:stats()
  lost = math.max(lost, warnings.lost(found)) -- two accounts of the same loss
  stats.lost, stats.lost_by.perf = lost, lost > 0 and lost or nil
  profile:set_stats(stats)
  return profile
end

---@param start string
---@return any
local function detect(start)
  if signature(start) or start:find '^[%s[]*{%s*"' or start:find "%f[^\n\0]@[%w_]*%[" then
    return false
  end
  local previous = ""
  for _, line in warnings.lines(start, warnings.find(start)) do
    if line:find "%S" and not line:find "^#%s" and line ~= "#" then
      if scan.is_telltale(line, previous) then
        return true
      end
      previous = line
    end
  end
  return previous == "" and start:find "\n# captured on" -- a header can fill all that is looked at
end

prof.format.register { name = "perf", read = read, detect = detect }
