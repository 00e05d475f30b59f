-- Protocol buffers, as far as profiles use them. A message is a table, described by a list of fields.

require "prof.util.host"

local printable = require "prof.printable"

local protobuf = {}

local byte_at = string.byte

local VARINT, FIXED64, SIZED, FIXED32 = 0, 1, 2, 5
local LONGEST_VARINT = 10

---A field of a protocol buffer's message.
---@class prof.ProtobufField
---@field [1] integer its number
---@field [2] string its name
---@field [3] "double"|"fixed64"|"string"|"bytes"|prof.ProtobufField[]|nil its type, unless it is an integer
---@field repeated boolean?
---@field check fun(count: integer)? is told how many integers are packed at least, before they are decoded

local WIRE_TYPES = { int = VARINT, double = FIXED64, fixed64 = FIXED64 }
local PACKING = { double = "<d", fixed64 = "<i8" }

---The encoding of each integer. Those of one or two bytes, which most are, are remembered.
---@type table<integer, string>
local varints = setmetatable({}, {
  __index = function(known, value)
    if value < 0 or value >= 0x4000 then
      return string.char(value & 0x7f | 0x80, value >> 7 & 0x7f | 0x80) .. known[value >> 14]
    end
    known[value] = value < 0x80 and string.char(value) or string.char(value & 0x7f | 0x80, value >> 7)
    return known[value]
  end,
})

---@param number integer
---@param bytes string
---@return string
local function sized(number, bytes)
  return varints[number << 3 | SIZED] .. varints[#bytes] .. bytes
end

---@param number integer
---@param kind any any but "int"
---@param value any
---@return string
local function encode_value(number, kind, value)
  if PACKING[kind] then
    return varints[number << 3 | FIXED64] .. PACKING[kind]:pack(value)
  elseif type(value) == "table" then
    return sized(number, protobuf.encode(kind, value))
  end
  return sized(number, kind == "string" and not utf8.len(value) and printable(value) or value)
end

-- Growing a list for each stack would take longer than to encode it.
local scratch = { ("x"):rep(256):byte(1, -1) } ---@type any[]

---@param field prof.ProtobufField
---@param list any[]
---@return string
local function encode_list(field, list)
  local number, kind, count = field[1], field[3], #list
  if not kind and count > 0 then
    local parts = count <= #scratch and scratch or {}
    for i = 1, count do
      parts[i] = varints[list[i]]
    end
    return sized(number, table.concat(parts, "", 1, count))
  end
  local parts = {}
  for i = 1, count do
    parts[i] = encode_value(number, kind, list[i])
  end
  return table.concat(parts)
end

---A message as bytes. A string in the place of a nested message is taken as its encoding.
---@param fields prof.ProtobufField[]
---@param message table
---@return string
function protobuf.encode(fields, message)
  local bytes = "" -- messages have few fields, so this is quicker than a list of parts
  for i = 1, #fields do
    local field = fields[i]
    local value = message[field[2]]
    if value and field.repeated then
      bytes = bytes .. encode_list(field, value)
    elseif value and field[3] then
      bytes = bytes .. encode_value(field[1], field[3], value)
    elseif value then
      bytes = bytes .. varints[field[1] << 3] .. varints[value]
    end
  end
  return bytes
end

---@return any # never: it raises
local function damaged()
  error("the protocol buffer is damaged or cut short", 0)
end

---@param bytes string
---@param at integer
---@param last integer
---@return integer value, integer after
local function read_varint(bytes, at, last)
  local value = 0
  for shift = 0, 63, 7 do
    local byte = at <= last and byte_at(bytes, at) or damaged()
    value, at = value | (byte & 0x7f) << shift, at + 1
    if byte < 0x80 then
      return value, at
    end
  end
  return damaged(), at
end

---For each list of fields: the fields by number, and the names of the repeated ones.
---@type table<table, { by_number: table<integer, prof.ProtobufField>, [integer]: string }>
local plans = setmetatable({}, {
  __mode = "k",
  __index = function(known, fields)
    local plan = { by_number = {} }
    for _, field in ipairs(fields) do
      plan.by_number[field[1]], plan[#plan + 1] = field, field.repeated and field[2] or nil
    end
    known[fields] = plan
    return plan
  end,
})

---@param fields prof.ProtobufField[]
---@param bytes string
---@param at integer
---@param last integer
---@return table
local function decode(fields, bytes, at, last)
  local message, plan = {}, plans[fields]
  local by_number = plan.by_number
  for i = 1, #plan do
    message[plan[i]] = {}
  end
  while at <= last do
    local tag, value, size
    tag, at = read_varint(bytes, at, last)
    local wire, field = tag & 7, by_number[tag >> 3]
    if wire == VARINT then
      size, value, at = 0, read_varint(bytes, at, last)
    elseif wire == SIZED then
      size, at = read_varint(bytes, at, last)
    else
      size = wire == FIXED64 and 8 or wire == FIXED32 and 4 or damaged()
    end
    if size < 0 or size > last - at + 1 or tag < 8 then
      damaged()
    end
    local kind, stop = field and (field[3] or "int"), at + size - 1
    if kind == "int" and field.repeated and wire == SIZED then
      local list = message[field[2]]
      if field.check then
        field.check(size // LONGEST_VARINT)
      end
      while at <= stop do
        list[#list + 1], at = read_varint(bytes, at, stop)
      end
    elseif field then
      if wire ~= (WIRE_TYPES[kind] or SIZED) then
        damaged()
      elseif type(kind) == "table" then
        value = decode(kind, bytes, at, stop)
      elseif kind ~= "int" then
        value = PACKING[kind] and PACKING[kind]:unpack(bytes, at) or bytes:sub(at, stop)
      end
      if field.repeated then
        table.insert(message[field[2]], value)
      else
        message[field[2]] = value
      end
    end
    at = stop + 1
  end
  return message
end

---Raises if the bytes are no such message. Absent fields are nil, and absent repeated ones empty.
---@param fields prof.ProtobufField[]
---@param bytes string
---@return table
function protobuf.decode(fields, bytes)
  return decode(fields, bytes, 1, #bytes)
end

return protobuf
