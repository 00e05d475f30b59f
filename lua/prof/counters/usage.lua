-- What the kernel accounts without any counter: resource usage, clocks, and timers made of them.

local columns = require "prof.view.columns"
local core = require "prof.core"
local options = require "prof.util.options"
local printable = require "prof.printable"
local units = require "prof.units"

local usage = {}

local CLOCKS = { "real", "user", "kernel", "thread", "process" }

---@param name string
---@param describe fun(record: table): string
---@return table metatable for records that add and subtract field by field
local function arithmetic(name, describe)
  local meta = { __name = name, __tostring = describe }
  local function combine(a, b, sign)
    if getmetatable(a) ~= getmetatable(b) then
      options.misuse("%s: can be added to or subtracted from only another of its kind", name)
    end
    local result = {}
    for key, value in pairs(a) do
      result[key] = value + sign * b[key]
    end
    -- A peak is no total: that of an interval is the peak by its end.
    result.max_rss = a.max_rss and math.max(a.max_rss, b.max_rss)
    return setmetatable(result, meta)
  end
  function meta.__add(a, b)
    return combine(a, b, 1)
  end
  function meta.__sub(a, b)
    return combine(a, b, -1)
  end
  return meta
end

-- The fields that Linux fills in.
local USAGE_UNITS = {
  { "user", "nanoseconds" },
  { "kernel", "nanoseconds" },
  { "max_rss", "bytes" },
  { "minor_faults" },
  { "major_faults" },
  { "blocks_in" },
  { "blocks_out" },
  { "voluntary_switches" },
  { "involuntary_switches" },
}

local Usage = arithmetic("prof.usage", function(record)
  local rows = {}
  for index, field in ipairs(USAGE_UNITS) do
    rows[index] = { units.amount(record[field[1]], field[2] or "count"), field[1] }
  end
  return columns("rl", rows):sub(1, -2)
end)

local Times = arithmetic("prof.times", function(record)
  local words = {}
  for index, clock in ipairs(CLOCKS) do
    words[index] = clock .. " " .. units.amount(record[clock], "nanoseconds")
  end
  return table.concat(words, ", ")
end)

---getrusage: `user`, `kernel`, `max_rss` (bytes; it stays a peak in a difference), `minor_faults`, `major_faults`,
---`blocks_in`, `blocks_out`, `voluntary_switches` and `involuntary_switches`. Linux leaves `shared_rss`, `data_rss`,
---`stack_rss`, `swaps`, `messages_sent`, `messages_received` and `signals` at zero. Results add, subtract and print.
---@param who? "process"|"thread"|"children" the process by default; children count once they have been waited for
---@return table<string, integer>
function usage.usage(who)
  options.argument("prof.usage", "who", who or "process", { "process", "thread", "children" })
  return setmetatable(core.usage(who), Usage)
end

---Nanoseconds; the last two are CPU clocks. These add, subtract and print.
---@alias prof.Times { real: integer, user: integer, kernel: integer, thread: integer, process: integer }

---Nanoseconds on each clock.
---@param who? "process"|"thread"|"children" whose user and kernel time
---@return prof.Times
function usage.times(who)
  options.argument("prof.times", "who", who or "process", { "process", "thread", "children" })
  local used, now = core.usage(who), core.now
  local times =
    { real = now(), user = used.user, kernel = used.kernel, thread = now "thread", process = now "process" }
  return setmetatable(times, Times)
end

---Times a scope.
---@class prof.Timer
---@field private settings table
---@field private started prof.Times
---@field private ended prof.Times?
local Timer = { __name = "prof.timer" }
Timer.__index = Timer

---The time so far, or until it was closed: of every clock, or in nanoseconds if it was given one `clock`.
---@return prof.Times|integer
function Timer:read()
  local passed = (self.ended or usage.times(self.settings.who)) - self.started
  return passed[self.settings.clock] or passed
end

---Stops it, and reports once: to `done` if there is one, or else to standard error if it has a name.
function Timer:close()
  if self.ended then
    return
  end
  self.ended = usage.times(self.settings.who)
  if self.settings.done then
    self.settings.done(self:read())
  elseif self.settings.name then
    io.stderr:write(tostring(self), "\n")
  end
end
Timer.__close = Timer.close

function Timer:__tostring()
  local passed, clock = self:read(), self.settings.clock
  local text = type(passed) == "number" and clock .. " " .. units.amount(passed, "nanoseconds")
    or tostring(passed)
  return printable(self.settings.name or "prof.timer") .. ": " .. text
end

---A running timer, for a `<close>` variable.
---@param settings? string|{ name: string?, clock: string?, who: string?, done: fun(passed: prof.Times|integer)? }
---@return prof.Timer
function usage.timer(settings)
  local checked = options.check("prof.timer", type(settings) == "table" and settings or { name = settings }, {
    name = "string",
    clock = CLOCKS,
    who = { "process", "thread", "children" },
    done = "callable",
  })
  return setmetatable({ settings = checked, started = usage.times(checked.who) }, Timer)
end

return usage
