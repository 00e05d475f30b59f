-- How frames and labels are named wherever a profile is shown.

local kinds = require "prof.view.kinds"
local options = require "prof.util.options"
local printable = require "prof.printable"

local names = {}

---What stands for a stack with no frames.
---@type prof.Frame
names.NO_STACK = { name = "[no stack]", kind = "native", unknown = "no stack" }

---The kinds of frame, in the order of a legend.
---@type prof.Kind[]
names.kinds = kinds

---@type table<string, prof.Kind>, table<string, prof.Kind>
local by_key, by_mark = {}, {}
for _, kind in ipairs(kinds) do
  by_key[kind.key], by_mark[kind.mark or kind] = kind, kind
end

---What is known of a frame's kind. One that prof does not know is like "native".
---@param frame prof.Frame
---@return prof.Kind
function names.kind(frame)
  return by_key[frame.kind] or by_key.native
end

---A table that computes each value on first use, so that a frame is named once however many stacks have it.
---@generic K, V
---@param compute fun(key: K): V
---@return table<K, V>
function names.memo(compute)
  return setmetatable({}, {
    __index = function(known, key)
      local value = compute(key)
      known[key] = value
      return value
    end,
  })
end

---The name of a frame's function. A script's also says where it is defined: `name (file:line)`.
---@param frame prof.Frame
---@return string
function names.full(frame)
  if frame.file and names.kind(frame).is_script then
    return ("%s (%s:%d)"):format(frame.name, frame.file, frame.start_line or frame.line or 0)
  end
  return frame.name == "" and "[unknown]" or frame.name
end

---The full name with the mark of its kind, as in a folded stack. Graphs merge frames by it. It is not yet
---`printable`.
---@param frame prof.Frame
---@return string
function names.marked(frame)
  if type(frame) ~= "table" then -- this runs for each frame of a stream
    options.argument("names.marked", "frame", frame, "table")
  end
  return names.full(frame) .. (names.kind(frame).mark or frame.inlined and "_[i]" or "")
end

---The name by which inlined and called copies are one function. The kernel's are marked: libc has its names too.
---@param frame prof.Frame
---@return string
function names.of_function(frame)
  return frame.kind == "kernel" and names.marked(frame) or names.full(frame)
end

---A name as a field of a folded line.
---@param name string
---@return string
function names.folded(name)
  if name:match "^[ -:<-~]*()" > #name then -- nearly always, and much faster to find out
    return name
  end
  return printable((name:gsub(";", ":"):gsub("\r?\n", " "):gsub("\r", " ")))
end

---Whether a name is what stands for none: an address, or only the library that it is in.
---@param name string
---@return any
local function is_placeholder(name)
  return name == "[unknown]"
    or name == "[kernel.kallsyms]"
    or name:find "^0x%x+$"
    or name:find "^[^ :]+%+0x%x+$"
    or name:find "^%[[^ ]+%.so[%d.]*%]$"
end

---@param file string
---@return string? kind
local function kind_of_source(file)
  for _, kind in ipairs(kinds) do
    for _, pattern in ipairs(kind.sources or {}) do
      if file:find(pattern) then
        return kind.key
      end
    end
  end
end

---The frame that a marked name stands for.
---@param text string
---@return prof.Frame
function names.parse(text)
  local name, mark = text:match "^(.+)(_%[%l%])$"
  local is_marked = by_mark[mark] or mark == "_[i]"
  local frame = { name = is_marked and name or text, kind = (by_mark[mark] or by_key.native).key }
  frame.inlined = mark == "_[i]" or nil
  if #text < 4096 and text:find ":%d+%)$" then
    local bare, file, line = text:match "^(.-) %((.+):(%d%d?%d?%d?%d?%d?%d?%d?)%)$"
    local kind = bare and kind_of_source(file)
    if kind then
      return { name = bare, kind = kind, file = file, start_line = tonumber(line) }
    end
  elseif is_placeholder(frame.name) then
    frame.unknown = "no_symbol"
  end
  return frame
end

---The thread's name, unless it is only the first field of a folded line, which is on the stack as well.
---@param labels prof.Labels
---@return string?
function names.thread(labels)
  return labels.comm and labels.comm ~= labels.first_field and tostring(labels.comm) or nil
end

---The same as a frame, which stands before the stack in a graph.
---@param labels prof.Labels
---@return prof.Frame?
function names.thread_frame(labels)
  local thread = names.thread(labels)
  return thread and { name = thread, kind = "process" }
end

---Whether a stack still starts with the first field of its folded line.
---@private
---@param stack prof.Stack
---@param labels prof.Labels
---@return boolean
function names.has_first_field(stack, labels)
  return labels.first_field ~= nil and stack[1] ~= nil and names.marked(stack[1]) == labels.first_field
end

local warnings = names.memo(function(status)
  return { name = ("[incomplete: %s]"):format(status), kind = "incomplete" }
end)

---The frame that stands for the missing callers of a stack that is not whole.
---@param labels prof.Labels
---@return prof.Frame?
function names.warning(labels)
  return labels.status and labels.status ~= "complete" and warnings[labels.status] or nil
end

---The name of the frame that stands between a wait's stack and that of its waker.
---@param comm any
---@return string
function names.woken_by(comm)
  return ("[woken by %s]"):format((tostring(comm):gsub("^%[interrupt%]$", "an interrupt")))
end

---The stack, with its warning where callers are missing.
---@param stack prof.Stack
---@param labels prof.Labels
---@return prof.Stack
function names.with_warning(stack, labels)
  local warning = names.warning(labels)
  if not warning then
    return stack
  end
  local copy = table.move(stack, 1, #stack, 1, {})
  table.insert(copy, names.has_first_field(stack, labels) and 2 or 1, warning)
  return copy
end

---The kind as which a frame is drawn: a native one may be "unnamed" or "inlined".
---@param frame prof.Frame
---@return prof.Kind
function names.drawn_kind(frame)
  local is_native = (frame.kind or "native") == "native"
  return by_key[is_native and (frame.unknown and "unnamed" or frame.inlined and "inlined")]
    or names.kind(frame)
end

---What kind of code a file holds, by its path.
---@private
---@param path string
---@return "native"|"kernel"|"jit"
function names.kind_of_file(path)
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

---@private
---@param path string
---@return string
function names.base_name(path)
  return path:match "^.*/(.*)" or path
end

---An event's name without modifiers such as :u.
---@param event string
---@return string
function names.plain_event(event)
  return (event:gsub(":[ukhIHGpPSDWeb]+$", ""))
end

---The name by which other tools know an event: it has no modifiers, and the clocks are both "cpu".
---@param event string
---@return string
function names.common_event(event)
  local name = names.plain_event(event)
  return (name == "cpu-clock" or name == "task-clock") and "cpu" or name
end

---A table's keys in order, for output that does not change from run to run.
---@generic K
---@param map table<K, any>
---@return K[]
function names.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

---The keys of a table of weights, the heaviest first, and equal ones by name.
---@generic K
---@param weights table<K, number>
---@return K[]
function names.ranked(weights)
  local keys = {}
  for key in pairs(weights) do
    keys[#keys + 1] = key
  end
  table.sort(keys, function(a, b)
    return weights[a] > weights[b] or weights[a] == weights[b] and tostring(a) < tostring(b)
  end)
  return keys
end

return names
