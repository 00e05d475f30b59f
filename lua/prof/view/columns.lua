-- Tables for a terminal.

local printable = require "prof.printable"

---Lines up rows of cells, two spaces apart, and makes each printable.
---@param alignment string a letter for each column: l or r
---@param rows string[][]
---@return string
return function(alignment, rows)
  local widths, lines = {}, {}
  for _, row in ipairs(rows) do
    for column, cell in ipairs(row) do
      row[column] = printable(cell)
      widths[column] = math.max(widths[column] or 0, utf8.len(row[column]) or 0)
    end
  end
  for index, row in ipairs(rows) do
    local cells = {}
    for column, cell in ipairs(row) do
      local left = alignment:sub(column, column) == "l"
      local padding = left and column == #row and "" or (" "):rep(widths[column] - utf8.len(cell))
      cells[#cells + 1] = widths[column] > 0 and (left and cell .. padding or padding .. cell) or nil
    end
    lines[index] = table.concat(cells, "  ") .. "\n"
  end
  return table.concat(lines)
end
