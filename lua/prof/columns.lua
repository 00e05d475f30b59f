-- Tables for a terminal.

local line_up = require "prof.view.columns"
local options = require "prof.util.options"

---@param value any
---@return string?
local function letters(value)
  return not (type(value) == "string" and value:find "^[lr]+$") and "a string of the letters l and r" or nil
end

---Lines up rows of cells, two spaces apart, and makes each cell `printable`.
---@param alignment string a letter for each column, l for left or r for right
---@param rows (string|number)[][]
---@return string
return function(alignment, rows)
  options.argument("prof.columns", "alignment", alignment, letters)
  local texts = {}
  for index, row in ipairs(options.argument("prof.columns", "rows", rows, "table")) do
    if #options.argument("prof.columns", "row", row, "table") > #alignment then
      options.misuse(
        "prof.columns: row %d has %d cells, but '%s' aligns %d",
        index,
        #row,
        alignment,
        #alignment
      )
    end
    texts[index] = {}
    for column = 1, #row do
      texts[index][column] = tostring(options.argument("prof.columns", "cell", row[column], "string|number"))
    end
  end
  return line_up(alignment, texts)
end
