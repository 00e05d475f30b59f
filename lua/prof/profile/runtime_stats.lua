-- How many of the samples in a VM have its frames, and why the rest do not: stats.runtime.

local names = require "prof.names"
local units = require "prof.units"

local runtime_stats = {}

---The samples that were in a language's VM.
---@class prof.RuntimeStats
---@field samples integer
---@field named integer those with no [note of missing frames](lua.md#when-a-frame-is-missing)
---@field missing_by table<string, integer> the rest, by the reason in their innermost note

---Of a sample in a VM: true if it is named, or else why not.
---@alias prof.Verdict true|string

local vm_kinds = {}
for _, kind in ipairs(names.kinds) do
  vm_kinds[kind.key] = kind.is_vm
end

---The reason in a note of missing frames, `[KIND: REASON]`; nil for any other name.
---@param name string
---@return string?
function runtime_stats.reason(name)
  local kind, reason = name:match "^%[(%l+): (.*)%]$"
  return vm_kinds[kind] and reason or nil
end

---A note is told by its name, since a folded file keeps no kinds.
---@param frame prof.Frame
---@return prof.Verdict? verdict nil if it is not a VM's
function runtime_stats.verdict(frame)
  return not frame.file and runtime_stats.reason(tostring(frame.name)) or vm_kinds[frame.kind]
end

---@return prof.RuntimeStats
function runtime_stats.new()
  return { samples = 0, named = 0, missing_by = {} }
end

---@param stats prof.RuntimeStats
---@param verdict prof.Verdict|false|nil
---@param count number
function runtime_stats.count(stats, verdict, count)
  if verdict == true then
    stats.samples, stats.named = stats.samples + count, stats.named + count
  elseif verdict then
    local sum = (stats.missing_by[verdict] or 0) + count
    stats.samples, stats.missing_by[verdict] = stats.samples + count, sum ~= 0 and sum or nil
  end
end

---The sum of two, or with a factor of -1 their difference; nil if there is neither.
---@param a prof.RuntimeStats?
---@param b prof.RuntimeStats?
---@param factor integer?
---@return prof.RuntimeStats?
function runtime_stats.sum(a, b, factor)
  local sum = runtime_stats.new()
  for i, part in pairs { a, b } do
    local sign = i == 2 and factor or 1
    runtime_stats.count(sum, true, sign * part.named)
    for reason, count in pairs(part.missing_by) do
      runtime_stats.count(sum, reason, sign * count)
    end
  end
  return (a or b) and sum
end

---Whether a file's statistics have this shape.
---@param stats any
---@return boolean
function runtime_stats.is_valid(stats)
  if type(stats) ~= "table" or type(stats.missing_by) ~= "table" or math.type(stats.named) ~= "integer" then
    return false
  end
  local sum = stats.named
  for reason, count in pairs(stats.missing_by) do
    if type(reason) ~= "string" or math.type(count) ~= "integer" then
      return false
    end
    sum = sum + count
  end
  return sum == stats.samples
end

---What a measure's stacks tell; nil if none that counts is in a VM.
---@param measure prof.Profile
---@param column "count"|"weight"|nil what to add up; counts by default
---@return prof.RuntimeStats?
function runtime_stats.of(measure, column)
  local store, rows, classes, verdicts = measure._store, measure._rows, {}, { true }
  local class_of = names.memo(function(reason)
    verdicts[#verdicts + 1] = reason
    return #verdicts
  end)
  class_of[true] = 1
  for number, frame in ipairs(store.frames) do
    local verdict = runtime_stats.verdict(frame)
    classes[number] = verdict and class_of[verdict]
  end
  local stats, amounts = runtime_stats.new(), rows[column or "count"]
  for row, class in ipairs(next(classes) and store.stacks:classify(rows.stack, classes) or {}) do
    runtime_stats.count(stats, verdicts[class], amounts[row])
  end
  return stats.samples > 0 and stats or nil
end

---In words, such as "190 of 200 in a VM named (too deep 10)"; nil if no sample was in one.
---@param stats prof.RuntimeStats?
---@param total number? the profile's weight, if these are weights and not counts
---@return string?
function runtime_stats.describe(stats, total)
  if not stats or stats.samples == 0 then
    return nil
  end
  local function amount(count)
    return total and units.percent(count, total) or units.grouped(count)
  end
  local reasons = names.ranked(stats.missing_by)
  for i, reason in ipairs(reasons) do
    reasons[i] = ("%s %s"):format(reason, amount(stats.missing_by[reason]))
  end
  return ("%s of %s in a VM named%s"):format(
    amount(stats.named),
    amount(stats.samples),
    reasons[1] and (" (%s)"):format(table.concat(reasons, ", ")) or ""
  )
end

return runtime_stats
