-- A tracepoint's fields, from the kernel's description of its record.

local expression = require "prof.capture.expression"

local fields = {}

local MOST_BYTES = 8 << 20
local constant = expression.constant

---The kernel gives each argument of a system call as 8 unsigned bytes, whatever its type. By the type: its bytes,
---negative if it is signed.
local NARROW = { umode_t = 2 }
for name in ("int pid_t clockid_t timer_t mqd_t key_t key_serial_t rwf_t __s32 s32"):gmatch "%S+" do
  NARROW[name] = -4
end
for name in ("unsigned,unsigned int,uid_t,gid_t,qid_t,u32,__u32,uint32_t"):gmatch "[^,]+" do
  NARROW[name] = 4
end

---@class prof.TracepointField
---@field name string
---@field type string
---@field offset integer
---@field size integer
---@field is_signed boolean
---@field count integer? of an array

---The fields of a format file, less those that all have.
---@param format string
---@param is_of_system_call boolean
---@return prof.TracepointField[]
function fields.parse(format, is_of_system_call)
  local list = {}
  for declared, offset, size, signed in
    format:gmatch "field:([^;\n]*);%s*offset:(%d+);%s*size:(%d+);%s*signed:(%d)"
  do
    local kind, name, brackets = declared:match "^(.-)%s*([%w_]+)(%b[])$"
    if not kind then
      kind, name = declared:match "^(.-)%s*([%w_]+)$"
    end
    offset, size = math.tointeger(tonumber(offset)), math.tointeger(tonumber(size))
    local is_sound = name and offset and size and offset < MOST_BYTES and size < MOST_BYTES
    -- The text that later kernels add to a system call's record is not in what a BPF program gets.
    if is_sound and not name:find "^common_" and not (is_of_system_call and kind:find "^__data_loc") then
      local narrow = is_of_system_call and NARROW[kind:gsub("^const ", "")]
      list[#list + 1] = {
        name = name,
        type = kind,
        offset = offset,
        size = narrow and math.abs(narrow) or size,
        is_signed = narrow and narrow < 0 or signed == "1",
        count = brackets and (math.tointeger(tonumber(brackets:sub(2, -2))) or size),
      }
    end
  end
  return list
end

---@param offset integer
---@param size integer
---@param is_signed boolean?
---@return prof.Expression
local function number_at(offset, size, is_signed)
  return expression.cut({ constant(offset), operation = "load", size = 8, space = "record" }, size, is_signed)
end

local IS_WIDTH = { [1] = true, [2] = true, [4] = true, [8] = true }

---What a field's name stands for: a number, a text, or the bytes of any other array.
---@param field prof.TracepointField
---@param index integer? of an item of an array, from 0
---@return prof.Expression? tree, string? message
function fields.meaning(field, index)
  local operation = field.type:gsub("^__%l+_loc ", ""):gsub("^const ", ""):find "^char%[?%]?$" and "prefix"
    or "bytes"
  local width = field.count and field.count > 0 and field.size // field.count
  if index and not (IS_WIDTH[width] and index >= 0 and index < field.count) then
    return nil, ("%s has no item %d"):format(field.name, index)
  elseif index then
    return number_at(field.offset + index * width, width --[[@as integer]], field.is_signed)
  elseif field.type:find "^__%l+_loc " then
    local start = number_at(field.offset, 2)
    start = field.type:find "^__rel" and { start, constant(field.offset + 4), operation = "add" } or start
    local length = { number_at(field.offset + 2, 2), constant(expression.MAX_TEXT), operation = "minimum" }
    return { start, length, operation = operation, space = "record" }
  elseif field.count or not IS_WIDTH[field.size] then
    -- An array of no size runs to the end of the record.
    local length = field.size == 0 and operation == "prefix" and expression.MAX_TEXT or field.size
    return {
      constant(field.offset),
      constant(math.min(length, expression.MAX_TEXT)),
      operation = operation,
      space = "record",
    }
  end
  return number_at(field.offset, field.size, field.is_signed)
end

return fields
