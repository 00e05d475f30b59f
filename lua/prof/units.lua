-- Numbers as people read them.

require "prof.util.host"

local units = {}

local SCALES = {
  nanoseconds = { { 1e9, "s" }, { 1e6, "ms" }, { 1e3, "us" }, { 1, "ns" } },
  bytes = { { 1 << 40, "TiB" }, { 1 << 30, "GiB" }, { 1 << 20, "MiB" }, { 1 << 10, "KiB" }, { 1, "B" } },
}

local NANOSECONDS = { ns = 1, us = 1000, ms = 1000000, s = 1000000000 }
local SPELLINGS = { nanosecond = "ns", microsecond = "us", millisecond = "ms", second = "s" }

---The unit that a profile keeps such weights in, and the factor that converts them.
---@param unit string
---@return string unit, integer factor
function units.base(unit)
  local factor = NANOSECONDS[SPELLINGS[unit:gsub("s$", "")] or unit]
  return factor and "nanoseconds" or unit, factor or 1
end

---The nearest integer.
---@param value number
---@return integer
function units.round(value)
  return math.tointeger(value) or math.floor(value + 0.5)
end

---The greatest number of which both weights are whole multiples. 0 stands for no weight.
---@param one integer
---@param other integer
---@return integer
function units.common_divisor(one, other)
  while other > 0 do
    one, other = other, one % other
  end
  return one
end

---A number with all its digits and no exponent.
---@param value number
---@return string
function units.exact(value)
  local whole = math.tointeger(value)
  if whole then
    return tostring(whole)
  end
  local text = ("%.15g"):format(value)
  local exponent = tonumber(text:match "e(.*)")
  if not exponent then
    return text
  end
  local decimals = math.min(math.max(14 - exponent, 1), 99)
  return (("%." .. decimals .. "f"):format(value):gsub("%.?0+$", ""))
end

---A number with its thousands set apart.
---@param value number
---@return string
function units.grouped(value)
  local text = value % 1 == 0 and units.exact(value)
    or (math.abs(value) < 1 and "%.3g" or "%.2f"):format(value)
  local sign, digits, rest = text:match "^(-?)(%d*)(.*)$"
  return sign .. digits:reverse():gsub("%d%d%d", "%0,"):gsub(",$", ""):reverse() .. rest
end

---So many of a thing, such as "1 thread" or "1,200 threads".
---@param count number
---@param noun string
---@return string
function units.counted(count, noun)
  return ("%s %s%s"):format(units.grouped(count), noun, count == 1 and "" or "s")
end

---A weight, such as "1.25 s", "64.0 KiB" or "12,345".
---@param value number
---@param unit string
---@return string
function units.amount(value, unit)
  for _, scale in ipairs(SCALES[unit] or {}) do
    local scaled = value / scale[1]
    local size = math.abs(scaled)
    if size >= 1 or scale[1] == 1 then
      local digits = (size >= 100 or scale[1] == 1) and "%.0f %s" or size >= 10 and "%.1f %s" or "%.2f %s"
      return value == 0 and "0" or digits:format(scaled, scale[2])
    end
  end
  return units.grouped(value)
end

---Like `amount`, but always says of what: "1.25 s of cpu-clock", "12,345 page-faults".
---@param value number
---@param profile { unit: string, event: string? }
---@return string
function units.described(value, profile)
  local amount, unit, event = units.amount(value, profile.unit), profile.unit, profile.event
  if SCALES[unit] then
    return event and amount .. " of " .. event or amount
  end
  return amount .. " " .. (unit ~= "count" and unit or event or "in total")
end

---A share, such as "12.5%".
---@param part number
---@param whole number
---@return string
function units.percent(part, whole)
  local share = whole ~= 0 and 100 * part / whole or 0
  return share > 0 and share < 0.05 and "<0.1%" or ("%.1f%%"):format(share)
end

return units
