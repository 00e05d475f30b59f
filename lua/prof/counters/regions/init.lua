-- prof.regions: counters shared out among named, nested parts of a script.

local Costs = require "prof.counters.regions.costs"
local columns = require "prof.view.columns"
local counters = require "prof.counters"
local options = require "prof.util.options"
local reading = require "prof.counters.reading"
local units = require "prof.units"

local regions = {}

local BATCHES, CALLS_PER_BATCH = 11, 40

---One visit to a region.
---@class prof.Region: prof.RegionFrame
local Region = { __name = "prof.region" }
Region.__index = Region

---Adds to the items that this region has processed.
---@param items number
function Region:add(items)
  if not math.type(items) then
    options.argument("region:add", "items", items, "number")
  end
  self.account.items = self.account.items + items
end

---Leaves the region.
function Region:close()
  local costs = self.costs
  if not self.left and not costs.closed then
    costs:pause(self.cost, costs.values())
    costs:leave(self)
    costs:go_on(costs.values())
  end
end
Region.__close = Region.close

function Region:__tostring()
  return "prof.region " .. self.account.name
end

---The cost of measuring one visit: the part that falls inside the region, and the part around it.
---@alias prof.RegionCost { inside: number[], around: number[] }

---@param costs prof.Costs
---@param cost prof.RegionCost
---@param name string
---@param items number|function|nil
---@param ... any for `items`, if it is a function
---@return prof.Region
local function visit(costs, cost, name, items, ...)
  costs:pause(cost.around, costs.values())
  local account = costs:account(name)
  local frame = { costs = costs, account = account, thread = coroutine.running(), cost = cost.inside }
  if type(items) == "function" then
    costs:go_on(costs.values()) -- it may raise, or enter regions itself
    items = items(...)
    costs:pause(cost.inside, costs.values())
  end
  account.calls, account.items = account.calls + 1, account.items + (items or 0)
  costs:push(setmetatable(frame, Region))
  costs:go_on(costs.values())
  return frame --[[@as prof.Region]]
end

---The calling thread's counts, shared out among named parts of a script. `tostring` gives a table for each event.
---@class prof.Regions
---@field package counters prof.Counters
---@field package costs prof.Costs
---@field package names string[]
---@field cost { enter: prof.RegionCost, wrap: prof.RegionCost } by slot, as measured at the start
local Regions = { __name = "prof.regions" }
Regions.__index = Regions

---Enters a region until its `<close>` variable goes out of scope.
---@param name string
---@param items number?
---@return prof.Region
function Regions:enter(name, items)
  if self.costs.closed then
    options.misuse "prof.regions: cannot enter, the regions are closed"
  elseif type(name) ~= "string" or items and not math.type(items) then
    options.argument("regions:enter", "name", name, "string")
    options.argument("regions:enter", "items", items, "number")
  end
  return visit(self.costs, self.cost.enter, name, items)
end

---Returns a function whose calls are a region, or a copy of a table with each function in it so wrapped, as
---"name.key". Once the regions are closed, the wrappers only call through.
---@generic T: function|table
---@param name string
---@param subject T
---@param items? number|fun(...): number for each call; a function gets the call's arguments
---@return T
function Regions:wrap(name, subject, items)
  options.argument("regions:wrap", "name", name, "string")
  options.argument("regions:wrap", "subject", subject, "function|table")
  options.argument("regions:wrap", "items", items, "number|function|nil")
  if type(subject) == "table" then
    local copy = {}
    for key, value in pairs(subject) do
      copy[key] = type(value) == "function" and self:wrap(name .. "." .. tostring(key), value, items) or value
    end
    return setmetatable(copy, getmetatable(subject))
  end
  local costs, cost = self.costs, self.cost.wrap
  return function(...)
    local _ <close> = not costs.closed and visit(costs, cost, name, items, ...)
    return subject(...)
  end
end

---One region's counts. `per_call` and `per_item` are of the total.
---@class prof.RegionRow
---@field name string
---@field calls integer
---@field items number
---@field events table<string, { self: number, total: number, per_call: number, per_item: number? }> if counted

