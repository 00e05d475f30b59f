-- Tables numbered by their content, so that equal ones are one.

local core = require "prof.core"

local content_hash, same_content = core.content_hash, core.same_content

---@param convert (fun(key: any): table?)? the table that a key stands for; nil refuses the key
---@param added (fun(key: any, number: integer))? is told of each new content
---@return table[] list the first table of each content
---@return table<any, integer> number_of adds to the list on first use
return function(convert, added)
  local list, by_hash = {}, {}
  local function look_up(number_of, key)
    local value = not convert and key or convert and convert(key)
    if not value then
      return nil
    end
    local hash = content_hash(value)
    local number = by_hash[hash]
    while number and not same_content(list[number], value) do
      hash = hash + 1
      number = by_hash[hash]
    end
    if not number then
      number = #list + 1
      if added then
        added(key, number)
      end
      list[number] = value
      by_hash[hash] = number
    end
    number_of[key] = number
    return number
  end
  return list, setmetatable({}, { __mode = "k", __index = look_up })
end
