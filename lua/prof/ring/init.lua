-- prof.ring: the plain records of a perf event or a BPF ring buffer.

require "prof.util.host"

local core = require "prof.core"
local launch = require "prof.sampler.launch"
local options = require "prof.util.options"
local settings = require "prof.sampler.settings"
local system = require "prof.system"

-- A producer may choose not to wake anyone, and a thread's exit wakes no one.
local LONGEST_WAIT = 0.02
-- Each wait costs the producer a wake-up, so a busy ring is left to fill for this long.
local REST, FEW = 0.001, 256
-- How long a script may go on with records from before its deadline.
local GRACE = 25e7

---What to read. Give a `map`, or an `event` and exactly one target.
---@class prof.RingOptions
---@field map string|integer|nil a BPF ring buffer, by the path where it is pinned or by a descriptor, which stays yours
---@field event string|string[]|nil as in SamplerOptions; a glob may match up to 64 tracepoints
---@field hz number? the same
---@field period integer? the same
---@field command string[]? the same, from its exec on
---@field pid integer|integer[]|nil the same
---@field tid integer|integer[]|nil the same
---@field cgroup string? the same
---@field all boolean? the same
---@field self boolean? the same
---@field children boolean? the same
---@field follow boolean? the same
---@field buffer integer? the bytes of each CPU's ring, a power of two from 64 KiB; 4 MiB if that can be locked

---One record, safe to keep. That of a BPF ring has only `data`, and as its `time` when prof came to it.
---@class prof.RingRecord
---@field time integer nanoseconds, CLOCK_MONOTONIC
---@field data string what a BPF program wrote, or a tracepoint's whole record
---@field values table<string, integer|string>? a tracepoint's fields
---@field event string? its name
---@field pid integer?
---@field tid integer?
---@field cpu integer?
---@field weight integer? the events that it stands for
---@field ip integer? of the instruction
---@field address integer? of a page fault or a precise event

---A ring's counts. `taken` is `records` plus `lost`.
---@class prof.RingStats
---@field taken integer
---@field records integer those taken from the kernel
---@field lost integer what a perf event's ring had no room for; a BPF ring tells only its producer
---@field times_full integer? how often a BPF ring was found full, and so may have turned records away
---@field throttles integer? times that the kernel held the event back
---@field buffer integer the bytes of the kernel's rings

---A ring, which the script drains itself: records wait in the kernel, as far as there is room.
---@class prof.Ring
---@field exit_status integer? of a launched command, once it has exited
---@field package handle any nil once closed
---@field package child any
---@field package tasks integer[]? whose end is the ring's
---@field package names table<integer, string>? of values
---@field package events string[]?
---@field package running boolean?
---@field package has_run boolean?
local Ring = {}

local meta = { __name = "prof.ring", __index = Ring }

local schema = options.merged(settings.targets, { map = "string|integer" })
for _, name in ipairs { "event", "hz", "period", "command", "follow", "buffer" } do
  schema[name] = settings.schema[name]
end

---@param self prof.Ring
---@param method string
local function check_open(self, method)
  if getmetatable(self) ~= meta or not self.handle then
    options.misuse(
      "ring:%s: %s",
      method,
      getmetatable(self) == meta and "the ring is closed" or "call it with a colon"
    )
  end
end

---@param id integer
---@return boolean
local function is_alive(id)
  local state, threads = (system.read(("/proc/%d/status"):format(id)) or ""):match "\nState:%s*(%u).*\nThreads:%s*(%d+)"
  return state ~= nil and (state ~= "Z" and state ~= "X" or threads ~= "1")
end

