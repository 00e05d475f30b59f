-- Counts the samples of a session's totals for stats.runtime, without naming their native frames.

local names = require "prof.names"
local runtime_stats = require "prof.profile.runtime_stats"

---@class prof.VmTally
---@field verdicts table<integer, prof.Verdict|false> by stack
---@field private totals any
---@field private rows table<prof.Verdict, integer[]>
---@field private seen integer how many rows have been sorted
local VmTally = {}
VmTally.__index = VmTally

---@param is_in_vm boolean
---@param ... string
---@return prof.Verdict|false
local function judge(is_in_vm, ...)
  for i = 1, select("#", ...) do
    local reason = runtime_stats.reason((select(i, ...)))
    if reason then
      return reason
    end
  end
  return is_in_vm
end

---@param totals any
---@return prof.VmTally
function VmTally.new(totals)
  local verdicts = names.memo(function(stack)
    return judge(totals:vm_frames(stack))
  end)
  return setmetatable({ totals = totals, verdicts = verdicts, rows = {}, seen = 0 }, VmTally)
end

---@return prof.RuntimeStats
function VmTally:count()
  while true do
    local id, stack = self.totals:next_vm_row(self.seen)
    if stack == 0 then
      self.seen = id
      break
    end
    local verdict = self.verdicts[stack]
    if verdict then
      self.rows[verdict] = self.rows[verdict] or {}
      table.insert(self.rows[verdict], id)
    end
    self.seen = id + 1
  end
  local stats = runtime_stats.new()
  for verdict, rows in pairs(self.rows) do
    runtime_stats.count(stats, verdict, self.totals:count(rows))
  end
  return stats
end

return VmTally
