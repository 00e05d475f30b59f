-- Reads V8's .cpuprofile, which `node --cpu-prof` and Chrome's DevTools write.

local json = require "prof.json"
local prof = require "prof"
local reading = require "prof.reading"

local MAX_MICROSECONDS = 2 ^ 62 / 1000

---@param value any
---@param what string
---@return table
local function list(value, what)
  return type(value) == "table" and value or reading.reject("'%s' is missing, or is not a list", what)
end

---@param value any
---@param what string
---@return integer
local function nanoseconds(value, what)
  if type(value) ~= "number" or value ~= value or math.abs(value + 0.0) >= MAX_MICROSECONDS then
    reading.reject("%s is %s, which is not a time", what, json.encode(value))
  end
  return math.floor(value * 1000)
end

---@param url any
---@return string?
local function file_of(url)
  if type(url) ~= "string" or url == "" then
    return nil
  end
  local path = url:match "^file://(/.*)"
  return path and path:gsub("%%(%x%x)", function(hex)
    return string.char(tonumber(hex, 16))
  end) or url
end

---@param node table
---@return prof.Frame[]
local function frames_of(node)
  local call = node.callFrame
  if type(call) ~= "table" or type(call.functionName) ~= "string" then
    reading.reject("node %s has no 'callFrame' with a 'functionName'", node.id)
  end
  local name, file = call.functionName, file_of(call.url)
  if not file and name:find "^%(.*%)$" then -- V8's own states: (program), (idle), (garbage collector)
    return { name ~= "(root)" and { name = name, kind = "native" } or nil }
  end
  local line = file
    and math.type(call.lineNumber) == "integer"
    and call.lineNumber >= 0
    and call.lineNumber + 1
  return {
    {
      name = name == "" and "(anonymous)" or name,
      kind = "javascript",
      file = file,
      start_line = line or nil,
    },
  }
end

---@param nodes table
---@param tables prof.Tables
---@return fun(id: any): integer
local function stack_maker(nodes, tables)
  local by_id, parents = {}, {}
  for at, node in pairs(nodes) do
    if type(node) ~= "table" or math.type(node.id) ~= "integer" or by_id[node.id] then
      reading.reject("node %s has no id of its own", at)
    end
    by_id[node.id], parents[node.id] = node, parents[node.id] or node.parent
    for _, child in pairs(list(node.children or {}, "children")) do
      if math.type(child) ~= "integer" or (parents[child] or node.id) ~= node.id then
        reading.reject("node %d has a child that is no node, or is another's too", node.id)
      end
      parents[child] = node.id
    end
  end
  local function node_of(id)
    return by_id[id] or reading.reject("it refers to node %s, which it does not have", json.encode(id))
  end
  local stack_of = reading.tree(tables, function(id)
    return parents[id] and node_of(parents[id]).id
  end, function(id)
    return frames_of(by_id[id])
  end)
  return function(id)
    return stack_of(node_of(id).id)
  end
end

---V8's samples can be a little out of order.
---@param deltas table
---@param start integer
---@return integer[] order, integer[] times
local function timeline(deltas, start)
  local order, times, is_sorted = {}, {}, true
  for i = 1, #deltas do
    local step = nanoseconds(deltas[i], "an item of 'timeDeltas'")
    order[i], times[i], is_sorted = i, (times[i - 1] or start) + step, is_sorted and step >= 0
    if math.abs(times[i] + 0.0) >= 2 ^ 62 then
      reading.reject "its times add up to more than the limit of 2^62 nanoseconds"
    end
  end
  if not is_sorted then
    table.sort(order, function(a, b)
      return times[a] < times[b] or times[a] == times[b] and a < b
    end)
  end
  return order, times
end

---@param text string
---@return prof.Profile? profile, string? why, integer? line
local function read(text)
  local file, why, line = json.decode(text)
  if type(file) ~= "table" then
    return nil, why or "expected a JSON object", line
  elseif file.traceEvents or file[1] then
    return nil, "this is a trace of Chrome's, and not a .cpuprofile"
  elseif file.head then
    return nil, "this is a .heapprofile, or a .cpuprofile from before 2016"
  end
  local samples, deltas = list(file.samples, "samples"), list(file.timeDeltas, "timeDeltas")
  if #samples ~= #deltas then
    return nil, ("it has %d samples but %d timeDeltas"):format(#samples, #deltas)
  end
  local began, ended = nanoseconds(file.startTime, "'startTime'"), nanoseconds(file.endTime, "'endTime'")
  local profile =
    prof.profile { unit = "nanoseconds", event = "wall-clock", duration = math.max(ended - began, 0) }
  local tables, order, times = profile:tables(), timeline(deltas, began)
  local stack_of = stack_maker(list(file.nodes, "nodes"), tables)
  for i, at in ipairs(order) do
    local weight = math.max((times[order[i + 1]] or ended) - times[at], 0)
    tables:add(stack_of(samples[at]), weight, nil, 1, times[at])
  end
  profile.began, profile.ended = began, math.max(began, ended)
  return profile
end

prof.format.register {
  name = "cpuprofile",
  read = read,
  detect = function(start)
    return start:find "^%s*[{[]" and (start:find '"callFrame"%s*:' or start:find '^%s*{%s*"endTime"%s*:')
  end,
}
