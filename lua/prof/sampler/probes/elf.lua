-- The little of an ELF file that placing a probe needs beyond names: what it loads, and its indirect functions.

local elf = {}

local MAX_SECTION = 64 << 20
local SHT_SYMTAB, SHT_DYNAMIC, SHT_DYNSYM = 2, 6, 11
local DT_NEEDED, DT_RPATH, DT_RUNPATH = 1, 15, 29
local STT_GNU_IFUNC = 10

---@class prof.ElfFacts
---@field machine integer
---@field needed string[] libraries
---@field rpath string?
---@field runpath string?
---@field is_indirect fun(address: integer): boolean whether the function there only picks an implementation

---@param file file*
---@param offset integer
---@param size integer
---@return string
local function bytes_at(file, offset, size)
  return size > 0 and size <= MAX_SECTION and file:seek("set", offset) and file:read(size) or ""
end

---@param file file*
---@return prof.ElfFacts
local function read(file)
  local header = bytes_at(file, 0, 64)
  assert(header:find "^\127ELF\2\1")
  local count = ("<I2"):unpack(header, 61)
  local table_bytes, sections = bytes_at(file, ("<i8"):unpack(header, 41), count * 64), {}
  for index = 0, count - 1 do
    local kind, offset, size, link = ("<xxxxI4 xxxxxxxx xxxxxxxx i8i8I4"):unpack(table_bytes, index * 64 + 1)
    sections[index] = { kind = kind, offset = offset, size = size, link = link }
  end
  local function contents(section)
    return section and bytes_at(file, section.offset, section.size) or ""
  end
  local facts = { machine = ("<I2"):unpack(header, 19), needed = {} }
  local by_kind = {}
  for _, section in pairs(sections) do
    by_kind[section.kind] = section
  end
  local dynamic = by_kind[SHT_DYNAMIC]
  local entries, strings = contents(dynamic), contents(dynamic and sections[dynamic.link])
  for at = 1, math.min(#entries - 15, 1 << 16), 16 do
    local tag, value = ("<i8i8"):unpack(entries, at)
    if tag == DT_NEEDED then
      table.insert(facts.needed, (("z"):unpack(strings, value + 1)))
    elseif tag == DT_RPATH or tag == DT_RUNPATH then
      facts[tag == DT_RPATH and "rpath" or "runpath"] = ("z"):unpack(strings, value + 1)
    end
  end
  local symbols = contents(by_kind[SHT_DYNSYM] or by_kind[SHT_SYMTAB])
  function facts.is_indirect(address)
    for at = 1, #symbols - 23, 24 do
      if symbols:byte(at + 4) & 15 == STT_GNU_IFUNC and ("<i8"):unpack(symbols, at + 8) == address then
        return true
      end
    end
    return false
  end
  return facts
end

---@param path string
---@return prof.ElfFacts? facts nil unless it is a sound 64-bit file
function elf.facts(path)
  -- The engine refuses what opening could block on, such as a FIFO.
  local checked <close> = require("prof.core").elf(path)
  local file <close> = checked and io.open(path, "rb")
  local ok, facts = pcall(read, file)
  return ok and facts or nil
end

return elf
