-- The call tree, merged by name. It is built from the root down, so that what is too small to show costs nothing.

local names = require "prof.view.names"

---@class prof.TreeNode
---@field name string marked, as in a folded stack
---@field frame prof.Frame the first one that had this name
---@field total number
---@field entries integer[] the positions, among those of profile:stacks(), that pass through it
---@field [integer] prof.TreeNode its callees, by name

---@param a prof.TreeNode
---@param b prof.TreeNode
---@return boolean
local function by_name(a, b)
  return a.name < b.name
end

---@param profile prof.Profile
---@param least_share number nodes with less of the total are left out
---@return prof.TreeNode root
return function(profile, least_share)
  local marked, prefix_of = names.memo(names.marked), names.memo(names.prefix)
  local stacks, weights, prefixes = {}, {}, {}
  local root = { name = "all", frame = { name = "all", kind = "process" }, total = 0, entries = {} }
  for stack, weight, labels in profile:stacks() do
    local entry = #stacks + 1
    stacks[entry], weights[entry], prefixes[entry] = stack, weight, prefix_of[labels]
    if weight > 0 then
      root.entries[#root.entries + 1], root.total = entry, root.total + weight
    end
  end

  local least = root.total * least_share
  local function expand(node, depth)
    local callees, entries = {}, node.entries
    for i = 1, #entries do
      local entry = entries[i]
      local prefix = prefixes[entry]
      local frame = prefix[depth] or stacks[entry][depth - #prefix]
      if frame then
        local name = marked[frame]
        local callee = callees[name]
        if callee then
          local members = callee.entries
          callee.total, members[#members + 1] = callee.total + weights[entry], entry
        else
          callees[name] = { name = name, frame = frame, total = weights[entry], entries = { entry } }
        end
      end
    end
    for _, callee in pairs(callees) do
      node[#node + 1] = callee.total >= least and callee or nil
    end
    table.sort(node, by_name)
    for _, callee in ipairs(node) do
      expand(callee, depth + 1)
    end
  end
  expand(root, 1)
  return root
end
