-- The text that `perf script` prints, as samples.

local heading = require "prof.codec.perf.heading"
local names = require "prof.names"
local scan = require "prof.codec.perf.scan"
local warnings = require "prof.codec.perf.warnings"

local perf_script = {}

-- The PMUs of which a hybrid CPU has one for each kind of core.
local CORE_PMUS = { "^cpu_core$", "^cpu_atom$", "^cpu_lowpower$", "^armv[789]_", "^apple_%a+_pmu$" }

---A sample of `perf script`, with those fields that its `-F` list had.
---@class prof.PrintedSample
---@field task prof.PerfTask equal ones are one table
---@field time integer? nanoseconds
---@field period number?
---@field event string?
---@field [integer] string its frames, leaf first: `address symbol (module)`, then perhaps `\n` and the source line

---Calls `take` with each sample, whatever `-F` list was given. It stops at a line that it cannot read.
---@param text string
---@param take fun(sample: prof.PrintedSample)
---@return integer lost samples, by perf's account
---@return string[] warnings perf's own
---@return integer? bad_line
function perf_script.scan(text, take)
  local found, tasks, lost = warnings.find(text), names.memo(heading.task), 0
  local bad_line = scan.samples(warnings.lines(text, found), scan.is_as_printed(text), function(parsed)
    local sample = parsed --[[@as any]]
    sample.task = tasks[sample.task]
    take(sample)
  end, function(record)
    lost = lost + (math.tointeger(tonumber(record:match "^PERF_RECORD_LOST%s+lost%s+(%d+)")) or 0)
  end)
  local texts = {}
  for i, warning in ipairs(found) do
    texts[i] = warning.text
  end
  return math.max(lost, warnings.lost(found)), texts, bad_line -- two accounts of the same loss
end

---Whether the start of a file has a line that only `perf script` prints.
---@param start string
---@return boolean
function perf_script.detect(start)
  local previous = ""
  for _, line in warnings.lines(start, warnings.find(start)) do
    if line:find "%S" and not line:find "^#%s" and line ~= "#" then
      if scan.is_telltale(line, previous) then
        return true
      end
      previous = line
    end
  end
  return previous == "" and start:find "\n# captured on" ~= nil -- a header can fill all that is looked at
end

---The event that a printed one is a part of. cycles:u and cycles:k are parts of cycles, and so are
---cpu_core/cycles/ and cpu_atom/cycles/, unless one of them is asked for.
---@param printed string
---@param wanted string?
---@return string event, string part what tells this part from the others
function perf_script.whole_event(printed, wanted)
  local pmu, inside, after = printed:match "^([%w_]+)/(.+)/(%a*)$"
  local event = names.plain_event(inside or printed)
  local modifiers = (inside or printed):sub(#event + 2) .. (after or "")
  if printed == wanted or not pmu then
    return printed == wanted and printed or event, modifiers
  end
  local own = ("%s/%s/"):format(pmu, event)
  -- A raw code need not mean the same on both kinds of core.
  local is_named = not event:find "^[%w_]+=" and not event:find "^r%x+$"
  for _, pattern in ipairs(own ~= wanted and is_named and CORE_PMUS or {}) do
    if pmu:find(pattern) then
      return event, pmu .. modifiers
    end
  end
  return own == wanted and own or printed, modifiers
end

return perf_script
