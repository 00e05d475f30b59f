-- The line that starts a sample in the output of `perf script`. Its -F option can leave out any field:
--
--   comm pid/tid [cpu] misc tod time: period event: trace addr data_src weight ip sym (dso) regs ... phys_addr
--
-- Nothing is quoted, and a thread's name can hold anything. So the line is taken apart at the colon of its time or
-- its event, and numbers are told apart by the widths of their columns.

local reading = require "prof.encoding.reading"

local heading = {}

local LONGEST_START = 200
local COMM_WIDTH, ID_WIDTH, PERIOD_WIDTH, ADDRESS_WIDTH = 16, 5, 10, 16

---@class prof.PerfHeading
---@field task string the fields from comm to tod
---@field time integer?
---@field period number?
---@field event string?
---@field frame string? the only one, if there is no call chain
---@field anchor 0|1|2 how surely it is a heading: it has a time (2), an event (1) or neither

---@class prof.PerfTask
---@field comm string
---@field pid integer?
---@field tid integer?
---@field cpu integer?
---@field name string the thread's name if the file has no ids, so that a number at its end is a part of it

-- How the fields after the frame start: registers, branch stacks, instructions, and a branch's target.
local TRAILERS = {
  { " ABI:", "^%d" },
  { " ilen: ", "^%d" },
  { " insn:", "^ %x%x" },
  { "\t IPC: ", "^%d" },
  { " => ", "^" .. ("[ %x]"):rep(ADDRESS_WIDTH) },
  { " 0x", "^%x+%S- ?%S-/0x%x" },
  { "\t\t", "^" },
}

---Takes off the fields that can follow a frame.
---@param text string
---@return string
function heading.without_trailers(text)
  for _, trailer in ipairs(TRAILERS) do
    local from, to = text:find(trailer[1], 1, true)
    if from and text:sub(to + 1, to + LONGEST_START):find(trailer[2]) then
      text = text:sub(1, from - 1)
    end
  end
  for _ = 1, text:find("^[AKMG]", -1) and 2 or 0 do -- the sizes of pages
    text = text:match "^(.*) N/A$" or text:match "^(.*) %d+[KMG]$" or text
  end
  -- A physical address fills its column with no space before it, unlike an instruction's.
  local column, before = text:sub(-ADDRESS_WIDTH), text:sub(1, -ADDRESS_WIDTH - 1)
  local is_physical = #column == ADDRESS_WIDTH and column:find "^ +%x+$" and not before:find("^%s", -1)
  return is_physical and before or text
end

