-- Puts events into the kernel's groups, and opens each group wherever the target is.

local Target = require "prof.counters.target"
local core = require "prof.core"
local events = require "prof.counters.events.names"
local pmu = require "prof.counters.events.pmu"
local system = require "prof.system"

local ERRNO = system.errno
local SOFTWARE, TRACEPOINT, BREAKPOINT = 1, 2, 5
local ARM_USER_ACCESS = 2 -- the "rdpmc" term of arm64's PMUs, in config1

---@class prof.CounterRequest
---@field name string
---@field optional boolean?
---@field group any the same for events that must count together

---@class prof.CounterEvent: prof.Event
---@field slot integer
---@field request prof.CounterRequest
---@field opened boolean?

---@class prof.CounterOpening
---@field set any
---@field target prof.CounterTarget
---@field settings table
---@field layout prof.CounterLayout
local Opening = {}
Opening.__index = Opening

---@param event prof.Event
---@return boolean
local function never_waits(event)
  return event.type == SOFTWARE or event.type == TRACEPOINT or event.type == BREAKPOINT
end

---Whether the events get counters all at once. A group that is too large can open, and then never run.
---@param group prof.CounterEvent[]
---@return boolean
local function fits(group)
  local trial <close>, copies = core.counter_set(), {}
  for index, event in ipairs(group) do
    copies[index] = setmetatable(
      { slot = 1, exclude_kernel = true, exclude_user = false },
      { __index = event }
    )
  end
  if not (trial:add(copies, { tid = 0 }) and trial:enable(true)) then
    return false
  end
  return select(2, trial:readers({}, 1))() ~= nil
end

---Events can share a group only if this is the same for them.
---@param event prof.Event
---@param asked boolean the user wants the group, so software events may join hardware ones
---@return string
local function unit_of(event, asked)
  if event.uncore or event.core and event.pmu and #pmu.cores() > 1 then
    return event.pmu
  end
  return asked and "" or event.core and "core" or event.pmu or ""
end

