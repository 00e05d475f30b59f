-- Where a probe's arguments are: by the calling convention, or by what a USDT note says in the assembler's words.

local Plan = require "prof.capture.plan"
local expression = require "prof.capture.expression"

local arguments = {}

local IS_X86 = require("prof.system").identity().machine == "x86_64"
local MAX_ARGUMENTS = 32
local constant = expression.constant

---Each spelling of a register, as its place among those that the kernel saves, and its bytes.
---@type table<string, integer[]>
local REGISTERS = {}
if IS_X86 then
  local place = 0
  for name in ("r15 r14 r13 r12 bp bx r11 r10 r9 r8 ax cx dx si di - ip - - sp"):gmatch "%S+" do
    local is_numbered = name:find "%d"
    REGISTERS[is_numbered and name or "r" .. name] = { place, 8 }
    REGISTERS[is_numbered and name .. "d" or "e" .. name] = { place, 4 }
    REGISTERS[is_numbered and name .. "w" or name] = { place, 2 }
    REGISTERS[is_numbered and name .. "b" or name:gsub("x$", "") .. "l"] = { place, 1 }
    place = place + 1
  end
else
  for number = 0, 30 do
    REGISTERS["x" .. number], REGISTERS["w" .. number] = { number, 8 }, { number, 4 }
  end
  REGISTERS.sp = { 31, 8 }
end

---@param name string
---@return prof.Expression?
local function register(name)
  local known = REGISTERS[name]
  return known and expression.cut({ operation = "input", operand = known[1] }, known[2])
    or (name == "xzr" or name == "wzr") and constant(0)
    or nil
end

---@param a prof.Expression?
---@param b prof.Expression?
---@return prof.Expression?
local function sum(a, b)
  return a and b and { a, b, operation = "add" }
end

---@param address prof.Expression?
---@return prof.Expression?
local function load(address)
  return address and { address, operation = "load", size = 8 }
end

---An integer argument of a function, at its first instruction.
---@param number integer from 1
---@param convention "c"|"go"|"kernel"
---@return prof.Expression? tree, string? message
function arguments.of_function(number, convention)
  local most = convention == "kernel" and 6 or convention == "go" and (IS_X86 and 9 or 16) or MAX_ARGUMENTS
  if number > most then
    return nil, ("only arg1 to arg%d can be read there"):format(most)
  elseif number <= 6 then
    return { operation = "input", operand = Plan.ARGUMENTS + number - 1 }
  elseif not IS_X86 and (convention == "go" or number <= 8) then
    return register("x" .. number - 1)
  elseif convention == "go" then
    return register("r" .. number + 2)
  end
  return load(sum(register(IS_X86 and "rsp" or "sp"), constant(8 * (number - (IS_X86 and 6 or 9)))))
end

---@param text string?
---@return prof.Expression?
local function whole(text)
  local number = text and math.tointeger(tonumber(text))
  return number and constant(number) or nil
end

---@param text string such as -8, or table+16
---@param distance_to fun(symbol: string): integer?
---@return prof.Expression?
local function displacement(text, distance_to)
  local total, symbols = 0, 0
  for sign, term in text:gmatch "([+-]?)([^+-]+)" do
    local number = math.tointeger(tonumber(term))
    symbols = symbols + (number and 0 or 1)
    number = number or sign ~= "-" and distance_to(term) or nil
    if not number then
      return nil
    end
    total = total + (sign == "-" and -number or number)
  end
  return symbols == 0 and constant(total) or symbols == 1 and sum(register "rip", constant(total)) or nil
end

---@param text string
---@param distance_to fun(symbol: string): integer?
---@return prof.Expression?
local function x86_operand(text, distance_to)
  if text:find "^[%%$][^:]*$" then
    return register(text:sub(2)) or text:find "^%$" and whole(text:sub(2)) or nil
  end
  local offset, inside = text:match "^([^(:]*)%((.*)%)$"
  local base, index, scale = (inside or ""):match "^%%?(%w*),?%%?(%w*),?(%d*)$"
  local address = displacement(offset or text, distance_to)
  if base and base ~= "" and base ~= "rip" then
    address = sum(register(base), address)
  end
  if index and index ~= "" then
    address = register(index)
      and sum(address, { register(index), whole(scale) or constant(1), operation = "multiply" })
  end
  return base and load(address)
end

---@param text string
---@return prof.Expression?
local function arm64_operand(text)
  local base, offset, extension, shift = text:gsub("#", ""):match "^%[(%w+),?([%w-]*),?(%l*)(%d?)%]$"
  if base then
    local index = offset == "" and constant(0) or whole(offset) or register(offset)
    index = index and extension == "sxtw" and expression.cut(index, 4, true) or index
    local factor = shift ~= "" and constant(1 << tonumber(shift))
    return load(sum(register(base), index and factor and { index, factor, operation = "multiply" } or index))
  end
  return register(text) or whole((text:gsub("^#", "")))
end

---The words of a USDT note, one for each argument.
---@param text string
---@return string[]
function arguments.split(text)
  local words = {}
  local function close_up(brackets)
    return (brackets:gsub(" ", ""))
  end
  for word in text:gsub("%b[]", close_up):gsub("%b()", close_up):gmatch "%S+" do
    words[#words + 1] = word
  end
  return words
end

---An argument of a USDT probe.
---@param word string such as -4@112(%rsp)
---@param distance_to fun(symbol: string): integer? from the probe to a variable
---@return prof.Expression? tree, string? message
function arguments.of_note(word, distance_to)
  local sign, size, operand = word:match "^(%-?)([1248])f?@(.+)"
  operand = operand or word
  local tree = IS_X86 and x86_operand(operand, distance_to) or not IS_X86 and arm64_operand(operand)
  if not tree then
    return nil, ("prof cannot read its place, %s"):format(word)
  end
  return expression.cut(tree, math.tointeger(tonumber(size)) or 8, sign == "-")
end

return arguments
