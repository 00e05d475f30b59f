-- The fields at the start of a heading, told apart by the widths that perf gives them. Only this shows that
-- `Web Content 2 16680` is a name and an id, and not a name, an id and a period.

local columns = {}

local LONGEST_COMM, PADDED_COMM = 15, 16
local MISC_WIDTH, PERIOD_WIDTH, ADDRESS_WIDTH, LONGEST_ID = 6, 10, 16, 7

---@class prof.PerfColumns
---@field task_end integer the last position of the fields from comm to tod
---@field period number?
---@field event string?
---@field rest integer where the other fields start
---@field count integer how many fields were found, apart from comm
---@field comm "padded"|"bare"|nil perf pads it unless a call chain follows

---@param digits string
---@param width integer with its padding
---@return boolean
local function is_id(digits, width)
  return width == 5 or width == LONGEST_ID or (width == #digits and width == 6)
end

---Each takes a line and a position, and returns the position of the next field if its own is there.
---@type (fun(line: string, at: integer): integer?)[]
local TASK_FIELDS = {
  function(line, at)
    local first, stop = line:match("^ *(%-?%d+)()[ /]", at)
    if not first or not is_id(first, stop - at) then
      return nil
    end
    local tid = line:match("^/(%-?%d+) ", stop)
    if not tid then
      return line:find("^ ", stop) and stop + 1
    end
    -- Its padding is on the right, and has the width of the pid's: 5, or 7 in later versions.
    local width = math.max(#tid, stop - at == LONGEST_ID and #first < LONGEST_ID and LONGEST_ID or 5)
    return stop + width + 2
  end,
  function(line, at)
    return line:match("^%[%d%d%d+%] ()", at)
  end,
  function(line, at)
    return line:sub(at, at + MISC_WIDTH - 1):find "^[KUHGg][MESp]* +$" and at + MISC_WIDTH
  end,
  function(line, at)
    return line:match("^%d+%-%d%d%-%d%d %d%d:%d%d:[%d.]+ ()", at)
  end,
}

---The event at a position, and where its colon ends. With no event there, other fields look like one: `ilen: 3`,
---and a tracepoint's `fd: 0x03` or `comm=tmux: server`.
---@param line string
---@param at integer
---@return string? event, integer? after
function columns.event(line, at)
  local event, after = line:match("^%s*(%S+):()%f[%s\0]", at)
  if not event or event == "ilen" or event == "insn" or event == "IPC" or event:find "^[%w_]+=" then
    return nil
  elseif event:find "^[%l_]+$" and line:find("^ 0x", after) then
    return nil
  end
  return event, after
end

---@param line string
---@param at integer
---@param comm "padded"|"bare"|nil
---@return prof.PerfColumns
local function fields_from(line, at, comm)
  local found = { count = 0, comm = comm }
  for _, field in ipairs(TASK_FIELDS) do
    local after = field(line, at)
    at, found.count = after or at, found.count + (after and 1 or 0)
  end
  found.task_end = at - 1
  local digits, stop = line:match("^ *(%d+)() ", at)
  if digits and (stop - at == PERIOD_WIDTH or (stop - at == #digits and #digits > PERIOD_WIDTH)) then
    found.period, found.count, at = tonumber(digits), found.count + 1, stop + 1
  end
  local event, after = columns.event(line, at)
  if event then
    found.event, found.count, at = event, found.count + 1, after + 1
  end
  local has_address = line:match("^ *%x+()", at) == at + ADDRESS_WIDTH -- of the data
  found.rest, found.count = at, found.count + (has_address and 1 or 0)
  return found
end

---Tries each place where the thread's name can end, and keeps the one after which most fields fit.
---@param line string
---@return prof.PerfColumns
function columns.parse(line)
  line = line .. (" "):rep(LONGEST_ID + 1) -- an editor may have trimmed it
  local start = line:match "^VM: *%d+ ()" or 1
  start = line:match("^VCPU:%d+ ()", start) or start
  local best = fields_from(line, start)
  local function consider(at, comm)
    local other = fields_from(line, at, comm)
    local is_longer = other.rest > best.rest and (other.count > 0 or comm == "padded")
    best = (other.count > best.count or (other.count == best.count and is_longer)) and other or best
  end
  local name = line:sub(start, start + PADDED_COMM)
  if name:find "^ .*%S $" and not name:find "^ +%x%x%x%x%x%x+ $" or name:find "^ %d+ $" then -- or it is an address
    if best.task_end < start and not best.period and best.rest <= start + PADDED_COMM then -- "dd", "tmux: server"
      best.count = 0
    end
    consider(start + PADDED_COMM + 1, "padded")
  end
  for stop in name:sub(1, name:find "^%S" and LONGEST_COMM + 1 or 0):gmatch "%S ()" do
    consider(start + stop - 1, "bare")
  end
  return best
end

return columns
