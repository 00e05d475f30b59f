-- What the readers of formats share.

local names = require "prof.names"

local reading = {}

local MAX_DEPTH = 65536
local MAX_FRAMES = 1 << 28

---Refuses a stack that is too deep. A reader calls this as a stack grows, before it has filled the memory.
---@param depth integer
function reading.check_depth(depth)
  if depth > MAX_DEPTH then
    reading.reject("a stack has more than the limit of %d frames", MAX_DEPTH)
  end
end

---Refuses a file whose stacks, each written out in full, would have too many frames in all.
---@param frames integer
function reading.check_size(frames)
  if frames > MAX_FRAMES then
    reading.reject("its stacks have %d frames in all, more than the limit of %d", frames, MAX_FRAMES)
  end
end

---Refuses a stack that is too deep while it is still text.
---@param text string
---@param separator string one character of punctuation, between its frames
function reading.check_text_depth(text, separator)
  if #text > 2 * MAX_DEPTH then
    reading.check_depth(select(2, text:gsub("%" .. separator, "")))
  end
end

---Yields the number and the text of each line.
---@param text string
---@return fun(): integer?, string
function reading.lines(text)
  local from, number = 1, 0
  return function()
    if from > #text then
      return nil, ""
    end
    local stop = text:find("\n", from, true) or #text + 1
    local line = text:sub(from, stop - 1)
    from, number = stop + 1, number + 1
    return number, line
  end
end

---Yields each line's number, and where it starts and ends, and makes no string of it. For one that ends in a word,
---a space and a whole number, it also yields that number and where the word ends.
---@param text string
---@return fun(): integer?, integer, integer, integer?, integer
function reading.counted_lines(text)
  local from, number, size, counted_line = 1, 0, #text, require("prof.core").counted_line
  return function()
    if from > size then
      return nil, 0, 0, nil, 0
    end
    local first, last, count, before_count = from, counted_line(text, from)
    from, number = last + 2, number + 1
    return number, first, last, count, before_count
  end
end

---Without white space at either end.
---@param text string
---@return string
function reading.trim(text)
  local from = text:find "%S"
  return from and text:match(".*%S", from) or ""
end

---Undoes `writing.gzip`. It raises if the bytes are damaged, as `reject` does.
---@param bytes string
---@return string
function reading.gunzip(bytes)
  local unpacked, why = require("prof.util.files").gunzip(bytes)
  return unpacked or reading.reject("%s", why)
end

---Ends the reading of a damaged file from any depth; `prof.load` adds the file's name.
---@param message string a format
---@param ... any
---@return any never it raises
function reading.reject(message, ...)
  error(message:format(...), 0)
end

---Takes off a stack the frame that says it is incomplete, and returns the reason.
---@param stack prof.Stack
---@param depth integer? where that frame would be; by default the root
---@return string? status
function reading.take_status(stack, depth)
  local frame = stack[depth or 1]
  local status = frame and frame.name:match "^%[incomplete: (.*)%]$"
  if status then
    table.remove(stack, depth or 1)
  end
  return status
end

---Makes a function that gives the labels of a [folded line](formats.md#folded-stacks) from its first two frames,
---and takes off the list what is no frame.
---@param thread_first boolean? as in ReadOptions
---@return fun(stack: prof.Stack): prof.Labels?
function reading.labeller(thread_first)
  local function labels_of(frame, status)
    local comm = names.marked(frame)
    return { comm = comm, first_field = not thread_first and comm or nil, status = status }
  end
  local whole = names.memo(labels_of)
  return function(stack)
    local status = reading.take_status(stack)
    if status or not stack[1] then
      return status and { status = status }
    end
    status = reading.take_status(stack, 2)
    local first = thread_first and table.remove(stack, 1) or stack[1]
    return status and labels_of(first, status) or whole[first]
  end
end

---A product that does not wrap around, and is an integer where it can be.
---@param weight number
---@param factor integer
---@return number
function reading.scaled(weight, factor)
  local product = factor == 1 and weight or weight * (factor + 0.0)
  return math.tointeger(product) or product
end

---Of the events in a file, the one that was asked for, or else the default, with a notice of the others.
---@param events string[]
---@param how prof.ReadOptions
---@param default string?
---@return string?
function reading.choose_event(events, how, default)
  local list = table.concat(events, ", ")
  if how.event and #events > 0 then
    for _, event in ipairs(events) do
      if event == how.event then
        return event
      end
    end
    reading.reject("there is no event '%s'; it has %s", how.event, list)
  elseif #events > 1 then
    how.notice(("reading %s, of %s; --event chooses another"):format(default or events[1], list))
  end
  return default or events[1]
end

---Makes a function from a node of a file's call tree to the number of its stack.
---@param tables prof.Tables
---@param parent_of fun(node: any): any nil for a root
---@param frames_of fun(node: any): prof.Frame[] what a node adds to its parent's stack
---@return fun(node: any): integer
function reading.tree(tables, parent_of, frames_of)
  local stacks, depths, size = {}, {}, 0
  return function(node)
    if stacks[node] then
      return stacks[node]
    end
    local path, at = {}, node
    while at ~= nil and not stacks[at] do
      if depths[at] then
        reading.reject("its node %s is among its own callers", at)
      end
      path[#path + 1], depths[at] = at, 0
      at = parent_of(at)
    end
    local stack, depth = stacks[at] or 0, depths[at] or 0
    for i = #path, 1, -1 do
      local frames = frames_of(path[i])
      stack, depth = tables:number(frames, stack), depth + #frames
      reading.check_depth(depth)
      stacks[path[i]], depths[path[i]] = stack, depth
    end
    size = size + depth
    reading.check_size(size)
    return stack
  end
end

reading.call_graph = require "prof.codec.calls.stacks"
reading.libraries = require "prof.codec.libraries"
reading.frame = require "prof.codec.printed_frame"
reading.other_file = require "prof.codec.signatures"

return reading
