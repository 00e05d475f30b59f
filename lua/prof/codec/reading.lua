-- What the readers of formats share.

local core = require "prof.core"
local names = require "prof.view.names"

local reading = {}

reading.MAX_DEPTH = 65536

local MAX_FRAMES = 1 << 28 -- 4 GiB of them

---Refuses a stack that is too deep. A reader calls this as a stack grows, before it has filled the memory.
---@param depth integer
function reading.check_depth(depth)
  if depth > reading.MAX_DEPTH then
    reading.reject("a stack has more than the limit of %d frames", reading.MAX_DEPTH)
  end
end

---Refuses a file whose stacks, each written out in full, would not fit.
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
  if #text > 2 * reading.MAX_DEPTH then
    reading.check_depth(select(2, text:gsub("%" .. separator, "")))
  end
end

---A stack from its text: the list of map[piece] for its pieces, leaving out empty ones.
---@param text string
---@param separator string
---@param map table
---@return table
function reading.split(text, separator, map)
  reading.check_text_depth(text, separator)
  return core.split(text, separator, map)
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

---@param text string
---@param wanted integer
---@return string?
function reading.line(text, wanted)
  for number, line in reading.lines(text) do
    if number == wanted then
      return line
    end
  end
end

---@param text string
---@return string
function reading.trim(text)
  local from = text:find "%S"
  return from and text:match(".*%S", from) or ""
end

---Ends the reading of a damaged file from any depth; prof.load adds the file's name.
---@param message string a format
---@param ... any
---@return any # never: it raises
function reading.reject(message, ...)
  error(message:format(...), 0)
end

---A function that returns one table for all equal sets of labels, since a profile merges them by identity.
---@return fun(labels: table): prof.Labels
function reading.shared_labels()
  local known = {}
  return function(labels)
    local parts = names.sorted_keys(labels)
    for i, name in ipairs(parts) do
      parts[i] = ("%q%q"):format(name, labels[name])
    end
    local key = table.concat(parts)
    known[key] = known[key] or labels
    return known[key]
  end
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

---A function that copies a profile so that what is equal in all the copies is one table. Merging the copies then
---takes memory for what is distinct, not for each file.
---@return fun(profile: prof.Profile): prof.Profile
function reading.shared_profiles()
  local share, frames, stacks = reading.shared_labels(), {}, {}
  return function(profile)
    local keys = names.memo(function(frame)
      local place = ("%s\0%s\0%s\0%s"):format(frame.module, frame.build_id, frame.address, frame.inlined)
      local key = table.concat({ names.marked(frame), frame.file or "", frame.line or "", place }, "\0")
      frames[key] = frames[key] or { frame = frame, id = ("%p"):format(frame) }
      return frames[key]
    end)
    local copy, labels_of = profile:blank(), names.memo(share)
    for stack, weight, labels, count in profile:stacks() do
      local shared, ids = {}, {}
      for depth, frame in ipairs(stack) do
        shared[depth], ids[depth] = keys[frame].frame, keys[frame].id
      end
      local key = table.concat(ids)
      stacks[key] = stacks[key] or shared
      copy:add(stacks[key], weight, labels_of[labels], count)
    end
    return copy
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

---What kind of code a file holds, by its path.
---@param path string
---@return "native"|"kernel"|"jit"
function reading.kind_of(path)
  if
    path:find "^%[kernel"
    or path:find "^%[guest%.kernel"
    or path:find "/vmlinux[^/]*$"
    or path:find "%.ko$"
    or path:find "%.ko%.%a+$"
  then
    return "kernel"
  end
  return (path:find "/perf%-%d+%.map$" or path:find "/jitted%-[%d-]+%.so$") and "jit" or "native"
end

return reading
