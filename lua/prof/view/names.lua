-- How frames and labels are named wherever a profile is shown.

local printable = require "prof.printable"

local names = {}

---What stands for a stack with no frames.
names.NO_STACK = { name = "[no stack]", kind = "native", unknown = "no stack" }

local SUFFIXES = { kernel = "_[k]", jit = "_[j]" }

---A table that computes each value on first use.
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

---The name of a frame's function. Lua's are not unique, so they also say where they are defined.
---@param frame prof.Frame
---@return string
function names.full(frame)
  if frame.kind == "lua" and frame.file then
    return ("%s (%s:%d)"):format(frame.name, frame.file, frame.start_line or frame.line or 0)
  end
  return frame.name == "" and "[unknown]" or frame.name
end

---The full name with the mark of its kind, as in a folded stack. Graphs merge frames by it.
---@param frame prof.Frame
---@return string
function names.marked(frame)
  return names.full(frame) .. (SUFFIXES[frame.kind] or frame.inlined and "_[i]" or "")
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

---The frame that a marked name stands for.
---@param text string
---@return prof.Frame
function names.parse(text)
  local name, mark = text:match "^(.+)_%[([kij])%]$"
  local frame = { name = name or text, kind = mark == "k" and "kernel" or mark == "j" and "jit" or "native" }
  frame.inlined = mark == "i" or nil
  if not mark and #text < 4096 and text:find ":%d+%)$" then
    local bare, file, line = text:match "^(.-) %((.+):(%d%d?%d?%d?%d?%d?%d?%d?)%)$"
    if bare and (file:find "%.lua$" or file:find '^%[string "') then
      return { name = bare, kind = "lua", file = file, start_line = tonumber(line) }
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

---Whether a stack still starts with the first field of its folded line.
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
---@return table?
function names.warning(labels)
  return labels.status and labels.status ~= "complete" and warnings[labels.status] or nil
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

---The frames that stand before a stack: its thread's name, and a warning if it is not whole.
---@param labels prof.Labels
---@return table[]
function names.prefix(labels)
  local thread = names.thread(labels)
  local prefix = { thread and { name = thread, kind = "process" } }
  prefix[#prefix + 1] = not labels.first_field and names.warning(labels) or nil
  return prefix
end

---The frames that follow the prefix. A folded line's warning is among them, since its first field comes before.
---@param stack prof.Stack
---@param labels prof.Labels
---@return prof.Stack
function names.after_prefix(stack, labels)
  return labels.first_field and names.with_warning(stack, labels) or stack
end

---What decides a frame's colour.
---@param frame prof.Frame
---@return string
function names.category(frame)
  local kind = frame.kind or "native"
  return kind == "native" and (frame.unknown and "unnamed" or frame.inlined and "inlined") or kind
end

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

---What an event measures, under the name that other tools know: the clocks are both "cpu".
---@param event string
---@return string
function names.measure(event)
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
