-- A sampler's options: checked, then turned into what the C side takes.

local options = require "prof.util.options"
local symbolizer = require "prof.symbolizer"
local targets = require "prof.util.targets"

local settings = {}

settings.QUEUE = 1 << 18

local ERRNO = require("prof.system").errno
local MAX_DEPTH = 2048
local RUNTIME_MODES = { [false] = 0, [true] = 1, mixed = 1, full = 2, only = 3 }
local TARGETS = { "command", "pid", "tid", "cgroup", "all", "self" }

---@param value any
---@return string?
local function buffer_size(value)
  local size = type(value) == "number" and math.tointeger(value) or 0
  return (size < 1 << 16 or size > 1 << 30 or size & (size - 1) ~= 0)
      and "a power of two from 65536 to 1073741824 (bytes)"
    or nil
end

---@param value any
---@return string?
local function runtime_mode(value)
  return not RUNTIME_MODES[value] and '"mixed", "full", "only" or false' or nil
end

---@type table<string, prof.Expected>
settings.targets = {
  pid = targets.pid,
  tid = targets.tid,
  cgroup = targets.cgroup,
  all = targets.all,
  self = targets.self,
  children = "boolean",
}

---@type table<string, prof.Expected>
settings.changeable = {
  hz = options.range(1.0, 1e5),
  period = options.range(1, 1 << 53),
  where = "callable|boolean",
  policy = "callable|boolean",
}

---What to sample, and how. Give exactly one target: `command`, `pid`, `tid`, `cgroup`, `all` or `self`.
---@class prof.SamplerOptions
---A command, from its exec on. It is found on `PATH`, runs without a shell and keeps the standard streams.
---@field command string[]? `finish` and `close` send it (not its children) SIGTERM if it still runs.
---@field pid integer|integer[]|nil running processes, all their threads, and the children that they start from now on
---@field tid integer|integer[]|nil threads, and what those start
---@field cgroup string? a cgroup of version 2 and its descendants, by its path or its folder
---@field all boolean? the whole machine; inside a PID namespace, that namespace
---@field self boolean? the calling process, less prof's own thread
---@field children boolean? with `pid` or `self`, also the descendants that are running already
---@field follow boolean? false leaves out threads and children that start later
---@field event string? any name that counters take; "cpu-clock" by default
---@field hz number? samples a second, up to 100,000; 999 by default
---@field period integer? in place of `hz`: one sample in this many events (for clocks, nanoseconds, at least 10,000)
---@field offcpu boolean? sample blocked time
---@field wall boolean? sample CPU time, blocked time and waits for a CPU
---@field probes (string|prof.Probe)[]? sample the calls of these functions
---@field where prof.Filter|prof.Test|false|nil keep only the samples that pass
---@field policy prof.Policy|false|nil is called on each tick
---@field tick number? the seconds between ticks; 0.25 by default
---@field backend "auto"|"bpf"|"perf"|nil "perf" needs no privileges
---@field quiet boolean? do not say on standard error that "auto" fell back to "perf"
---@field unwind "auto"|"fp"|nil "fp" follows frame pointers alone, cannot tell the root, and ends as `no_frame_pointer`
---@field stacks "all"|"user"|"kernel"|nil which half of a stack to keep
---@field depth integer? the most user frames of a stack; 2,048 by default, and at most
---@field runtime "mixed"|"full"|"only"|false|nil how to show the frames of a language's VM; "mixed" by default
---@field lua "mixed"|"full"|"only"|false|nil stands for `runtime` where that is not given
---@field symbols boolean? false keeps only build ids and addresses, for `prof.symbolize`
---@field lines boolean? as in NamingOptions
---@field debug_dirs string[]? the same
---@field debuginfod number|boolean|nil the same
---@field buffer integer? the bytes of each of the kernel's rings, a power of two from 64 KiB to 1 GiB
---@field rings integer? of the BPF back end: 1, 2, 4 or 8; by default one for 16 CPUs
---@field queue integer? how many samples may wait for the script; 262,144 by default
---@field stream boolean? false keeps totals only, which is cheaper, and rules out `samples` and `poll`
---@field keep boolean? false keeps no totals: profiles are empty, and a stream runs in bounded memory
---@field timeline boolean? keep each sample's time too, for the first 4,194,304
---@field task_labels boolean? add `uid` and `cgroup` to the labels

