-- Compiles expressions into the steps of bpf/capture.h. The numbers are those of bpf/values.h.

local expression = require "prof.capture.expression"

local MAX_STEPS, SLOTS = 192, 16
local SPACES = { target = 0, either = 1, record = 2 }
local OPERATIONS = {}
for number, name in ipairs {
  "constant",
  "input",
  "store",
  "add",
  "subtract",
  "multiply",
  "minimum",
  "cut",
  "cut_signed",
  "load",
  "integer",
  "later",
  "string",
  "prefix",
  "bytes",
} do
  OPERATIONS[name] = number - 1
end

---What to read at one event.
---@class prof.CapturePlan
---@field private steps string[]
---@field private space string
---@field private is_too_deep boolean?
local Plan = { LABEL = 1, HIDDEN = 2, ARGUMENTS = 34, RESULT = 40, KEPT = 41, MAX_KEPT = 8 }
Plan.__index = Plan

---@param space "target"|"either" where pointers lead; the latter is the kernel's memory too
---@return prof.CapturePlan
function Plan.new(space)
  return setmetatable({ steps = {}, space = space }, Plan)
end

---@private
---@param step { operation: string, size: integer?, space: string?, operand: integer? }
---@param slot integer
---@param name integer?
---@param flags integer?
function Plan:add(step, slot, name, flags)
  self.is_too_deep = self.is_too_deep or slot >= SLOTS
  self.steps[#self.steps + 1] = ("=BBBBI2I2i8"):pack(
    OPERATIONS[step.operation],
    slot % SLOTS,
    step.size or 0,
    SPACES[step.space or self.space],
    name or 0,
    flags or 0,
    step.operand or 0
  )
end

---@private
---@param tree prof.Expression
---@param slot integer
function Plan:compute(tree, slot)
  local address = tree.operation == "load" and tree[1]
  if address and address.operation == "add" and address[2].operation == "constant" then
    tree =
      { address[1], operation = "load", size = tree.size, space = tree.space, operand = address[2].operand }
  end
  for i, operand in ipairs(tree) do
    self:compute(operand, slot + i - 1)
  end
  self:add(tree, slot)
end

---@param tree prof.Expression with no names
---@param name integer
---@param flags integer?
function Plan:value(tree, name, flags)
  if expression.is_text(tree) then
    self:compute(tree[1], 0)
    self:compute(tree[2], 1)
    self:add(tree, 0, name, flags)
  else
    self:compute(tree, 0)
    self:add({ operation = "integer" }, 0, name, flags)
  end
end

---The same, if there is room for it.
---@param tree prof.Expression
---@param name integer
---@param flags integer?
function Plan:spare_value(tree, name, flags)
  local count = #self.steps
  self:value(tree, name, flags)
  if #self.steps > MAX_STEPS then
    self.steps = table.move(self.steps, 1, count, 1, {})
  end
end

---Tells the kernel's filter that a value comes with the call's end.
---@param name integer
function Plan:promise(name)
  self:add({ operation = "later" }, 0, name)
end

---@param tree prof.Expression
---@param input integer
function Plan:store(tree, input)
  self:compute(tree, 0)
  self:add({ operation = "store", operand = input }, 0)
end

---@return string? steps, string? message
function Plan:finish()
  if self.is_too_deep then
    return nil, ("an expression needs more than %d numbers at a time"):format(SLOTS)
  elseif #self.steps > MAX_STEPS then
    return nil, ("the expressions take %d steps, and the limit is %d"):format(#self.steps, MAX_STEPS)
  end
  return table.concat(self.steps)
end

return Plan
