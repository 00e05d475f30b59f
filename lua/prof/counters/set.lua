-- A set of events counted for a thread, a command, processes, a cgroup or the whole machine.

local Target = require "prof.counters.target"
local core = require "prof.core"
local events = require "prof.counters.events.names"
local open = require "prof.counters.open"
local options = require "prof.util.options"
local reading = require "prof.counters.reading"
local system = require "prof.system"
local targets = require "prof.util.targets"

local counters = {}

local MAX_EVENTS, POLL_SECONDS = 256, 0.05
local SLACK_NS, EXIT_NS = 10e6, 0.3e6

---Events being counted.
---@class prof.Counters
---@field read fun(self: prof.Counters): prof.Reading `counters:read()` gives the counts since the last reset
---`counters:values()` gives the same as plain values, in the order of the events. For one thread or command it
---allocates nothing, unless `user_time`, `system_time` or an event with a scale
---@field values (fun(self: prof.Counters): ...: number?) is among them.
---@field exit_status integer? of the command, once wait has seen it end
---@field package set any
---@field package target prof.CounterTarget
---@field package layout prof.CounterLayout
---@field package state "new"|"running"|"stopped"|"closed"
---@field package times table<string, integer> the events.times asked for: as last stopped, less the clocks when running
local Counters = { __name = "prof.counters" }
Counters.__index = Counters

---@param self prof.Counters
---@param method string
local function check_open(self, method)
  if getmetatable(self) ~= Counters then
    options.misuse("prof.counters: call it as counters:%s()", method)
  elseif self.state == "closed" then
    options.misuse("prof.counters: cannot %s, the counters are closed", method)
  end
end

---Adds the present value of each clock to `times`, or takes it away.
---@param self prof.Counters
---@param times table<string, integer>
---@param sign integer
local function add_clocks(self, times, sign)
  if times.duration_time then
    times.duration_time = times.duration_time + sign * system.now()
  end
  if times.user_time or times.system_time then
    local user, kernel = self.target:cpu_time()
    times.user_time = times.user_time and times.user_time + sign * user
    times.system_time = times.system_time and times.system_time + sign * kernel
  end
end

---Starts counting, or goes on after a stop. The first start runs the command, if there is one.
---@return prof.Counters? self, string? message, integer? errno
function Counters:start()
  check_open(self, "start")
  if self.state == "running" then
    options.misuse "prof.counters: cannot start, the counters are running"
  end
  local launch = self.state == "new" and self.target.child
  self.state = "running"
  add_clocks(self, self.times, -1)
  local ok, message, errno = self.set:enable(true)
  if ok and launch then
    ok, message, errno = launch:release()
  end
  return ok and self, message, errno
end

---Stops counting.
---@return prof.Counters? self, string? message, integer? errno
function Counters:stop()
  check_open(self, "stop")
  if self.state ~= "running" then
    return self
  end
  local ok, message, errno = self.set:enable(false)
  add_clocks(self, self.times, 1)
  self.state = "stopped"
  return ok and self, message, errno
end

---Counts from zero again.
---@return prof.Counters? self, string? message, integer? errno
function Counters:reset()
  check_open(self, "reset")
  for name in pairs(self.times) do
    self.times[name] = 0
  end
  if self.state == "running" then
    add_clocks(self, self.times, -1)
  end
  local ok, message, errno = self.set:reset()
  return ok and self, message, errno
end

---Waits for the target to exit. False after that many seconds, or once the command line has caught a signal.
---@param seconds number?
---@return boolean exited
function Counters:wait(seconds)
  check_open(self, "wait")
  options.argument("counters:wait", "seconds", seconds, "number|nil")
  local child, deadline = self.target.child, system.now() + (seconds or math.huge) * 1e9
  if child and self.state == "new" then
    options.misuse "prof.counters: cannot wait for a command before start"
  end
  while not self.target:gone() do
    local left = (deadline - system.now()) / 1e9
    if left <= 0 or system.signal() then
      return false
    end
    system.wait(math.min(left, POLL_SECONDS), child and child:fd() or -1)
    if self.times.user_time or self.times.system_time then
      self.target:cpu_time() -- which cannot be had once a process is gone
    end
    if self.set.poll and not child then
      self.set:poll() -- nor can its accounts
    end
  end
  self.exit_status = child and child:wait(false)
  return true
end

