-- Protocol buffers, as far as profiles use them. A message is a table, described by a list of fields.

local printable = require "prof.printable"

local protobuf = {}

local VARINT, FIXED64, SIZED, FIXED32 = 0, 1, 2, 5

---@class prof.ProtobufField
---@field [1] integer its number
---@field [2] string its name
---@field [3] "int"|"double"|"fixed64"|"string"|"bytes"|prof.ProtobufField[]|nil "int" if it is left out
---@field repeated boolean?

local WIRE_TYPES = { int = VARINT, double = FIXED64, fixed64 = FIXED64 }
local PACKING = { double = "<d", fixed64 = "<i8" }

---@param value integer
---@return string
local function varint(value)
  if value >= 0 and value < 0x80 then
    return string.char(value)
  elseif value >= 0 and value < 0x4000 then
    return string.char(value & 0x7f | 0x80, value >> 7)
  end
  return string.char(value & 0x7f | 0x80, value >> 7 & 0x7f | 0x80) .. varint(value >> 14)
end

---@param number integer
---@param bytes string
---@return string
local function sized(number, bytes)
  return varint(number << 3 | SIZED) .. varint(#bytes) .. bytes
end

---@param field prof.ProtobufField
---@param value any
---@return string
local function encode_value(field, value)
  local number, kind = field[1], field[3] or "int"
  if kind == "int" then
    return varint(number << 3) .. varint(value)
  elseif PACKING[kind] then
    return varint(number << 3 | FIXED64) .. PACKING[kind]:pack(value)
  elseif type(value) == "table" then
    return sized(number, protobuf.encode(kind --[[@as table]], value))
  end
  return sized(number, kind == "string" and not utf8.len(value) and printable(value) or value)
end

---A string in the place of a nested message is taken as its encoding.
---@param fields prof.ProtobufField[]
---@param message table
---@return string
function protobuf.encode(fields, message)
  local parts = {}
  for _, field in ipairs(fields) do
    local value = message[field[2]]
    if value and not field.repeated then
      parts[#parts + 1] = encode_value(field, value)
    elseif value and field[3] then
      for _, item in ipairs(value) do
        parts[#parts + 1] = encode_value(field, item)
      end
    elseif value and value[1] then
      local packed = {}
      for i = 1, #value do
        packed[i] = varint(value[i])
      end
      parts[#parts + 1] = sized(field[1], table.concat(packed))
    end
  end
  return table.concat(parts)
end

---@return any nothing, since it raises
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
    local byte = at <= last and bytes:byte(at) or damaged()
    value, at = value | (byte & 0x7f) << shift, at + 1
    if byte < 0x80 then
      return value, at
    end
  end
  return damaged(), at
end

---@type table<table, table<integer, prof.ProtobufField>>
local numbered = setmetatable({}, { __mode = "k" })

---@param fields prof.ProtobufField[]
---@param bytes string
---@param at integer
---@param last integer
---@return table
local function decode(fields, bytes, at, last)
  local message, by_number = {}, numbered[fields] or {}
  numbered[fields] = by_number
  for _, field in ipairs(fields) do
    by_number[field[1]], message[field[2]] = field, field.repeated and {} or nil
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
