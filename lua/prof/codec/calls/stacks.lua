-- Stacks from a call graph, for formats that have only what each function cost, and each of its calls.

local cycles = require "prof.codec.calls.cycles"
local names = require "prof.names"

-- A share of less than the total over this is not divided further.
local FINEST = 20000
local MAX_STEPS = 1 << 26
local UNATTRIBUTED = { frame = { name = "[unattributed]", kind = "native" } }

---A function of a call graph.
---@class prof.GraphFunction
---@field frame prof.Frame? without one it adds only its labels to a stack
---@field labels prof.Labels?
---@field outer prof.GraphFunction? the function of which it stands for the recursive calls
---@field self integer its own cost
---@field calls { callee: prof.GraphFunction, cost: integer }[] with all that the callee called; these are changed

---@return fun(steps: integer)
local function budget()
  local spent = 0
  return function(steps)
    spent = spent + steps
    if spent > MAX_STEPS then
      error(("its calls take more than the limit of %d steps to make stacks of"):format(MAX_STEPS), 0)
    end
  end
end

---Divides each share among the outlets, in proportion as far as that is worth it, so that each outlet gets exactly
---its cost. Their sums are equal.
---@param shares table[]
---@param outlets table[] the costliest first
---@param grain number
---@param give fun(share: table, outlet: table, weight: integer)
local function divide(shares, outlets, grain, give)
  local room, remaining, open = {}, 0, 1
  for i, outlet in ipairs(outlets) do
    room[i], remaining = outlet.cost, remaining + outlet.cost
  end
  for _, share in ipairs(shares) do
    local parts, left = {}, share.weight
    local function take(i, amount)
      amount = math.min(amount, room[i], left)
      parts[i], room[i], left =
        amount > 0 and (parts[i] or 0) + amount or parts[i], room[i] - amount, left - amount
    end
    for i = open, share.weight > grain and #outlets or 0 do
      local fair = share.weight / remaining * room[i]
      take(i, fair >= grain and math.floor(fair) or 0)
    end
    while left > 0 do
      take(open, left)
      open = room[open] == 0 and open + 1 or open
    end
    remaining = remaining - share.weight
    for _, i in ipairs(names.sorted_keys(parts)) do
      give(share, outlets[i], parts[i])
    end
  end
end

---Sorts by a field, the greatest first, and keeps the order of equal ones.
---@param list table[]
---@param field string
local function rank(list, field)
  local place = {}
  for i, item in ipairs(list) do
    place[item] = i
  end
  table.sort(list, function(a, b)
    return a[field] > b[field] or a[field] == b[field] and place[a] < place[b]
  end)
end

---Where a function's cost goes. If less comes in, the rest starts here; what comes in beyond it is unattributed.
---@param caller prof.GraphFunction
---@param shares table[]
---@return table[] outlets
local function balance(caller, shares)
  local outlets, surplus = { caller.self > 0 and { cost = caller.self } or nil }, -caller.self
  for _, call in ipairs(caller.calls) do
    outlets[#outlets + 1], surplus = call.cost > 0 and call or nil, surplus - call.cost
  end
  for _, share in ipairs(shares) do
    surplus = surplus + share.weight
  end
  if surplus > 0 then
    outlets[#outlets + 1] = { cost = surplus, leaf = UNATTRIBUTED }
  elseif surplus < 0 then
    shares[#shares + 1] = { depth = 0, weight = -surplus, labels = {} }
  end
  rank(outlets, "cost")
  rank(shares, "weight")
  return outlets
end

---@param labels prof.Labels
---@param more prof.Labels
---@return prof.Labels
local function joined(labels, more)
  local all = {}
  for _, part in ipairs { labels, more } do
    for name, value in pairs(part) do
      all[name] = value
    end
  end
  return all
end

---@param share table
---@param leaf table?
---@return prof.GraphFunction[]
local function path_to(share, leaf)
  local path = { leaf }
  while share do
    path[#path + 1], share = share.callee, share.from
  end
  for i = 1, #path // 2 do
    path[i], path[#path + 1 - i] = path[#path + 1 - i], path[i]
  end
  return path
end

---Hands each function's cost down to its callees.
---@param order prof.GraphFunction[] callees first
---@param grain number
---@param spend fun(steps: integer)
---@return prof.GraphRow[] rows, boolean is_estimated
local function rows_of(order, grain, spend)
  local arrived, rows, is_estimated = {}, {}, false
  for at = #order, 1, -1 do
    local caller = order[at]
    local shares = arrived[caller] or {}
    local outlets = balance(caller, shares)
    is_estimated = is_estimated or #shares > 1 and #outlets > 1
    for _, share in ipairs(shares) do
      share.callee, share.depth = caller, share.depth + 1
      share.labels = caller.labels and joined(share.labels, caller.labels) or share.labels
    end
    divide(shares, outlets, grain, function(share, outlet, weight)
      local callee, labels = outlet.callee, share.labels
      spend(callee and 8 or 8 + share.depth)
      if callee then
        arrived[callee] = arrived[callee] or {}
        table.insert(arrived[callee], { from = share, depth = share.depth, weight = weight, labels = labels })
      else
        rows[#rows + 1] = { share = share, leaf = outlet.leaf, weight = weight, labels = labels, added = {} }
      end
    end)
  end
  for _, row in ipairs(rows) do -- only now that they are known to be within the limit
    row.path = path_to(row.share, row.leaf)
  end
  return rows, is_estimated
end

---@param functions prof.GraphFunction[]
---@return table<prof.GraphFunction, integer> totals what others' calls of each cost, or else all that it spent
---@return number all
local function totals_of(functions)
  local totals, called, all, sum = {}, {}, 0.0, 0.0
  for _, caller in ipairs(functions) do
    totals[caller], all, sum = caller.self, all + caller.self, sum + caller.self
    for _, call in ipairs(caller.calls) do
      local cost = call.callee == caller and 0 or call.cost
      totals[caller], called[call.callee], sum =
        totals[caller] + cost, (called[call.callee] or 0) + cost, sum + cost
    end
  end
  if sum >= 2 ^ 63 then
    error("the costs add up to more than the limit of 2^63", 0)
  end
  for callee, cost in pairs(called) do
    totals[callee] = math.max(totals[callee], cost)
  end
  return totals, all
end

---Adds stacks in which each function of a call graph has its self and its total. Where the graph leaves open which
---caller's share went where, [they are estimated](formats.md#callgrind), and have that status.
---@param functions prof.GraphFunction[] whose costs are not negative
---@param tables prof.Tables
---@return boolean is_estimated
---@return integer in_cycles how many functions call each other
return function(functions, tables)
  local spend, totals, all = budget(), totals_of(functions)
  local order, in_cycles = cycles.cut(functions, spend)
  local rows, is_estimated = rows_of(order, math.max(all / FINEST, 1), spend)
  local members = {}
  for _, is_inner in ipairs { false, true } do
    for _, member in ipairs(order) do
      members[#members + 1] = in_cycles[member] and (member.outer ~= nil) == is_inner and member or nil
    end
  end
  cycles.restore(rows, members, in_cycles, totals, spend)
  is_estimated = is_estimated or members[1] ~= nil
  local marked = names.memo(function(labels)
    return is_estimated and joined({ status = "estimated" }, labels) or labels
  end)
  for _, row in ipairs(rows) do
    local frames = {}
    for _, member in ipairs(cycles.path_of(row)) do
      frames[#frames + 1] = member.frame
    end
    tables:add(tables:number(frames), row.weight, marked[row.labels])
  end
  return is_estimated, #members
end
