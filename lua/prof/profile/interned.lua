-- Tables numbered by their content, so that equal ones are one.

local core = require "prof.core"

---@param convert (fun(key: any): table?)? the table that a key stands for; nil refuses the key
---@return table[] list the first table of each content
---@return table<any, integer> number_of adds to the list on first use
return function(convert)
  local list, by_hash = {}, {}
  local function look_up(number_of, key)
    local value = not convert and key or convert and convert(key)
    if not value then
      return nil
    end
    local hash = core.content_hash(value)
    while by_hash[hash] and not core.same_content(list[by_hash[hash]], value) do
      hash = hash + 1
    end
    if not by_hash[hash] then
      list[#list + 1] = value
      by_hash[hash] = #list
    end
    number_of[key] = by_hash[hash]
    return by_hash[hash]
  end
  return list, setmetatable({}, { __mode = "k", __index = look_up })
end
