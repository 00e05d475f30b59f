-- What perf says on standard error, in a file that got both streams. Standard output is buffered, so a warning
-- can land in the middle of a line.

local reading = require "prof.reading"

local warnings = {}

local REST = "[^\n]*\n?"
local REPORT_IT = "[^\n]*onsider reporting to " .. REST .. "\n?"

-- Text to search for, the pattern of what follows it, and of what goes before it on its line, if anything does.
local SHAPES = {
  { "Warning:\n", "Processed %d+ events and lost %d+ chunks!\n+Check IO/CPU overload!\n?\n?" },
  { "Warning:\n", "Processed %d+ samples and lost [%d.]+%%!\n?\n?" },
  { "Warning:\n", "Found %d+ unknown events!\n+[^\n]+\n+" .. REPORT_IT },
  { "Warning:\n", "Found invalid callchains!\n+[^\n]+\n+" .. REPORT_IT },
  { "Warning:\n", "%d+ unprocessable samples recorded%.\n" .. REST },
  { "Warning:\n", "AUX data had gaps [^\n]*\n+Are you " .. REST .. "\n?" },
  { "Warning:\n", "AUX data " .. REST .. "\n?" },
  { "Warning:\n", "%d+ %a" .. REST },
  { "WARNING: ", "The [^\n]* data size field is 0" .. REST .. REST },
  { "Failed to open ", "[^\n]*, continuing without symbols\n?" },
  { " with build id ", "%x+ not found, continuing without symbols\n?", "[/[]%S*$" },
  { "no symbols found in ", REST },
  { " not valid for ", "[%a-]+ events%. Ignoring%.\n?", "'[%w_-]+'$" },
  { "[ perf record: ", REST },
  { "addr2line: ", REST, "[%w/_-]*$" },
  { "addr2line ", "/[^\n]*: could not " .. REST, "[%w_]*$" },
  { "BFD: ", "[^\n]*[Ee]rror" .. REST },
  { "unwind: ", "[^\n]* not supported\n?" },
  { " instruction trace error ", "type " .. REST },
}

---@class prof.PerfWarning
---@field from integer
---@field to integer
---@field text string on one line

---@param text string
---@return prof.PerfWarning[] in order
function warnings.find(text)
  local found, taken = {}, {}
  for _, shape in ipairs(SHAPES) do
    local from, stop = text:find(shape[1], 1, true)
    while from do
      local body = not taken[from] and text:sub(stop + 1, stop + 1000):match("^" .. shape[2])
      local lead = body and shape[3] and text:sub(math.max(from - 300, 1), from - 1):match(shape[3]) or ""
      if body then
        local words = (lead .. shape[1] .. body):gsub("^Warning:", ""):gsub("%s+", " ")
        found[#found + 1] = { from = from - #lead, to = stop + #body, text = reading.trim(words) }
        taken[from] = true
      end
      from, stop = text:find(shape[1], stop + 1, true)
    end
  end
  table.sort(found, function(a, b)
    return a.from < b.from
  end)
  return found
end

---Yields the number and the text of each line, as it would be without the warnings.
---@param text string
---@param found prof.PerfWarning[]
---@return fun(): integer?, string
function warnings.lines(text, found)
  if not found[1] then
    return reading.lines(text)
  end
  local from, number, at = 1, 0, 1
  return function()
    local parts, stop = {}, text:find("\n", from, true) or #text + 1
    while found[at] and found[at].from <= stop do
      local warning = found[at]
      if warning.from >= from then -- one can quote another
        parts[#parts + 1], from = text:sub(from, warning.from - 1), warning.to + 1
        number = number + select(2, text:sub(warning.from, warning.to):gsub("\n", ""))
        stop = from <= stop and stop or text:find("\n", from, true) or #text + 1
      end
      at = at + 1
    end
    local line = table.concat(parts) .. text:sub(from, stop - 1)
    if from > #text and line == "" then
      return nil, ""
    end
    from, number = stop + 1, number + 1
    return number, line
  end
end

---How many samples perf says that it lost.
---@param found prof.PerfWarning[]
---@return integer
function warnings.lost(found)
  local lost = 0
  for _, warning in ipairs(found) do
    local all, percent = warning.text:match "^Processed (%d+) samples and lost (%d+%.?%d*)%%"
    lost = lost + (all and math.tointeger(math.floor(tonumber(all) * tonumber(percent) / 100 + 0.5)) or 0)
  end
  return lost
end

return warnings
