-- Lets filters and aggregations treat a saved profile like a stream of samples.

---A sample of a saved profile, with what a live one has as far as the profile tells.
---@param stack prof.Stack
---@param weight number
---@param labels prof.Labels
---@param time integer?
---@param cpu integer?
---@param duration integer?
---@return prof.Sample
return function(stack, weight, labels, time, cpu, duration)
  local mode = stack[1] and stack[#stack].kind == "kernel" and "kernel" or "user"
  local sample = { stack = stack, weight = weight, labels = labels, time = time, cpu = cpu, mode = mode }
  sample.duration, sample.values = duration, labels.values == nil and labels or nil
  return setmetatable(sample, { __index = labels })
end
