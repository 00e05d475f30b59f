-- Names for the addresses of a file, a live process or the kernel.

local core = require "prof.core"
local options = require "prof.util.options"
local printable = require "prof.printable"

local symbolizer = {}

---How to name addresses.
---@class prof.NamingOptions
---@field lines boolean? files, lines and inlined calls too, as by default; false reads no DWARF
---@field debug_dirs string[]? folders of debug files or unstripped programs
---@field debuginfod number|boolean|nil the seconds to wait for a file from $DEBUGINFOD_URLS; false asks no server

---@param value any
---@return string?
local function list_of_paths(value)
  local wanted = "a list of paths"
  if type(value) ~= "table" then
    return wanted
  end
  for key, path in pairs(value) do
    if math.type(key) ~= "integer" or type(path) ~= "string" then
      return wanted
    end
  end
end

---The options of everything that names addresses, as a schema for prof.util.options.
---@type table<string, prof.Expected>
symbolizer.schema = { lines = "boolean", debug_dirs = list_of_paths, debuginfod = "number|boolean" }

local sources = { path = "string", pid = options.range(1, (1 << 31) - 1), kernel = "boolean|string" }
local schema = options.merged(symbolizer.schema, sources)

---The C side's handle, for checked options.
---@param given table
---@return any? handle, string? message, integer? errno
function symbolizer.open(given)
  for _, folder in ipairs(given.debug_dirs or {}) do
    local listed, message, errno = core.list(folder)
    if not listed then
      return nil, message, errno
    end
  end
  return core.symbolizer {
    symbols = given.symbols,
    lines = given.lines,
    debug_dirs = given.debug_dirs,
    debuginfod = given.debuginfod,
    kallsyms = given.kernel,
  }
end

---What a symbolizer names.
---@class prof.SymbolSource
---@field name string
---@field target any as the C side takes it, or a function from an address to such a target and the address in it
---@field address_of fun(name: string): integer?
---@field refresh fun()?
---@field close fun()?

---@param handle any
---@param path string
---@return prof.SymbolSource? source, string? message, integer? errno
local function file_source(handle, path)
  local elf, message, errno = core.elf(path)
  if not elf then
    return nil, message, errno
  end
  return {
    name = path,
    target = elf,
    address_of = function(name)
      return handle:address_of(name, elf)
    end,
    close = function()
      elf:close()
    end,
  }
end

---@param handle any
---@return prof.SymbolSource
local function kernel_source(handle)
  return {
    name = "the kernel",
    target = true,
    address_of = function(name)
      return handle:address_of(name)
    end,
  }
end

---Names the addresses of a file, a process or the kernel.
---@class prof.Symbolizer
---@field private _handle any
---@field private _source prof.SymbolSource? nil once it is closed
local Symbolizer = {}

local meta = { __name = "prof.symbolizer", __index = Symbolizer }

---What to name: exactly one of `path`, `pid` and `kernel`.
---@class prof.SymbolizerOptions
---@field path string? an ELF file
---@field pid integer? a process; its mappings are read anew at each call, and the last ones kept once it exits
---@field kernel boolean|string|nil true for the running kernel, or the path of a saved copy of /proc/kallsyms
---@field lines boolean? as in NamingOptions
---@field debug_dirs string[]? the same
---@field debuginfod number|boolean|nil the same

---Opens a symbolizer.
---@param given string|prof.SymbolizerOptions a string is the `path`
---@return prof.Symbolizer? symbolizer, string? message, integer? errno
function symbolizer.new(given)
  given = options.check(
    "prof.symbolizer",
    type(given) == "string" and { path = given } or given --[[@as table]],
    schema
  )
  if #options.chosen(given, sources) ~= 1 then
    options.misuse "prof.symbolizer: give exactly one of 'path', 'pid' and 'kernel'"
  end
  local handle, message, errno = symbolizer.open(given)
  if not handle then
    return nil, message, errno
  end
  local source
  if given.path then
    source, message, errno = file_source(handle, given.path)
  elseif given.pid then
    source, message, errno = require "prof.symbolizer.process"(handle, math.floor(given.pid))
  else
    source = kernel_source(handle)
  end
  if not source then
    handle:close()
    return nil, message, errno
  end
  return (setmetatable({ _handle = handle, _source = source }, meta))
