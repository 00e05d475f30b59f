-- Folded stacks: a line is `comm;root;...;leaf WEIGHT`.

local names = require "prof.names"
local prof = require "prof"
local units = require "prof.units"

-- Only the end of a line is searched for its weight, which is much faster.
local LONGEST_ENDING = 200
local LONG_LINE = 65536

local IS_PLAIN_START = names.memo(function(byte)
  return not string.char(byte):find "[%s#]"
end)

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
  local escaped = names.memo(names.folded)
  local endings = names.memo(function(weight)
    return " " .. units.exact(weight) .. "\n"
  end)
  local function field(frame)
    return escaped[names.marked(frame)]
  end
  local function start(labels, is_empty)
    local thread = names.thread_frame(labels)
    return thread and field(thread) or is_empty and names.NO_STACK.name or nil
  end
  for line, weight in profile:tables():lines(field, ";", start) do
    local is_hidden = line:find "^%s*#" and is_comment(line .. endings[weight])
    out:write(is_hidden and (line:gsub("#", "\\x23", 1)) or line):write(endings[weight])
  end
end

---@param text string
---@param how prof.ReadOptions
---@return prof.Profile? profile, string? why, integer? line
local function read(text, how)
  local reading, two_columns, doubtful = require "prof.reading", true, nil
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
    return {
      size = #text_of_head,
      depth = depth,
      labels = labels,
      left = #head < depth and tables:number(head),
    }
  end)
  local head, head_text ---@type table, string?
  -- Takes part of a text, so that a long line is never copied.
  local function add(source, first, last, weight)
    if
      not head_text
      or last - first < #head_text
      or source:sub(first, first + #head_text - 1) ~= head_text
    then
      local stop = math.min(source:match("^;*[^;\n]*;*[^;\n]*()", first), last + 1)
      head, head_text = heads[source:sub(first, stop - 1)], stop <= last and source:sub(first, stop) or nil
    end
    if last - first > LONG_LINE then
      reading.check_text_depth(source:sub(first, last), ";")
    end
    two_columns = two_columns
      and head.depth > 1
      and source:sub(math.max(first, last - LONGEST_ENDING), last):find "%s%d+;*$" ~= nil
    tables:add(
      stack_of(source, head.left or 0, head.left and first + head.size or first, last),
      weight,
      head.labels
    )
  end
  for number, first, last, count, before_count in reading.counted_lines(text) do
    local line = not (count and IS_PLAIN_START[text:byte(first)]) and text:sub(first, last)
    if not line then
      add(text, first, before_count, count)
    elseif not is_comment(line) then
      local path, weight = split(line)
      if not path then
        return nil, tostring(weight), number
      end
      add(path, 1, #path, weight)
      doubtful = doubtful or head.depth == 1 and line:find "^%s*#+[^#<]" and number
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
  if require("prof.reading").other_file(start) or start:find '^%s*{%s*"' or start:find '^%s*%[%s*{%s*"' then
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
