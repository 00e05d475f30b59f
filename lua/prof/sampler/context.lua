-- What a session knows about a sample beyond its stack: its labels, and who the task is.

local cgroup = require "prof.util.cgroup"
local core = require "prof.core"
local events = require "prof.sampler.events"
local system = require "prof.system"

local BLOCKED, FIRST_PROBE = 1, 2
local MEASURE = {} -- a key of the fields that no script sees
local OWN_LABELS = { pid = true, tid = true, comm = true, status = true }
local FIELDS = {}
for name in
  ("time weight duration whole cpu sequence gap mode uid cgroup probe args result values stack labels"):gmatch "%S+"
do
  FIELDS[name] = true
end

---@class prof.Context
---@field labels prof.Labels
---@field fields table what samples have: the labels, mode, uid and cgroup
---@field measure string the name of the one that it belongs to
---@field event string? the same, for one of several events
---@field lasts boolean the sample is a wait or a timed call, whose weight is its duration
---@field waker prof.WakerFrames?
---@field by_hook boolean the sample was taken by a BPF program that the kernel stack shows

---@class prof.Contexts
---@field probes table
---@field measures fun(): prof.SessionMeasure[] as of now, since probes can be found late
---@field scopes table<integer, prof.Labels> the script's own labels, by number
---@field task_labels boolean?
---@field events prof.SampledEvent[]
---@field is_bpf boolean
---@field has_states boolean?
---@field has_coroutines boolean?
---@field has_wakers boolean?
---@field kernel_stacks boolean
---@field captures prof.Captures?
---@field private labels table<string, prof.Labels> by content
---@field private measure_names table<string|false, string> by probe
---@field private cgroups table<integer, string|false>
local Contexts = {}
Contexts.__index = Contexts

---A string that is the same for equal labels.
---@param labels prof.Labels
---@return string
function Contexts.key(labels)
  local parts = {}
  for name, value in pairs(labels) do
    parts[#parts + 1] = ("%q=%q"):format(name, value)
  end
  table.sort(parts)
  return table.concat(parts, ", ")
end

---@param fields table the public ones but `scopes`
---@return prof.Contexts
function Contexts.new(fields)
  local self = setmetatable(fields --[[@as prof.Contexts]], Contexts)
  self.scopes, self.measure_names = {}, {}
  self:forget()
  return self
end

function Contexts:forget()
  self.labels, self.cgroups = {}, {}
end

---The perf back end's samples say neither; then the process is asked, if it is still there.
---@private
---@param raw table
---@param name any
---@return string|integer|nil
function Contexts:task_field(raw, name)
  if name == "uid" then
    return raw.uid
      or tonumber((system.read(("/proc/%d/status"):format(raw.pid)) or ""):match "\nUid:%s*(%d+)")
  elseif name == "cgroup" and not raw.cgroup_id then
    return cgroup.of_process(raw.pid)
  elseif name == "cgroup" then
    if self.cgroups[raw.cgroup_id] == nil then
      self.cgroups[raw.cgroup_id] = cgroup.path(raw.cgroup_id, raw.pid) or false
    end
    return self.cgroups[raw.cgroup_id] or nil
  end
end

---Whether the session gives samples a label of that name.
---@private
---@param name string
---@return boolean?
function Contexts:owns(name)
  return OWN_LABELS[name]
    or core.runtime_labels[name] == "instance" -- a script may well have its own `trace`
    or name == "state" and self.has_states
    or name == "coroutine" and self.has_coroutines
    or name == "event" and (self.events[2] or self.captures and self.captures.tracepoints[1]) ~= nil
    or name == "probe" and self.probes[1] and not self.probes[1].wanted.scope
    or (name == "waker" or name == "waker_pid" or name == "waker_tid") and self.has_wakers
    or (name == "uid" or name == "cgroup") and self.task_labels
end

---@private
---@param source string|integer a probe's name, or an event's number
---@return string
function Contexts:measure_of(source)
  for at, measure in ipairs(not self.measure_names[source] and self.measures() or {}) do
    self.measure_names[measure.probe or at] = measure.name
  end
  return self.measure_names[source]
end

---Whether a sample's weight is of the first event, or of blocked time.
---@param fields table
---@return boolean
function Contexts:is_first(fields)
  return not fields.probe and not (self.events[2] and fields[MEASURE] ~= self:measure_of(1))
end

---@param raw table as the totals give it
---@param waker prof.WakerFrames?
---@return prof.Context
function Contexts:describe(raw, waker)
  local probe = raw.source >= FIRST_PROBE and self.probes[raw.source - FIRST_PROBE + 1].name or nil
  local labels =
    { pid = raw.pid, tid = raw.tid, comm = raw.comm, status = raw.status, state = raw.state, probe = probe }
  for name in pairs(core.runtime_labels) do
    labels[name] = raw[name]
  end
  if raw.state == "suspended" then
    labels.coroutine, labels.tid, labels.vm_state = true, nil, nil
  end
  if self.task_labels then
    labels.uid, labels.cgroup = self:task_field(raw, "uid"), self:task_field(raw, "cgroup")
  end
  for _, scope in ipairs(raw.scopes) do
    for name, value in pairs(self.scopes[scope] or {}) do
      labels[self:owns(name) and "user." .. name or name] = value
    end
  end
  for number, value in pairs(raw.values or {}) do
    local name = self.captures.names[number]
    if name then
      labels[self:owns(name) and "user." .. name or name] = value
    else
      labels.event = self.captures.tracepoints[value]
    end
  end
  if waker then
    labels.waker, labels.waker_pid, labels.waker_tid = waker.sample.comm, waker.sample.pid, waker.sample.tid
  end
  local key = Contexts.key(labels)
  self.labels[key] = self.labels[key] or labels
  local fields, measure = { labels = self.labels[key], mode = raw.mode }, self:measure_of(probe or raw.event)
  for name, value in pairs(labels) do
    if not FIELDS[name] or self:owns(name) then
      fields[name] = value
    end
  end
  local event = self.events[2] and not probe and measure or nil
  local member = raw.values and raw.values[0] and labels.event
  fields.event, fields.waker = member or event or fields.event, waker and waker.sample or fields.waker
  setmetatable(fields, {
    __index = function(_, name)
      if name == MEASURE then
        return measure
      end
      rawset(fields, name, (self:task_field(raw, name)))
      return rawget(fields, name)
    end,
  })
  return {
    labels = fields.labels,
    fields = fields,
    measure = measure,
    event = event,
    waker = waker,
    lasts = raw.source == BLOCKED or probe and self.probes[raw.source - FIRST_PROBE + 1].returns or false,
    by_hook = raw.source == BLOCKED
      or probe and self.probes[raw.source - FIRST_PROBE + 1].kernel ~= nil
      or not probe and self.is_bpf and events.is_tracepoint(self.events[raw.event].event),
  }
end

return Contexts