end

---@private
---@param where string
---@return prof.SymbolSource
function Symbolizer:_open(where)
  local source = getmetatable(self) == meta and self._source
  if not source then
    options.misuse("%s: the symbolizer is closed", where)
  end
  ---@cast source prof.SymbolSource
  if source.refresh then
    source.refresh()
  end
  return source
end

---@private
---@param address any
---@return prof.Frame[]
function Symbolizer:_frames(address)
  local target = self._source.target
  if math.type(address) ~= "integer" then
    address = math.tointeger(options.argument("symbolizer:lookup", "address", address, "integer"))
  end
  if type(target) == "function" then
    return self._handle:frames(target(address))
  end
  return self._handle:frames(target, address)
end

---The frames at an address, outermost first and never none; or, for a list of addresses, a list of such lists.
---@param address integer|integer[]
---@return prof.Frame[]|prof.Frame[][]
function Symbolizer:lookup(address)
  Symbolizer._open(self, "symbolizer:lookup")
  if type(address) ~= "table" then
    return self:_frames(address)
  end
  local results = {}
  for i, each in ipairs(address) do
    results[i] = self:_frames(each)
  end
  return results
end

---@param text string
---@return string
local function json_characters(text)
  return require("prof.json").encode(text):sub(2, -2)
end

---What `prof symbolize` prints: a line for each frame, or as JSON a line for each address. It is several times
---faster than `lookup`.
---@param addresses integer[]
---@param format "text"|"json"|nil
---@return string
function Symbolizer:listing(addresses, format)
  local target = Symbolizer._open(self, "symbolizer:listing").target
  options.argument("symbolizer:listing", "addresses", addresses, "table")
  local as_json = options.argument("symbolizer:listing", "format", format or "text", { "text", "json" })
    == "json"
  return self._handle:listing(target, addresses, as_json, as_json and json_characters or printable)
end

---Where a function starts, by its symbol or by its demangled name, full or short.
---@param name string
---@return integer? address, string? message, integer? errno
function Symbolizer:address_of(name)
  local source = Symbolizer._open(self, "symbolizer:address_of")
  local address = source.address_of(options.argument("symbolizer:address_of", "name", name, "string"))
  if not address then
    return nil, ("no function '%s' is among the symbols of %s"):format(name, source.name), core.errno.ENOENT
  end
  return address
end

---The bytes of symbols and debug information that it holds.
---@return integer
function Symbolizer:memory()
  Symbolizer._open(self, "symbolizer:memory")
  return self._handle:resident()
end

---Releases its files.
function Symbolizer:close()
  if self._source and self._source.close then
    self._source.close()
  end
  self._source = nil
  self._handle:close()
end

meta.__close, meta.__gc = Symbolizer.close, Symbolizer.close

---@private
---@return string
function Symbolizer:_describe()
  return ("prof.symbolizer (%s)"):format(self._source and self._source.name or "closed")
end

meta.__tostring = Symbolizer._describe

---Short lines that name the modules which lack symbols, and say how to get them.
---@param profile prof.Profile
---@param names_packages boolean? ask this machine's package manager which they are, which takes a moment
---@return string[]
function symbolizer.advice(profile, names_packages)
  return require "prof.symbolizer.advice"(profile, names_packages)
end

---A copy of a profile whose native frames are named anew, from the debug files of their build ids.
---@param profile prof.Profile
---@param given prof.NamingOptions?
---@return prof.Profile? named, string? message, integer? errno
function symbolizer.rename(profile, given)
  options.argument("prof.symbolize", "profile", profile, require("prof.profile").expected)
  local handle <close>, message, errno =
    symbolizer.open(options.check("prof.symbolize", given, symbolizer.schema))
  if not handle then
    return nil, message, errno
  end
  return require "prof.symbolizer.rename"(handle, profile)
end

return symbolizer
