-- Puts the library of csrc/preload in a launched command, and tells where it would miss allocations.

local allocators = require "prof.allocations.allocators"
local elf = require "prof.sampler.probes.elf"
local hidden_heaps = require "prof.allocations.hidden_heaps"
local modules = require "prof.sampler.probes.modules"
local names = require "prof.names"
local system = require "prof.system"

local preload = {}

---@class prof.Preloaded
---@field command string[] with the library in it
---@field package path string
---@field package given prof.AllocationOptions
---@field package warnings string[]
---@field package is_loaded table<integer, true> by pid, until its program starts
---@field package doubted table<integer, string> by pid, a program that has started without it
---@field package without table<string, integer> how many times each has
---@field package has_started boolean? any program
---@field package luajit string? a file that has one
---@field package is_hooked boolean? the library has found a state of a LuaJIT's
local Preloaded = {}
Preloaded.__index = Preloaded

local MISSING = "%s, so its allocations are missing: give --no-preload"
local STANDARD = { "malloc", "calloc", "realloc", "aligned_alloc", "memalign", "valloc", "posix_memalign" }
local SHARED = { "libjemalloc", "libtcmalloc", "libtcmalloc_minimal", "libmimalloc" }
local ENVIRONMENT_CHANGES = {
  "LD_PRELOAD",
  "[ /]env +%-i? ",
  "[ /]env +%-%-ignore",
  "[ /]sudo ",
  "[ /]su ",
  "[ /]doas ",
  " %-%-reset%-env ",
}
local SEEN = { mmap = true, mmap64 = true, mremap = true, reallocarray = true, pvalloc = true }
for _, name in ipairs(STANDARD) do
  SEEN[name] = true
end

---@param path string
---@param list string[]
---@return boolean
local function is_among(path, list)
  for _, name in ipairs(list) do
    if modules.is_named(path, name) then
      return true
    end
  end
  return false
end

---Python has a mimalloc that it uses only if it is told to, or has no global lock.
---@param file string
---@return boolean
local function has_idle_mimalloc(file)
  local constants = elf.constants(file)
  return constants:find("PYTHONMALLOC", 1, true) ~= nil
    and not constants:find("(GIL) has been enabled to load module", 1, true)
    and not (os.getenv "PYTHONMALLOC" or ""):find "mimalloc"
end

---Why some of a file's allocations would not pass through the library.
---@param path string as the target knows it
---@param file string by which it can be read
---@param has_shared boolean? the process has an allocator that defines `new` for itself
---@return string? why, boolean? has_luajit
local function obstacle(path, file, has_shared)
  if is_among(path, allocators.SYSTEM) or is_among(path, SHARED) or path:find "/prof/preload%.so$" then
    return nil
  end
  local facts, wanted = elf.facts(file), {}
  if not facts then
    return nil
  elseif facts.is_static then
    return path .. " is linked statically"
  end
  for name in pairs(allocators.takes) do
    wanted[name] = true
  end
  local symbolizer <close> = require("prof.symbolizer").open { lines = false, debuginfod = false }
  local handle <close> = require("prof.core").elf(file)
  local found = symbolizer and handle and symbolizer:functions(handle, wanted) or {}
  local is_idle = found.mi_malloc and has_idle_mimalloc(file)
  for _, name in ipairs(names.sorted_keys(found)) do
    -- A program's own `new` mostly calls malloc.
    local passes = name:find "^_Zn" or name == "reallocarray" or name == "lj_alloc_f"
    if not (passes or is_idle and name:find "^mi_") then
      return ("%s has an allocator of its own (%s)"):format(path, name)
    end
  end
  for _, name in ipairs(has_shared and names.sorted_keys(wanted) or {}) do
    if not SEEN[name] and facts.mentions(name) then
      return ("%s calls its allocator's %s"):format(path, name:find "^_Zn" and "operator new" or name)
    end
  end
  return nil, found.lj_alloc_f ~= nil
end

---Whether a command can be seen to run its program without our LD_PRELOAD.
---@param command string[]
---@return boolean
local function changes_environment(command)
  local line = " " .. table.concat(command, " ") .. " "
  for _, pattern in ipairs(ENVIRONMENT_CHANGES) do
    if line:find(pattern) then
      return true
    end
  end
  return false
end

