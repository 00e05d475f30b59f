-- prof.filter.value: a test of what was captured.

local glob = require "prof.util.glob"
local node = require "prof.filter.node"
local options = require "prof.util.options"

local LONGEST_KERNEL_GLOB = 63

---@param wanted any
---@return string?
local function value_or_range(wanted)
  if type(wanted) ~= "table" then
    return not (type(wanted) == "string" or math.type(wanted) == "integer")
        and "a glob, an integer or a range"
      or nil
  end
  options.check("prof.filter.value", wanted, { min = "integer", max = "integer" })
  return not (wanted.min or wanted.max) and "a range with a min or a max" or nil
end

---@param name string
---@param ... any
---@return prof.Filter
return function(name, ...)
  options.argument("prof.filter.value", "name", name, "string")
  local given = type((...)) == "table" and (...)[1] ~= nil and (...) or table.pack(...)
  local globs, ranges, texts, tests = {}, {}, { ("%q"):format(name) }, {}
  for i = 1, given.n or #given do
    local wanted = options.argument("prof.filter.value", "value", given[i], value_or_range)
    if type(wanted) == "string" then
      globs[#globs + 1], texts[i + 1] = wanted, ("%q"):format(wanted)
      tests[#tests + 1] = { field = "value", name = name, glob = wanted }
    elseif type(wanted) == "table" then
      ranges[#ranges + 1] =
        { math.tointeger(wanted.min) or math.mininteger, math.tointeger(wanted.max) or math.maxinteger }
      texts[i + 1] = ("{ %s%s%s }"):format(
        wanted.min and "min = " .. wanted.min or "",
        wanted.min and wanted.max and ", " or "",
        wanted.max and "max = " .. wanted.max or ""
      )
    else
      ranges[#ranges + 1], texts[i + 1] = { wanted, wanted }, tostring(wanted)
    end
  end
  tests[#tests + 1] = ranges[1] and { field = "value", name = name, ranges = ranges } or nil
  local matches = glob.any(globs)
  local function test(sample)
    local all = type(sample.values) == "table" and sample.values or sample.values and sample.labels
    local value = all and (all["user." .. name] or all[name])
    if type(value) ~= "number" or not texts[2] then
      return value ~= nil and (not texts[2] or matches(tostring(value)))
    end
    return node.is_within(value, ranges)
  end
  local function kernel()
    for _, each in ipairs(globs) do
      if #each:gsub("%*", "") > LONGEST_KERNEL_GLOB or each:find "\0" then
        return nil
      end
    end
    for _, range in ipairs(ranges) do
      if range[2] - range[1] == -1 then -- all numbers, which are one more than the kernel can count
        return nil
      end
    end
    return tests
  end
  return node.test {
    text = ("value(%s)"):format(table.concat(texts, ", ")),
    value = name,
    value_kind = globs[1] and not ranges[1] and "text" or ranges[1] and not globs[1] and "number" or nil,
    test = test,
    kernel = kernel,
  }
end
