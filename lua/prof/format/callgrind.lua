-- Callgrind's format, for KCachegrind and callgrind_annotate. The counts of calls that prof writes are counts of
-- samples.

local names = require "prof.names"
local printable = require "prof.printable"
local prof = require "prof"
local reading = require "prof.reading"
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
local function functions_of(profile)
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
  for _, caller in ipairs(functions_of(profile)) do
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

local MAX_EVENTS = 64

-- For each line that names something: which of the three numberings it uses, and what it sets.
-- stylua: ignore
local NAMING = {
  ob = { "objects", "object" }, cob = { "objects", "callee_object" },
  fl = { "files", "file" }, fi = { "files", "file" }, fe = { "files", "file" },
  cfi = { "files", "callee_file" }, cfl = { "files", "callee_file" }, jfi = { "files", "jump_file" },
  fn = { "functions", "name" }, cfn = { "functions", "callee_name" }, jfn = { "functions", "jump_name" },
}

---A file's functions, as far as it has been read. Costs are by the name of their event, so that parts add up.
---@class prof.CallgrindParser
---@field functions table[]
---@field by_key table<string, table>
---@field numbered table<string, table<string, string>>
---@field now table<string, string?> what the lines of NAMING have set
---@field events string[] those of all parts
---@field has_event table<string, true>
---@field columns string[] those of this part
---@field positions integer how many numbers come before the costs
---@field caller table?
---@field call table? the one whose cost is the next line
---@field creator string?
---@field is_open boolean? there have been costs since the last `totals:`
local Parser = {}
Parser.__index = Parser

---@param object string?
---@param file string?
---@param name string
---@return string
local function key_of(object, file, name)
  return ("%s\n%s\n%s"):format(object or "???", file or "???", name)
end

---@param object string?
---@param file string?
---@param name string
---@return table
function Parser:function_of(object, file, name)
  local key = key_of(object, file, name)
  if not self.by_key[key] then
    self.by_key[key] = { object = object, file = file, name = name, costs = {}, calls = {}, call_to = {} }
    table.insert(self.functions, self.by_key[key])
  end
  return self.by_key[key]
end

---@param key string
---@param value string
---@return string? fault
function Parser:name(key, value)
  local known, field, now = self.numbered[NAMING[key][1]], NAMING[key][2], self.now
  local number, name = value:match "^%s*%((%d+)%)%s*(.*)"
  if number and name ~= "" then
    known[number] = reading.trim(name)
  elseif number and not known[number] then
    return ("no name has been given the number %s"):format(number)
  end
  now[field] = number and known[number] or reading.trim(value)
  if key == "fn" then
    self.caller = self:function_of(now.object, now.file, now.name)
  end
end

---@return string? fault
function Parser:begin_call()
  local now, caller = self.now, self.caller
  if not (caller and now.callee_name) then
    return "a call needs `fn=` and `cfn=` before it"
  end
  local callee =
    self:function_of(now.callee_object or now.object, now.callee_file or now.file, now.callee_name)
  if not caller.call_to[callee] then
    caller.call_to[callee] = { callee = callee, costs = {} }
    table.insert(caller.calls, caller.call_to[callee])
  end
  self.call, now.callee_object, now.callee_file = caller.call_to[callee], nil, nil
end

---@param line string
---@return string? fault
function Parser:add_costs(line)
  local costs, column = (self.call or self.caller or {}).costs, -self.positions
  if not (costs and self.columns[1]) then
    return "costs need `events:` and `fn=` before them"
  end
  for word in line:gmatch "%S+" do
    column = column + 1
    if column > 0 then
      local event, cost = self.columns[column], tonumber(word)
      if not event then
        return "there are more costs than events"
      elseif math.type(cost) ~= "integer" or cost < 0 or cost > math.maxinteger - (costs[event] or 0) then
        return "a cost must be a whole number, not negative, and add up to less than 2^63"
      end
      costs[event] = (costs[event] or 0) + cost
    elseif not (word == "*" or tonumber(word)) then
      return "expected a position"
    end
  end
  self.call, self.is_open = nil, true
end

