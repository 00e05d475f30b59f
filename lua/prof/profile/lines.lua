-- tables:lines. The pieces of text are sorted here, and the lines in C, which makes each only when it is wanted.

local names = require "prof.names"

---@param tables prof.Tables
---@param store prof.Store
---@param rows prof.Rows
---@param text_of fun(frame: prof.Frame): string
---@param separator string
---@param start fun(labels: prof.Labels, is_empty: boolean): string?
---@return fun(): string?, number
return function(tables, store, rows, text_of, separator, start)
  local stacks, starts, ranks, row = {}, {}, {}, 0
  local function piece(text)
    ranks[text] = true
    return text
  end
  local before_frames = names.memo(function(labels)
    local text = start(labels, false)
    return text and piece(text .. separator) or false
  end)
  for stack, _, labels in tables:rows() do
    stack, row = labels.status and tables:with_warning(stack, labels) or stack, row + 1
    stacks[row], starts[row] = stack, stack == 0 and piece(start(labels, true) or "") or before_frames[labels]
  end
  local frames, used, last, followed = store:settled().frames, store.stacks:used(stacks), {}, {}
  local with_separator = names.memo(function(text)
    return piece(piece(text) .. separator)
  end)
  for _, number in ipairs(used) do
    last[number] = text_of(frames[number])
    followed[number] = with_separator[last[number]]
  end
  local pieces = names.sorted_keys(ranks)
  for rank, text in ipairs(pieces) do
    ranks[text] = rank
  end
  for _, number in ipairs(used) do
    last[number], followed[number] = ranks[last[number]], ranks[followed[number]]
  end
  for at = 1, row do
    starts[at] = ranks[starts[at]] or 0
  end
  return store.stacks:lines(stacks, starts, last, followed, rows.weight, pieces)
end
