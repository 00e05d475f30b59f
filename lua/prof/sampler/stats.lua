-- A session's statistics, from the C side's counts.

local runtime_stats = require "prof.profile.runtime_stats"

local stats = {}

---A session's counts. Once it has stopped, `taken` is `samples` plus `filtered` plus `lost`. A profile that prof
---did not record has only `samples`, `lost`, `lost_by`, `status` and perhaps `runtime`; a narrowed one adds only
---`backend`, `runtime_mode` and `is_narrowed`. Each of several measures has its own `samples`, `status`, `runtime`,
---`weight` and rate.
---@class prof.Stats
---@field backend "bpf"|"perf"|"ptrace"
---@field taken integer samples of the targets
---@field samples integer those kept
---@field filtered integer those that a filter dropped
---@field lost integer the rest
---By cause: `ring` (full), `queue` (the script was too slow), `busy` (programs nested too deeply on one CPU),
---@field lost_by table<string, integer> `unfinished` (a call or wait whose end was not seen), `memory`, `malformed`
---@field status table<string, integer> the samples of each [status](sampling.md#statuses)
---@field runtime prof.RuntimeStats? the samples that were in a VM; nil with `runtime = false`
---@field runtime_mode "mixed"|"full"|"only"|"off"|nil nil after a merge of several
---@field weight integer that of the samples kept; a session counts only its first event and its waits
---@field elapsed integer nanoseconds of sampling
---@field cost integer nanoseconds of the profiler's CPU time: the sum of the next three
---@field kernel_time integer in the BPF programs
---@field drain_time integer in the drain thread, and the one that searches for VMs
---@field lua_time integer in the session's Lua code, policies and filters
---@field hz number? a session's is that of its first event
---@field period integer? the same
---@field paused boolean?
---@field buffer integer the bytes of all the rings of samples
---@field kernel_memory integer the bytes of maps and rings
---@field copied integer samples whose walk user space finished
---@field unqueued integer in the totals, but not given to a script that had yet to read or ran out of time
---@field throttles integer times that the kernel held the event back; the weights then fall short
---@field lost_changes integer records of mappings and tasks that were lost
---@field untracked integer children that could not be followed
---@field detached integer [guarded programs](privileges.md#guarded-programs) that are missing
---@field detached_comm string? the name of the last of them
---@field unopened integer files of the targets that could not be opened for want of a descriptor
---@field stale_probes integer probes that were taken out because their file was overwritten
---@field probed_files integer? how many of the files that the targets have mapped have probes
---@field unread integer [values](values.md#expressions) that could not be read, and are nil
---@field label_overflow integer captured labels that are "[other]", for want of room
---@field stops integer times that a thread was stopped with ptrace
---@field stopped_time integer nanoseconds for which prof held those
---@field looks integer with `coroutines`, the times that a process's were looked at
---@field look_time integer the nanoseconds that those took
---@field cut_short integer writes and receives that [a stop ended early](privileges.md#what-a-stop-does)
---@field slid integer weight at system calls that [belongs just before them](privileges.md#how-exact-stops-are)
---@field made_up integer the weight that was added for CPU time which passed while prof could not stop a thread
---@field counted integer? without BPF, the event's own count
---@field coverage number? without BPF, the share of the event's count that samples stand for
---@field is_narrowed boolean? the profile is what a filter or a range of time has left of another
---@field sees_kernel boolean whether time in the kernel is sampled; with ptrace it is, but has no frames

local LEVELS = { buffer = true, kernel_memory = true }

---What was counted between two readings.
---@param now table
---@param before table?
---@return table
function stats.since(now, before)
  local difference = {}
  for name, value in pairs(now) do
    if type(value) == "table" then
      difference[name] = stats.since(value, before and before[name])
    elseif type(value) == "number" and before and not LEVELS[name] then
      difference[name] = value - (before[name] or 0)
    else
      difference[name] = value
    end
  end
  return difference
end

---@param counts table the C side's, with `elapsed` and `lua_time`
---@param rejected prof.Rejected
---@return prof.Stats
function stats.derive(counts, rejected)
  local result = stats.since(counts)
  result.samples, result.filtered =
    counts.samples - rejected.samples, counts.filtered + rejected.samples - rejected.lost
  result.lost_by.queue, result.unqueued =
    counts.lost_by.queue + rejected.lost, counts.unqueued + rejected.unseen
  result.weight, result.lost = counts.weight - rejected.weight, 0
  for _, count in pairs(result.lost_by) do
    result.lost = result.lost + count
  end
  for status, count in pairs(counts.status) do
    count = count - (rejected.status[status] or 0)
    result.status[status] = (count > 0 or status == "complete") and count or nil
  end
  result.runtime = counts.runtime and runtime_stats.sum(counts.runtime, rejected.runtime, -1)
  result.cost = counts.drain_time + counts.kernel_time + counts.lua_time
  result.counted = counts.counted[1] > 0 and counts.counted[1] or nil
  result.coverage = result.counted and math.min(counts.weight / result.counted, 1)
  result.detached_comm = counts.detached > 0 and counts.detached_comm or nil
  return result
end

return stats
