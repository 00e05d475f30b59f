-- A sampler's options: checked, then turned into what the C side takes.

local options = require "prof.options"
local symbolizer = require "prof.symbolizer"
local targets = require "prof.targets"

local settings = {}

settings.QUEUE = 1 << 18

local EINVAL = 22
local MAX_DEPTH = 2048
local LUA_FRAMES = { [false] = 0, [true] = 1, mixed = 1, full = 2, only = 3 }
local TARGETS = { "command", "pid", "tid", "cgroup", "all", "self" }

---@param value any
---@return string?
local function buffer_size(value)
  local size = type(value) == "number" and math.tointeger(value) or 0
  return (size < 1 << 16 or size > 1 << 30 or size & (size - 1) ~= 0)
      and "a power of two from 65536 to 1073741824 (bytes)"
    or nil
end

---@type table<string, prof.Expected>
settings.targets =
  { pid = targets.pid, tid = targets.tid, cgroup = targets.cgroup, all = targets.all, self = targets.self }

---@type table<string, prof.Expected>
settings.changeable = {
  hz = options.range(1.0, 1e5),
  period = options.range(1, 1 << 53),
  where = "callable|boolean",
  policy = "callable|boolean",
}

settings.schema = options.merged(targets, settings.changeable, symbolizer.schema, {
  follow = "boolean",
  event = "string",
  offcpu = "boolean",
  wall = "boolean",
  probes = "table",
  backend = { "auto", "bpf", "perf" },
  unwind = { "auto", "fp" },
  stacks = { "all", "user", "kernel" },
  lua = function(value)
    return not LUA_FRAMES[value] and '"mixed", "full", "only" or false' or nil
  end,
  depth = options.range(1, MAX_DEPTH),
  buffer = buffer_size,
  rings = function(value)
    return not (value == 1 or value == 2 or value == 4 or value == 8) and "1, 2, 4 or 8" or nil
  end,
  queue = options.range(1, 1 << 26),
  tick = options.range(0.001, 3600),
  stream = "boolean",
  keep = "boolean",
  timeline = "boolean",
  task_labels = "boolean",
  symbols = "boolean",
  quiet = "boolean",
})

---The one kind of target among the options.
---@param where string
---@param given table
---@return string kind
function settings.target(where, given)
  local kinds = {}
  for _, kind in ipairs(TARGETS) do
    kinds[#kinds + 1] = given[kind] and kind or nil
  end
  if #kinds ~= 1 then
    local got = #kinds > 1 and ", not " .. table.concat(kinds, " and ") or ""
    options.misuse("%s: give exactly one target (command, pid, tid, cgroup, all or self)%s", where, got)
  end
  return kinds[1]
end

---A clock is given a fixed period, so that each sample's weight is exact. Other events may be asked for a rate.
---@param where string
---@param event prof.Event
---@param given { hz: number?, period: integer? }
---@return integer rate, boolean is_frequency
function settings.rate(where, event, given)
  local is_clock, is_tracepoint = event.unit == "nanoseconds", event.type == 2
  if given.hz and given.period then
    options.misuse("%s: give 'hz' or 'period', not both", where)
  elseif given.hz and is_tracepoint then
    options.misuse("%s: a tracepoint takes a 'period', not 'hz'", where)
  elseif is_clock and given.period and given.period < 10000 then
    -- The kernel would use 10000 and still report the smaller period.
    options.misuse("%s: a clock's 'period' is in nanoseconds, and must be at least 10000", where)
  end
  if given.period or is_tracepoint then
    return math.tointeger(given.period) or 1, false
  end
  return math.floor((is_clock and 1e9 / (given.hz or 999) or given.hz or 999) + 0.5), not is_clock
end

---@param where string
---@param given table checked options
---@return table? native, string? message, integer? errno
function settings.native(where, given)
  local native = {
    blocked = given.offcpu or given.wall,
    preempted = given.wall,
    probes = given.probes ~= nil,
    kernel_stacks = given.stacks ~= "user",
    user_stacks = given.stacks ~= "kernel",
    frame_pointers = given.unwind == "fp",
    follow = given.follow ~= false,
    timeline = given.timeline,
    wide = given.all or given.cgroup,
    lua = LUA_FRAMES[given.lua == nil or given.lua],
    depth = given.depth,
    buffer = given.buffer,
    rings = given.rings,
    queue = given.stream == false and 0 or given.queue or settings.QUEUE,
    interval_ms = given.stream == false and 250 or 20,
  }
  if given.event or given.hz or given.period or given.wall or not (given.offcpu or given.probes) then
    local event, message, errno = require("prof.events").resolve(given.event or "cpu-clock")
    if not event then
      return nil, message, errno
    elseif event.uncore then
      return nil, ("%s counts for a whole package, and cannot be sampled"):format(event.name), EINVAL
    elseif native.blocked and event.unit ~= "nanoseconds" then
      options.misuse("%s: blocked time can only be added to a clock, not to '%s'", where, given.event)
    end
    native.event, native.rate, native.is_frequency = event, settings.rate(where, event, given)
  end
  if given.backend == "perf" and (native.blocked or native.probes) then
    return nil, "blocked time and probes need the BPF back end", EINVAL
  end
  return native
end

---Which samples belong in a session's profile, and what that profile measures.
---@param method string
---@param native table
---@param probes table[]
---@param name string? one probe's
---@return fun(probe: string?): boolean is_wanted, table description
function settings.contents(method, native, probes, name)
  local event, chosen, first = native.event, {}, nil
  if not name and (event or native.blocked) then
    return function(probe)
      return probe == nil
    end, {
      unit = event and event.unit or "nanoseconds",
      event = native.blocked and (event and "wall-clock" or "off-cpu") or event.name,
      period = not (native.blocked or native.is_frequency) and native.rate or nil,
    }
  end
  -- Calls and their latencies do not add up, so without a name the first probe decides which it is.
  for _, probe in ipairs(probes) do
    if probe.name == name or not name and (not first or not probe.returns == not first.returns) then
      first, chosen[probe.name] = first or probe, true
    end
  end
  if not first then
    options.misuse("sampler:%s: there is no probe '%s'", method, name)
  end
  local returns = first and first.returns
  return function(probe)
    return chosen[probe] or false
  end, { unit = returns and "nanoseconds" or "count", event = returns and "latency" or "calls" }
end

return settings
