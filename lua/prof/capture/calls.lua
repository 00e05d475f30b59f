-- The plans of a probe: one for the start of a call, and one for what needs its result.

local Plan = require "prof.capture.plan"
local arguments = require "prof.capture.arguments"
local expression = require "prof.capture.expression"

local calls = {}

local MAX_SCOPE_BYTES = 256

---@param name string
---@param index integer?
---@return integer?
local function argument_number(name, index)
  return not index and math.tointeger(tonumber(name:match "^arg([1-9]%d?)$" or "")) or nil
end

---Whether an expression will do for some probe. Returns why not.
---@param tree prof.Expression
---@param has_result boolean?
---@return string?
function calls.check(tree, has_result)
  return select(
    2,
    expression.bind(tree, function(name, index)
      if argument_number(name, index) or name == "result" and has_result and not index then
        return expression.constant(0)
      elseif name == "result" then
        return nil, "only a function's probe with 'returns' has a result"
      end
      return nil, ("a probe has no '%s': it has arg1, arg2 and so on, and result"):format(name)
    end)
  )
end

---@param placed prof.PlacedProbe
---@param number integer
---@return prof.Expression? tree, string? message
local function argument(placed, number)
  local noted = placed.arguments
  if not noted then
    return arguments.of_function(number, placed.kernel and "kernel" or placed.is_go and "go" or "c")
  elseif not noted[number] then
    return nil, ("it has %s"):format(#noted == 1 and "1 argument" or #noted .. " arguments")
  end
  return noted[number].tree, noted[number].problem
end

---A scope's text is a name, whose start is better than none.
---@param tree prof.Expression
---@return prof.Expression
local function shortened(tree)
  if not expression.is_text(tree) then
    return tree
  end
  local length = { tree[2], expression.constant(MAX_SCOPE_BYTES), operation = "minimum" }
  return { tree[1], length, operation = tree.operation == "bytes" and "bytes" or "prefix" }
end

---@class prof.WantedValue
---@field name string
---@field number integer
---@field flags integer
---@field tree prof.Expression

---@param placed prof.PlacedProbe
---@return string? start, string? finish or else why there are none
function calls.plans(placed)
  local space = placed.kernel and "either" or "target"
  local start, finish, kept, kept_count = Plan.new(space), Plan.new(space), {}, 0
  for at = 1, placed.arguments and not placed.wanted.scope and 6 or 0 do
    start:store(argument(placed, at) or expression.constant(0), Plan.ARGUMENTS + at - 1)
  end
  local function now(name, index)
    return argument(placed, argument_number(name, index) --[[@as integer]])
  end
  local function later(name, index)
    if name ~= "result" and not kept[name] then
      local tree, message = now(name, index)
      if not tree or kept_count == Plan.MAX_KEPT then
        return nil, message or ("at most %d arguments are kept for a call's end"):format(Plan.MAX_KEPT)
      end
      kept[name], kept_count = Plan.KEPT + kept_count, kept_count + 1
      start:store(tree, kept[name])
    end
    return { operation = "input", operand = kept[name] or Plan.RESULT }
  end
  for _, value in ipairs(placed.wanted.values) do
    local is_late = expression.mentions(value.tree, "result")
    local tree, message = expression.bind(value.tree, is_late and later or now)
    if not tree then
      return nil, ("cannot capture '%s' at %s: %s"):format(value.name, placed.name, message)
    elseif is_late then
      start:promise(value.number)
    end
    (is_late and finish or start):value(
      placed.wanted.scope and shortened(tree) or tree,
      value.number,
      value.flags
    )
  end
  local first, message = start:finish()
  local second, why = finish:finish()
  if not (first and second) then
    return nil, ("cannot capture at %s: %s"):format(placed.name, message or why)
  end
  return first, second
end

return calls
