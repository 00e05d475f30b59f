-- The text that `perf script` prints, as samples.

local heading = require "prof.codec.perf.heading"
local names = require "prof.names"
local scan = require "prof.codec.perf.scan"
local warnings = require "prof.codec.perf.warnings"

local perf_script = {}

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

return perf_script
