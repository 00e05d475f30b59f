-- The longest waits, each with the function that waited and the one that woke it.

local columns = require "prof.view.columns"
local names = require "prof.names"
local units = require "prof.units"
local waiters = require "prof.profile.waiters"

---@param profile prof.Profile
---@param limit integer
---@return string? text, string? message
return function(profile, limit)
  local tables, weights, cells, has_any = profile:tables(), {}, {}, false
  local function name_of(stack)
    return names.of_function(tables:top(stack) or names.NO_STACK)
  end
  for stack, weight, labels in tables:rows() do
    local waiter, waker, name = waiters.of(tables, stack, labels)
    if name or labels.state and labels.state ~= "R" then
      local is_user = waker and (tables:top(waker) or {}).kind ~= "kernel"
      local row = {
        tostring(labels.comm or ""),
        name_of(waiter),
        name or "[still waiting]",
        is_user and name_of(waker) or "",
      }
      local key = table.concat(row, "\0")
      weights[key], cells[key], has_any = (weights[key] or 0) + weight, row, has_any or name ~= nil
    end
  end
  if not has_any then
    return nil, "no wait has a waker: none ended, or this is not from 'prof offcpu --wakers'"
  end
  local lines, keys = { { "total%", "total", "thread", "waits in", "woken by", "in" } }, names.ranked(weights)
  for i = 1, math.min(#keys, limit) do
    local weight = weights[keys[i]]
    lines[i + 1] = {
      units.percent(weight, profile:total()),
      units.amount(weight, profile.unit),
      table.unpack(cells[keys[i]]),
    }
  end
  return columns("rrllll", lines)
    .. (#keys > limit and ("... and %s more\n"):format(units.grouped(#keys - limit)) or "")
end
