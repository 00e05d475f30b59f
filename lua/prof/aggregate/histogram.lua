-- Histograms in bounded memory: each power of two is split into 64 buckets, so a percentile is within 1%.

local options = require "prof.util.options"
local units = require "prof.units"

local STEPS = 64
local BAR = 40

---Values in bounded memory. Percentiles are within 1%, and `tostring` draws it.
---@class prof.Histogram
---@field unit string
---@field count number
---@field sum number
---@field min number?
---@field max number?
---@field private buckets table<number, number> counts, by the least value of their bucket
local Histogram = {}

local meta = { __name = "prof.histogram", __index = Histogram }

---@param value number
---@return number power the greatest power of two that is no more, or 0
local function power_of(value)
  if value == 0 then
    return 0
  end
  local power = 2.0 ^ math.floor(math.log(value, 2))
  return power > value and power / 2 or power
end

local measurable = options.range(0.0, 1e300)

---Counts a value.
---@param value number not negative
---@param count number? how often it was seen; 1 by default
---@return prof.Histogram self
function Histogram:add(value, count)
  count = count or 1
  if
    not (type(value) == "number" and value >= 0 and value <= 1e300 and type(count) == "number" and count > 0)
  then
    options.argument("histogram:add", "value", value, measurable)
    options.argument("histogram:add", "count", count, measurable)
    return self
  end
  local low = value == 0 and 0 or value - value % (power_of(value) / STEPS)
  self.buckets[low] = (self.buckets[low] or 0) + count
  self.count, self.sum = self.count + count, self.sum + (value + 0.0) * count
  self.min, self.max = math.min(self.min or value, value), math.max(self.max or value, value)
  return self
end

---Adds all of another histogram to this one.
---@param other prof.Histogram
---@return prof.Histogram self
function Histogram:merge(other)
  if getmetatable(other) ~= meta then
    options.misuse "histogram:merge: 'other' must be a histogram"
  end
  for low, count in pairs(other.buckets) do
    self.buckets[low] = (self.buckets[low] or 0) + count
  end
  self.count, self.sum = self.count + other.count, self.sum + other.sum
  local min, max = other.min, other.max
  if min and max then
    self.min, self.max = math.min(self.min or min, min), math.max(self.max or max, max)
  end
  return self
end

---The mean of the values.
---@return number? mean nil if it is empty
function Histogram:mean()
  return self.count > 0 and self.sum / self.count or nil
end

---The least value that this percentage of all values do not exceed.
---@param percent number from 0 to 100
---@return number? value nil if it is empty
function Histogram:percentile(percent)
  options.argument("histogram:percentile", "percent", percent, options.range(0.0, 100.0))
  local seen = 0
  for _, low in ipairs(percent < 100 and require("prof.names").sorted_keys(self.buckets) or {}) do
    seen = seen + self.buckets[low]
    if seen * 100 >= self.count * percent then
      local width = power_of(low) / STEPS
      -- Small whole numbers have a bucket each.
      local middle = percent > 0 and (width <= 1 and low % 1 == 0 and low or low + width / 2) or 0
      local value = math.max(self.min, math.min(self.max, middle))
      return math.tointeger(value) or value
    end
  end
  return self.max
end

---A row for each power of two from the least value to the greatest.
---@return { from: number, below: number, count: number }[]
function Histogram:rows()
  local counts, rows = {}, {}
  for low, count in pairs(self.buckets) do
    local power = low < 1 and 0 or power_of(low)
    counts[power] = (counts[power] or 0) + count
  end
  local from = self.min and (self.min < 1 and 0 or power_of(self.min))
  while from and from <= self.max do
    rows[#rows + 1] = { from = from, below = math.max(from * 2, 1), count = counts[from] or 0 }
    from = rows[#rows].below
  end
  return rows
end

---@param self prof.Histogram
---@return string
function meta.__tostring(self)
  if self.count == 0 then
    return "no values"
  end
  local rows, most, lines = self:rows(), 0, { { "from", "below", "count" } }
  for _, row in ipairs(rows) do
    most = math.max(most, row.count)
  end
  for i, row in ipairs(rows) do
    local bar = row.count > 0 and ("#"):rep(math.ceil(BAR * row.count / most)) or nil
    lines[i + 1] =
      { units.amount(row.from, self.unit), units.amount(row.below, self.unit), units.grouped(row.count), bar }
  end
  local figures =
    { "count " .. units.grouped(self.count), "mean " .. units.amount(self.sum / self.count, self.unit) }
  for _, figure in ipairs { { "min", 0 }, { "p50", 50 }, { "p90", 90 }, { "p99", 99 }, { "max", 100 } } do
    figures[#figures + 1] = figure[1] .. " " .. units.amount(self:percentile(figure[2]) or 0, self.unit)
  end
  return require "prof.view.columns"("rrrl", lines) .. table.concat(figures, ", ")
end

---An empty histogram.
---@param unit string? "nanoseconds" and "bytes" are printed with their prefixes
---@return prof.Histogram
return function(unit)
  options.argument("prof.aggregate.histogram", "unit", unit, "string|nil")
  return setmetatable({ unit = unit or "count", count = 0, sum = 0, buckets = {} }, meta)
end