settings.schema = options.merged(targets, settings.changeable, symbolizer.schema, {
  children = "boolean",
  follow = "boolean",
  event = "string",
  offcpu = "boolean",
  wall = "boolean",
  probes = "table",
  backend = { "auto", "bpf", "perf" },
  unwind = { "auto", "fp" },
  stacks = { "all", "user", "kernel" },
  runtime = runtime_mode,
  lua = runtime_mode,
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
  elseif given.children and given.tid then
    options.misuse("%s: 'children' goes with processes, not with threads", where)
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
  local runtime = given.runtime
  if runtime == nil then
    runtime = given.lua
  end
  local native = {
    blocked = given.offcpu or given.wall,
    preempted = given.wall,
    probes = given.probes ~= nil,
    kernel_stacks = given.stacks ~= "user",
    user_stacks = given.stacks ~= "kernel",
    frame_pointers = given.unwind == "fp",
    follow = given.follow ~= false,
    keep = given.keep ~= false or given.timeline,
    timeline = given.timeline,
    wide = given.all or given.cgroup,
    runtime = RUNTIME_MODES[runtime == nil or runtime],
    depth = given.depth,
    buffer = given.buffer,
    rings = given.rings,
    queue = given.stream == false and 0 or given.queue or settings.QUEUE,
    interval_ms = given.stream == false and 250 or 20,
  }
  if given.event or given.hz or given.period or given.wall or not (given.offcpu or given.probes) then
    local event, message, errno = require("prof.counters.events.names").resolve(given.event or "cpu-clock")
    if not event then
      return nil, message, errno
    elseif event.uncore then
      return nil, ("%s counts for a whole package, and cannot be sampled"):format(event.name), ERRNO.EINVAL
    elseif native.blocked and event.unit ~= "nanoseconds" then
      options.misuse("%s: blocked time can only be added to a clock, not to '%s'", where, given.event)
    end
    native.event, native.rate, native.is_frequency = event, settings.rate(where, event, given)
  end
  native.events =
    { native.event and { event = native.event, rate = native.rate, is_frequency = native.is_frequency } }
  if given.backend == "perf" and (native.blocked or native.probes) then
    return nil, "blocked time and probes need the BPF back end", ERRNO.EINVAL
  end
  return native
end

---Something that a session measures. Each sample belongs to one, which its context names.
---@class prof.SessionMeasure
---@field name string
---@field description prof.ProfileOptions of a profile of it
---@field probe string? whose calls it is made of
---@field rate integer? of an event: its period, or with `is_frequency` its samples a second
---@field is_frequency boolean?

---All that a session measures: its event or its blocked time, and then each probe.
---@param native table
---@param probes table[]
---@return prof.SessionMeasure[]
function settings.measures(native, probes)
  local event, list, taken = native.event, {}, {}
  if event or native.blocked then
    local name = native.blocked and (event and "wall-clock" or "off-cpu") or event.name
    local description = { unit = event and event.unit or "nanoseconds", event = name }
    description.period = not (native.blocked or native.is_frequency) and native.rate or nil
    list[1] =
      { name = name, description = description, rate = native.rate, is_frequency = native.is_frequency }
  end
  for _, measure in ipairs(list[1] and list or { { name = "calls" }, { name = "latency" } }) do
    taken[measure.name] = "event"
  end
  for _, probe in ipairs(probes) do
    local name = taken[probe.name] == "event" and "probe:" .. probe.name or probe.name
    local description =
      { unit = probe.returns and "nanoseconds" or "count", event = probe.returns and "latency" or "calls" }
    list[#list + 1] = not taken[name] and { name = name, description = description, probe = probe.name }
      or nil
    taken[name] = taken[name] or "probe"
  end
  return list
end

---The measures of a session's profile, each as those of the session that add up to it. Without an event, the first
---is all the probes that are like the first: calls and their latencies do not add up.
---@param method string
---@param measures prof.SessionMeasure[]
---@param probe string? the only one that is wanted
---@return prof.SessionMeasure[][]
function settings.contents(method, measures, probe)
  local contents, first = {}, measures[1]
  for _, measure in ipairs(measures) do
    if probe and measure.probe == probe then
      return { { measure } }
    elseif contents[1] and first.probe and measure.description.event == first.description.event then
      table.insert(contents[1], measure)
    else
      contents[#contents + 1] = { measure }
    end
  end
  if probe or not first then
    options.misuse("sampler:%s: there is no probe '%s'", method, probe)
  end
  return contents
end

return settings
