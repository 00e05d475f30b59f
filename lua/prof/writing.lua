-- What the writers of formats, and exporters, share.

require "prof.util.host"

local core = require "prof.core"
local names = require "prof.names"

local writing = {}

---A list, and a table that gives each key its number, adding it to the list on first use.
---@param first integer the number of the first
---@param make (fun(key: any, number: integer): any)? what the list is to hold; the key, unless this is given
---@return any[] list, table<any, integer> number_of
function writing.numbered(first, make)
  local list = {}
  return list,
    names.memo(function(key)
      local at = #list + 1
      list[at] = make and make(key, first + at - 1) or key
      return first + at - 1
    end)
end

---A function from a stack to its locations, leaf first. A location is the frames of one address, outermost first.
---@param number fun(frames: prof.Frame[]): integer is called once for each
---@return fun(stack: prof.Stack): integer[]
function writing.locations(number)
  local known = {} -- a trie by frame, innermost first; [1] is the number of the location that ends there
  local alone = {} -- the same for a frame that was not inlined, which most locations are
  return function(stack)
    local numbers, count, last = {}, 0, #stack
    local node = known
    for depth = #stack, 1, -1 do
      local frame = stack[depth]
      local location = depth == last and alone[frame] or nil ---@type integer?
      if not location then
        local parent, caller = node, stack[depth - 1]
        node = parent[frame] or {}
        parent[frame] = node
        local is_inside = frame.inlined and caller and caller.address == frame.address
        if not (is_inside and core.same_content(caller.mapping, frame.mapping)) then
          location = node[1] or number(table.move(stack, depth, last, 1, {}))
          node[1], node = location, known
          alone[frame] = depth == last and not frame.inlined and location or alone[frame]
        end
      end
      if location then
        count = count + 1
        numbers[count], last = location, depth - 1
      end
    end
    return numbers
  end
end

---A function from a frame to its mapping. Frames of a module that has none share one with no address range.
---@return fun(frame: prof.Frame): prof.Mapping?
function writing.mappings()
  local made = {}
  return function(frame)
    if frame.mapping or not (frame.module or frame.build_id) then
      return frame.mapping
    end
    local key = ("%s/%s"):format(frame.module, frame.build_id)
    made[key] = made[key] or { path = frame.module, build_id = frame.build_id }
    return made[key]
  end
end

---One thread's part of a profile.
---@class prof.ThreadSamples
---@field name string
---@field pid integer?
---@field tid integer?
---@field total number
---Its samples. A stack is a number of `profile:tables`, with its warning,
---@field [integer] { time: integer?, duration: integer?, stack: integer, weight: number } and never empty

---A profile by thread, the heaviest first: its samples in order of time if it has them, or else its entries.
---What weighs nothing is left out.
---@param profile prof.Profile
---@return prof.ThreadSamples[]
function writing.threads(profile)
  local tables, threads, by_key = profile:tables(), {}, {}
  local thread_of = names.memo(function(labels)
    local comm = names.thread(labels)
    local key = ("%s/%s/%s"):format(labels.pid, labels.tid, comm)
    if not by_key[key] then
      local pid, tid = math.tointeger(labels.pid), math.tointeger(labels.tid)
      by_key[key] = { name = comm or "all", pid = pid, tid = tid, total = 0, key = key }
      threads[#threads + 1] = by_key[key]
    end
    return by_key[key]
  end)
  for stack, weight, labels, _, time, _, duration in tables:entries() do
    local thread = thread_of[labels]
    if weight > 0 then
      stack = tables:with_warning(stack == 0 and tables:number { names.NO_STACK } or stack, labels)
      thread[#thread + 1] =
        { time = time, duration = duration, stack = stack, weight = weight, order = #thread }
      thread.total = thread.total + weight
    end
  end
  for _, thread in ipairs(profile:has_timeline() and threads or {}) do
    table.sort(thread, function(a, b)
      return a.time < b.time or (a.time == b.time and a.order < b.order)
    end)
  end
  table.sort(threads, function(a, b)
    return a.total > b.total or (a.total == b.total and a.key < b.key)
  end)
  return threads
end

---Compresses as gzip does.
---@param bytes string
---@return string
function writing.gzip(bytes)
  return require("prof.util.files").gzip(bytes)
end

writing.base64 = require "prof.codec.base64"

return writing
