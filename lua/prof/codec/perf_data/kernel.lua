-- Names a perf.data's kernel addresses, from the symbols of the same build, wherever that lies now.

local binaries = require "prof.codec.perf_data.binaries"
local core = require "prof.core"
local names = require "prof.names"
local system = require "prof.system"

local IMAGE = "[kernel.kallsyms]"

---@class prof.SavedKernel
---@field private image prof.SavedFile?
---@field private modules prof.SavedFile[]
---@field private header prof.SavedHeader
---@field private symbols any false if there are none, and nil until they are needed
---@field private shift integer from a recorded address to that of the symbols
---@field private loaded string the lines of /proc/modules, if the symbols are the running kernel's
---@field is_missed boolean? an address had no name for want of symbols
local Kernel = {}
Kernel.__index = Kernel

---@return string?
local function running_build_id()
  local file <close> = io.open("/sys/kernel/notes", "rb")
  local id = (file and file:read "a" or ""):match("\4\0\0\0\20\0\0\0\3\0\0\0GNU\0(" .. ("."):rep(20) .. ")")
  return id and ("%02x"):rep(20):format(id:byte(1, 20))
end

---@param header prof.SavedHeader
---@param files prof.SavedFile[]
---@return prof.SavedKernel
function Kernel.new(header, files)
  local self = setmetatable({ header = header, modules = {}, shift = 0, loaded = "" }, Kernel)
  for _, file in ipairs(files) do
    if file.in_kernel and file.path:sub(1, #IMAGE) == IMAGE then
      self.image = file
    elseif file.in_kernel then
      self.modules[#self.modules + 1] = file
    end
  end
  return self
end

---The image's mapping is named after a symbol, and has that one's address for its offset.
---@private
---@param kallsyms string? a saved table
---@return boolean
function Kernel:try(kallsyms)
  local symbols = core.symbolizer { kallsyms = kallsyms, debuginfod = false }
  local address = symbols and symbols:address_of(self.image.path:sub(#IMAGE + 1))
  if address then
    self.symbols, self.shift = symbols, address - self.image.offset
  elseif symbols then
    symbols:close()
  end
  return address ~= nil
end

---@private
function Kernel:open()
  self.symbols = false
  if not self.image or self.image.offset == 0 then -- kptr_restrict hid it from perf
    return
  end
  local id = self.image.build_id or self.header.build_ids[IMAGE]
  local is_running = id and id == running_build_id() or not id and binaries.has_our_release(self.header)
  if is_running and self:try() then
    self.loaded = self.shift == 0 and binaries.is_local(self.header) and system.read "/proc/modules" or ""
    if not id and self.shift ~= 0 then -- another boot, which may be of another build with the same release
      self:close()
    end
  elseif id then
    self:try(binaries.cached(id, "kallsyms"))
  end
end

---@private
---@param address integer
---@return string module, boolean is_in_place whether the symbols have the same code there
function Kernel:module_at(address)
  local function holds(file)
    return file and math.ult(address - file.start, file.limit - file.start)
  end
  for _, module in ipairs(self.modules) do
    if holds(module) then
      local name = names.base_name(module.path):match("^%[?([%w_-]*)"):gsub("-", "_")
      local line = ("\n%s [^\n]* 0x%016x"):format(name, module.start)
      return "[" .. name .. "]", ("\n" .. self.loaded):find(line) ~= nil
    end
  end
  return "[kernel]", holds(self.image)
end

---@param address integer
---@return prof.Frame[]
function Kernel:frames(address)
  if self.symbols == nil then
    self:open()
  end
  local module, is_in_place = self:module_at(address)
  local frame = self.symbols and is_in_place and self.symbols:frames(true, address + self.shift)[1] or nil
  if not frame or frame.unknown or frame.module ~= module then
    frame =
      { name = ("%s+0x%x"):format(module, address), kind = "kernel", module = module, unknown = "no_symbol" }
  end
  frame.address, self.is_missed = address, not self.symbols
  return { frame }
end

function Kernel:close()
  if self.symbols then
    self.symbols:close()
  end
  self.symbols = false
end

Kernel.__close = Kernel.close

return Kernel
