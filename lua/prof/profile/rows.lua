-- One measure's weights: a row for each stack and label set that it has, and perhaps a timeline. Both are kept as
-- columns, and stacks and label sets as their numbers in a store.

---@class prof.Rows
---@field stack integer[]
---@field labels integer[]
---@field weight number[]
---@field count integer[]
---@field timeline { time: integer[], row: integer[], weight: number[], cpu: (integer|false)[] }
---@field durations table<integer, integer> of the timeline's samples that have one
---@field private index table<integer, integer>
---@field private untimed boolean? it has weight that is not in the timeline
local Rows = {}
Rows.__index = Rows

---@return prof.Rows
function Rows.new()
  local timeline = { time = {}, row = {}, weight = {}, cpu = {} }
  return setmetatable(
    { stack = {}, labels = {}, weight = {}, count = {}, index = {}, timeline = timeline, durations = {} },
    Rows
  )
end

---@param stack integer
---@param labels integer
---@return integer? row
function Rows:find(stack, labels)
  return self.index[labels << 32 | stack]
end

---Adds one sample if there is a time, or else a total. The column that gives a length is written last, so that
---running out of memory leaves no half of a row.
---@param stack integer
---@param weight number
---@param labels integer
---@param count integer
---@param time integer?
---@param cpu integer?
---@param duration integer?
---@return integer row
function Rows:add(stack, weight, labels, count, time, cpu, duration)
  local key = labels << 32 | stack
  local row = self.index[key]
  count = time and 1 or count
  if row then
    self.weight[row], self.count[row] = self.weight[row] + weight, self.count[row] + count
  else
    row = #self.stack + 1
    self.labels[row], self.weight[row], self.count[row] = labels, weight, count
    self.stack[row] = stack
    self.index[key] = row
  end
  if not time then
    self.untimed = true
    return row
  end
  local timeline = self.timeline
  local at = #timeline.time + 1
  timeline.row[at], timeline.weight[at], timeline.cpu[at] = row, weight, cpu or false
  self.durations[at] = duration ~= 0 and duration or nil
  timeline.time[at] = time
  return row
end

---@return boolean
function Rows:has_timeline()
  return not self.untimed and self.timeline.time[1] ~= nil
end

---Yields stack, weight, labels and count.
---@param label_sets prof.Labels[]
---@param views table<integer, prof.Stack>? without them, stacks come as numbers
---@return fun(): any, number, prof.Labels, integer
function Rows:totals(label_sets, views)
  local stacks, labels, weights, counts, row = self.stack, self.labels, self.weight, self.count, 0
  return function()
    row = row + 1
    local stack = stacks[row]
    return views and views[stack] or stack, weights[row], label_sets[labels[row]], counts[row]
  end
end

---Yields the same for each sample of the timeline, and then its time, CPU and duration.
---@param label_sets prof.Labels[]
---@param views table<integer, prof.Stack>?
---@return fun(): any, number, prof.Labels, integer, integer?, integer?, integer?
function Rows:samples(label_sets, views)
  local stacks, labels, timeline, durations, at = self.stack, self.labels, self.timeline, self.durations, 0
  return function()
    at = at + 1
    local time = timeline.time[at]
    local row = time and timeline.row[at]
    local stack = stacks[row]
    return views and views[stack] or stack,
      timeline.weight[at],
      label_sets[labels[row]],
      1,
      time,
      timeline.cpu[at] or nil,
      durations[at]
  end
end

---The samples if they tell all, or else the totals.
---@param label_sets prof.Labels[]
---@param views table<integer, prof.Stack>?
---@return fun(): any, number, prof.Labels, integer, integer?, integer?, integer?
function Rows:entries(label_sets, views)
  return (self:has_timeline() and self.samples or self.totals)(self, label_sets, views)
end

return Rows
