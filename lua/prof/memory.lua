-- prof.memory: reads a running process, which it neither stops nor changes.

require "prof.util.host"

local core = require "prof.core"
local ends = require "prof.sampler.probes.ends"
local modules = require "prof.sampler.probes.modules"
local options = require "prof.util.options"
local system = require "prof.system"

local ERRNO = system.errno
local MAX_READ, LONGEST_STRING, FIRST_READ = 1 << 28, 1 << 20, 256

---The memory of a running process. It may change between two reads, and during one.
---@class prof.Memory
---@field pid integer
---@field package handle any nil once closed
---@field package symbolizer any
---@field package given table
local Memory = {}

local meta = { __name = "prof.memory", __index = Memory }

---@param self prof.Memory
---@param method string
local function check_open(self, method)
  if getmetatable(self) ~= meta or not self.handle then
    options.misuse(
      "memory:%s: %s",
      method,
      getmetatable(self) == meta and "it is closed" or "call it with a colon"
    )
  end
end

---@param pid integer
---@param address integer
---@param message string?
---@param errno integer?
---@return nil, string message, integer? errno
local function failure(pid, address, message, errno)
  if errno == ERRNO.ESRCH then
    return nil, ("there is no process %d"):format(pid), errno
  elseif errno == ERRNO.EPERM then
    return nil, ("cannot read process %d: that takes the right to ptrace it, as root has"):format(pid), errno
  end
  message = errno and errno ~= ERRNO.EFAULT and message or "nothing readable is mapped there"
  return nil, ("cannot read process %d at %#x: %s"):format(pid, address, message), errno or ERRNO.EFAULT
end

