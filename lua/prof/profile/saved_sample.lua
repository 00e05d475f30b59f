-- Lets filters and aggregations treat a saved profile like a stream of samples.

local names = require "prof.names"

---@param stack prof.Stack
---@param labels prof.Labels
---@return prof.Stack own, prof.Waker? waker
local function split(stack, labels)
  local mark = names.woken_by(labels.waker)
  for depth = #stack, 1, -1 do
    if stack[depth].name == mark then
      local waker = { comm = labels.waker, pid = labels.waker_pid, tid = labels.waker_tid }
      waker.stack = table.move(stack, depth + 1, #stack, 1, {})
      return table.move(stack, 1, depth - 1, 1, {}), waker
    end
  end
  return stack
end

---A sample of a saved profile, with what a live one has as far as the profile tells.
---@param stack prof.Stack
---@param weight number
---@param labels prof.Labels
---@param time integer?
---@param cpu integer?
---@param duration integer?
---@return prof.Sample
return function(stack, weight, labels, time, cpu, duration)
  local waker
  if labels.waker then
    stack, waker = split(stack, labels)
  end
  local mode = stack[1] and stack[#stack].kind == "kernel" and "kernel" or "user"
  local sample = { stack = stack, weight = weight, labels = labels, time = time, cpu = cpu, mode = mode }
  sample.duration, sample.values = duration, labels.values == nil and labels or nil
  sample.waker = waker
  return setmetatable(sample, { __index = labels })
end
