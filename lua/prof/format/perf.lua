-- Reads the text that `perf script` prints.

local names = require "prof.view.names"
local prof = require "prof"
local reading = require "prof.encoding.reading"

local LONGEST_HEADING = 200

---@class prof.PerfSample
---@field comm string
---@field pid integer?
---@field tid integer?
---@field cpu integer?
---@field time integer?
---@field period integer?
---@field event string?
---@field rest string
---@field [integer] string the lines of its stack, leaf first

---A thread's name may hold spaces and digits, so what follows it is taken off from the right.
---@param task string `comm [pid/]tid [[cpu]] [flags]`
---@return prof.PerfSample?
local function parse_task(task)
  task = task:match "^(.*[%d%]])%s+[KUHGgMESp]+$" or task
  local before_cpu, cpu = task:match "^(.*%S)%s+%[(%d+)%]$"
  local comm, ids = (" " .. (before_cpu or task)):match "^(.*)%s(%-?%d[%d/-]*)$"
  local pid, tid = (ids or ""):match "^(%-?%d+)/(%-?%d+)$"
  tid = math.tointeger(tonumber(tid or ids or ""))
  return tid
    and {
      comm = reading.trim(comm),
      pid = math.tointeger(tonumber(pid)),
      tid = tid,
      cpu = math.tointeger(tonumber(cpu)),
    }
end

---@param line string `task [time:] [period] [event:] rest`
---@param needs_time boolean
---@return prof.PerfSample?
local function parse_heading(line, needs_time)
  local task, seconds, fraction, after = line:sub(1, LONGEST_HEADING):match "^(.-%S)%s+(%d+)%.(%d+):()"
  local rest = task and line:sub(after)
  if not task and not needs_time and #line <= LONGEST_HEADING then
    task, rest = line:match "^(.-%S%s+[%d/]+)(%s+%d+%s+%S+:%s*)$"
    if not task then
      task, rest = line:match "^(.*%S)(%s+%S+:%s*)$"
    end
    task, rest = task or reading.trim(line), rest or ""
  end
  local sample = task and parse_task(task)
  if not sample then
    return nil
  end
  sample.time = seconds and tonumber(seconds) * 1000000000 + tonumber((fraction .. "00000000"):sub(1, 9))
  local period, after_period = (rest .. " "):match "^%s*(%d+)%s+()"
  local event, after_event = (rest .. " "):match("^%s*(%S+):%s+()", after_period)
  sample.period, sample.event = tonumber(period), event
  sample.rest = reading.trim(rest:sub(after_event or after_period or 1))
  return sample
end

---@param line string `address symbol (path)`, perhaps with a line break and `file:line`
---@return prof.Frame
local function parse_frame(line)
  local address, text, source = line:match "^%s*(%x+)%s*([^\n]*)\n?(.*)"
  local inlined
  text, inlined = reading.trim(text):gsub("%s*%(inlined%)$", "")
  local frame = reading.printed_frame(text ~= "" and text or "0x" .. address, tonumber(address, 16))
  local file, number = source:match "^%s*(.+):(%d+)"
  frame.inlined = inlined > 0 or source:find "%(inlined%)%s*$" ~= nil or nil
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
    -- With no call chain, the one frame is on the heading's line.
    sample[1] = sample[1] or (sample.rest .. " "):find "^%x+%s" and sample.rest or nil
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

---@param text string
---@param take fun(sample: prof.PerfSample)
---@return integer? bad_line
local function scan(text, take)
  local sample, is_frame = nil, {}
  for number, line in reading.lines(text) do
    local heading = not is_frame[line]
      and not line:find "^#%s"
      and parse_heading(line, line:find "^[%s#]" ~= nil)
    if heading then
      if sample then
        take(sample)
      end
      sample = heading
    elseif sample and (is_frame[line] or (line .. " "):find "^%s+%x+%s") then
      sample[#sample + 1], is_frame[line] = line, true
      reading.check_depth(#sample)
    elseif sample and (line:find "^%s.*:%d+" or line:find "^%s+%S.*%[%x+%]" or line:find "^%s+%?%?") then
      if sample[1] then -- the source line of the frame above
        sample[#sample] = sample[#sample] .. "\n" .. line
      end
    elseif line:find "%S" and not line:find "^%s*#" then
      return number
    end
  end
  if sample then
    take(sample)
  end
end

---@param text string
---@param how prof.ReadOptions
---@return prof.Profile? profile, string? why, integer? line
local function read(text, how)
  local stack_of, share = stack_maker(), reading.shared_labels()
  local events, profiles, lost = {}, {}, 0
  local bad_line = scan(text, function(sample)
    if (sample.event or sample.rest):find "^PERF_RECORD_" or sample.rest:find "^PERF_RECORD_" then
      lost = lost + (tonumber(sample.rest:match "^PERF_RECORD_LOST%s.-(%d+)$") or 0)
      return
    end
    -- cycles:u and cycles:k are parts of one event, unless one of them is asked for.
    local event = sample.event or "samples"
    event = event == how.event and event or names.plain_event(event)
    if not profiles[event] then
      local is_time = sample.period and names.measure(event) == "cpu"
      events[#events + 1] = event
      profiles[event] = prof.profile { event = event, unit = is_time and "nanoseconds" or "count" }
    end
    local labels =
      share { comm = sample.comm ~= "" and sample.comm or nil, pid = sample.pid, tid = sample.tid }
    if sample.time then
      profiles[event]:add_sample(sample.time, stack_of(sample), sample.period or 1, labels, sample.cpu)
    else
      profiles[event]:add(stack_of(sample), sample.period or 1, labels, 1)
    end
  end)
  if bad_line then
    return nil, "expected a sample's heading or a frame, as `perf script` prints them", bad_line
  end
  local profile = profiles[reading.choose_event(events, how) or false] or prof.profile()
  local stats = profile:stats()
  stats.lost, stats.lost_by.perf = lost, lost > 0 and lost or nil
  profile:set_stats(stats)
  return profile
end

---@param start string
---@return boolean
local function detect(start)
  local previous = ""
  for number, line in reading.lines(start) do
    local is_frame = line:find "^%s+%x+%s+%S.*%)%s*$" or line:find "^\t%s*%x+%s+%S"
    if not line:find "^#" and (parse_heading(line, true) or is_frame and parse_heading(previous, false)) then
      return not start:find "^%s*{" and not start:find "%f[^\n\0]@[%w_]*%["
    elseif number > 1000 then
      break
    end
    previous = line
  end
  return false
end

prof.format.register { name = "perf", read = read, detect = detect }