---Exactly that many bytes, up to 256 MiB.
---@param address integer
---@param size integer
---@return string? bytes, string? message, integer? errno
function Memory:read(address, size)
  check_open(self, "read")
  options.argument("memory:read", "address", address, "integer")
  options.argument("memory:read", "size", size, options.range(0, MAX_READ))
  local bytes, message, errno = self.handle:read(address, size)
  if bytes and #bytes == size then
    return bytes
  end
  return failure(self.pid, address + #(bytes or ""), message, errno)
end

---Reads ever more, until a function can make something of it.
---@param self prof.Memory
---@param address integer
---@param most integer
---@param use fun(bytes: string): table?
---@return any ...
local function read_enough(self, address, most, use)
  local size = math.min(FIRST_READ, most)
  while true do
    local bytes, message, errno = self.handle:read(address, size)
    local results = bytes and use(bytes)
    if results then
      return table.unpack(results)
    elseif not bytes or #bytes < size then
      return failure(self.pid, address + #(bytes or ""), message, errno)
    elseif size == most then
      return nil, ("what is at %#x does not end within %d bytes"):format(address, most - 1), ERRNO.E2BIG
    end
    size = math.min(size * 16, most)
  end
end

---The C string at an address.
---@param address integer
---@param longest integer? a longer one is a failure; 1 MiB by default
---@return string? text, string? message, integer? errno
function Memory:string(address, longest)
  check_open(self, "string")
  options.argument("memory:string", "address", address, "integer")
  options.argument("memory:string", "longest", longest or 0, options.range(0, MAX_READ))
  return read_enough(self, address, (longest or LONGEST_STRING) + 1, function(bytes)
    local zero = bytes:find("\0", 1, true)
    return zero and { bytes:sub(1, zero - 1) }
  end)
end

---What `string.unpack` makes of the bytes at an address, less the position that it adds; or it fails. Begin the format
---with `!` for the alignment of a C structure.
---@param format string
---@param address integer
---@return any ...
function Memory:unpack(format, address)
  check_open(self, "unpack")
  options.argument("memory:unpack", "format", format, "string")
  options.argument("memory:unpack", "address", address, "integer")
  local is_fixed, size = pcall(string.packsize, format)
  return read_enough(
    self,
    address,
    is_fixed and math.min(size, MAX_READ) + 1 or LONGEST_STRING + 1,
    function(bytes)
      local results = { pcall(string.unpack, format, bytes) }
      if results[1] then
        return table.move(results, 2, #results - 1, 1, {})
      elseif not (results[2]:find "too short" or results[2]:find "unfinished string") then
        options.misuse("memory:unpack: %s", results[2])
      end
    end
  )
end

---@param module prof.Module
---@param file any
---@return integer? bias
local function bias_of(module, file)
  local page = system.identity().page_size
  for _, segment in ipairs(file:describe().segments) do
    if module.offset >= segment.offset // page * page and module.offset < segment.offset + segment.size then
      return module.start - module.offset - (segment.address - segment.offset)
    end
  end
end

---Where a variable or a function is, a variable's size, and the path of its file. The program is searched first,
---and then its libraries.
---@param name string its symbol, or its demangled name
---@param module string? the only file to search, by name ("libc") or path
---@return integer? address, integer|string|nil size, string|integer|nil path
function Memory:symbol(name, module)
  check_open(self, "symbol")
  options.argument("memory:symbol", "name", name, "string")
  options.argument("memory:symbol", "module", module, "string|nil")
  local list, message, errno = modules.of_process(self.pid)
  if list and not self.symbolizer then
    self.symbolizer, message, errno = require("prof.symbolizer").open({
      debug_dirs = self.given.debug_dirs,
      debuginfod = self.given.debuginfod,
      lines = false,
    })
  end
  if not (list and self.symbolizer) then
    return nil, message, errno
  end
  local found, found_size, found_in
  for _, each in ipairs(list) do
    local file <close> = (not module or modules.is_named(each.path, module)) and ends.open(each) or nil
    local bias = file and bias_of(each, file)
    local address, size, is_static, is_of_thread
    if bias then
      address, size, is_static, is_of_thread = self.symbolizer:variable(file, name)
      address = address or self.symbolizer:address_of(name, file)
    end
    if is_of_thread and not found then
      return nil, ("%s has no one address: each thread has its own"):format(name), ERRNO.EINVAL
    elseif address and not is_of_thread and not found then
      found, found_size, found_in = address + bias, size, each.path
      if not is_static or each == list[1] then
        break
      end
    elseif address and not (is_of_thread or is_static) then -- a library's static one yields to a later global
      return address + bias, size, each.path
    end
  end
  if found then
    return found, found_size, found_in
  end
  local place = module and module .. " of " or ""
  return nil,
    ("%s is not in %sprocess %d; it may be stripped, or optimized away"):format(name, place, self.pid),
    ERRNO.ENOENT
end

---Releases it.
function Memory:close()
  for _, part in ipairs { "handle", "symbolizer" } do
    local _ = self[part] and self[part]:close()
    self[part] = nil
  end
end

meta.__close = Memory.close

---@param self prof.Memory
function meta.__tostring(self)
  return ("prof.memory (%s)"):format(self.handle and self.pid or "closed")
end

---Opens the memory of a process, which takes the right to ptrace it.
---@param pid integer
---@param given { debug_dirs: string[]?, debuginfod: number|boolean|nil }? where symbols are, as in NamingOptions
---@return prof.Memory? memory, string? message, integer? errno
return function(pid, given)
  options.argument("prof.memory", "pid", pid, options.range(1, (1 << 31) - 1))
  local schema = require("prof.symbolizer").schema
  given =
    options.check("prof.memory", given, { debug_dirs = schema.debug_dirs, debuginfod = schema.debuginfod })
  local self = setmetatable({ pid = math.tointeger(pid), handle = core.memory(pid), given = given }, meta)
  local _, message, errno = self.handle:read(0, 1)
  if errno and errno ~= ERRNO.EFAULT then
    self:close()
    return failure(self.pid, 0, message, errno)
  end
  return self
end