---The share of an ended command's CPU time during which it was counted, if that is clearly short of all of it. The
---kernel stops counting a [guarded program](privileges.md#guarded-programs).
---@return number? share
function Counters:coverage()
  check_open(self, "coverage")
  local taken, counted = self.exit_status and self.target.follow and self:read(), 0
  if not taken then
    return nil
  end
  for _, name in ipairs(self.layout.names) do
    counted = math.max(counted, self.layout.about[name].machine_wide and 0 or taken:detail(name).enabled)
  end
  -- The kernel's work in ending a process is not counted either. In a long process that is time in the kernel. In
  -- a short one it may be booked to either mode, but each of those brings a switch.
  local _, user, kernel, _, switches = self.target.child:wait(false)
  local is_short = user > 1.05 * counted + SLACK_NS + switches * EXIT_NS
    or user + kernel > 2 * counted + SLACK_NS
  return counted > 0 and is_short and counted / (user + kernel) or nil
end

---Sends a signal to the command, if there is one and it is still running.
---@param signal integer
---@return boolean sent
function Counters:kill(signal)
  check_open(self, "kill")
  options.argument("counters:kill", "signal", signal, options.range(1, 64))
  return self.target.child ~= nil and self.target.child:kill(signal)
end

---The fields of the page through which an event is read without a system call (`index`, `offset`,
---`cap_user_rdpmc` ...); nil if it has none.
---@param name string
---@return table?
function Counters:page(name)
  check_open(self, "page")
  options.argument("counters:page", "name", name, self.layout.names)
  for slot, known in ipairs(self.layout.names) do
    if known == name then
      return (self.set:page(slot))
    end
  end
end

---Releases them. A command that is running gets SIGTERM.
function Counters:close()
  self.state = "closed"
  self.set:close()
  self.target:close()
end
Counters.__close, Counters.__gc = Counters.close, Counters.close

function Counters:__tostring()
  return ("prof.counters (%s): %s"):format(self.state, table.concat(self.layout.names, ", "))
end

---Gives the handle its read and values: the C functions themselves, wherever they can do it all.
---@param self prof.Counters
---@param per_cpu boolean?
local function attach_readers(self, per_cpu)
  local names, meta, now = self.layout.names, reading.metatable(self.layout), {}
  local snapshot, values = self.set:readers(meta, #names)
  local function current_times()
    for name, value in pairs(self.times) do
      now[name] = value
    end
    if self.state == "running" then
      add_clocks(self, now, 1)
    end
    return now
  end
  local function read_with_times()
    local taken, message, errno = snapshot()
    if not taken then
      return nil, message, errno
    end
    for name, value in pairs(current_times()) do
      local source = { event = name, id = name, pool = name, where = {} }
      reading.parts(taken)[name] = { { source = source, count = value, enabled = 0, running = 0 } }
    end
    return taken
  end
  local list = {}
  local function values_with_times(...)
    local times = current_times()
    for slot, name in ipairs(names) do
      list[slot] = times[name] or select(slot, ...)
    end
    return table.unpack(list, 1, #names)
  end
  local function values_of_reading()
    local taken = assert(self:read())
    for slot, name in ipairs(names) do
      list[slot] = taken[name]
    end
    return table.unpack(list, 1, #names)
  end

  local direct = self.target.tasks and #self.target.tasks == 1 and not per_cpu
  for _, about in pairs(self.layout.about) do
    direct = direct and about.scale == 1 and not about.machine_wide
  end
  self.read = next(self.times) and read_with_times or snapshot
  self.values = not direct and values_of_reading
    or next(self.times) and function()
      return values_with_times(values())
    end
    or values
end

---@param value any
---@return string? wanted
local function names_or_true(value)
  return type(value) ~= "boolean" and type(value) ~= "table" and "true or a list of events" or nil
end

---What to count. The list part holds up to 256 events, and a list within it is a group. Give at most one target;
---the default is the calling thread.
---@class prof.CounterOptions
---@field [integer] string|string[]
---@field command string[]? the first `start` runs it, and it is counted from its exec
---@field pid integer|integer[]|nil
---@field tid integer|integer[]|nil
---@field cgroup string?
---@field all boolean?
---@field self boolean? every thread of this process
---@field children boolean? with `pid` or `self`, also the descendants that are running already
---@field follow boolean? count later threads and children with their creator; true unless the target is the default
---@field events string|table|nil more events, as a list or as one comma-separated string
---@field optional string[]|boolean|nil events to skip if they cannot be counted, or true for all
---@field bundle string|string[]|nil
---@field group boolean? count all the events at the same times, or not at all
---@field per_cpu boolean? keep a task's counts apart by CPU
---@field cpus integer[]? with `all` or `cgroup`, count on these alone
---@field fast boolean? false always reads by system call

local schema = options.merged(targets, {
  events = "table|string",
  bundle = "table|string",
  optional = names_or_true,
  group = "boolean",
  children = "boolean",
  follow = "boolean",
  per_cpu = "boolean",
  cpus = "table",
  fast = "boolean",
})

---The events of a list, in order and once each.
---@param list any[] names, perf's comma-separated lists of them, and lists that are groups
---@param group any
---@param optional table<string, boolean>|boolean
---@param requests prof.CounterRequest[]|table<string, prof.CounterRequest> by position and by name
local function add_requests(list, group, optional, requests)
  for _, item in ipairs(list) do
    options.argument("prof.counters", "event", item, "string|table")
    local members = type(item) == "table" and item or events.expand(item) or events.split(item)
    if type(item) == "table" or members[1] ~= item then
      add_requests(members, group or type(item) == "table" and item or nil, optional, requests)
    elseif not requests[item] then
      requests[item] =
        { name = item, group = group, optional = optional == true or optional and optional[item] }
      requests[#requests + 1] = requests[item]
    end
    if #requests > MAX_EVENTS then
      options.misuse("prof.counters: the limit is %d events", MAX_EVENTS)
    end
  end
end

---@param given table
---@return table settings, prof.CounterRequest[] requests
local function check_settings(given)
  local settings, list, requests = {}, {}, {}
  for key, value in pairs(options.argument("prof.counters", "options", given, "table")) do
    (math.type(key) == "integer" and list or settings)[key] = value
  end
  options.check("prof.counters", settings, schema)
  if settings.cpus and not (settings.all or settings.cgroup) then
    options.misuse "prof.counters: 'cpus' goes with 'all' or 'cgroup'"
  end
  local optional = settings.optional == true or {}
  for _, name in ipairs(type(settings.optional) == "table" and settings.optional or {}) do
    optional[name] = true
  end
  local more = type(settings.events) == "table" and settings.events or { settings.events }
  -- An optional event need not be named twice.
  for _, names in ipairs { list, more, type(settings.optional) == "table" and settings.optional or {} } do
    add_requests(names, settings.group or nil, optional, requests)
  end
  return settings, requests
end

---The first of some events that counts the other hardware thread of a core too.
---@param names (string|string[])[]
---@return string?
local function of_whole_cores(names)
  local requests = {}
  add_requests(names, nil, false, requests)
  for _, request in ipairs(requests) do
    if (events.resolve(request.name) or {}).whole_core then
      return request.name
    end
  end
end

---@param given prof.CounterOptions
---@param choose function? finds a bundle's variant, which it does by opening counters that have no bundle
---@return prof.Counters? counters, string? message, integer? errno
function counters.new(given, choose)
  local settings, requests = check_settings(given)
  local layout, times, by_slot = { names = {}, about = {}, groups = {}, metrics = {} }, {}, {}
  for _, name in ipairs(type(settings.bundle) == "table" and settings.bundle or { settings.bundle }) do
    local variant, message, errno = assert(choose)(name)
    if not variant then
      return nil, message, errno
    end
    local mixed = not Target.has_whole_cores(settings) and of_whole_cores(variant.events)
    if mixed then
      local why =
        "the bundle %s needs the whole machine (-a) while SMT is on, since %s counts both threads of a core"
      return nil, why:format(name, mixed), system.errno.EINVAL
    end
    add_requests(variant.events, nil, false, requests)
    add_requests(variant.optional or {}, nil, true, requests)
    table.move(variant.metrics, 1, #variant.metrics, #layout.metrics + 1, layout.metrics)
  end
  if #requests == 0 then
    options.misuse 'prof.counters: name at least one event or bundle, as in prof.counters { "task-clock" }'
  end
  for slot, request in ipairs(requests) do
    layout.names[slot] = request.name
    if events.times[request.name] then
      times[request.name], layout.about[request.name] = 0, { unit = "nanoseconds", scale = 1, exact = true }
    else
      by_slot[slot] = request
    end
  end
  local target, message, errno = Target.new(settings)
  if not target then
    return nil, message, errno
  end
  local set = core.counter_set()
  local self =
    setmetatable({ set = set, target = target, layout = layout, times = times, state = "new" }, Counters)
  local opened, why, code =
    open(by_slot, { set = set, target = target, settings = settings, layout = layout })
  if not opened then
    self:close()
    return nil, why, code
  end
  self.set = opened
  attach_readers(self, settings.per_cpu)
  return self
end

return counters
