-- The names in the perf map that a process has left behind.

local files = require "prof.util.files"
local system = require "prof.system"

local MAX_BYTES, MAX_CODE_SIZE = 256 << 20, 16 << 20
local BUCKET_BITS = 16

---A map has no times, so an address that it gives to two names has none.
---@param path string
---@return (fun(address: integer): string?)? name_at nil unless the map is ours or root's
return function(path)
  local status = files.status(path)
  local is_trusted = status and (status.owner == 0 or status.owner == system.identity().uid)
  local text = status
    and is_trusted
    and status.kind == "file"
    and status.size <= MAX_BYTES
    and system.read(path)
  if not text then
    return nil
  end
  local buckets = {}
  for start, size, name in ("\n" .. text):gmatch "\n0?x?(%x+) +0?x?(%x+) +([^\n]+)" do
    local code = { start = tonumber(start, 16), size = tonumber(size, 16), name = name }
    if math.ult(code.size, MAX_CODE_SIZE) then
      for at = code.start >> BUCKET_BITS, (code.start + code.size) >> BUCKET_BITS do
        buckets[at] = buckets[at] or {}
        table.insert(buckets[at], code)
      end
    end
  end
  return function(address)
    local found
    for _, code in ipairs(buckets[address >> BUCKET_BITS] or {}) do
      if math.ult(address - code.start, code.size) then
        if found and found ~= code.name then
          return nil
        end
        found = code.name
      end
    end
    return found
  end
end