---@param line string
---@return integer? where the first padded column of an address starts
local function first_column(line)
  local from, word, to = line:match "^() *(%x+)()%f[%s\0]"
  -- A padded comm is as wide, and can be "dd" or "cc1".
  if word and to > ADDRESS_WIDTH and (to > COMM_WIDTH + 1 or #word > 5 or not word:find "%a") then
    return from
  end
  for start, number, stop in line:gmatch "%f[ ]() +(%x+)()%f[%s\0]" do
    -- The padding of pid/tid is on its right, and runs into the period's.
    local is_period = stop - start == ADDRESS_WIDTH + 1
      and not number:find "%a"
      and line:sub(math.max(start - 3, 1), start):find "/%d $"
    if start > 1 and stop - start > ADDRESS_WIDTH and not is_period then
      return start + 1
    end
  end
end

---The frame among the fields after the event. Its address is the last, and is one wider than the others.
---@param rest string
---@param event string?
---@return string?
local function frame_in(rest, event)
  if not rest:find "%S" then
    return nil
  end
  rest = heading.without_trailers(rest)
  local found
  for start, address, stop in rest:gmatch "%f[ ]() +()%x+()%f[%s\0]" do
    found = stop - start > ADDRESS_WIDTH and address or found
  end
  if not found then -- the padding is gone, unless this is a data address or a tracepoint's text
    local address, stop = rest:match "^%s*()%x+()%f[%s\0]"
    local is_data = stop == ADDRESS_WIDTH + 1 and address > 1
    local is_trace = event and event:find ":.*_" and not rest:find("+0x", 1, true)
    found = not is_data and not is_trace and address
  end
  if not found then
    return nil
  end
  -- Where the frame shows its end, whatever follows can go, known or not.
  local frame = rest:sub(found)
  local stop = frame:match "%+0x%x+()"
  if stop then
    return frame:sub(
      1,
      (frame:match("^ %b()()", stop) or frame:find("^ %(", stop) and #frame + 1 or stop) - 1
    )
  end
  return frame
end

---Without a time, only widths tell a period from a thread's id, and that from the end of its name.
---@param text string the fields from comm to period
---@param by_width boolean whether a narrow number cannot be a period
---@return string task, number? period
local function take_period(text, by_width)
  local task, gap, digits = (" " .. text):match "^(.*%S)(%s+)(%d+)%s*$"
  if not task then
    task, gap, digits = "", (" " .. text):match "^(%s+)(%d+)%s*$"
  end
  if not digits then
    return text
  end
  local follows_id = not by_width and task:find "%S%s+[%d/]+$"
  if #gap + #digits > PERIOD_WIDTH or follows_id or task:find "%s%[%d+%]$" then
    return task:sub(2), tonumber(digits)
  end
  return text
end

---A word that ends in a colon can also be a part of a thread's name, such as "tmux: server".
---@param line string
---@return integer? from, string? event, integer? after
local function find_event(line)
  local start = line:sub(1, LONGEST_START + 1) .. " "
  for from, event, after in start:gmatch "%f[^%s\0]()(%S+):() " do
    if
      after > COMM_WIDTH + 1
      or event:find ":"
      or start:find("^ %s", after)
      or after == #start
      or start:sub(1, from - 1):find "[%d%]]%s+$"
    then
      return from, event, after
    end
  end
end

-- What can stand between a thread's id and the event, in order: the CPU, misc, tod and the period.
local AFTER_ID = { "%[%d+%]", "[KUHGg]+", "%d+%-%d%d%-%d%d %d%d:%d%d:[%d.]+", "%d+" }

---With neither a time nor an event, a tracepoint's text follows the other fields with nothing to mark it.
---@param head string
---@return integer? stop the last position of the other fields, if their widths show it
local function end_of_fields(head)
  local stop
  for from, word, after in (" " .. head):gmatch "%f[ ]() +([%d/[%]]+)()%f[%s\0]" do
    if after - from > ID_WIDTH or word:find "^%d+/%d+$" or word:find "^%[%d%d%d%]$" then
      stop = after - 2
      break
    end
  end
  for _, field in ipairs(stop and AFTER_ID or {}) do
    stop = (head:match("^ +" .. field .. "()%f[%s\0]", stop + 1) or stop + 1) - 1
  end
  return stop
end

---@param line string
---@param is_padded boolean
---@return prof.PerfHeading
local function parse_untimed(line, is_padded)
  local column = first_column(line)
  local head = line:sub(1, math.min((column or math.maxinteger) - 1, LONGEST_START))
  local stop, from, event, after = end_of_fields(head), find_event(head)
  if stop and stop > COMM_WIDTH and from and head:sub(stop + 1, from - 1):find "[^%s%d]" then
    from, event, after = nil, nil, nil -- a colon in a tracepoint's text
  end
  local frame = frame_in(after and line:sub(after + 1) or column and line:sub(column) or "", event)
  local by_width = is_padded or not event or (column ~= nil and line:find "^ " ~= nil)
  local has_text = stop and #head - stop > COMM_WIDTH
  local task, period = take_period(head:sub(1, from and from - 1 or has_text and stop or -1), by_width)
  return { task = task, period = period, event = event, frame = frame, anchor = event and 1 or 0 }
end

---Any line can be a heading with no anchor: its surroundings have to tell.
---@param line string
---@param is_padded boolean whether the frame on the next line has perf's own width
---@return prof.PerfHeading
function heading.parse(line, is_padded)
  local from, seconds, fraction, after = line:sub(1, LONGEST_START):match "%f[^%s\0]()(%d+)%.(%d+):()%f[%s\0]"
  if not from or #seconds > 10 then
    return parse_untimed(line, is_padded)
  end
  local digits, stop = line:match("^%s+(%d+)()%f[%s\0]", after)
  local period = digits
      and #digits <= 20
      and (stop - after <= ADDRESS_WIDTH or #digits > ADDRESS_WIDTH)
      and tonumber(digits)
    or nil
  after = period and stop or after
  local event, after_event = line:match("^%s+(%S+):()%f[%s\0]", after)
  return {
    task = line:sub(1, from - 1),
    time = tonumber(seconds) * 1000000000 + tonumber((fraction .. "00000000"):sub(1, 9)),
    period = period,
    event = event,
    frame = frame_in(line:sub((after_event or after) + 1), event),
    anchor = 2,
  }
end

---The fields are taken off from the right, since the name is the one that has no shape.
---@param text string `[VM:n VCPU:n] [comm] [[pid/]tid] [[cpu]] [misc] [tod]`
---@return prof.PerfTask
function heading.task(text)
  text = " " .. text:gsub("^VM: *%d+ ", ""):gsub("^VCPU:%d+ ", "")
  text = text:match "^(.*%s)%d+%-%d%d%-%d%d %d%d:%d%d:%d%d%.%d+%s*$" or text
  text = text:match "^(.*[%d%]]%s+)[KUHGgMESp]+%s*$" or text:match "^(.*%s)[KU]%s*$" or text
  local before, cpu = text:match "^(.*%s)%[(%d+)%]%s*$"
  if not before then -- as --Latency prints it
    before, cpu = text:match "^( ........ [ %d][ %d][ %d][ %d]+%d) ([ %d][ %d]%d) +$"
  end
  text = before or text
  local comm, pid, tid = text:match "^(.*)%s(%-?%d+)/(%-?%d+)%s*$"
  if not comm then
    comm, tid = text:match "^(.*)%s(%-?%d+)%s*$"
  end
  return {
    comm = reading.trim(comm or text),
    pid = math.tointeger(tonumber(pid)),
    tid = math.tointeger(tonumber(tid)),
    cpu = math.tointeger(tonumber(cpu)),
    name = reading.trim(text),
  }
end

return heading
