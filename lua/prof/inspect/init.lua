-- What prof.dump and prof.heap share: one look at each of some running processes.

local options = require "prof.util.options"
local sampler = require "prof.sampler"
local settings = require "prof.sampler.settings"
local system = require "prof.system"

local inspect = {}

---@type table<string, prof.Expected>
inspect.schema = { pid = settings.targets.pid, children = "boolean" }

---What a look at one process has found.
---@class prof.Inspection
---@field [integer] table each of its heaps
---@field pid integer
---@field comm string
---@field vms integer
---@field problem string? with a VM that it has
---@field stops integer
---@field stopped_time integer
---@field cut_short integer
---@field has_changed boolean
---@field is_midway boolean

---What a dump's or a heap's statistics have besides.
---@class prof.SnapshotStats
---@field stops integer times that threads were stopped; one that sleeps throughout is not
---@field stopped_time integer nanoseconds, in all
---@field cut_short integer as in Stats
---@field heaps integer how many were walked: a process has one for each state that it has made
---@field heap_bytes integer? what the VMs themselves count, as `collectgarbage "count"` does
---@field garbage_bytes integer?
---@field faults integer references that led to no sound object
---@field has_changed boolean? a thread that could not be stopped ran meanwhile
---@field is_midway boolean? a thread could only be stopped where it may have been changing an object
---@field is_cut boolean? a walk was given up
---@field problem string? why a VM could not be read

---@param all prof.Inspection[]
---@param stats table
---@return table stats with the fields of a SnapshotStats
function inspect.add_stats(all, stats)
  stats.stops, stats.stopped_time, stats.cut_short, stats.heaps, stats.faults = 0, 0, 0, 0, 0
  for _, found in ipairs(all) do
    for _, name in ipairs { "stops", "stopped_time", "cut_short" } do
      stats[name] = stats[name] + found[name]
    end
    for _, name in ipairs { "has_changed", "is_midway", "problem" } do
      stats[name] = stats[name] or found[name] or nil
    end
    for _, heap in ipairs(found) do
      stats.heaps, stats.faults, stats.is_cut =
        stats.heaps + 1, stats.faults + heap.faults, stats.is_cut or heap.is_cut or nil
    end
  end
  return stats
end

---A session that is never started has all that a look needs: the processes' code, their VMs, and names.
---@param where string
---@param given table checked options, which a sampler takes too
---@param wanted { threads: boolean?, coroutines: boolean?, paths: boolean? }
---@return { [integer]: prof.Inspection, samples: prof.Profile }? found, string? message, integer? errno
function inspect.run(where, given, wanted)
  if not given.pid then
    options.misuse("%s: give a 'pid'", where)
  end
  local own = options.merged(given, { backend = "ptrace", offcpu = true, stream = false })
  own.coroutines = nil
  local session <close>, message, errno = sampler.new(own, where)
  if not session then
    return nil, message, errno
  end
  local pids, all, is_done = table.move(session.pids, 1, #session.pids, 1, {}), {}, {}
  for _, pid in ipairs(given.children and require("prof.util.family").descendants(session.pids) or {}) do
    pids[#pids + 1] = pid
  end
  for at, pid in ipairs(pids) do
    local comm = (system.read(("/proc/%d/comm"):format(pid)) or ""):gsub("\n$", "")
    local found, why, code = nil, nil, system.errno.ESRCH
    if not is_done[pid] then
      found, why, code = session.session:inspect(pid, wanted)
    end
    if found then
      found.pid, found.comm, all[#all + 1] = pid, comm, found
    elseif why and (at <= #session.pids or code ~= system.errno.ESRCH) then
      return nil, why, code
    end
    is_done[pid] = true
  end
  all.samples = session:profile()
  return all
end

return inspect