---@param self prof.Ring
---@return boolean
local function is_over(self)
  local tasks = self.tasks
  while tasks and tasks[1] and not is_alive(tasks[#tasks]) do
    tasks[#tasks] = nil
  end
  local is_gone = tasks and not tasks[1]
  self.exit_status = self.exit_status or is_gone and self.child and self.child:wait() or nil
  return is_gone or not self.running or system.signal() ~= nil
end

---The next record before the mark.
---@param self prof.Ring
---@return prof.RingRecord?
local function take(self)
  return self.handle:take(self.names, self.events)
end

---Moves the mark, and waits until there is a record, or the deadline has come, or no more can.
---@param self prof.Ring
---@param deadline number
---@return prof.RingRecord? first, boolean is_over
local function await(self, deadline)
  while true do
    local is_last = is_over(self) -- first, so that the end never comes ahead of the last records
    if self.running then
      self.handle:mark()
    end
    local record, left = take(self), (deadline - system.now()) / 1e9
    if record or is_last or left <= 0 then
      return record, is_last and not record
    end
    system.wait(math.min(left, LONGEST_WAIT), self.handle:fd())
  end
end

---@param where string
---@param given table?
---@return number
local function deadline_of(where, given)
  local duration = options.check(where, given, { duration = options.range(0.0, 1e9) }).duration
  return duration and system.now() + duration * 1e9 or math.huge
end

---Starts it, and the first time lets a launched command run. A BPF ring begins with what is waiting in it.
---@return true? ok, string? message, integer? errno
function Ring:start()
  check_open(self, "start")
  if self.running then
    options.misuse "ring:start: the ring is already running"
  end
  system.signal() -- from now on Ctrl-C ends the records, and not the command line that reads them
  local ok, message, errno = true, nil, nil
  if self.child and not self.has_run then
    ok, message, errno = self.child:release() -- its exec starts the events
  elseif self.events then
    ok, message, errno = self.handle:enable(true)
  end
  self.running, self.has_run = ok, true
  return ok, message, errno
end

---Stops it. What has come so far can still be read, and `start` may be called again.
---@return true? ok, string? message, integer? errno
function Ring:stop()
  check_open(self, "stop")
  local ok, message, errno = true, nil, nil
  if self.running and self.events then
    ok, message, errno = self.handle:enable(false)
  end
  if self.running then
    self.handle:mark()
  end
  self.running = false
  return ok, message, errno
end

---Becomes readable when there are new records, or a process that is the target has exited. After a loop that was left
---early, `poll` first.
---@return integer
function Ring:fd()
  check_open(self, "fd")
  return self.handle:fd()
end

---The records that are waiting, or the first to come within `timeout` seconds.
---@param timeout number? 0 by default
---@return prof.RingRecord[] records, boolean is_over no more will come
function Ring:poll(timeout)
  check_open(self, "poll")
  local records, record, is_last = {}, await(self, deadline_of("ring:poll", { duration = timeout or 0 }))
  while record do
    records[#records + 1], record = record, take(self)
  end
  return records, is_last
end

---Yields each record as it comes, until the duration has passed or the target is gone. What is left stays for later.
---@param given { duration: number? }?
---@return fun(): prof.RingRecord?
function Ring:records(given)
  check_open(self, "records")
  local deadline, is_last_round, count = deadline_of("ring:records", given), false, FEW
  return function()
    local now = system.now()
    deadline = system.signal() and math.min(deadline, now) or deadline
    if not self.handle or now > deadline + GRACE then
      return nil
    end
    local record = take(self)
    if not (record or is_last_round) then
      system.wait(count < FEW and REST or 0)
      is_last_round, count = now >= deadline, 0
      record = await(self, deadline)
    end
    count = count + 1
    return record
  end
end

---Counts since it was opened.
---@return prof.RingStats
function Ring:stats()
  check_open(self, "stats")
  local stats = self.handle:counts()
  stats.lost = stats.lost or 0
  stats.taken = stats.records + stats.lost
  return stats
end

---Releases everything, and sends a launched command SIGTERM if it still runs.
function Ring:close()
  launch.close(self, self.has_run, "handle", "child")
end

meta.__close, meta.__gc = Ring.close, Ring.close

---@param self prof.Ring
function meta.__tostring(self)
  return ("prof.ring (%s)"):format(not self.handle and "closed" or self.running and "running" or "stopped")
end

---Opens a [ring](values.md#rings), with a launched command held until `start`.
---@param given prof.RingOptions
---@return prof.Ring? ring, string? message, integer? errno
return function(given)
  local chosen = options.chosen(options.check("prof.ring", given, schema), schema)
  local self = setmetatable({}, meta)
  local ok, message, errno
  if not (given and (given.map or given.event)) or given.map and chosen[2] then
    options.misuse "prof.ring: give either a 'map' alone, or an 'event' and a target"
  elseif given.map then
    options.argument(
      "prof.ring",
      "map",
      type(given.map) == "string" and 0 or given.map,
      options.range(0, (1 << 31) - 1)
    )
    self.handle, message, errno = core.map_ring(given.map)
    ok = self.handle
  else
    ok, message, errno = require "prof.ring.events"(self, given, settings.target("prof.ring", given))
  end
  if ok then
    return self
  end
  self:close()
  return nil, message, errno
end
