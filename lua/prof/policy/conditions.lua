-- Conditions for triggers and flight recorders: functions of a session and its statistics, as policies are.

local options = require "prof.util.options"
local system = require "prof.system"

local conditions = {}

---Holds while it returns a true value. The bundled ones watch processes that `sampler:add` has added, but no added
---thread or cgroup.
---@alias prof.Condition fun(session: prof.Sampler, stats: prof.Stats): any

local ERRNO = system.errno

-- Over less time than this, in nanoseconds, a rate says little.
local SHORTEST = 10000000

---Running counters of some events for a session's targets.
---@param session prof.Sampler
---@param events string[]
---@return table? counters nil if a target has just gone
local function count(session, events)
  local given = session.given
  local wanted =
    { events = events, follow = given.follow, tid = given.tid, cgroup = given.cgroup, all = given.all }
  if not (given.tid or given.cgroup or given.all) then
    -- Counters follow only the children that start after they are opened.
    wanted.pid, wanted.children = session.pids, given.children or given.command and given.follow ~= false
  end
  local counters, message, errno = require("prof").counters(wanted)
  if counters then
    counters, message, errno = counters:start()
  end
  if not counters and errno ~= ERRNO.ESRCH then
    error(("cannot watch %s: %s"):format(events[1], message), 0)
  end
  return counters
end

---@param events_of fun(session: prof.Sampler): string[] one or two, whose counts are added
---@param per_second number
---@return prof.Condition
local function rate_above(events_of, per_second)
  local watches = setmetatable({}, { __mode = "k" })
  return function(session)
    local watch, now = watches[session], system.now()
    if watch and watch.targets ~= #session.pids then
      watch.counters:close()
      watch = nil
    end
    if not watch then
      local counters = count(session, events_of(session))
      watches[session] = counters
        and { counters = counters, targets = #session.pids, time = system.now(), value = 0, holds = false }
      return false
    elseif now - watch.time >= SHORTEST then
      local first, second = watch.counters:values()
      local value = first and first + (second or 0) or watch.value
      watch.holds = (value - watch.value) * 1e9 / (now - watch.time) > per_second
      watch.time, watch.value = now, value
    end
    return watch.holds
  end
end

---Holds while the session's targets cause more than so many events a second. It works while sampling is paused.
---@param event string any that prof.counters takes
---@param per_second number
---@return prof.Condition
function conditions.counter_above(event, per_second)
  options.argument("prof.policy.counter_above", "event", event, "string")
  options.argument("prof.policy.counter_above", "per_second", per_second, options.range(0.0, 1e18))
  return rate_above(function()
    return { event }
  end, per_second)
end

---Holds while the session's targets use more than this share of one CPU. It works while sampling is paused.
---@param share number 1 is a whole CPU
---@return prof.Condition
function conditions.cpu_above(share)
  options.argument("prof.policy.cpu_above", "share", share, options.range(0.0, 1e4))
  return rate_above(function(session)
    -- The clock of a whole CPU runs while it is idle too.
    return session.given.all and { "user_time", "system_time" } or { "task-clock" }
  end, share * 1e9)
end

return conditions
