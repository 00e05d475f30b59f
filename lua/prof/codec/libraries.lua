-- Names for a file that gives only a library's path, its build id and an offset from its start.

local core = require "prof.core"
local names = require "prof.names"

---Makes a function from a library's path, its build id and an address, counted from its first segment, to the frames
---there. That gives nil unless the file at the path is of that build. Close the second result.
---@return fun(path: string, build_id: string, address: integer): prof.Frame[]? frames_at
---@return table closer
return function()
  local symbolizer = core.symbolizer {}
  local files = names.memo(function(path)
    local elf = core.elf(path)
    return elf and { elf = elf, facts = elf:describe() } or false
  end)
  local function frames_at(path, build_id, address)
    local file = files[path]
    local is_same = file and file.facts.build_id == build_id:lower()
    return is_same and symbolizer:frames(file.elf, file.facts.base + address) or nil
  end
  local function close()
    symbolizer:close()
    for _, file in pairs(files) do
      if file then
        file.elf:close()
      end
    end
  end
  return frames_at, setmetatable({}, { __close = close })
end
