-- The call tree, merged by name. C merges and prunes it, so what is too small to show never becomes a table.

local core = require "prof.core"
local names = require "prof.names"

local tree = {}

---A node of `profile:tree`.
---@class prof.TreeNode
---@field name string as `names.marked` gives it
---@field frame prof.Frame the first that had this name here
---@field total number
---@field depth integer 0 for the root
---@field [integer] prof.TreeNode its callees, by name

local ALL = { name = "all", kind = "process" }
local LEAST_WEIGHT = 2.0 ^ -1074

---@param a prof.TreeNode
---@param b prof.TreeNode
---@return boolean
local function by_name(a, b)
  return a.name < b.name
end

---Yields each node before its callees, which the caller may sort in the meantime. It does not recurse: a stack can
---be deeper than Lua's own.
---@param root prof.TreeNode
---@return fun(): prof.TreeNode?
function tree.nodes(root)
  local pending, node = { root }, {}
  return function()
    for i = #node, 1, -1 do
      pending[#pending + 1] = node[i]
    end
    node = table.remove(pending)
    return node
  end
end

---@class prof.TreeShape
---@field name_of fun(frame: prof.Frame): string
---@field thread_of fun(labels: prof.Labels): prof.Frame?
---@field least number the weight below which a node is left out

---@param profile prof.Profile
---@param shape prof.TreeShape
---@return integer[] callers of each node, integer[] reached the last node of each row
local function merge(profile, shape)
  local store, tables, count = profile._store:settled(), profile:tables(), 0
  local merged, ends = core.stacks(store.stacks), {}
  local memo = store.stacks:memo()
  local name_numbers = names.memo(function()
    count = count + 1
    return count
  end)
  local numbers = names.memo(function(frame)
    return name_numbers[shape.name_of(store.frames[frame])]
  end)
  local roots = names.memo(function(labels)
    local thread = shape.thread_of(labels)
    return (merged:push(0, { thread and shape.name_of(thread) }, name_numbers, {}))
  end)
  for stack, _, labels in tables:rows() do
    stack = labels.status and tables:with_warning(stack, labels) or stack
    ends[#ends + 1] = merged:import(roots[labels], store.stacks, stack, numbers, memo)
  end
  memo:close()
  return merged:prune(ends, profile._rows.weight, shape.least)
end

---Makes the nodes, with no totals yet, and a function that adds up a column of the profile's rows for each.
---@param profile prof.Profile
---@param shape prof.TreeShape
---@return table<integer, prof.TreeNode> nodes the root is 0, and callers come before their callees
---@return fun(column: number[]): number[], number[] sum gives the nodes' totals, and what ends in them
function tree.grow(profile, shape)
  local callers, reached = merge(profile, shape)
  local nodes = { [0] = { name = ALL.name, frame = ALL, depth = 0 } }
  for at, caller in ipairs(callers) do
    nodes[at] = { depth = nodes[caller].depth + 1 }
    table.insert(nodes[caller], nodes[at])
  end
  local tables, name_of, row = profile:tables(), names.memo(shape.name_of), 0
  for stack, _, labels in tables:rows() do
    row = row + 1
    local at = reached[row]
    local path = not nodes[at].frame and tables:frames(tables:with_warning(stack, labels))
    local thread = path and shape.thread_of(labels)
    while path and not nodes[at].frame do
      local node = nodes[at]
      node.frame = path[node.depth - (thread and 1 or 0)] or thread
      node.name, at = name_of[node.frame], callers[at]
    end
  end
  return nodes,
    function(column)
      local own = {}
      for at = 0, #callers do
        own[at] = 0
      end
      for i, at in ipairs(reached) do
        own[at] = own[at] + (column[i] or 0)
      end
      local totals = table.move(own, 0, #callers, 0, {})
      for at = #callers, 1, -1 do
        totals[callers[at]] = totals[callers[at]] + totals[at]
      end
      return totals, own
    end
end

---The tree that a flame graph shows.
---@param profile prof.Profile
---@param least_share number nodes with less of the total are left out
---@return table<integer, prof.TreeNode> nodes, fun(column: number[]): number[], number[] sum as tree.grow gives them
function tree.build(profile, least_share)
  local weights, total = {}, 0
  for row = 1, profile:size() do
    weights[row] = math.max(profile._rows.weight[row], 0)
    total = total + weights[row]
  end
  local least = math.max(total * least_share, LEAST_WEIGHT)
  local nodes, sum =
    tree.grow(profile, { name_of = names.marked, thread_of = names.thread_frame, least = least })
  local totals = sum(weights)
  for at = 0, #nodes do
    nodes[at].total = totals[at]
    table.sort(nodes[at], by_name)
  end
  return nodes, sum
end

return tree
