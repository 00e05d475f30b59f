-- The labels that a script gives to stretches of its own work. The C side knows each set by a number.

local Contexts = require "prof.sampler.context"

local FEWEST_TO_SWEEP = 512

---@class prof.Scopes
---@field private labels table<integer, prof.Labels> shared with the contexts
---@field private numbers table<string, integer> by the labels' key
---@field private recent table<integer, true> those that have been current since the last sweep
---@field private open { labels: prof.Labels }[] oldest first
---@field private count integer of numbers
---@field private last integer
---@field private limit integer
local Scopes = {}
Scopes.__index = Scopes

---@param labels table<integer, prof.Labels>
---@return prof.Scopes
function Scopes.new(labels)
  local self =
    { labels = labels, numbers = {}, recent = {}, open = {}, count = 0, last = 0, limit = FEWEST_TO_SWEEP }
  return setmetatable(self, Scopes)
end

---The number of the scopes that are open, where a later one's label hides an earlier one's; 0 for none.
---@return integer number, string key
function Scopes:current()
  local all = {}
  for _, scope in ipairs(self.open) do
    for name, value in pairs(scope.labels) do
      all[name] = value
    end
  end
  local key = Contexts.key(all)
  if key == "" then
    return 0, key
  elseif not self.numbers[key] then
    self.last, self.count = self.last % 0xffffffff + 1, self.count + 1
    self.numbers[key], self.labels[self.last] = self.last, all
  end
  self.recent[self.numbers[key]] = true
  return self.numbers[key], key
end

---@param scope { labels: prof.Labels }
function Scopes:enter(scope)
  self.open[#self.open + 1] = scope
end

---@param scope table
---@return boolean was_open
function Scopes:leave(scope)
  for at = #self.open, 1, -1 do
    if self.open[at] == scope then
      table.remove(self.open, at)
      return true
    end
  end
  return false
end

---Now and then forgets the numbers that no sample has. Recent ones stay, as their samples may be on the way.
---@param delivery prof.Delivery
function Scopes:sweep(delivery)
  if self.count < self.limit then
    return
  end
  local used, numbers, old = delivery:scopes(), {}, 0
  self.count = 0
  for key, number in pairs(self.numbers) do
    if used[number] or self.recent[number] then
      numbers[key], self.count, old = number, self.count + 1, old + (used[number] and 1 or 0)
    else
      self.labels[number] = nil
    end
  end
  self.numbers, self.recent, self.limit = numbers, {}, self.count + math.max(old, FEWEST_TO_SWEEP)
end

return Scopes
