-- The part of a sample that lies in a range of time. One with a duration has its weight spread evenly over it.

---Parts on both sides of any time add up to the whole, and are whole numbers if the weight is one.
---@param weight number
---@param duration integer
---@param elapsed number
---@return number
local function weight_after(weight, duration, elapsed)
  if elapsed == duration then
    return weight
  elseif weight == duration then
    return elapsed
  end
  local part = weight * (elapsed / duration)
  return math.type(weight) == "integer" and math.floor(part + 0.5) or part
end

---Returns nothing if the sample is outside the range, which holds its start and not its end.
---@param time integer
---@param weight number
---@param duration integer?
---@param from integer
---@param to integer
---@return integer? time, number? weight, integer? duration
return function(time, weight, duration, from, to)
  if not duration or duration == 0 then
    if time >= from and time < to then
      return time, weight, duration
    end
    return
  end
  local first, last = math.max(time, from), math.min(time + duration, to)
  if first < last then
    local before = weight_after(weight, duration, first - time)
    return first, weight_after(weight, duration, last - time) - before, last - first
  end
end
