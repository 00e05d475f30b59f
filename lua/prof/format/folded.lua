-- Folded stacks: a line is `comm;root;...;leaf WEIGHT`.

local names = require "prof.names"
local prof = require "prof"
local reading = require "prof.reading"
local units = require "prof.units"

-- Only the end of a line is searched for its weight, which is much faster.
local LONGEST_ENDING = 200

---@param line string
---@return string? stack, number|string weight or else what is wrong
local function split(line)
  local ending, word = line:sub(-LONGEST_ENDING):match "^.*%S(%s+(%S+)%s*)$"
  if not ending and line:find "^%s+%d+%s*$" then -- a sample with no frames, as py-spy writes it
    return names.NO_STACK.name, tonumber(line) --[[@as number]]
  end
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
  local tables, escaped, weights = profile:tables(), names.memo(names.folded), {}
  local fields = names.memo(function(frame)
    return escaped[names.marked(frame)]
  end)
  local starts = names.memo(function(labels)
    local thread = names.thread_frame(labels)
    return thread and fields[thread] or false
  end)
  for stack, weight, labels in tables:rows() do
    local start, path = starts[labels], tables:join(tables:with_warning(stack, labels), fields, ";")
    local line = path == "" and (start or names.NO_STACK.name) or start and start .. ";" .. path or path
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
  local profile, labels_of = prof.profile(), reading.labeller(how.thread_first)
  local tables = profile:tables()
  local frames = names.memo(names.parse)
  local stack_of = tables:splitter(";", function(field)
    return frames[field]
  end)
  local heads = names.memo(function(text_of_head) -- the first two fields, which give the labels
    local head = {}
    for field in text_of_head:gmatch "[^;]+" do
      head[#head + 1] = frames[field]
    end
    local depth, labels = #head, labels_of(head)
    return { depth = depth, labels = labels, left = #head < depth and tables:number(head) }
  end)
  for number, line in reading.lines(text) do
    if not is_comment(line) then
      local path, weight = split(line)
      if not path then
        return nil, tostring(weight), number
      end
      reading.check_text_depth(path, ";")
      local stop = path:match "^;*[^;]*;*[^;]*()"
      local head = heads[path:sub(1, stop - 1)]
      doubtful = doubtful or head.depth == 1 and line:find "^%s*#+[^#<]" and number
      two_columns = two_columns and head.depth > 1 and path:sub(-LONGEST_ENDING):find "%s%d+;*$" ~= nil
      local stack = head.left and stack_of(path:sub(stop), head.left) or stack_of(path)
      tables:add(stack, weight --[[@as number]], head.labels)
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
  if reading.other_file(start) or start:find '^%s*{%s*"' or start:find '^%s*%[%s*{%s*"' then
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
