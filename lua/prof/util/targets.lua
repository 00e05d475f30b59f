-- The options that name what to sample or count, as a schema for prof.util.options.

---@param is_item fun(value: any): any
---@param wanted string
---@param may_be_bare boolean one item can stand for a list of it
---@return prof.Expected
local function list_of(is_item, wanted, may_be_bare)
  return function(value)
    if type(value) ~= "table" then
      return not (may_be_bare and is_item(value)) and wanted or nil
    end
    for i = 1, math.max(#value, 1) do
      if not is_item(value[i]) then
        return wanted
      end
    end
  end
end

local ids = list_of(function(value)
  return type(value) == "number" and math.tointeger(value) and value > 0 and value < 1 << 31
end, "a positive integer or a list of them", true)

---@param value any
---@return boolean
local function is_word(value)
  return type(value) == "string" and not value:find "\0"
end

---@type table<string, prof.Expected>
return {
  command = list_of(is_word, "a list of strings", false),
  pid = ids,
  tid = ids,
  cgroup = "string",
  all = "boolean",
  self = "boolean",
}
