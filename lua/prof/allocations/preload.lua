-- Sampling by bytes inside a launched command, with the library of csrc/preload.

local allocators = require "prof.allocations.allocators"
local elf = require "prof.sampler.probes.elf"
local modules = require "prof.sampler.probes.modules"
local names = require "prof.names"

local preload = {}

local STANDARD = { "malloc", "calloc", "realloc", "aligned_alloc", "memalign", "valloc", "posix_memalign" }
local SHARED = { "libjemalloc", "libtcmalloc", "libtcmalloc_minimal", "libmimalloc" }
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

---Why some of a file's allocations would not pass through the library.
---@param path string as the target knows it
---@param file string by which it can be read
---@param has_shared boolean? the process has an allocator that defines `new` for itself
---@return string?
function preload.obstacle(path, file, has_shared)
  if is_among(path, allocators.SYSTEM) or is_among(path, SHARED) or path:find "/prof/preload%.so$" then
    return nil
  end
  local facts, wanted = elf.facts(file), {}
  if not facts then
    return nil
  elseif facts.is_static or (facts.interpreter or ""):find "/ld%-musl" then
    return path .. " does not load glibc"
  end
  for name in pairs(allocators.takes) do
    wanted[name] = true
  end
  local symbolizer <close> = require("prof.symbolizer").open { lines = false, debuginfod = false }
  local handle <close> = require("prof.core").elf(file)
  for _, name in
    ipairs(names.sorted_keys(symbolizer and handle and symbolizer:functions(handle, wanted) or {}))
  do
    -- A program's own `new` mostly calls malloc.
    if not name:find "^_Zn" and name ~= "reallocarray" then
      return ("%s has an allocator of its own (%s)"):format(path, name)
    end
  end
  for _, name in ipairs(has_shared and names.sorted_keys(wanted) or {}) do
    if not SEEN[name] and facts.mentions(name) then
      return ("%s calls its allocator's %s"):format(path, name:find "^_Zn" and "operator new" or name)
    end
  end
end

---The command with the library in it, and the library's path.
---@param command string[]
---@param every integer
---@return string[]? command, string path_or_why_not
function preload.command(command, every)
  local path = package.searchpath("prof.preload", package.cpath)
  path = path
    and (path:find "^/" and path or require("prof.core").link_target "/proc/thread-self/cwd" .. "/" .. path)
  if not path or path:find "[ :]" or command[1]:find "=" then
    return nil, path and "its path cannot be passed on" or "prof's preload.so is not installed"
  end
  local own, why = modules.of_command(command)
  local lists = { own }
  for _, program in ipairs(own and modules.mentioned(command) or {}) do
    lists[#lists + 1] = modules.of_command { program }
  end
  for _, list in ipairs(lists) do
    local has_shared = false
    for _, module in ipairs(list) do
      has_shared = has_shared or is_among(module.path, SHARED)
    end
    for _, module in ipairs(list) do
      why = why or preload.obstacle(module.path, module.file, has_shared)
    end
  end
  if why then
    return nil, why
  end
  local function prefixed(name, value)
    return ("%s=%s%s"):format(name, value, os.getenv(name) and ":" .. os.getenv(name) or "")
  end
  -- A program's own defaults for AddressSanitizer take the place of the library's.
  local libraries, options =
    prefixed("LD_PRELOAD", path), prefixed("ASAN_OPTIONS", "verify_asan_link_order=0")
  return { "env", libraries, options, "PROF_ALLOC_EVERY=" .. every, table.unpack(command) }, path
end

---@param path string the library's
---@param with_frees boolean
---@return prof.Probe[]
function preload.probes(path, with_frees)
  return {
    { name = "prof_allocated", module = path },
    { name = "prof_loaded", module = path, stack = false },
    { name = "start", symbols = { "__libc_start_main" }, module = "libc", stack = false, optional = true },
    with_frees and { name = "prof_freed", module = path, stack = false } or nil,
  }
end

---Takes the samples of programs that start, and tells of each that has lost the library.
---@param warnings string[]
---@return fun(sample: prof.Sample)
function preload.roll_call(warnings)
  local is_loaded, is_told, is_first = {}, {}, true
  return function(sample)
    local comm, has_started = sample.labels.comm, sample.probe ~= "prof_loaded"
    -- The first is our own env.
    if has_started and not (is_loaded[sample.pid] or is_told[comm] or is_first) then
      local text = "%s ran with another LD_PRELOAD, so its allocations are missing: leave out --every"
      is_told[comm], warnings[#warnings + 1] = true, text:format(comm)
    end
    is_loaded[sample.pid], is_first = not has_started or nil, false
  end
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
