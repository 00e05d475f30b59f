-- Checks of arguments and option tables. Misuse raises, naming the argument and the nearest valid spelling.

require "prof.util.host"

local options = {}

---The number of insertions, deletions, changes and swaps of neighbours between two words.
---@param a string
---@param b string
---@return integer
local function distance(a, b)
  local older, previous = {}, {}
  for j = 0, #b do
    previous[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      row[j] =
        math.min(row[j - 1] + 1, previous[j] + 1, previous[j - 1] + (a:byte(i) == b:byte(j) and 0 or 1))
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        row[j] = math.min(row[j], older[j - 2] + 1)
      end
    end
    older, previous = previous, row
  end
  return previous[#b]
end

---" (did you mean 'x'?)" for the nearest name, or "" if none is near.
---@param word any
---@param names table a list of names, or a table whose keys are the names
---@return string
function options.hint(word, names)
  word = tostring(word):sub(1, 100):lower()
  local best, least = nil, math.floor(#word / 3) + 1
  for key, value in pairs(names) do
    local name = type(key) == "string" and key or value
    local apart = distance(word, name:lower())
    if apart < least or (apart == least and (not best or name < best)) then
      best, least = name, apart
    end
  end
  return best and (" (did you mean '%s'?)"):format(best) or ""
end

---Raises at the nearest caller outside the library, where the mistake was made.
---@param message string a format
---@param ... any
function options.misuse(message, ...)
  local library = debug.getinfo(1, "S").source:match "^(.*/)util/" or "@"
  local level = 2
  for info in
    function()
      return debug.getinfo(level, "S")
    end
  do
    if info.what ~= "C" and info.source:sub(1, #library) ~= library then
      break
    end
    level = level + 1
  end
  error(message:format(...), level)
end

---What an option may be: Lua type names joined by "|" (also "integer" and "callable"), a list of the allowed
---words, or a function that returns what was expected when it is given anything else.
---@alias prof.Expected string|string[]|fun(value: any): string?

---@param value any
---@param name string
---@return boolean
local function has_type(value, name)
  if name == "integer" then
    return type(value) == "number" and math.tointeger(value) ~= nil
  elseif name == "callable" and type(value) ~= "function" then
    local meta = getmetatable(value)
    return type(meta) == "table" and meta.__call ~= nil
  end
  return name == "callable" or type(value) == name
end

---@param value any
---@param expected prof.Expected
---@return string? wanted, string? hint
local function mismatch(value, expected)
  if type(expected) == "function" then
    return expected(value)
  elseif type(expected) == "table" then
    for _, word in ipairs(expected) do
      if value == word then
        return nil
      end
    end
    return "one of '" .. table.concat(expected, "', '") .. "'", options.hint(value, expected)
  end
  for name in expected:gmatch "[^|]+" do
    if has_type(value, name) then
      return nil
    end
  end
  local words = expected:gsub("|nil", ""):gsub("callable", "function"):gsub("|", " or ")
  return (words:find "^[aeiou]" and "an " or "a ") .. words
end

---Checks one argument, and returns it.
---@generic T
---@param where string the function's public name
---@param name string
---@param value T
---@param expected prof.Expected
---@return T
function options.argument(where, name, value, expected)
  local wanted, hint = mismatch(value, expected)
  if wanted then
    local got = type(value) == "string" and ("'%s'"):format(value)
      or (type(value) == "number" or type(value) == "boolean") and tostring(value)
      or type(value)
    options.misuse("%s: '%s' must be %s, not %s%s", where, name, wanted, got, hint or "")
  end
  return value
end

---Checks a table of options, all of them optional, and returns it. No table at all is an empty one.
---@param where string the function's public name
---@param given table?
---@param schema table<string, prof.Expected>
---@return table
function options.check(where, given, schema)
  given = options.argument(where, "options", given, "table|nil") or {}
  for name, value in pairs(given) do
    if not schema[name] then
      options.misuse("%s: unknown option '%s'%s", where, name, options.hint(name, schema))
    end
    options.argument(where, name, value, schema[name])
  end
  return given
end

---One schema, or one table of options, of several. Of two with one name, the later counts.
---@param ... table? a nil ends the list
---@return table
function options.merged(...)
  local schema = {}
  for _, part in ipairs { ... } do
    for name, expected in pairs(part) do
      schema[name] = expected
    end
  end
  return schema
end

---The names of a schema's options that are given and not false, sorted.
---@param given table
---@param schema table<string, prof.Expected>
---@return string[]
function options.chosen(given, schema)
  local names = {}
  for name in pairs(schema) do
    names[#names + 1] = given[name] and name or nil
  end
  table.sort(names)
  return names
end

---Expects a number from `low` to `high`; a whole one if both of them are.
---@param low number
---@param high number
---@return prof.Expected
function options.range(low, high)
  local whole = math.type(low) == "integer" and math.type(high) == "integer"
  return function(value)
    if not (has_type(value, whole and "integer" or "number") and value >= low and value <= high) then
      local words = whole and "an integer from %d to %d" or "a number from %.14g to %.14g"
      return high == math.maxinteger and ("an integer of at least %d"):format(low) or words:format(low, high)
    end
  end
end

return options
