-- Reads --where: a Lua expression in which the filters' names stand alone.

local node = require "prof.filter.node"
local options = require "prof.util.options"

local EXAMPLE = [[write it like: comm "worker*" & ~cpu(0)]]

local OPERATORS = { ["and"] = "&", ["&&"] = "&", ["or"] = "|", ["||"] = "|", ["not"] = "~", ["!"] = "~" }
local NESTING = { ["function"] = 1, ["if"] = 1, ["do"] = 1, ["end"] = -1 }

---@param text string
---@param at integer
---@return string token a word, a string with its quotes, or an operator
local function token_at(text, at)
  local quote = text:match("^[\"']", at)
  if quote then
    local stop = at + 1
    while stop <= #text and text:sub(stop, stop) ~= quote do
      stop = stop + (text:sub(stop, stop) == "\\" and 2 or 1)
    end
    return text:sub(at, stop)
  end
  return text:match("^%[%[.-%]%]", at)
    or text:match("^[%w_]+", at)
    or text:match("^[&|!][&|=]", at)
    or text:sub(at, at)
end

---In Lua `a and b` is just b, which would filter wrongly without a word. So outside of functions the usual
---spellings of the three operators all mean what they say.
---@param text string
---@return string
local function with_operators(text)
  local tokens, at, depth = {}, 1, 0
  while at <= #text do
    local token = token_at(text, at)
    at, depth = at + #token, depth + (NESTING[token] or 0)
    tokens[#tokens + 1] = depth == 0 and OPERATORS[token] or token
  end
  return table.concat(tokens)
end

---@param text string
---@param vocabulary table<string, function>
---@return prof.Filter? filter, string? message
return function(text, vocabulary)
  local scope = { math = math, string = string, ipairs = ipairs, pairs = pairs, tonumber = tonumber }
  local words = setmetatable({}, {
    __index = function(_, name)
      return vocabulary[name]
        or error(("unknown name '%s'%s"):format(name, options.hint(name, vocabulary)), 0)
    end,
  })
  scope.tostring, scope.f, scope.prof = tostring, words, { filter = words }
  local chunk, result =
    load("return " .. with_operators(text), "=--where", "t", setmetatable(scope, { __index = words }))
  if chunk then
    local results = table.pack(pcall(chunk))
    result = results[2]
    local is_bare_name = false
    for _, make in pairs(vocabulary) do
      is_bare_name = is_bare_name or make == result
    end
    if results.n == 2 and not is_bare_name and (node.is_filter(result) or type(result) == "function") then
      return (node.from("prof.filter.parse", result))
    end
    result = results[1] and "it is not a filter" or result
  end
  return nil, ("bad filter '%s': %s; %s"):format(text, tostring(result):gsub("^%-%-where:%d+: ", ""), EXAMPLE)
end
