-- Callgrind's format, for KCachegrind and callgrind_annotate. Its counts of calls are counts of samples.

local names = require "prof.names"
local printable = require "prof.printable"
local prof = require "prof"
local units = require "prof.units"

---@class prof.CallgrindFunction
---@field name string
---@field file string
---@field object string
---@field start_line integer
---@field costs table<integer, number> its own, by line
---@field calls table[]
---@field call_to table<prof.CallgrindFunction, table<integer, table>> by callee and line
---@field deeper prof.CallgrindFunction? what it is called when it recurs

---@param profile prof.Profile
---@return prof.CallgrindFunction[]
local function call_graph(profile)
  local functions, by_key = {}, {}
  local function new(name, frame)
    functions[#functions + 1] = {
      name = name,
      file = frame.file or "???",
      object = frame.mapping and frame.mapping.path or frame.module or "???",
      start_line = frame.start_line or 0,
      costs = {},
      calls = {},
      call_to = {},
    }
    return functions[#functions]
  end
  local function_of = names.memo(function(frame)
    local name = frame.kind == "process" and ("[thread: %s]"):format(frame.name) or names.marked(frame)
    local key = name .. "\0" .. (frame.file or "")
    by_key[key] = by_key[key] or new(name, frame)
    return by_key[key]
  end)
  local tables, threads = profile:tables(), names.memo(names.thread_frame)

  for stack, weight, labels, count in tables:rows() do
    local path =
      tables:frames(tables:with_warning(stack == 0 and tables:number { names.NO_STACK } or stack, labels))
    if threads[labels] then
      table.insert(path, 1, threads[labels])
    end
    -- As in Callgrind itself, a recursive call is to f'2 and so on: a cycle would count its cost again.
    local latest, level, caller, line = {}, {}, nil, 0
    for _, frame in ipairs(path) do
      local base = function_of[frame]
      local outer = latest[base]
      level[base] = (level[base] or 0) + 1
      if outer then
        outer.deeper = outer.deeper or new(("%s'%d"):format(base.name, level[base]), frame)
      end
      local callee = outer and outer.deeper or base
      if caller then
        local by_line = caller.call_to[callee] or {}
        local call = by_line[line] or { callee = callee, line = line, count = 0, cost = 0 }
        caller.calls[#caller.calls + 1] = not by_line[line] and call or nil
        caller.call_to[callee], by_line[line] = by_line, call
        call.count, call.cost = call.count + count, call.cost + weight
      end
      latest[base], caller, line = callee, callee, frame.line or 0
    end
    caller.costs[line] = (caller.costs[line] or 0) + weight
  end
  return functions
end

---A function that spells a name out the first time, and gives only its number from then on.
---@return fun(name: string): string
local function abbreviator()
  local numbers, count = {}, 0
  return function(name)
    if numbers[name] then
      return numbers[name]
    end
    count = count + 1
    numbers[name] = ("(%d)"):format(count)
    return numbers[name] .. " " .. printable(name)
  end
end

---@param profile prof.Profile
---@param out prof.Output
---@param how prof.WriteOptions
local function write(profile, out, how)
  local object, file, name = abbreviator(), abbreviator(), abbreviator()
  local event = ((profile.event and profile.event .. "_" or "") .. profile.unit):gsub("%W", "_")
  out:write("# callgrind format\nversion: 1\ncreator: prof ", prof.version, "\n")
  out:write("cmd: ", printable(how.title or profile:summary().title), "\n")
  out:write("positions: line\nevents: ", event, "\nsummary: ", units.round(profile:total()), "\n")
  for _, caller in ipairs(call_graph(profile)) do
    out:write("\nob=", object(caller.object), "\nfl=", file(caller.file), "\nfn=", name(caller.name), "\n")
    for _, line in ipairs(names.sorted_keys(caller.costs)) do
      out:write(line, " ", units.round(caller.costs[line]), "\n")
    end
    for _, call in ipairs(caller.calls) do
      local callee = call.callee
      out:write("cob=", object(callee.object), "\ncfi=", file(callee.file), "\ncfn=", name(callee.name), "\n")
      out:write("calls=", math.max(call.count, 1), " ", callee.start_line, "\n")
      out:write(call.line, " ", units.round(call.cost), "\n")
    end
  end
end

prof.format.register { name = "callgrind", extension = ".callgrind", write = write }