---A row for each region, the largest `self` of the first event first; rows can be looked up by name too.
---@return prof.RegionRow[]|table<string, prof.RegionRow>
function Regions:report()
  local costs, rows = self.costs, {}
  costs.on_switch()
  for name, account in pairs(costs.accounts) do
    local row = { name = name, calls = account.calls, items = account.items, events = {} }
    for slot, event in ipairs(self.names) do
      local own = math.max(account.self[slot], 0)
      local total = math.max(account.total[slot] + (account.depth > 0 and costs.clock[slot] or 0), own)
      row.events[event] = not costs.missed[slot]
          and {
            self = units.round(own),
            total = units.round(total),
            per_call = total / math.max(account.calls, 1),
            per_item = account.items > 0 and total / account.items or nil,
          }
        or nil
    end
    rows[#rows + 1], rows[name] = row, row
  end
  local function weight(row)
    return (row.events[self.names[1]] or {}).self or 0
  end
  table.sort(rows, function(a, b)
    return weight(a) > weight(b) or weight(a) == weight(b) and a.name < b.name
  end)
  return rows
end

---@package
---@return prof.Reading
function Regions:last_reading()
  return self.final or self.counters:read()
end

---A table for each event.
function Regions:__tostring()
  local report, whole, tables = self:report(), self:last_reading(), {}
  for index, event in ipairs(self.names) do
    local detail = whole:detail(event)
    local rows = { { event, "calls", "items", "self", "total", "per call", "per item" } }
    for _, row in ipairs(report) do
      local cells = { row.name, units.grouped(row.calls), row.items > 0 and units.grouped(row.items) or "-" }
      for _, field in ipairs { "self", "total", "per_call", "per_item" } do
        local value = (row.events[event] or {})[field]
        cells[#cells + 1] = value and reading.amount { value = value, unit = detail.unit } or "-"
      end
      rows[#rows + 1] = cells
    end
    local remark = reading.remark(detail)
    tables[index] = columns("lrrrrrr", rows) .. (remark ~= "" and ("(%s: %s)\n"):format(event, remark) or "")
  end
  return table.concat(tables, "\n"):sub(1, -2)
end

---Stops counting. The report stays.
function Regions:close()
  if not self.costs.closed then
    self.costs.on_switch()
    self.costs.closed, self.final = true, self.counters:read()
    self.counters:close()
  end
end
Regions.__close, Regions.__gc = Regions.close, Regions.close

---@param slots integer
---@return prof.RegionCost
local function no_cost(slots)
  return { inside = Costs.zeros(slots), around = Costs.zeros(slots) }
end

---The median cost of an empty region, over some batches.
---@param self prof.Regions
---@param prepare fun(trial: prof.Regions): function makes the function that runs one batch
---@return prof.RegionCost
local function calibrate(self, prepare)
  local slots, batches = #self.names, {}
  for index = 1, BATCHES do
    local costs = Costs.new(self.counters.values, slots)
    local trial =
      setmetatable({ costs = costs, cost = { enter = no_cost(slots), wrap = no_cost(slots) } }, Regions)
    trial:wrap("around", prepare(trial))()
    batches[index], costs.closed = costs.accounts, true
  end
  local cost = no_cost(slots)
  for part, list in pairs(cost) do
    for slot = 1, slots do
      table.sort(batches, function(a, b)
        return a[part].self[slot] < b[part].self[slot]
      end)
      local stretches = CALLS_PER_BATCH + (part == "around" and 1 or 0)
      list[slot] = batches[BATCHES // 2 + 1][part].self[slot] / stretches
    end
  end
  return cost
end

---Starts counting for the calling thread, by region.
---@param given prof.CounterOptions? without a target; `{ "task-clock" }` if it is nil or empty
---@return prof.Regions? regions, string? message, integer? errno
function regions.new(given)
  given = options.argument("prof.regions", "options", given, "table|nil") or {}
  local target = options.chosen(given, require "prof.util.targets")[1]
  if target then
    options.misuse("prof.regions: regions count the calling thread, so '%s' cannot be given", target)
  end
  local opened, message, errno = counters.new(next(given) and given or { "task-clock" })
  if opened then
    opened, message, errno = opened:start()
  end
  if not opened then
    return nil, message, errno
  end
  local names = opened:read():events()
  local self =
    setmetatable({ counters = opened, names = names, costs = Costs.new(opened.values, #names) }, Regions)
  self.cost = {
    enter = calibrate(self, function(trial)
      return function()
        for _ = 1, CALLS_PER_BATCH do
          local _ <close> = trial:enter "inside"
        end
      end
    end),
    wrap = calibrate(self, function(trial)
      local empty = trial:wrap("inside", function() end)
      return function()
        for _ = 1, CALLS_PER_BATCH do
          empty()
        end
      end
    end),
  }
  return self
end

return regions
