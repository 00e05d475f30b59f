-- The line that starts a sample in the output of `perf script`. Its -F option can leave out any field:
--
--   comm pid/tid [cpu] misc tod time: period event: trace addr data_src weight ip sym (dso) regs ... phys_addr
--
-- Nothing is quoted, and a thread's name can hold anything. So the line is taken apart at the colon of its time, or
-- else by the widths of its columns.

local columns = require "prof.codec.perf.columns"
local reading = require "prof.reading"

local heading = {}

local LONGEST_START = 200
local COMM_WIDTH, ADDRESS_WIDTH = 16, 16

---@class prof.PerfHeading
---@field task string the fields from comm to tod
---@field time integer?
---@field period number?
---@field event string?
---@field frame string? the only one, if there is no call chain
---@field anchor 0|1|2 how surely it is a heading: it has a time (2), an event (1) or neither
---@field fits boolean? its fields have the widths that perf gives them

---Where `perf script` says that a sample was taken.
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
  -- Versions 6.3 and 6.4 print the cgroup here. Node's names end in a path too, but with a line.
  local before_cgroup = text:find(" /", 1, true) and not text:find ":%d+$" and text:match "^(.*) /[^%s)]*$"
  text = before_cgroup or text
  for _ = 1, text:find("^[AKMG]", -1) and 2 or 0 do -- the sizes of pages
    text = text:match "^(.*) N/A$" or text:match "^(.*) %d+[KMG]$" or text
  end
  -- A physical address fills its column with no space before it, unlike an instruction's.
  local column, before = text:sub(-ADDRESS_WIDTH), text:sub(1, -ADDRESS_WIDTH - 1)
  local is_physical = #column == ADDRESS_WIDTH and column:find "^ +%x+$" and not before:find("^%s", -1)
  return is_physical and before or text
end

---The frame among the fields after the event. Its address is the last, and is one wider than the others.
---@param rest string
---@param event string?
---@param only_padded boolean?
---@return string?
local function frame_in(rest, event, only_padded)
  if not rest:find "%S" then
    return nil
  end
  rest = heading.without_trailers(rest)
  local found
  for start, address, stop in rest:gmatch "%f[ ]() +()%x+()%f[%s\0]" do
    found = stop - start > ADDRESS_WIDTH and stop - address <= ADDRESS_WIDTH and address or found
  end
  if not found and not only_padded then -- the padding is gone, unless this is a data address or a tracepoint's text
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

---The same fields in a line that was typed, or whose spaces were squeezed.
---@param line string
---@return prof.PerfHeading
local function parse_loosely(line)
  local start = line:sub(1, LONGEST_START) .. " "
  for from in start:gmatch "%f[^%s\0]()%S+: " do
    ---@cast from -string, +integer
    local before, event, after = start:sub(1, from - 1), columns.event(line, from)
    -- A word that ends in a colon can also be a part of a thread's name, such as "tmux: server".
    local stands_apart = after and (not line:find("%S", after) or line:find("^%s%s", after))
    if event and (stands_apart or event:find ":" or before:find "[%d%]]%s+$") then
      local task, period = before:match "^(.*%S%s+%[?[%d/]+%]?)%s+(%d+)%s+$"
      local frame = frame_in(line:sub(after + 1), event)
      return { task = task or before, period = tonumber(period), event = event, frame = frame, anchor = 1 }
    end
  end
  return { task = line:sub(1, LONGEST_START), anchor = 0 }
end

---@param line string
---@param as_printed boolean
---@return prof.PerfHeading
local function parse_untimed(line, as_printed)
  local found = columns.parse(line:sub(1, LONGEST_START))
  local has_numbers, rest = found.count > (found.event and 1 or 0), line:sub(found.rest)
  local frame = frame_in(rest, found.event, true)
  local fits = found.comm == "padded" or (as_printed and has_numbers)
  if not found.comm then
    fits = frame ~= nil
      or has_numbers and (as_printed or not rest:find "^%d")
      or (found.event ~= nil and found.rest > COMM_WIDTH)
  end
  if not fits then
    return parse_loosely(line)
  end
  return {
    task = line:sub(1, found.task_end),
    period = found.period,
    event = found.event,
    frame = frame,
    anchor = found.event and 1 or 0,
    fits = true,
  }
end

---Any line can be a heading with no anchor: its surroundings have to tell.
---@param line string
---@param as_printed boolean whether the file still has perf's own spacing
---@return prof.PerfHeading
function heading.parse(line, as_printed)
  local from, seconds, fraction, after = line:sub(1, LONGEST_START):match "%f[^%s\0]()(%d+)%.(%d+):()%f[%s\0]"
  if not from or #seconds > 10 then
    return parse_untimed(line, as_printed)
  end
  local digits, stop = line:match("^%s+(%d+)()%f[%s\0]", after)
  local period = digits
      and #digits <= 20
      and (stop - after <= ADDRESS_WIDTH or #digits > ADDRESS_WIDTH)
      and tonumber(digits)
    or nil
  after = period and stop or after
  local event, after_event = columns.event(line, after)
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
