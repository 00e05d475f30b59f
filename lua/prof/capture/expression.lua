-- Reads what to capture, such as `str(at(arg1 + 8))`, into a tree.

local options = require "prof.util.options"

local expression = {}

local MAX_LENGTH, MAX_NESTING = 1000, 32

expression.MAX_TEXT = 4096

---@class prof.Expression
---@field operation string "name", or one of those in plan.lua
---@field [integer] prof.Expression its operands
---@field operand integer? of a constant; or which input; or the index after a name
---@field name string?
---@field size integer? the bytes of a cut or a load
---@field space string? where a load or a text is, if not in the plan's usual place

---@param value integer
---@return prof.Expression
function expression.constant(value)
  return { operation = "constant", operand = value }
end

---@param tree prof.Expression
---@param size integer
---@param is_signed boolean?
---@return prof.Expression
function expression.cut(tree, size, is_signed)
  -- Reading no more than is kept, since the next byte may be in no page.
  if tree.operation == "load" and size <= tree.size then
    tree = { tree[1], operation = "load", size = size, space = tree.space }
    if not is_signed then
      return tree
    end
  end
  return size == 8 and tree or { tree, operation = is_signed and "cut_signed" or "cut", size = size }
end

---@param tree prof.Expression
---@return boolean
function expression.is_text(tree)
  return tree.operation == "string" or tree.operation == "prefix" or tree.operation == "bytes"
end

---@type table<string, { least: integer, most: integer, make: fun(...: prof.Expression): prof.Expression }>
local functions = {}

---@param name string
---@param least integer
---@param most integer
---@param make fun(...: prof.Expression): prof.Expression
local function define(name, least, most, make)
  functions[name] = { least = least, most = most, make = make }
end

