-- What is counted: the tasks or CPUs behind the target options, and the CPU time that the kernel books to them.

local core = require "prof.core"
local family = require "prof.util.family"
local options = require "prof.util.options"
local pmu = require "prof.counters.events.pmu"
local system = require "prof.system"
local targets = require "prof.util.targets"

local ERRNO = system.errno
local NS_PER_TICK = 10000000 -- of the times in /proc, on every architecture that prof runs on

---@class prof.CounterTarget
---@field kind "thread"|"self"|"pid"|"tid"|"command"|"cgroup"|"all"
---@field tasks { tid: integer, pid: integer?, comm: string? }[]? none where CPUs are counted
---@field watched table<string, integer[]> each /proc folder, and the user and kernel time last seen there
---@field cgroup string?
---@field child any
---@field follow boolean
local Target = {}
Target.__index = Target

---@return integer[]
function Target.online_cpus()
  return pmu.numbers(system.read "/sys/devices/system/cpu/online" or "0")
end

---Whether each count is of all the hardware threads of its cores.
---@param settings table
---@return boolean
function Target.has_whole_cores(settings)
  return settings.all and not settings.cpus and not settings.per_cpu or false
end

---@param ids integer|integer[]
---@return prof.CounterTarget? self, string? message, integer? errno
function Target:add_tasks(ids)
  local seen = {}
  for _, number in ipairs(type(ids) == "table" and ids or { ids }) do
    local id = ("%d"):format(number)
    local pid = (system.read("/proc/" .. id .. "/status") or ""):match "\nTgid:%s*(%d+)"
    if not pid then
      return nil, ("there is no %s %s"):format(self.kind == "tid" and "thread" or "process", id), ERRNO.ESRCH
    end
    local threads = "/proc/" .. pid .. "/task/"
    self.watched[self.kind == "tid" and threads .. id or "/proc/" .. pid] = { 0, 0 }
    for _, tid in ipairs(self.kind == "tid" and { id } or system.list(threads) or {}) do
      if not seen[tid] then
        seen[tid] = true
        table.insert(
          self.tasks,
          { tid = tonumber(tid), pid = tonumber(pid), comm = system.read(threads .. tid .. "/comm") }
        )
      end
    end
  end
  return self
end

---@param settings table
---@return prof.CounterTarget? target, string? message, integer? errno
function Target.new(settings)
  local kinds = options.chosen(settings, targets)
  if kinds[2] then
    options.misuse "prof.counters: give at most one target: command, pid, tid, cgroup, all or self"
  end
  local kind = kinds[1] or "thread"
  local follow = settings.follow or settings.follow == nil and kind ~= "thread"
  local self = setmetatable({ kind = kind, watched = {}, follow = follow }, Target)
  local me = system.identity()
  if kind == "thread" then
    self.tasks = { { tid = 0, pid = me.pid, own = me.tid } }
  elseif kind == "command" then
    local child, message, errno = core.spawn(settings.command)
    if not child then
      return nil, message, errno
    end
    self.child, self.tasks = child, { { tid = child:pid(), pid = child:pid() } }
    self.watched["/proc/" .. child:pid()] = { 0, 0 }
  elseif kind == "cgroup" then
    local folder, message, errno = require("prof.util.cgroup").folder(settings.cgroup)
    self.cgroup = folder
    return folder and self, message, errno
  elseif kind ~= "all" then
    self.tasks = {}
    local ids = settings.pid or settings.tid or me.pid
    local ok, message, errno = self:add_tasks(ids)
    for _, pid in ipairs(ok and settings.children and not settings.tid and family.descendants(ids) or {}) do
      self:add_tasks(pid) -- which fails only if it has gone
    end
    return ok, message, errno
  end
  return self
end

---@param folder string
---@return string[] fields of its stat file, numbered as in proc(5) less two; none if it is gone
local function stat_fields(folder)
  local fields = {}
  for field in ((system.read(folder .. "/stat") or ""):match "^.*%) (.*)" or ""):gmatch "%S+" do
    fields[#fields + 1] = field
  end
  return fields
end

---Nanoseconds in user and in kernel mode, from some fixed start.
---@return integer user, integer kernel
function Target:cpu_time()
  if self.kind == "thread" or self.kind == "self" then
    local own = core.usage(self.kind == "thread" and "thread" or "process")
    local children = self.follow and core.usage "children" or { user = 0, kernel = 0 }
    return own.user + children.user, own.kernel + children.kernel
  elseif self.kind == "cgroup" then
    local used = system.read(self.cgroup .. "/cpu.stat") or ""
    local user, kernel = used:match "user_usec (%d+).*system_usec (%d+)"
    return (user or 0) * 1000, (kernel or 0) * 1000
  elseif self.kind == "all" then
    local ticks = system.read "/proc/stat" or ""
    local user, nice, kernel, irq, softirq = ticks:match "^cpu +(%d+) (%d+) (%d+) %d+ %d+ (%d+) (%d+)"
    return (user + nice) * NS_PER_TICK, (kernel + irq + softirq) * NS_PER_TICK
  elseif self.child and self.child:wait(false) then
    local _, user, kernel = self.child:wait(false)
    return user, kernel
  end
  local sums = { 0, 0 }
  for folder, last in pairs(self.watched) do
    local fields = stat_fields(folder)
    for mode = 1, 2 do
      if fields[1] then
        local children = self.follow and self.kind ~= "tid" and fields[13 + mode] or 0
        last[mode] = (fields[11 + mode] + children) * NS_PER_TICK
      end
      sums[mode] = sums[mode] + last[mode]
    end
  end
  return sums[1], sums[2]
end

---Whether a command, or all the named processes or threads, have exited.
---@return boolean
function Target:gone()
  if self.child then
    return self.child:wait(false) ~= nil
  end
  for folder in pairs(self.watched) do
    local fields = stat_fields(folder)
    -- A main thread that has exited is a zombie for as long as the other threads run.
    if fields[1] and (fields[1] ~= "Z" or self.kind ~= "tid" and fields[18] ~= "1") then
      return false
    end
  end
  return next(self.watched) ~= nil
end

function Target:close()
  local _ <close> = self.child
end

return Target
