-- Self and total weight by function.

local names = require "prof.view.names"

---@class prof.FunctionRow
---@field name string
---@field module string
---@field self number
---@field total number each stack counts once, however often the function recurs in it
---@field self_squares number the sum of the squares of the samples' weights, which tells how noisy self is
---@field total_squares number
---@field last integer the entry that was last added to the total

---@param profile prof.Profile
---@return prof.FunctionRow[] rows the heaviest first, by self
---@return table<prof.Frame, prof.FunctionRow> row_of
return function(profile)
  local rows, by_name = {}, {}
  local row_of = names.memo(function(frame)
    local name = names.of_function(frame)
    local row, module = by_name[name], frame.module or ""
    if not row then
      row =
        { name = name, module = module, self = 0, total = 0, self_squares = 0, total_squares = 0, last = 0 }
      rows[#rows + 1], by_name[name] = row, row
    elseif row.module ~= module then
      row.module = "(several)"
    end
    return row
  end)
  local entry = 0
  for stack, weight, _, count in profile:stacks() do
    entry, stack = entry + 1, stack[1] and stack or { names.NO_STACK }
    local squares = count > 0 and weight ^ 2 / count or 0
    for depth = 1, #stack do
      local row = row_of[stack[depth]]
      if row.last ~= entry then
        row.last, row.total, row.total_squares = entry, row.total + weight, row.total_squares + squares
      end
    end
    local leaf = row_of[stack[#stack]]
    leaf.self, leaf.self_squares = leaf.self + weight, leaf.self_squares + squares
  end
  table.sort(rows, function(a, b)
    if a.self ~= b.self then
      return a.self > b.self
    end
    return a.total > b.total or (a.total == b.total and a.name < b.name)
  end)
  return rows, row_of
end