for _, bits in ipairs { 8, 16, 32, 64 } do
  for letter, is_signed in pairs { u = false, i = true } do
    define(letter .. bits, 1, 1, function(tree)
      return expression.cut(tree, bits // 8, is_signed)
    end)
  end
end
define("at", 1, 1, function(address)
  return { address, operation = "load", size = 8 }
end)
define("min", 2, 2, function(a, b)
  return { a, b, operation = "minimum" }
end)
define("str", 1, 2, function(address, length)
  return {
    address,
    length or expression.constant(expression.MAX_TEXT),
    operation = length and "bytes" or "string",
  }
end)
define("prefix", 2, 2, function(address, length)
  return { address, length, operation = "prefix" }
end)

---@class prof.ExpressionParser
---@field text string
---@field at integer
---@field depth integer
local Parser = {}
Parser.__index = Parser

---@param message string a format
---@param ... any
---@return any # never: it raises
local function refuse(message, ...)
  error({ message = message:format(...) })
end

---@param pattern string
---@return string? token
function Parser:take(pattern)
  local token, after = self.text:match("^%s*(" .. pattern .. ")()", self.at)
  self.at = after or self.at
  return token
end

---@param wanted string
---@return any # never: it raises
function Parser:expected(wanted)
  local rest = self.text:match("^%s*(.*)", self.at)
  return refuse(
    "expected %s %s",
    wanted,
    rest == "" and "at the end" or ("before '%s'"):format(rest:sub(1, 20))
  )
end

---@return integer?
function Parser:number()
  local word = self:take "%d[%w_.]*"
  local is_whole = word and (word:find "^%d+$" or word:find "^0[xX]%x+$" and #word <= 18)
  return word
    and (
      is_whole and math.type(tonumber(word)) == "integer" and tonumber(word)
      or refuse("'%s' is not a whole number of 64 bits", word)
    ) --[[@as integer]]
end

---@param name string
---@return prof.Expression
function Parser:call(name)
  local known, operands = functions[name], {}
  if not known then
    refuse("there is no function '%s'%s", name, options.hint(name, functions))
  end
  repeat
    operands[#operands + 1] = self:sum()
  until not self:take ","
  local _ = self:take "%)" or self:expected "')'"
  if #operands < known.least or #operands > known.most then
    local count = known.least == known.most and known.least or known.least .. " or " .. known.most
    refuse("%s takes %s argument%s", name, count, known.most > 1 and "s" or "")
  end
  local tree = known.make(table.unpack(operands))
  local length = expression.is_text(tree) and tree[2].operation == "constant" and tree[2].operand or 0
  if length < 0 or length > expression.MAX_TEXT then
    refuse("a length must be from 0 to %d", expression.MAX_TEXT)
  end
  return tree
end

---@return prof.Expression
function Parser:term()
  self.depth = self.depth + 1
  if self.depth > MAX_NESTING then
    refuse "it nests too deeply"
  end
  local tree
  local number = self:number()
  local name = not number and self:take "[%a_][%w_]*"
  if number then
    tree = expression.constant(number)
  elseif name and self:take "%(" then
    tree = self:call(name)
  elseif name then
    tree = { operation = "name", name = name }
    if self:take "%[" then
      tree.operand = self:number() or self:expected "a number"
      local _ = self:take "%]" or self:expected "']'"
    end
  elseif self:take "%-" then
    local negated = self:term()
    tree = negated.operation == "constant" and expression.constant(-negated.operand)
      or { expression.constant(0), negated, operation = "subtract" }
  else
    tree = self:take "%(" and self:sum() or self:expected "a name or a number"
    local _ = self:take "%)" or self:expected "')'"
  end
  self.depth = self.depth - 1
  return tree
end

---@return prof.Expression
function Parser:product()
  local tree = self:term()
  while self:take "%*" do
    tree = { tree, self:term(), operation = "multiply" }
  end
  return tree
end

---@return prof.Expression
function Parser:sum()
  local tree = self:product()
  for sign in self.take_sign, self do
    tree = { tree, self:product(), operation = sign == "+" and "add" or "subtract" }
  end
  return tree
end

---@return string?
function Parser:take_sign()
  return self:take "[+-]"
end

---@param ok boolean
---@param result any
---@return any? result, string? message
local function caught(ok, result)
  if ok then
    return result
  end
  return nil, type(result) == "table" and result.message or error(result, 0)
end

---@param text string
---@return prof.Expression
local function parse(text)
  if #text > MAX_LENGTH then
    refuse("it is longer than %d characters", MAX_LENGTH)
  end
  local parser = setmetatable({ text = text, at = 1, depth = 0 }, Parser)
  local tree = parser:sum()
  return parser:take "%S" and refuse("'%s' is out of place", text:sub(parser.at - 1, parser.at + 18)) or tree
end

---@param text string
---@return prof.Expression? tree, string? message
function expression.parse(text)
  return caught(pcall(parse, text))
end

---@param tree prof.Expression
---@param meaning fun(name: string, index: integer?): prof.Expression?, string?
---@return prof.Expression
local function bind(tree, meaning)
  if tree.operation == "name" then
    local meant, message = meaning(tree.name, tree.operand)
    return meant or refuse("%s", message)
  end
  local copy = options.merged(tree)
  for i, operand in ipairs(tree) do
    copy[i] = bind(operand, meaning)
    if expression.is_text(copy[i]) then
      -- Whether a tracepoint's field is a pointer or the text itself is easy to forget.
      return tree.operation == "string" and operand.operation == "name" and copy[i]
        or refuse "a text cannot stand for a number or an address"
    end
  end
  return copy
end

---The tree with what each name stands for in its place.
---@param tree prof.Expression
---@param meaning fun(name: string, index: integer?): prof.Expression?, string?
---@return prof.Expression? tree, string? message
function expression.bind(tree, meaning)
  return caught(pcall(bind, tree, meaning))
end

---@param tree prof.Expression
---@param name string a pattern
---@return boolean
function expression.mentions(tree, name)
  for _, operand in ipairs(tree) do
    if expression.mentions(operand, name) then
      return true
    end
  end
  return (tree.name or ""):find(name) ~= nil
end

return expression
