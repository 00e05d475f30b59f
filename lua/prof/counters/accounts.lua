-- Counts from the kernel's accounts, for where there are no perf events. It stands in for a core.counter_set.

local core = require "prof.core"
local family = require "prof.util.family"
local reading = require "prof.counters.reading"
local system = require "prof.system"

local SOFTWARE, NS_PER_TICK = 1, 10000000
local FIELDS = { "cpu", "minor", "major", "switches" }
-- What each software event is the sum of, by its config.
local SUMS =
  { [0] = { "cpu" }, { "cpu" }, { "minor", "major" }, { "switches" }, nil, { "minor" }, { "major" } }
local REST = 0

---@class prof.Account
---@field cpu integer
---@field minor integer
---@field major integer
---@field switches integer

---@class prof.Accounts
---@field private target prof.CounterTarget
---@field private layout prof.CounterLayout
---@field private sums table<string, string[]> by event
---@field private threads table<integer, prof.Account> as last seen
---@field private whole prof.Account the most that it has been
---@field private strangers table<integer, true> descendants that were running already, and are not asked for
---@field private counts table<integer, prof.Account> by task, or REST: as last stopped, less the accounts when running
---@field private is_running boolean?
local Accounts = {}
Accounts.__index = Accounts

---@param into prof.Account?
---@param other prof.Account?
---@param sign integer?
---@return prof.Account into
local function add(into, other, sign)
  into = into or { cpu = 0, minor = 0, major = 0, switches = 0 }
  for _, field in ipairs(FIELDS) do
    into[field] = into[field] + (sign or 1) * (other and other[field] or 0)
  end
  return into
end

---@param path string
---@param pattern string
---@return integer 0 if it is not there
local function number_in(path, pattern)
  return math.tointeger(tonumber((system.read(path) or ""):match(pattern) or 0)) or 0
end

---@param folder string of a process or a thread
---@return prof.Account? own, prof.Account? children those that it has waited for
local function read_stat(folder)
  local stat = (system.read(folder .. "/stat") or ""):match "^.*%) (.*)" or ""
  local minor, their_minor, major, their_major, user, kernel, their_user, their_kernel =
    stat:match(("%S+ "):rep(7) .. ("(%d+) "):rep(8))
  if minor then
    local function account(ticks, small, large)
      return { cpu = ticks * NS_PER_TICK, minor = small + 0, major = large + 0, switches = 0 }
    end
    return account(user + kernel, minor, major), account(their_user + their_kernel, their_minor, their_major)
  end
end

---@param pid integer
---@param tid integer|string
---@return prof.Account?
local function read_thread(pid, tid)
  local folder = ("/proc/%d/task/%s"):format(pid, tid)
  local account = read_stat(folder)
  local voluntary, forced = (system.read(folder .. "/status") or ""):match "_switches:%s*(%d+)\n%S+%s*(%d+)"
  if account and voluntary then
    account.cpu = math.max(account.cpu, number_in(folder .. "/schedstat", "%d+"))
    account.switches = voluntary + forced
    return account
  end
end

---@param usage table as core.usage gives it
---@param cpu integer?
---@return prof.Account
local function of_usage(usage, cpu)
  local switches = usage.voluntary_switches + usage.involuntary_switches
  cpu = cpu or usage.user + usage.kernel
  return { cpu = cpu, minor = usage.minor_faults, major = usage.major_faults, switches = switches }
end

---@param target prof.CounterTarget
---@return prof.Account
local function read_wide(target)
  local path = target.cgroup and target.cgroup .. "/memory.stat" or "/proc/vmstat"
  local major, user, kernel = number_in(path, "\npgmajfault (%d+)"), target:cpu_time()
  local switches = number_in("/proc/stat", "\nctxt (%d+)")
  return {
    cpu = user + kernel,
    minor = number_in(path, "\npgfault (%d+)") - major,
    major = major,
    switches = switches,
  }
end

