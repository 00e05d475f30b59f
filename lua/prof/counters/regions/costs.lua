-- The bookkeeping of regions. The counters are read as it is entered and again as it is left, so its own work
-- is charged to nobody. What remains between two reads is a small fixed cost, which is measured and taken off.

local switches = require "prof.counters.regions.switches"

---@class prof.Account
---@field name string
---@field calls integer
---@field items number
---@field depth integer open frames, so that recursion adds to the total once
---@field self number[] by slot
---@field total number[] while it is open, less the costs's clock

---@class prof.RegionFrame
---@field costs prof.Costs
---@field account prof.Account
---@field thread thread
---@field cost number[] of the stretch that ends when it is left
---@field left boolean?

---@class prof.Costs
---@field values function
---@field slots integer
---@field accounts table<string, prof.Account>
---@field stack prof.RegionFrame[] the open frames of the running thread and of those that resumed it
---@field parked table<thread, prof.RegionFrame[]> those of suspended coroutines, innermost first
---@field last number[] the counts when the measured code last got control
---@field clock number[] all that has been charged so far
---@field missed table<integer, true> slots that could not be read at some time
---@field on_switch function
---@field closed boolean?
local Costs = {}
Costs.__index = Costs

---@param slots integer
---@return number[]
function Costs.zeros(slots)
  local list = {}
  for slot = 1, slots do
    list[slot] = 0
  end
  return list
end

---@param values function returns the counts
---@param slots integer how many
---@return prof.Costs
function Costs.new(values, slots)
  local self = setmetatable({
    values = values,
    slots = slots,
    accounts = {},
    stack = {},
    parked = setmetatable({}, { __mode = "k" }),
    last = Costs.zeros(slots),
    clock = Costs.zeros(slots),
    missed = {},
  }, Costs)
  function self.on_switch()
    if not self.closed then
      self:pause(self.stack[1] and self.stack[#self.stack].cost, values())
      self:go_on(values())
    end
  end
  return self
end

---@param frame prof.RegionFrame
---@param sign integer 1 as it leaves the stack, -1 as it joins
function Costs:book(frame, sign)
  local account = frame.account
  account.depth = account.depth - sign
  if account.depth == (sign > 0 and 0 or 1) then
    for slot = 1, self.slots do
      account.total[slot] = account.total[slot] + sign * self.clock[slot]
    end
  end
end

---@param frame prof.RegionFrame
function Costs:push(frame)
  local below = self.stack[#self.stack]
  if (not below or below.thread ~= frame.thread) and not select(2, coroutine.running()) then
    switches.on_next_run(switches.resumer(), self.on_switch)
  end
  self.stack[#self.stack + 1] = frame
  self:book(frame, -1)
end

---@return prof.RegionFrame
function Costs:pop()
  local frame = table.remove(self.stack)
  self:book(frame, 1)
  return frame
end

---Makes the stack agree with the threads: parks the frames of those that yielded or died, and brings back
---those of the running one.
function Costs:follow_threads()
  local stack, running = self.stack, coroutine.running()
  while stack[1] and stack[#stack].thread ~= running do
    local thread = stack[#stack].thread
    local status = coroutine.status(thread)
    if status == "normal" then
      break
    end
    self.parked[thread] = self.parked[thread] or {}
    table.insert(self.parked[thread], self:pop())
    if status == "suspended" then
      switches.on_next_run(thread, self.on_switch)
    end
  end
  local frames = self.parked[running]
  self.parked[running] = nil
  for index = frames and #frames or 0, 1, -1 do
    if not frames[index].left then
      self:push(frames[index])
    end
  end
end

---Charges what was counted since go_on to the innermost region.
---@param cost number[]? of measuring, in that stretch
---@param ... number? the counts now
function Costs:pause(cost, ...)
  local top = self.stack[#self.stack]
  for slot = 1, top and self.slots or 0 do
    local now, last = select(slot, ...), self.last[slot]
    if now and last then
      local used = now - last - (cost and cost[slot] or 0)
      self.clock[slot] = self.clock[slot] + used
      top.account.self[slot] = top.account.self[slot] + used
    else
      self.missed[slot] = true
    end
  end
  self:follow_threads()
end

---@param ... number? the counts now
function Costs:go_on(...)
  local last = self.last
  for slot = 1, self.slots do
    last[slot] = select(slot, ...)
  end
end

---Ends a frame, and with it any that were opened inside it and never ended.
---@param frame prof.RegionFrame
function Costs:leave(frame)
  frame.left = true
  for index = #self.stack, 1, -1 do
    if self.stack[index] == frame then
      while self.stack[index] do
        self:pop().left = true
      end
    end
    if not self.stack[index] then
      break
    end
  end
end

---@param name string
---@return prof.Account
function Costs:account(name)
  self.accounts[name] = self.accounts[name]
    or {
      name = name,
      calls = 0,
      items = 0,
      depth = 0,
      self = Costs.zeros(self.slots),
      total = Costs.zeros(self.slots),
    }
  return self.accounts[name]
end

return Costs
