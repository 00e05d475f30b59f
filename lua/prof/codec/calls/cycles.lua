-- A call graph's cycles: they are cut so that stacks can be made, and their functions then get their totals back.

local names = require "prof.names"

local cycles = {}

---A stack that is being made.
---@class prof.GraphRow
---@field path prof.GraphFunction[] root first
---@field weight integer
---@field labels prof.Labels
---@field added { member: prof.GraphFunction, callee: prof.GraphFunction }[] what is to go just before what

---What goes round a cycle is counted again at each turn. Taking it off leaves what enters and leaves as it was.
---@param calls table[] the call that each function of a path is making
---@param first integer
---@param last integer
---@return integer depth of the first that is left with no cost
local function cancel(calls, first, last)
  local least = first
  for depth = first, last do
    least = calls[depth].cost < calls[least].cost and depth or least
  end
  local cost = calls[least].cost
  for depth = first, last do
    calls[depth].cost = calls[depth].cost - cost
  end
  return least
end

---Breaks the cycles, by a search in depth.
---@param functions prof.GraphFunction[]
---@param spend fun(steps: integer)
---@return prof.GraphFunction[] order callees first
---@return table<prof.GraphFunction, true> in_cycles with other functions
function cycles.cut(functions, spend)
  local order, in_cycles, is_done, next_call = {}, {}, {}, {}
  for _, root in ipairs(functions) do
    local path, calls, depth_of = { not is_done[root] and root or nil }, {}, { [root] = 1 }
    while path[1] do
      local depth = #path
      local caller = path[depth] --[[@as prof.GraphFunction]]
      local call = caller.calls[next_call[caller] or 1]
      calls[depth] = call
      spend(1)
      if not call then
        order[#order + 1], is_done[caller], depth_of[caller], path[depth] = caller, true, nil, nil
      elseif call.cost == 0 or is_done[call.callee] then
        next_call[caller] = (next_call[caller] or 1) + 1
      elseif not depth_of[call.callee] then
        path[depth + 1], depth_of[call.callee] = call.callee, depth + 1
      else
        local first = depth_of[call.callee]
        spend(depth - first)
        for at = first, first < depth and depth or 0 do
          in_cycles[path[at]] = true
        end
        for at = depth, cancel(calls, first, depth) + 1, -1 do
          depth_of[path[at]], path[at] = nil, nil
        end
      end
    end
  end
  return order, in_cycles
end

---Yields the functions of cycles that one leads to, the nearest first.
---@param start prof.GraphFunction
---@param in_cycles table<prof.GraphFunction, true>
---@param spend fun(steps: integer)
---@return fun(): prof.GraphFunction?
local function reached(start, in_cycles, spend)
  local queue, seen, at = { start }, { [start] = true }, 0
  return function()
    at = at + 1
    spend(#queue[at].calls)
    for _, call in ipairs(queue[at].calls) do
      if in_cycles[call.callee] and not seen[call.callee] then
        queue[#queue + 1], seen[call.callee] = call.callee, true
      end
    end
    return queue[at + 1]
  end
end

---Which rows each function of a cycle is in.
---@class prof.GraphIndex
---@field rows prof.GraphRow[]
---@field in_cycles table<prof.GraphFunction, true>
---@field lists table<prof.GraphFunction, prof.GraphRow[]>
---@field sets table<prof.GraphFunction, table<prof.GraphRow, true>>
local Index = {}
Index.__index = Index

---@param member prof.GraphFunction
---@param row prof.GraphRow
function Index:note(member, row)
  if self.in_cycles[member] then
    table.insert(self.lists[member], row)
    self.sets[member][row] = true
  end
end

---@param row prof.GraphRow
function Index:note_all(row)
  for _, member in ipairs(row.path) do
    self:note(member, row)
  end
  for _, added in ipairs(row.added) do
    self:note(added.member, row)
  end
end

---Puts a function before another in up to that much of a row, and returns how much.
---@param row prof.GraphRow
---@param member prof.GraphFunction
---@param callee prof.GraphFunction
---@param most integer
---@return integer
function Index:insert(row, member, callee, most)
  if row.weight > most then
    local rest = { path = row.path, weight = row.weight - most, labels = row.labels }
    rest.added, row.weight = table.move(row.added, 1, #row.added, 1, {}), most
    table.insert(self.rows, rest)
    self:note_all(rest)
  end
  table.insert(row.added, { member = member, callee = callee })
  self:note(member, row)
  return row.weight
end

---Puts each function of a cycle into more rows, before what it leads to, until it has its total. That changes no
---other function's total, and no self.
---@param rows prof.GraphRow[]
---@param members prof.GraphFunction[] each after its `outer`
---@param in_cycles table<prof.GraphFunction, true>
---@param totals table<prof.GraphFunction, integer>
---@param spend fun(steps: integer)
function cycles.restore(rows, members, in_cycles, totals, spend)
  local function new()
    return {}
  end
  local index = { rows = rows, in_cycles = in_cycles, lists = names.memo(new), sets = names.memo(new) }
  setmetatable(index, Index)
  for _, row in ipairs(rows) do
    index:note_all(row)
  end
  for _, member in ipairs(members) do
    local owed, has = totals[member], index.sets[member]
    local allowed = in_cycles[member.outer] and index.sets[member.outer]
    for _, row in ipairs(index.lists[member]) do
      owed = owed - row.weight
    end
    -- The calls of a recursive function are counted at each level, but it is never there without its first.
    local room = allowed and 0 or owed
    for row in pairs(allowed or {}) do
      room = room + (has[row] and 0 or row.weight)
    end
    owed = math.min(owed, room)
    for callee in reached(member, in_cycles, spend) do
      if owed <= 0 then
        break
      end
      spend(#index.lists[callee] // 4)
      for _, row in ipairs(index.lists[callee]) do
        if owed > 0 and not has[row] and (not allowed or allowed[row]) then
          owed = owed - index:insert(row, member, callee, owed)
          spend(4)
        end
      end
    end
  end
end

---A row's functions with those that have been added, root first.
---@param row prof.GraphRow
---@return prof.GraphFunction[]
function cycles.path_of(row)
  local before, path = {}, {}
  for _, added in ipairs(row.added) do
    before[added.callee] = before[added.callee] or {}
    table.insert(before[added.callee], added.member)
  end
  local function put(member)
    for _, caller in ipairs(before[member] or {}) do
      put(caller)
    end
    path[#path + 1] = member
  end
  for _, member in ipairs(row.added[1] and row.path or {}) do
    put(member)
  end
  return path[1] and path or row.path
end

return cycles
