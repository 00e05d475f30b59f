-- Writes JSON. Unlike lua-cjson it keeps every digit, orders keys and always gives valid UTF-8.

require "prof.util.host"

local printable = require "prof.printable"

local json = {}

local Array, Raw = {}, {}

---Marks a list, so that it is an array even when it is empty.
---@generic T: table
---@param list T
---@return T
function json.array(list)
  return setmetatable(list, Array)
end

---Text that is JSON already.
---@param text string
---@return table
function json.raw(text)
  return setmetatable({ text }, Raw)
end

---For a field that is to be null.
---@type table
json.null = json.raw "null"

---An array of integers, or of pieces of JSON; quicker than `json.array`.
---@param list (integer|string)[]
---@return table
function json.joined(list)
  return json.raw("[" .. table.concat(list, ",") .. "]")
end

local ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\t"] = "\\t" }

---@param character string
---@return string
local function escape(character)
  return ESCAPES[character] or ("\\u%04x"):format(utf8.codepoint(character))
end

---@param text string
---@return string
local function quote(text)
  text = utf8.len(text) and text or printable(text)
  return '"' .. text:gsub('[\0-\31\127"\\]', escape):gsub("\xc2[\x80-\x9f]", escape) .. '"'
end

---@param value number
---@return string
local function number(value)
  if value - value ~= 0 then
    return "null"
  end
  local short = tostring(math.tointeger(value) or value)
  return tonumber(short) == value and short or ("%.17g"):format(value)
end

---JSON with every digit, with keys in order and in valid UTF-8. A table with a first item is an array.
---@param value any
---@return string
function json.encode(value)
  local kind, meta = type(value), getmetatable(value)
  if kind == "number" then
    return number(value)
  elseif kind == "boolean" then
    return tostring(value)
  elseif kind ~= "table" then
    return value == nil and "null" or quote(tostring(value))
  elseif meta == Raw then
    return value[1]
  end
  local parts = {}
  if meta == Array or value[1] ~= nil then
    for i, item in ipairs(value) do
      parts[i] = json.encode(item)
    end
    return "[" .. table.concat(parts, ",") .. "]"
  end
  for key, item in pairs(value) do
    parts[#parts + 1] = quote(tostring(key)) .. ":" .. json.encode(item)
  end
  table.sort(parts)
  return "{" .. table.concat(parts, ",") .. "}"
end

---@param value any
---@param null any
---@return any
local function tidy(value, null)
  if type(value) == "table" then
    for key, item in pairs(value) do
      value[key] = tidy(item, null)
    end
  elseif value == null then
    return nil
  end
  return math.type(value) and math.tointeger(value) or value
end

---Reads JSON through lua-cjson. Whole numbers become integers, and null becomes nil.
---@param text string
---@return any value, string? why, integer? line
function json.decode(text)
  local cjson = require "cjson"
  local ok, value = pcall(cjson.decode, text)
  if ok then
    return tidy(value, cjson.null)
  end
  local why, at = value:match "^(.*) at character (%d+)$"
  local line = at and select(2, text:sub(1, tonumber(at) - 1):gsub("\n", "")) + 1
  return nil, "not valid JSON: " .. (why or value), line
end

return json
