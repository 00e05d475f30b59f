-- The little of an ELF file that placing a probe needs beyond names: what it loads, its indirect functions and
-- its USDT notes.

local elf = {}

local MAX_SECTION = 64 << 20
local MAX_NOTES = 1 << 16
local SHT_PROGBITS, SHT_SYMTAB, SHT_DYNAMIC, SHT_DYNSYM = 1, 2, 6, 11
local SHF_WRITE, SHF_EXECINSTR, NT_STAPSDT = 1, 4, 3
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
---@field mentions fun(name: string): boolean whether it may import or export a symbol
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
    local name, kind, flags, address, offset, size, link = ("<I4I4i8i8i8i8I4"):unpack(bytes, index * 64 + 1)
    sections[index] = {
      name = name,
      kind = kind,
      flags = flags,
      address = address,
      offset = offset,
      size = size,
      link = link,
    }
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
  function facts.mentions(name)
    return strings:find(name .. "\0", 1, true) ~= nil
  end
  local indirect
  function facts.is_indirect(address)
    for at = 1, indirect and 0 or #symbols - 23, 24 do
      indirect = indirect or {}
      if symbols:byte(at + 4) & 15 == STT_GNU_IFUNC then
        indirect[("<i8"):unpack(symbols, at + 8)] = true
      end
    end
    return indirect and indirect[address] or false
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
---@return table<string|integer, table> sections by name, and by number
local function named_sections(file)
  local header = bytes_at(file, 0, 64)
  assert(header:find "^\127ELF\2\1")
  local sections = sections_of(file, header)
  local own = sections[("<I2"):unpack(header, 63)]
  local names = bytes_at(file, own.offset, own.size)
  for index = 0, #sections do
    sections[("z"):unpack(names, sections[index].name + 1)] = sections[index]
  end
  return sections
end

---@class prof.UsdtNote
---@field provider string
---@field name string
---@field address integer
---@field semaphore integer? its offset in the file
---@field arguments string
---@field is_sound boolean a probe there can do no harm: it is at a no-op, and its semaphore is data

---@param sections table[]
---@param address integer
---@param flag integer
---@return integer?
local function offset_of(sections, address, flag)
  for _, section in ipairs(sections) do
    local into = address - section.address
    if section.flags & flag ~= 0 and section.kind == SHT_PROGBITS and into >= 0 and into < section.size then
      return section.offset + into
    end
  end
end

---@param file file*
---@return prof.UsdtNote[]
local function read_notes(file)
  local sections, notes, at = named_sections(file), {}, 1
  local own, base = sections[".note.stapsdt"], sections[".stapsdt.base"]
  local bytes = own and bytes_at(file, own.offset, own.size) or ""
  while at + 12 <= #bytes and #notes < MAX_NOTES do
    local name_size, size, kind = ("<I4I4I4"):unpack(bytes, at)
    local start = at + 12 + (name_size + 3 & ~3)
    if kind == NT_STAPSDT and bytes:sub(at + 12, start - 1) == "stapsdt\0" then
      local address, noted_base, semaphore, provider, name, arguments = ("<i8i8i8zzz"):unpack(
        bytes:sub(start, start + size - 1)
      )
      local moved = base and noted_base ~= 0 and base.address - noted_base or 0 -- as prelink leaves a file
      local code, data =
        offset_of(sections, address + moved, SHF_EXECINSTR), offset_of(sections, semaphore + moved, SHF_WRITE)
      local note = { provider = provider, name = name, address = address + moved, arguments = arguments }
      local instruction = code and bytes_at(file, code, 4) or ""
      note.semaphore = semaphore ~= 0 and data or nil
      note.is_sound = (
        instruction:find "^\x90"
        or instruction:find "^\x0f\x1f"
        or instruction:find "^\x1f\x20\x03\xd5"
      )
          ~= nil
        and (semaphore == 0 or data ~= nil and data % 2 == 0 and data < 1 << 32)
      notes[#notes + 1] = note
    end
    at = start + (size + 3 & ~3)
  end
  return notes
end

---@param path string
---@return prof.UsdtNote[] notes none unless it is a sound 64-bit file
function elf.notes(path)
  local checked <close> = require("prof.core").elf(path)
  local file <close> = checked and io.open(path, "rb")
  local ok, notes = pcall(read_notes, file)
  return ok and notes or {}
end

---@param file file*
---@return string?
local function read_constants(file)
  local section = named_sections(file)[".rodata"]
  return section and bytes_at(file, section.offset, math.min(section.size, MAX_SECTION))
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