---@param self prof.Preloaded
---@param command string[]
---@return string?
local function obstacle_in(self, command)
  local own, why = modules.of_command(command)
  local lists = { own }
  why = why or changes_environment(command) and "the command sets an environment of its own" or nil
  for _, program in ipairs(own and modules.mentioned(command) or {}) do
    lists[#lists + 1] = modules.of_command { program }
  end
  for _, list in ipairs(lists) do
    local has_shared = false
    for _, module in ipairs(list) do
      has_shared = has_shared or is_among(module.path, SHARED)
    end
    for _, module in ipairs(list) do
      if why then
        return why
      end
      local has_luajit
      why, has_luajit = obstacle(module.path, module.file, has_shared)
      -- The library comes to a state too late to see every block.
      if has_luajit and not self.given.every then
        return module.path .. " has LuaJIT's own allocator (--every needs few probes)"
      end
    end
  end
  return why
end

---That is how prof comes by the memory that the library shares with it.
---@return boolean
local function may_open_mappings()
  local maps = "\n" .. (system.read "/proc/self/maps" or "")
  local first, last = maps:match "\n0*(%x+)%-0*(%x+) [^\n/]*/" -- only a file's has a link
  local file <close> = first and io.open(("/proc/self/map_files/%s-%s"):format(first, last))
  return file ~= nil
end

---@param given prof.AllocationOptions
---@param warnings string[] is told of what the library misses
---@return prof.Preloaded? library, string? why_not
function preload.new(given, warnings)
  local path, command = package.searchpath("prof.preload", package.cpath), given.command
  if given.module or not command then
    return nil, given.module and "a module is named" or "prof has not launched it"
  elseif not given.every and (given.where or not may_open_mappings()) then
    return nil, given.where and "a filter is to see it" or "sharing memory with it needs CAP_SYS_ADMIN"
  elseif not path then
    return nil, "prof's preload.so is not installed"
  end
  path = path:find "^/" and path or require("prof.core").link_target "/proc/thread-self/cwd" .. "/" .. path
  local self = setmetatable(
    { path = path, given = given, warnings = warnings, is_loaded = {}, doubted = {}, without = {} },
    Preloaded
  )
  local why = (path:find "[ :]" or command[1]:find "=") and "its path cannot be passed on"
    or obstacle_in(self, command)
  if why then
    return nil, why
  end
  local function prefixed(name, value)
    return ("%s=%s%s"):format(name, value, os.getenv(name) and ":" .. os.getenv(name) or "")
  end
  -- A program's own defaults for AddressSanitizer take the place of the library's.
  local libraries, options =
    prefixed("LD_PRELOAD", path), prefixed("ASAN_OPTIONS", "verify_asan_link_order=0")
  self.command =
    { "env", libraries, options, "PROF_ALLOC_EVERY=" .. (given.every or 0), table.unpack(command) }
  return self
end

---@return prof.Probe[]
function Preloaded:probes()
  local given, path = self.given, self.path
  local held = given.unfreed and "unfreed" or given.peak and "peak" or nil
  return {
    given.every and { name = "prof_allocated", module = path }
      or { name = "prof_bell", module = path, stack = false, role = "bell", blocks = held or "all" },
    { name = "prof_hooked", module = path, stack = false },
    { name = "prof_loaded", module = path, stack = false },
    { name = "start", symbols = { "__libc_start_main" }, module = "libc", stack = false, optional = true },
    not given.every and { name = "prof_stack", module = path, role = "stack" }
      or held and { name = "prof_freed", module = path, stack = false }
      or nil,
  }
end

---Looks at a file that a target has mapped.
---@param path string as the target knows it
---@param file string by which it can be read
---@return string[] warnings
function Preloaded:check(path, file)
  local why, has_luajit = obstacle(path, file)
  self.luajit = self.luajit or has_luajit and path or nil
  return why and { MISSING:format(why) }
    or hidden_heaps(path, file, is_among(path, SHARED) and { malloc = true } or {}, self.given.command)
end

---Takes the samples that show whether each program has the library.
---@param sample prof.Sample
function Preloaded:add(sample)
  local comm = sample.labels.comm --[[@as string]]
  if sample.probe == "prof_hooked" then
    self.is_hooked = true
  elseif sample.probe == "prof_loaded" and self.doubted[sample.pid] == comm then -- musl loads it later
    self.doubted[sample.pid], self.without[comm] = nil, self.without[comm] - 1
  elseif sample.probe == "prof_loaded" then
    self.is_loaded[sample.pid], self.has_started = true, true
  elseif sample.probe == "__libc_start_main" then
    -- The first is our own env.
    local is_without = self.has_started and not self.is_loaded[sample.pid]
    self.doubted[sample.pid], self.without[comm] =
      is_without and comm or nil, (self.without[comm] or 0) + (is_without and 1 or 0)
    self.is_loaded[sample.pid], self.has_started = nil, true
  end
end

---@param session prof.Sampler
---@return integer unjudged the bytes of a Lua's that the C side has left out
function Preloaded:finish(session)
  local unjudged, unreached = session.session:settle_blocks()
  for _, comm in ipairs(names.sorted_keys(self.without)) do
    if self.without[comm] > 0 then
      table.insert(self.warnings, MISSING:format(comm .. " ran with another LD_PRELOAD"))
    end
  end
  if unreached > 0 then
    table.insert(self.warnings, MISSING:format "a process could not share memory with prof")
  end
  if self.luajit and not self.is_hooked then
    local text =
      "no state of the LuaJIT in %s was found; if it made any, give --no-preload to see their blocks"
    table.insert(self.warnings, text:format(self.luajit))
  end
  return unjudged
end

local trimmed = setmetatable({}, { __mode = "k" })

---A stack without the library's frames.
---@param stack prof.Stack
---@return prof.Stack
function preload.callers(stack)
  local depth = #stack
  while not trimmed[stack] and depth > 0 and stack[depth].module == "preload.so" do
    depth = depth - 1
  end
  trimmed[stack] = trimmed[stack] or table.move(stack, 1, depth, 1, {})
  return trimmed[stack]
end

return preload
