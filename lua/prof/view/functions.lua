-- Self and total weight by function.

local names = require "prof.names"

---A function's weights.
---@class prof.FunctionRow
---@field name string
---@field module string
---@field self number
---@field total number each stack counts once, however often the function recurs in it
---@field self_squares number the sum of the squares of the samples' weights, which tells how noisy self is
---@field total_squares number the same

---@param profile prof.Profile
---@return prof.FunctionRow[] rows the heaviest first, by self
---@return table<prof.Frame, prof.FunctionRow> row_of
return function(profile)
  local store, own, rows, number_of = profile._store:settled(), profile._rows, {}, {}
  local row_of = names.memo(function(frame)
    local name, module = names.of_function(frame), frame.module or ""
    if not number_of[name] then
      rows[#rows + 1] =
        { name = name, module = module, self = 0, total = 0, self_squares = 0, total_squares = 0 }
      number_of[name] = #rows
    end
    local row = rows[number_of[name]]
    row.module = row.module == module and module or "(several)"
    return row
  end)
  local groups, squares = {}, {}
  for _, frame in ipairs(store.stacks:used(own.stack)) do
    groups[frame] = number_of[row_of[store.frames[frame]].name]
  end
  for stack, weight, _, count in own:totals(store.labels) do
    local leaf, square = row_of[store:top(stack) or names.NO_STACK], count > 0 and weight ^ 2 / count or 0
    squares[#squares + 1], leaf.self, leaf.self_squares =
      square, leaf.self + weight, leaf.self_squares + square
    if stack == 0 then
      leaf.total, leaf.total_squares = leaf.total + weight, leaf.total_squares + square
    end
  end
  for field, column in pairs { total = own.weight, total_squares = squares } do
    for number, sum in ipairs(store.stacks:sum(own.stack, column, groups, #rows)) do
      rows[number][field] = rows[number][field] + sum
    end
  end
  table.sort(rows, function(a, b)
    if a.self ~= b.self then
      return a.self > b.self
    end
    return a.total > b.total or (a.total == b.total and a.name < b.name)
  end)
  return rows, row_of
end