---@param key string
---@param value string
---@return string? fault
function Parser:header(key, value)
  if key == "events" then
    self.columns = {}
    for event in value:gmatch "%S+" do
      table.insert(self.columns, event)
      self.events[#self.events + 1] = not self.has_event[event] and event or nil
      self.has_event[event] = true
      if #self.events > MAX_EVENTS then
        return ("it has more than the limit of %d events"):format(MAX_EVENTS)
      end
    end
  elseif key == "positions" then
    self.positions = select(2, value:gsub("%S+", ""))
  elseif key == "version" and (tonumber(value:match "%d+") or 2) > 1 then
    return "only version 1 of the format is known"
  elseif key == "creator" then
    self.creator = value
  elseif key == "totals" then
    self.is_open = false
  end
end

---@param line string
---@return string? fault
function Parser:line(line)
  if line:find "^[%d+*-]" then
    return self:add_costs(line)
  elseif line:find "^#" or not line:find "%S" then
    return nil
  elseif self.call then
    return "expected the cost of the call before it"
  end
  local key, mark, value = line:match "^(%a+)([=:])(.*)"
  if mark == ":" then
    return self:header(key, value)
  elseif NAMING[key] then
    return self:name(key, value)
  elseif key == "calls" then
    return self:begin_call()
  end
  return key ~= "jump" and key ~= "jcnd" and "expected costs, a name or a call, as callgrind writes them"
    or nil
end

---@param parsed table
---@param is_ours boolean
---@return prof.Frame? frame, prof.Labels? labels
local function frame_of(parsed, is_ours)
  local comm, status = parsed.name:match "^%[thread: (.*)%]$", parsed.name:match "^%[incomplete: (.*)%]$"
  if is_ours and (comm or status) then
    return nil, { comm = comm, status = status }
  end
  local frame = names.parse(parsed.name)
  frame.file = frame.file or parsed.file ~= "???" and parsed.file or nil
  frame.module = parsed.object and parsed.object ~= "???" and parsed.object:match "[^/]*$" or nil
  if frame.module and frame.name:find "^0x%x+'?%d*$" then -- other objects have the same addresses
    frame.name = frame.module .. "+0x" .. frame.name:match "^0x0*(%x.*)"
  end
  return frame
end

---@param parser prof.CallgrindParser
---@param event string
---@return prof.Profile measure, boolean is_estimated, integer in_cycles
local function measure_of(parser, event)
  local is_ours, functions = (parser.creator or ""):find "^%s*prof " ~= nil, {}
  local made = names.memo(function(parsed)
    local frame, labels = frame_of(parsed, is_ours)
    return { frame = frame, labels = labels, self = parsed.costs[event] or 0, calls = {} }
  end)
  for i, parsed in ipairs(parser.functions) do
    local first = parsed.name:match "^(.*)'%d+$"
    local outer = first and parser.by_key[key_of(parsed.object, parsed.file, first)]
    functions[i] = made[parsed]
    functions[i].outer = outer and made[outer]
    for at, call in ipairs(parsed.calls) do
      functions[i].calls[at] = { callee = made[call.callee], cost = call.costs[event] or 0 }
    end
  end
  local measure = prof.profile { event = event }
  if is_ours then
    local name, unit = event:match "^(.-)_?([^_]*)$"
    measure.event, measure.unit = name ~= "" and name:gsub("_", "-") or nil, unit
  end
  return measure, reading.call_graph(functions, measure:tables())
end

---@param text string
---@param how prof.ReadOptions
---@return prof.Profile? profile, string? why, integer? line
local function read(text, how)
  local parser = setmetatable({ functions = {}, by_key = {}, now = {}, events = {}, columns = {} }, Parser)
  parser.numbered, parser.has_event, parser.positions = { objects = {}, files = {}, functions = {} }, {}, 1
  for number, line in reading.lines(text) do
    local fault = parser:line(line)
    if fault then
      return nil, fault, number
    end
  end
  if not parser.events[1] then
    return nil, "it has no line `events:`"
  elseif parser.call or parser.is_open and (parser.creator or ""):find "^%s*callgrind" then
    how.notice "it is cut short, so costs are missing"
  end
  local result, is_estimated, in_cycles = nil, false, 0
  for _, event in ipairs(parser.has_event[how.event] and { how.event } or parser.events) do
    local measure, has_guesses, tangled = measure_of(parser, event)
    result = result and result:add_measure(measure) or measure
    is_estimated, in_cycles = is_estimated or has_guesses, math.max(in_cycles, tangled)
  end
  if is_estimated then
    how.notice "it holds calls and no stacks: self and total are the file's, but the stacks are estimated"
  end
  if in_cycles > 0 then
    how.notice(
      ("%d functions call each other in cycles, so their callers are estimates too"):format(in_cycles)
    )
  end
  return result
end

---@param start string
---@return any
local function detect(start)
  local lines = "\n" .. start
  return start:find "^%s*# callgrind format"
    or lines:find "\nevents: *%S" and (lines:find "\nf[ln]=" or lines:find "\ncreator: ")
end

prof.format.register {
  name = "callgrind",
  extension = ".callgrind",
  write = write,
  read = read,
  detect = detect,
}
