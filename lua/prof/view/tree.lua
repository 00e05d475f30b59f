-- The call tree, merged by name. It is built from the root down, so that what is too small to show costs nothing.

local names = require "prof.view.names"
local shared_depth = require("prof.codec.tables").shared_depth

local tree = {}

---@class prof.TreeNode
---@field name string marked, as in a folded stack
---@field frame prof.Frame the first one that had this name
---@field total number
---@field depth integer 0 for the root
---@field runs integer[] the entries that pass through it: pairs of a first and a last position in profile:stacks()
---@field [integer] prof.TreeNode its callees, by name

---@param a prof.TreeNode
---@param b prof.TreeNode
---@return boolean
local function by_name(a, b)
  return a.name < b.name
end

---Yields each node before its callees, which the caller may add or sort in the meantime. It does not recurse:
---a stack can be deeper than Lua's own.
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

---@param profile prof.Profile
---@param least_share number nodes with less of the total are left out
---@return prof.TreeNode root
function tree.build(profile, least_share)
  local marked, prefix_of = names.memo(names.marked), names.memo(names.prefix)
  -- Down to the depth in `follows`, an entry goes the way of the one before it, so they are handled as a run.
  local stacks, prefixes, follows, sums = {}, {}, {}, { [0] = 0 }
  for stack, weight, labels in profile:stacks() do
    local entry, prefix = #stacks + 1, prefix_of[labels]
    stack = names.after_prefix(stack, labels)
    stacks[entry], prefixes[entry], sums[entry] = stack, prefix, sums[entry - 1] + math.max(weight, 0)
    follows[entry] = prefix == prefixes[entry - 1] and #prefix + shared_depth(stack, stacks[entry - 1]) or 0
  end
  follows[#stacks + 1] = 0
  local all = { name = "all", kind = "process" }
  local root = { name = all.name, frame = all, total = sums[#stacks], depth = 0, runs = { 1, #stacks } }

  local least = root.total * least_share
  for node in tree.nodes(root) do
    local callees, runs, depth = {}, node.runs, node.depth + 1
    for i = 1, #runs, 2 do
      local first, stop = runs[i], runs[i + 1]
      while first <= stop do
        local after, prefix = first + 1, prefixes[first]
        while follows[after] >= depth do
          after = after + 1
        end
        local frame = prefix[depth] or stacks[first][depth - #prefix]
        if frame then
          local name = marked[frame]
          local callee = callees[name] or { name = name, frame = frame, total = 0, depth = depth, runs = {} }
          local size = #callee.runs
          callee.runs[size + 1], callee.runs[size + 2] = first, after - 1
          callees[name], callee.total = callee, callee.total + (sums[after - 1] - sums[first - 1])
        end
        first = after
      end
    end
    for _, found in pairs(callees) do
      node[#node + 1] = found.total >= least and found.total > 0 and found or nil
    end
    table.sort(node, by_name)
  end
  return root
end

return tree
