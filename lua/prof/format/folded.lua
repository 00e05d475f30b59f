-- Folded stacks: a line is `comm;root;...;leaf WEIGHT`.

local names = require "prof.view.names"
local printable = require "prof.printable"
local prof = require "prof"
local units = require "prof.view.units"

---@param frame prof.Frame
---@return string
local function field(frame)
  return printable((names.marked(frame):gsub(";", ":"):gsub("\r?\n", " "):gsub("\r", " ")))
end

---@param profile prof.Profile
---@param out prof.Output
local function write(profile, out)
  local fields, prefixes = names.memo(field), names.memo(names.prefix)
  local weights, words = {}, {}
  for stack, weight, labels in profile:stacks() do
    local prefix = prefixes[labels]
    local skip = #prefix
    for i = 1, skip do
      words[i] = fields[prefix[i]]
    end
    for i = 1, #stack do
      words[skip + i] = fields[stack[i]]
    end
    local line = skip + #stack > 0 and table.concat(words, ";", 1, skip + #stack) or names.NO_STACK.name
    weights[line] = (weights[line] or 0) + weight
  end
  for _, line in ipairs(names.sorted_keys(weights)) do
    out:write(line .. " " .. units.exact(weights[line]) .. "\n")
  end
end

prof.format.register { name = "folded", extension = { ".folded", ".collapsed" }, write = write }
