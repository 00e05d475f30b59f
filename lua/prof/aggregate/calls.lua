-- Who calls whom: a profile's call tree, and a function's callers and callees.

local glob = require "prof.util.glob"
local names = require "prof.names"
local options = require "prof.util.options"
local profile = require "prof.profile"
local tree = require "prof.view.tree"

local calls = {}

---A node of a call tree.
---@class prof.CallNode
---@field name string
---@field frame prof.Frame? the first that had this name
---@field total number
---@field self number
---@field children table<string, prof.CallNode> by name
---@field [integer] prof.CallNode the same, heaviest first

---@param a any
---@param b any
---@return boolean
local function is_heavier(a, b)
  return a.total > b.total or a.total == b.total and a.name < b.name
end

---@type prof.TreeShape
local EVERY_FUNCTION = {
  name_of = function(frame)
    return frame.inlined and names.full(frame) or names.marked(frame)
  end,
  thread_of = function() end,
  least = 0,
}

---The call tree, merged by the functions' names. As in a flame graph, a stack that is not whole stands apart.
---@param source prof.Profile
---@return prof.CallNode root
function calls.tree(source)
  options.argument("prof.aggregate.tree", "profile", source, profile.expected)
  local nodes, sum = tree.grow(source, EVERY_FUNCTION)
  ---@cast nodes any
  local totals, selves = sum(source._rows.weight)
  for at = #nodes, 0, -1 do
    local node = nodes[at]
    node.total, node.self, node.children, node.depth = totals[at], selves[at], {}, nil
    table.sort(node, is_heavier)
    for _, callee in ipairs(node) do
      node.children[callee.name] = callee
    end
  end
  nodes[0].frame = nil
  return nodes[0]
end

---@param where string
---@param step integer from a frame to its neighbour
---@param source prof.Profile
---@param name string
---@return table<string, number>
local function neighbours(where, step, source, name)
  options.argument(where, "profile", source, profile.expected)
  local matches, weights = glob.frames { options.argument(where, "name", name, "string") }, {}
  for stack, weight in source:stacks() do
    local counted = {} -- each once, however often it recurs
    for depth, frame in ipairs(stack) do
      local other = stack[depth + step] and matches(frame) and names.of_function(stack[depth + step])
      if other and not counted[other] then
        counted[other], weights[other] = true, (weights[other] or 0) + weight
      end
    end
  end
  return weights
end

---A function's weight, by the name of its direct caller.
---@param source prof.Profile
---@param name string a glob
---@return table<string, number>
function calls.callers(source, name)
  return neighbours("prof.aggregate.callers", -1, source, name)
end

---The weight of what a function calls directly, by name.
---@param source prof.Profile
---@param name string a glob
---@return table<string, number>
function calls.callees(source, name)
  return neighbours("prof.aggregate.callees", 1, source, name)
end

return calls
