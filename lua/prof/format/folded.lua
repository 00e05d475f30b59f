-- Folded stacks: a line is `comm;root;...;leaf WEIGHT`.

local first_field = require "prof.codec.first_field"
local names = require "prof.view.names"
local prof = require "prof"
local reading = require "prof.codec.reading"
local signature = require "prof.codec.signatures"
local units = require "prof.view.units"

-- Only the end of a line is searched for its weight, which is much faster.
local LONGEST_ENDING = 200

---@param line string
---@return string? stack, number|string weight or else what is wrong
local function split(line)
  local ending, word = line:sub(-LONGEST_ENDING):match "^.*%S(%s+(%S+)%s*)$"
  local weight = word and word:find "^%+?[%d.][%d.eE+-]*$" and tonumber(word)
  if weight and weight < math.huge then
    return line:sub(line:find "%S" or 1, -#ending - 1), math.tointeger(weight) or weight
  elseif word and word:find "^%d[%d,.]*$" then
    return nil,
      ("the weight '%s' is ambiguous: write it with no commas, and a point for a fraction"):format(word)
  elseif word and word:find "^%-[%d.]+$" then
    return nil, ("the weight %s is negative"):format(word)
  end
  return nil, "expected frames joined by ';', then a space and a weight"
end

---A name can start with #, as Ruby's `#<Class:Foo>#bar` does, and a comment can end in a number, as Austin's
---`# interval: 100` does. So a comment has a space after its #, or sets a value, or has no weight.
---@param line string
---@return boolean
local function is_comment(line)
  local after = line:match "^%s*#+()"
  if not after then
    return not line:find "%S"
  elseif line:find("^%s", after) or line:find("^[%w_-]+ ?[:=]%s+%S+%s*$", after) then
    return true
  end
  return not (line:find("^<", after) or split(line))
end

---@param profile prof.Profile
---@param out prof.Output
local function write(profile, out)
  local escaped, prefixes = names.memo(names.folded), names.memo(names.prefix)
  local fields = names.memo(function(frame)
    return escaped[names.marked(frame)]
  end)
  local weights, words = {}, {}
  for stack, weight, labels in profile:stacks() do
    local prefix = prefixes[labels]
    local skip = #prefix
    stack = names.after_prefix(stack, labels)
    for i = 1, skip do
      words[i] = fields[prefix[i]]
    end
    for i = 1, #stack do
      words[skip + i] = fields[stack[i]]
    end
    local line = skip + #stack > 0 and table.concat(words, ";", 1, skip + #stack) or names.NO_STACK.name
    weights[line] = (weights[line] or 0) + weight
  end
  for _, line in ipairs(names.sorted_keys(weights)) do
    local ending = " " .. units.exact(weights[line]) .. "\n" -- apart, so the line is not copied
    local is_hidden = line:find "^%s*#" and is_comment(line .. ending)
    out:write(is_hidden and (line:gsub("#", "\\x23", 1)) or line):write(ending)
  end
end

---@param text string
---@param how prof.ReadOptions
---@return prof.Profile? profile, string? why, integer? line
local function read(text, how)
  local two_columns, doubtful = true, nil
  local profile, frames = prof.profile(), names.memo(names.parse)
  local take_labels = first_field.labeller(how.thread_first)
  for number, line in reading.lines(text) do
    if not is_comment(line) then
      local path, weight = split(line)
      if not path then
        return nil, tostring(weight), number
      end
      local stack = reading.split(path, ";", frames)
      doubtful = doubtful or line:find "^%s*#+[^#<]" and #stack == 1 and number
      two_columns = two_columns and #stack > 1 and stack[#stack].name:find "%s%d+$" ~= nil
      profile:add(stack, weight --[[@as number]], take_labels(stack))
    end
  end
  if doubtful then
    how.notice(("line %d is read as a stack; to make it a comment, put a space after the #"):format(doubtful))
  end
  if two_columns and profile:size() > 0 then
    how.notice "every line ends in two numbers, as a differential file's do; the first is read as part of a name"
  end
  return profile
end

---Any line of the right shape will do, so that a bad first line is reported like any other.
---@param start string
---@return boolean
local function detect(start)
  if signature(start) or start:find '^%s*{%s*"' or start:find '^%s*%[%s*{%s*"' then
    return false
  end
  local empty = true
  for line in start:gmatch "[^\n]+" do
    if not is_comment(line) then
      if line:find(";", 1, true) or line:find "%S%s+[%d.]+%s*$" then
        return true
      end
      empty = false
    end
  end
  return empty
end

prof.format.register {
  name = "folded",
  extension = { ".folded", ".collapsed" },
  write = write,
  read = read,
  detect = detect,
  fallback = true,
}
