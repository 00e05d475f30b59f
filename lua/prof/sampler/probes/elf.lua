-- The little of an ELF file that placing a probe needs beyond names: what it loads, and its indirect functions.

local elf = {}

local MAX_SECTION = 64 << 20
local SHT_SYMTAB, SHT_DYNAMIC, SHT_DYNSYM = 2, 6, 11
local DT_NEEDED, DT_RPATH, DT_RUNPATH = 1, 15, 29
local ET_EXEC, PT_INTERP, DT_FLAGS_1, DF_1_PIE = 2, 3, 0x6ffffffb, 1 << 27
local STT_GNU_IFUNC = 10

---@class prof.ElfFacts
---@field machine integer
---@field needed string[] libraries
---@field interpreter string? the loader
---@field is_static boolean? a program that has no loader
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
---@param header string
---@return table<integer, table> sections from 0
local function sections_of(file, header)
  local count = ("<I2"):unpack(header, 61)
  local bytes, sections = bytes_at(file, ("<i8"):unpack(header, 41), count * 64), {}
  for index = 0, count - 1 do
    local name, kind, offset, size, link = ("<I4I4 xxxxxxxx xxxxxxxx i8i8I4"):unpack(bytes, index * 64 + 1)
    sections[index] = { name = name, kind = kind, offset = offset, size = size, link = link }
  end
  return sections
end

---@param file file*
---@param header string
---@return string?
local function interpreter_of(file, header)
  local segments = bytes_at(file, ("<i8"):unpack(header, 33), ("<I2"):unpack(header, 57) * 56)
  for at = 1, #segments - 55, 56 do
    local kind, offset, size = ("<I4 xxxx i8 xxxxxxxx xxxxxxxx i8"):unpack(segments, at)
    if kind == PT_INTERP then
      return bytes_at(file, offset, math.min(size, 4096)):match "^[^\0]+"
    end
  end
end

---@param file file*
---@return prof.ElfFacts
local function read(file)
  local header = bytes_at(file, 0, 64)
  assert(header:find "^\127ELF\2\1")
  local sections = sections_of(file, header)
  local function contents(section)
    return section and bytes_at(file, section.offset, section.size) or ""
  end
  local facts = { machine = ("<I2"):unpack(header, 19), needed = {} }
  local by_kind, is_program = {}, ("<I2"):unpack(header, 17) == ET_EXEC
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
    is_program = is_program or tag == DT_FLAGS_1 and value & DF_1_PIE ~= 0
  end
  facts.interpreter = interpreter_of(file, header)
  facts.is_static = is_program and not facts.interpreter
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
  -- The C side refuses what opening could block on, such as a FIFO.
  local checked <close> = require("prof.core").elf(path)
  local file <close> = checked and io.open(path, "rb")
  local ok, facts = pcall(read, file)
  return ok and facts or nil
end

---@param file file*
---@return string?
local function read_constants(file)
  local header = bytes_at(file, 0, 64)
  local sections = sections_of(file, header)
  local own = sections[("<I2"):unpack(header, 63)]
  local names = bytes_at(file, own.offset, own.size)
  for _, section in pairs(sections) do
    if ("z"):unpack(names, section.name + 1) == ".rodata" then
      return bytes_at(file, section.offset, math.min(section.size, MAX_SECTION))
    end
  end
end

---The start of a file's constant data, which holds its messages.
---@param path string of a regular file
---@return string
function elf.constants(path)
  local file <close> = io.open(path, "rb")
  local ok, bytes = pcall(read_constants, file)
  return ok and bytes or ""
end

return elf
