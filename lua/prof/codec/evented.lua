-- speedscope's events, which open and close frames, added up into a call tree. An event is one step in the tree,
-- whatever its depth, and a stack is made only once, at the end.

local json = require "prof.codec.json"
local reading = require "prof.codec.reading"

local evented = {}

local ROOT = 0
local PIECE_BYTES = 1 << 16
local MARK = "prof:tally"

---Nodes are numbers, in the order in which they were first opened.
---@class prof.EventTally
---@field parent integer[]
---@field frame integer[]
---@field depth integer[]
---@field weight number[]
---@field child table<integer, integer> by parent and frame
---@field node integer the innermost open one
---@field events integer
---@field last number the time of the latest event
---@field fault string? what is wrong with its events, which matters only if they turn out to be a profile's
local Tally = {}
Tally.__index = Tally

---@return prof.EventTally
local function new_tally()
  local columns = { parent = {}, frame = {}, depth = { [ROOT] = 0 }, weight = {}, child = {} }
  columns.node, columns.events, columns.last = ROOT, 0, 0
  return setmetatable(columns, Tally)
end

---@param at number
function Tally:advance(at)
  if self.node ~= ROOT then
    local step = at + 0.0 - self.last
    if not (step >= 0 and step < math.huge) then
      reading.reject("%s is not a step forward in time", json.encode(step))
    end
    self.weight[self.node] = self.weight[self.node] + step
  end
  self.last = at
end

---@param frame any
function Tally:open(frame)
  if math.type(frame) ~= "integer" or frame >> 32 ~= 0 then
    reading.reject("it refers to frame %s, which it does not have", json.encode(frame))
  end
  local key = self.node << 32 | frame
  local node = self.child[key]
  if not node then
    node = #self.parent + 1
    self.child[key], self.parent[node], self.frame[node] = node, self.node, frame
    self.depth[node], self.weight[node] = self.depth[self.node] + 1, 0
    reading.check_depth(self.depth[node] - 1) -- one may be a warning
  end
  self.node = node
end

---@param events table[]
function Tally:add(events)
  for i = 1, #events do
    local event = events[i]
    local at = type(event) == "table" and tonumber(event.at)
    self:advance(at or reading.reject("event %d has no time", self.events + i))
    if event.type == "O" then
      self:open(event.frame)
    elseif event.type == "C" and self.node ~= ROOT and self.frame[self.node] == event.frame then
      self.node = self.parent[self.node]
    else
      reading.reject("event %d closes a frame that is not the innermost open one", self.events + i)
    end
  end
  self.events = self.events + #events
end

---How many frames its stacks have in all.
---@return integer
function Tally:size()
  local size = 0
  for node, weight in ipairs(self.weight) do
    size = size + (weight > 0 and self.depth[node] or 0)
  end
  return size
end

---Calls `take` with each stack in which time was spent.
---@param frames table<integer, prof.Frame>
---@param take fun(stack: prof.Stack, weight: number)
function Tally:stacks(frames, take)
  local path, nodes, length = {}, {}, 0 -- the stack before, most of which is also this one's
  for node, weight in ipairs(self.weight) do
    if weight > 0 then
      local at, depth = node, self.depth[node]
      while depth > 0 and (depth > length or nodes[depth] ~= at) do
        path[depth], nodes[depth] = frames[self.frame[at]], at
        at, depth = self.parent[at], depth - 1
      end
      length = self.depth[node]
      take({ table.unpack(path, 1, length) }, weight) -- unlike a table that grows, it has no spare room
    end
  end
end

---@param text string
---@param from integer just after the list's bracket
---@param stop integer where its closing one is
---@return prof.EventTally? tally nil if the list is not one of flat objects
local function tally_of_text(text, from, stop)
  local tally = new_tally()
  repeat
    local cut, next_from =
      text:sub(from + PIECE_BYTES, math.min(stop, from + 2 * PIECE_BYTES)):match "}()%s*,%s*(){"
    local last = cut and from + PIECE_BYTES + cut - 2 or stop - 1
    local events = json.decode("[" .. text:sub(from, last) .. "]")
    if not events then
      return nil
    end
    tally.fault = select(2, pcall(tally.add, tally, events))
    from = from + PIECE_BYTES + (next_from or 0) - 1
  until not cut or tally.fault
  return tally
end

---Adds up the lists of events a piece at a time: decoded whole, they take six times the room of their text.
---@param text string a whole file
---@return string rest the file with a mark in place of each list
---@return prof.EventTally[]
function evented.take_out(text)
  local parts, tallies, copied = {}, {}, 0
  local _, key_end = text:find('"events"', 1, true)
  while key_end do
    local from = text:match("^%s*:%s*%[()", key_end + 1)
    local stop = from and text:find("]", from, true)
    local tally = stop and tally_of_text(text, from, stop)
    if stop and tally then
      tallies[#tallies + 1] = tally
      parts[#parts + 1] = text:sub(copied + 1, from - 2) .. ('{"%s":%d}'):format(MARK, #tallies)
      copied = stop
    end
    _, key_end = text:find('"events"', stop or (from and #text) or key_end, true)
  end
  return copied == 0 and text or table.concat(parts) .. text:sub(copied + 1), tallies
end

---The tally of a profile's events, up to its end.
---@param events table a list, or the mark that stands for one
---@param tallies prof.EventTally[]
---@param end_value number?
---@return prof.EventTally
function evented.tally(events, tallies, end_value)
  local tally = tallies[events[MARK]] or new_tally()
  if tally.fault then
    reading.reject("%s", tally.fault)
  end
  tally:add(events)
  tally:advance(end_value or tally.last)
  return tally
end

return evented