---Groups that were asked for stay whole on each PMU. Of the rest, software events make one group, and hardware
---events another if they fit; else each takes its turn alone.
---@param list prof.CounterEvent[]
---@return prof.CounterEvent[][]
local function grouped(list)
  local buckets, by_key, groups, asked_of = {}, {}, {}, {}
  for _, event in ipairs(list) do
    local asked = event.request.group
    local key = tostring(asked) .. " " .. unit_of(event, asked ~= nil)
    if not by_key[key] then
      by_key[key] = {}
      buckets[#buckets + 1], asked_of[by_key[key]] = by_key[key], asked
    end
    table.insert(by_key[key], event)
  end
  for _, bucket in ipairs(buckets) do
    if asked_of[bucket] or #bucket == 1 or never_waits(bucket[1]) or bucket[1].core and fits(bucket) then
      groups[#groups + 1] = bucket
    else
      for _, event in ipairs(bucket) do
        groups[#groups + 1] = { event }
      end
    end
  end
  return groups
end

---@param cpus integer[]
---@param wanted integer[]
---@return integer[]
local function among(cpus, wanted)
  local kept, is_wanted = {}, {}
  for _, cpu in ipairs(wanted) do
    is_wanted[cpu] = true
  end
  for _, cpu in ipairs(cpus) do
    kept[#kept + 1] = is_wanted[cpu] and cpu or nil
  end
  return kept
end

---@param group prof.CounterEvent[]
---@return table[] places
function Opening:places(group)
  local target, first, places = self.target, group[1], {}
  local tasks = not first.uncore and target.tasks
  local cpus = { -1 }
  if not tasks or self.settings.per_cpu then
    cpus = first.cpus or Target.online_cpus()
  end
  if self.settings.cpus and not first.uncore then
    cpus = among(cpus, self.settings.cpus)
  end
  local map = tasks
    and target.kind == "thread"
    and not target.follow
    and cpus[1] == -1
    and self.settings.fast ~= false
  for _, event in ipairs(group) do
    -- Intel's top-down events share one register, which only the kernel can take apart.
    map = map and event.core and not event.name:find "topdown" and not event.name:find "slots"
  end
  for _, task in ipairs(tasks or { {} }) do
    for _, cpu in ipairs(cpus) do
      places[#places + 1] = {
        tid = task.tid,
        cpu = cpu,
        cgroup = not first.uncore and target.cgroup or nil,
        follow = tasks and target.follow,
        on_exec = tasks and target.child ~= nil,
        map = map,
        task = task,
      }
    end
  end
  if map and system.identity().machine == "aarch64" then
    for _, event in ipairs(group) do
      event.config1 = event.config1 | ARM_USER_ACCESS
    end
  end
  return places
end

---@param event prof.CounterEvent
---@param place table
---@param words string the system's own
---@param errno integer
---@param position integer in its group
---@return string
local function explain(event, place, words, errno, position)
  if errno == ERRNO.EACCES or errno == ERRNO.EPERM then
    local level = system.read "/proc/sys/kernel/perf_event_paranoid" or "unknown"
    local needed = not place.tid and 0 or event.exclude_kernel and 2 or 1
    local other = (tonumber(level) or 9) <= needed
    return other and "not allowed for this target; run as root, or with CAP_PERFMON and CAP_SYS_PTRACE"
      or ("needs root, CAP_PERFMON or kernel.perf_event_paranoid <= %d (it is %s)"):format(needed, level)
  elseif errno == ERRNO.EMFILE or errno == ERRNO.ENFILE then
    return "out of file descriptors, of which each event takes one a thread or CPU; raise `ulimit -n`"
  elseif errno == ERRNO.ENOSPC and event.type == BREAKPOINT then
    return "the processor's breakpoint registers are all taken"
  elseif event.core and #pmu.cores() == 0 then
    return "this machine has no hardware counters, as is usual in a virtual one"
  elseif errno == ERRNO.EINVAL and position == 1 and event.name:find "topdown" then
    return "it counts only in a group that slots leads, as in {slots," .. event.name .. "}"
  elseif position > 1 and (errno == ERRNO.EINVAL or errno == ERRNO.ENOSPC) and not never_waits(event) then
    return "the PMU refuses it, or has no room for it in this group"
  elseif errno == ERRNO.ENOENT and place.cgroup and never_waits(event) then
    return "the cgroup lacks the perf_event controller; enable any one in the root's cgroup.subtree_control"
  elseif errno == ERRNO.EBUSY then
    return "another program has the PMU to itself"
  elseif errno == ERRNO.EINVAL and (event.exclude_kernel or event.exclude_user) and event.pmu then
    return "the PMU refuses it; not every PMU can tell user from kernel"
  end
  return errno == ERRNO.ENOENT and "this machine cannot count it" or words
end

---@param request prof.CounterRequest
---@param reason string
---@param errno integer
function Opening:skip(request, reason, errno)
  local about = self.layout.about[request.name]
  about.status, about.note =
    (errno == ERRNO.EACCES or errno == ERRNO.EPERM) and "not permitted" or "not supported", reason
end

---@param group prof.CounterEvent[]
---@param place table
function Opening:record(group, place)
  local sources, task = {}, place.task
  local thread, cpu = task.own or task.tid, place.cpu >= 0 and place.cpu or nil
  for index, event in ipairs(group) do
    local id = ("%s %s %s"):format(thread, cpu, event.pmu)
    local where = { thread = thread, process = task.pid, comm = task.comm, cpu = cpu, pmu = event.pmu }
    sources[index] = { event = event.name, id = id, pool = thread and tostring(thread) or id, where = where }
    event.opened = true
  end
  table.insert(self.layout.groups, sources)
end

---Opens a group in one place, less the events that may be left out.
---@param group prof.CounterEvent[]
---@param place table
---@return true? ok, string? message, integer? errno
function Opening:open_at(group, place)
  local raised_limit, denial = false, {}
  while group[1] do
    local ok, words, errno, position = self.set:add(group, place)
    if ok then
      self:record(group, place)
    end
    if ok or errno == ERRNO.ESRCH then -- a thread may exit at any time
      break
    end
    local event, denied = group[position], errno == ERRNO.EACCES or errno == ERRNO.EPERM
    local about = self.layout.about[event.name]
    local unasked = not (event.exclude_kernel or event.exclude_user or event.in_kernel or event.opened)
    if errno == ERRNO.EMFILE and not raised_limit then
      raised_limit = true
      core.raise_file_limit()
    elseif denied and unasked and place.tid then
      denial[event] = explain(event, place, words, errno, position)
      event.exclude_kernel, event.exclude_hv = true, true
      -- The clocks run in the kernel all the same.
      about.note = event.unit ~= "nanoseconds" and "user space only, for lack of privileges" or nil
    else
      local reason = explain(event, place, words, errno, position)
      if denial[event] and errno == ERRNO.EINVAL then
        reason, errno = denial[event], ERRNO.EACCES
      end
      if
        not event.request.optional
        or event.opened
        or errno == ERRNO.EMFILE
        or errno == ERRNO.ENFILE
        or errno == ERRNO.ENOMEM
      then
        return nil, ("cannot count %s: %s"):format(event.name, reason), errno
      end
      self:skip(event.request, reason, errno)
      table.remove(group, position)
    end
  end
  return true
end

---Why there are no perf events at all here; nil if there are.
---@return string? reason, integer? errno
local function why_none()
  local trial <close> = core.counter_set()
  local dummy = { type = SOFTWARE, config = 1, slot = 1, exclude_kernel = true, exclude_hv = true }
  local _, _, errno = trial:add({ dummy }, { tid = 0 })
  local level = tonumber((system.read "/proc/sys/kernel/perf_event_paranoid"))
  if errno == ERRNO.EACCES and level and level > 2 then
    return ("needs root, CAP_SYS_ADMIN or kernel.perf_event_paranoid <= 2 (it is %d)"):format(level), errno
  elseif errno == ERRNO.EACCES or errno == ERRNO.EPERM or errno == ERRNO.ENOSYS then
    return level and "needs perf events: a container's seccomp profile must allow perf_event_open"
      or "needs perf events, which this kernel lacks",
      ERRNO.EPERM
  end
end

---Has the kernel's accounts stand in for `set`.
---@param list prof.CounterEvent[]
---@param reason string why there are no perf events
---@param errno integer
---@return any? set, string? message, integer? errno
function Opening:use_accounts(list, reason, errno)
  if self.settings.per_cpu or self.settings.cpus then
    return nil, "cannot count by CPU: that " .. reason, errno
  end
  local accounts = require("prof.counters.accounts").new(self.target, self.layout)
  for _, event in ipairs(list) do
    if not accounts:take(event.request.name, event) then
      if not event.request.optional then
        return nil, ("cannot count %s: %s"):format(event.name, reason), errno
      end
      self:skip(event.request, reason, errno)
    end
  end
  return accounts
end

---Opens the requests in `set`, and describes them in `layout`. A slot is the index in layout.names.
---@param requests table<integer, prof.CounterRequest> by slot
---@param opening { set: any, target: prof.CounterTarget, settings: table, layout: prof.CounterLayout }
---@return any? set that one, or what stands in for it
---@return string? message, integer? errno
return function(requests, opening)
  local self = setmetatable(opening, Opening) --[[@as prof.CounterOpening]]
  local list, layout = {}, opening.layout
  for slot, name in ipairs(layout.names) do
    local request = requests[slot]
    if request then
      local event, message, errno = events.resolve(name)
      layout.about[name] = { unit = event and event.unit or "count", scale = event and event.scale or 1 }
      if event then
        local about = layout.about[name]
        about.exact = never_waits(event) and not request.group
        about.machine_wide = event.uncore
        about.has_idle = event.unit == "nanoseconds" and self.target.kind == "all"
        about.note = event.uncore and self.target.kind ~= "all" and "for the whole machine"
          or event.whole_core and not Target.has_whole_cores(self.settings) and "with the core's other thread"
          or about.has_idle and "idle time too"
          or nil
        for _, instance in ipairs(event.instances or { event }) do
          list[#list + 1] = setmetatable({ slot = slot, request = request }, { __index = instance })
        end
      elseif request.optional then
        self:skip(request, tostring(message):match ": (.*)", errno or ERRNO.ENOENT)
      else
        return nil, message, errno
      end
    end
  end
  local reason, denial = why_none()
  if reason and denial then
    return self:use_accounts(list, reason, denial)
  end
  for _, group in ipairs(grouped(list)) do
    for _, place in ipairs(self:places(group)) do
      local ok, message, errno = self:open_at(group, place)
      if not ok then
        return nil, message, errno
      end
    end
  end
  for _, event in ipairs(list) do
    if not event.opened and not layout.about[event.name].status and not event.cpus then
      return nil, "the target exited before it could be counted", ERRNO.ESRCH
    end
  end
  return self.set
end
