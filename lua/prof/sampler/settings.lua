-- A sampler's options: checked, then turned into what the C side takes.

local events = require "prof.sampler.events"
local open = require "prof.sampler.open"
local options = require "prof.util.options"
local symbolizer = require "prof.symbolizer"
local targets = require "prof.util.targets"

local settings = {}

settings.QUEUE = 1 << 18

local ERRNO = require("prof.system").errno
local MAX_DEPTH = 2048
local RUNTIME_MODES = { [false] = 0, [true] = 1, mixed = 1, full = 2, only = 3 }

---The name of each mode, by the number that the C side has for it.
settings.runtime_names = { [0] = "off", "mixed", "full", "only" }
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
---@field self boolean? the calling process, less prof's own threads
---@field children boolean? with `pid` or `self`, also the descendants that are running already
---@field during string[]? beside a target that is no command: one to run, whose end is the recording's
---@field delay number? the seconds that the first `start` waits before it samples, with any command running
---@field follow boolean? false leaves out threads and children that start later
---Any name that counters take, but for `prof.events.times` and uncore events; "cpu-clock" by default. Up to eight make
---as many measures. Beside other kinds,
---@field event string|string[]|nil a clock takes no `period`, and a tracepoint no `hz`.
---@field hz number? samples a second, up to 100,000; 999 by default
---@field period integer? in place of `hz`: one sample in this many events (for clocks, nanoseconds, at least 10,000)
---@field offcpu boolean? sample blocked time
---@field wall boolean? sample CPU time, blocked time and waits for a CPU
---@field wakers boolean? with `offcpu` or `wall`, tell [who ended each wait](values.md#wakers)
---@field coroutines boolean? with `offcpu` or `wall`, also [the waits of coroutines](inspecting.md#waits)
---@field probes (string|prof.Probe)[]? sample the calls of these functions
---@field capture table<string, string>? for tracepoints, [expressions](values.md#expressions) of their fields, by name
---@field by string|string[]|nil the values that are labels too
---@field scopes prof.Scope[]? labels from the target's own calls; at most 4
---@field max_labels integer? the distinct values of each such label between two cuts; 10,000 by default
---@field where prof.Filter|prof.Test|false|nil keep only the samples that pass
---@field policy prof.Policy|false|nil is called on each tick
---@field tick number? the seconds between ticks; 0.25 by default
---@field backend "auto"|"bpf"|"perf"|"ptrace"|nil by default [the best allowed](privileges.md#three-back-ends)
---@field quiet boolean? do not say on standard error that "auto" could not take "bpf"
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
---@field rings integer? of the BPF back end: 1, 2, 4 or 8; by default about one for 16 CPUs
---@field queue integer? how many samples may wait for the script; 262,144 by default
---@field stream boolean? false keeps totals only, which is cheaper, and rules out `samples` and `poll`
---@field keep boolean? false keeps no totals, unless with `timeline`: profiles are empty, and memory is bounded
---@field timeline boolean? keep each sample's time too; past 4,194,304 between two cuts, a profile may have no timeline
---@field task_labels boolean? add `uid` and `cgroup` to the labels

settings.schema = options.merged(targets, settings.changeable, symbolizer.schema, {
  children = "boolean",
  during = targets.command,
  delay = options.range(0.0, 1e9),
  follow = "boolean",
  event = "string|table",
  offcpu = "boolean",
  wall = "boolean",
  wakers = "boolean",
  coroutines = "boolean",
  probes = "table",
  capture = "table",
  by = "string|table",
  scopes = "table",
  max_labels = options.range(1, 1 << 24),
  backend = { "auto", table.unpack(open.BACKENDS) },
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
  elseif given.during and given.command then
    options.misuse("%s: 'during' goes with a target that is no command", where)
  elseif given.children and given.tid then
    options.misuse("%s: 'children' goes with processes, not with threads", where)
  end
  return kinds[1]
end

---Most sessions sample only a clock, and need not load what captures values.
---@param given table
---@param list prof.SampledEvent[]
---@return any
local function may_have_values(given, list)
  return given.probes
    or given.scopes
    or given.capture
    or given.by
    or list[2]
    or list[1] and list[1].event.unit ~= "nanoseconds"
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
    events = {},
    blocked = given.offcpu or given.wall,
    preempted = given.wall,
    wakers = given.wakers,
    coroutines = given.coroutines,
    needs_bpf = given.wakers and "'wakers'",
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
    local list, message, errno = events.resolve(where, given, native.blocked)
    if not list then
      return nil, message, errno
    end
    native.events = list
  end
  if (given.wakers or given.coroutines) and not native.blocked then
    options.misuse("%s: '%s' goes with 'offcpu' or 'wall'", where, given.wakers and "wakers" or "coroutines")
  elseif given.coroutines and native.runtime == 0 then
    options.misuse("%s: 'coroutines' needs the frames of the VM, which 'runtime' turns off", where)
  elseif may_have_values(given, native.events) then
    local values, message, errno = require("prof.sampler.values").new(where, given, native)
    if not values then
      return nil, message, errno
    end
    native.captured = values
  end
  local unfit = given.backend and given.backend ~= "auto" and open.unfit(given.backend, native)
  if unfit then
    return nil, unfit, ERRNO.EINVAL
  end
  return native
end

return settings