---@private
---@return integer[]
function Accounts:processes()
  local target, pids, seen = self.target, {}, {}
  for _, task in ipairs(target.kind ~= "tid" and target.follow and target.tasks or {}) do
    pids[#pids + 1], seen[task.pid] = not seen[task.pid] and task.pid or nil, true
  end
  for _, pid in ipairs(pids[1] and family.descendants(pids) or {}) do
    pids[#pids + 1] = not self.strangers[pid] and pid or nil
  end
  return pids
end

---A process's account has the threads and children that are gone, but in coarse steps, and no switches.
---@private
---@return prof.Account
function Accounts:read_tasks()
  local by_threads, by_processes = add(), add()
  for _, task in ipairs(self.target.tasks) do
    self.threads[task.tid] = read_thread(task.pid or 0, task.tid) or self.threads[task.tid]
  end
  for _, pid in ipairs(self:processes()) do
    for _, tid in ipairs(system.list(("/proc/%d/task"):format(pid)) or {}) do
      self.threads[tid + 0] = read_thread(pid, tid) or self.threads[tid + 0]
    end
    local own, children = read_stat("/proc/" .. pid)
    add(add(by_processes, own), children)
  end
  for _, account in pairs(self.threads) do
    add(by_threads, account)
  end
  local used = self.target.child and self.target.child:usage()
  for _, account in ipairs { by_threads, by_processes, used and of_usage(used) or nil } do
    for _, field in ipairs(FIELDS) do
      self.whole[field] = math.max(self.whole[field], account[field])
    end
  end
  return self.whole
end

---The accounts as they stand, by task. What has exited since the last call may be missing.
---@return table<integer, prof.Account>
function Accounts:poll()
  local target = self.target
  if target.kind == "thread" or target.kind == "self" then
    local who = target.kind == "self" and "process" or "thread"
    return {
      [REST] = add(
        of_usage(core.usage(who), core.now(who)),
        target.follow and of_usage(core.usage "children") or nil
      ),
    }
  elseif not target.tasks then
    return { [REST] = read_wide(target) }
  end
  local all = { [REST] = add(nil, self:read_tasks()) }
  for at, task in ipairs(target.child and {} or target.tasks) do
    all[at] = add(nil, self.threads[task.tid])
    add(all[REST], all[at], -1)
  end
  return all
end

---@private
---@param counts table<integer, prof.Account>
---@param sign integer
---@return table<integer, prof.Account> counts
function Accounts:add_present(counts, sign)
  for at, account in pairs(self:poll()) do
    counts[at] = add(counts[at], account, sign)
  end
  return counts
end

---@param enabled boolean
---@return true
function Accounts:enable(enabled)
  self:add_present(self.counts, enabled and -1 or 1)
  self.is_running = enabled
  return true
end

---@return true
function Accounts:reset()
  self.counts = self.is_running and self:add_present({}, -1) or {}
  return true
end

---@private
---@return table<string, prof.CounterPart[]>
function Accounts:parts()
  assert(self.counts, "prof.counters: the counters are closed")
  local counts, parts = self.is_running and self:add_present({}, 1) or {}, {}
  for at, account in pairs(self.counts) do
    counts[at] = add(counts[at], account)
  end
  for name, fields in pairs(self.sums) do
    parts[name] = {}
    for at, account in pairs(counts) do
      local task = at ~= REST and self.target.tasks[at] or {}
      local where = { thread = task.tid, process = task.pid, comm = task.comm }
      local source = { event = name, id = tostring(at), pool = tostring(at), where = where }
      local count = math.max(account[fields[1]] + (account[fields[2]] or 0), 0)
      table.insert(parts[name], { source = source, count = count, enabled = 0, running = 0 })
    end
  end
  return parts
end

---@param meta table of the readings
---@return function snapshot
---@return function values
function Accounts:readers(meta)
  local function snapshot()
    return reading.new(meta, self:parts())
  end
  return snapshot,
    function()
      local parts, values = self:parts(), {}
      for slot, name in ipairs(self.layout.names) do
        for _, part in ipairs(parts[name] or {}) do
          values[slot] = (values[slot] or 0) + part.count
        end
        values[slot] = values[slot] or parts[name] and 0
      end
      return table.unpack(values, 1, #self.layout.names)
    end
end

---@return nil
function Accounts.page() end

function Accounts:close()
  self.counts = nil
end

---Takes an event on, if the kernel keeps an account of it for the target.
---@param name string
---@param event prof.Event
---@return boolean
function Accounts:take(name, event)
  local fields = event.type == SOFTWARE and not event.exclude_user and SUMS[event.config]
  local folder = self.target.cgroup
  if
    not fields
    or folder
      and fields[1] ~= "cpu"
      and (fields[1] == "switches" or not system.read(folder .. "/memory.stat"))
  then
    return false
  end
  local about = self.layout.about[name]
  self.sums[name], about.exact, about.has_idle = fields, true, nil
  about.note = "from the kernel's accounts"
    .. (event.exclude_kernel and ", of both modes" or "")
    .. (self.target.child and not self.target.follow and ", with the children that it waited for" or "")
  return true
end

---@param target prof.CounterTarget
---@param layout prof.CounterLayout
---@return prof.Accounts
function Accounts.new(target, layout)
  local self =
    { target = target, layout = layout, sums = {}, threads = {}, counts = {}, strangers = {}, whole = add() }
  setmetatable(self, Accounts)
  local running = target.kind == "pid" and self:processes() or {}
  for _, pid in ipairs(running) do
    self.strangers[pid] = true
  end
  return self
end

return Accounts
