-- What `prof latency` prints: a histogram, the figures by label, and the slowest calls.

local columns = require "prof.view.columns"
local histogram = require "prof.aggregate.histogram"
local names = require "prof.names"
local units = require "prof.units"

local GROUPS, SLOWEST, LONGEST_LINE = 20, 10, 300

---@class prof.Latencies
---@field all prof.Histogram
---@field package labels string[]
---@field package describe fun(call: prof.Sample): string
---@field package groups table<string, prof.Histogram>
---@field package keys table<prof.Labels, string>
---@field package slowest prof.Sample[]
local Latencies = {}
Latencies.__index = Latencies

---@param call prof.Sample
function Latencies:add(call)
  self.all:add(call.weight)
  if self.labels[1] then
    self.groups[self.keys[call.labels]]:add(call.weight)
  end
  local slowest, at = self.slowest, #self.slowest + 1
  while call.values and at > 1 and slowest[at - 1].weight < call.weight do
    at = at - 1
  end
  if call.values and at <= SLOWEST then
    table.insert(slowest, at, call)
    slowest[SLOWEST + 1] = nil
  end
end

---@param nanoseconds number?
---@return string
local function time(nanoseconds)
  return units.amount(nanoseconds or 0, "nanoseconds")
end

---@param text string
---@return string
local function cut(text)
  local stop = (utf8.len(text) or 0) > LONGEST_LINE and utf8.offset(text, LONGEST_LINE)
  return stop and text:sub(1, stop - 1) .. "..." or text
end

---@param self prof.Latencies
---@return string
local function by_label(self)
  local sums = {}
  for key, group in pairs(self.groups) do
    sums[key] = group.sum
  end
  local lines, keys =
    { { "total", "count", "mean", "p50", "p99", "max", table.concat(self.labels, ", ") } }, names.ranked(sums)
  for i = 1, math.min(#keys, GROUPS) do
    local group = self.groups[keys[i]]
    lines[i + 1] = {
      time(group.sum),
      units.grouped(group.count),
      time(group:mean()),
      time(group:percentile(50)),
      time(group:percentile(99)),
      time(group.max),
      cut(keys[i]),
    }
  end
  return columns("rrrrrrl", lines)
    .. (#keys > GROUPS and ("... and %s more\n"):format(units.grouped(#keys - GROUPS)) or "")
end

---@return string
function Latencies:__tostring()
  local parts, lines =
    { tostring(self.all) .. "\n", self.labels[1] and by_label(self) }, { { "slowest", "" } }
  for i, call in ipairs(self.slowest) do
    lines[i + 1] = { time(call.weight), cut(self.describe(call):sub(2)) }
  end
  parts[#parts + 1] = lines[2] and columns("rl", lines)
  return (table.concat(parts, "\n"):gsub("\n$", ""))
end

---@param labels string[]
---@param describe fun(call: prof.Sample): string
---@return prof.Latencies
return function(labels, describe)
  local self = { all = histogram "nanoseconds", labels = labels, describe = describe, slowest = {} }
  self.groups = names.memo(function()
    return histogram "nanoseconds"
  end)
  self.keys = names.memo(function(of_call)
    local words = {}
    for at, name in ipairs(labels) do
      words[at] = tostring(of_call["user." .. name] or of_call[name] or "[none]")
    end
    return table.concat(words, ", ")
  end)
  getmetatable(self.keys).__mode = "k"
  return setmetatable(self, Latencies)
end
