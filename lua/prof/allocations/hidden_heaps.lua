-- Tells from a file that a target has loaded which of its allocations no probe will see.

local elf = require "prof.sampler.probes.elf"

local UNNAMED = "%s has a %s of its own with no symbols, whose allocations are missing"
  .. ": use a build that is not stripped, or give --debug-dir"

-- Each is known by a text among its constants. One with a `symbol` is seen where that is.
local KNOWN = {
  { name = "jemalloc", text = "<jemalloc>: ", symbol = "allocx$" },
  { name = "tcmalloc", text = "TCMALLOC_", symbol = "^tc_" },
  { name = "mimalloc", text = "mimalloc: ", symbol = "^mi_" },
  { name = "Python", text = "(GIL) has been enabled to load module" }, -- a free-threaded one has no other
  { name = "Python", text = "PYTHONMALLOC", remedy = "PYTHONMALLOC=malloc" },
  { name = "PHP", text = "USE_ZEND_ALLOC", remedy = "USE_ZEND_ALLOC=0" },
  { name = "Go", text = "runtime: out of memory" },
  { name = "the JVM", text = "Java heap space" },
  { name = "V8", text = "JavaScript heap out of memory" },
}

---@param found table<string, true|string>
---@param pattern string
---@return boolean
local function has_symbol(found, pattern)
  for symbol in pairs(found) do
    if symbol:find(pattern) or symbol == "malloc" then
      return true
    end
  end
  return false
end

---@param setting string? NAME=VALUE
---@param command string[]?
---@return boolean
local function is_launched_with(setting, command)
  if not (setting and command) then
    return false
  end
  local name, value = setting:match "(.*)=(.*)"
  return os.getenv(name) == value or table.concat(command, " "):find(setting, 1, true) ~= nil
end

---@param path string as the target knows it
---@param file string by which it can be read
---@param found table<string, true|string> the allocators in it, or why each has no probe
---@param command string[]? that was launched
---@return string[] warnings
return function(path, file, found, command)
  local constants, unnamed, runtimes, warnings = elf.constants(file), {}, {}, {}
  for _, known in ipairs(KNOWN) do
    local is_there = constants:find(known.text, 1, true)
    if is_there and not known.symbol then
      local text = "%s keeps objects in a heap of %s's own, where they are not counted one by one%s"
      local unless = known.remedy and (" unless %s is set"):format(known.remedy) or ""
      runtimes[#runtimes + 1] = not is_launched_with(known.remedy, command)
        and text:format(path, known.name, unless)
    elseif is_there and not has_symbol(found, known.symbol) then
      unnamed[#unnamed + 1] = UNNAMED:format(path, known.name)
    end
  end
  -- Python carries a mimalloc that it does not use by default.
  warnings[1] = runtimes[1] or runtimes[1] == nil and unnamed[1] or nil
  if not warnings[1] and not next(found) and (elf.facts(file) or {}).is_static then
    warnings[1] = path .. " is linked statically and has no symbol for malloc, so its allocations are missing"
  end
  for _, symbol in ipairs(require("prof.names").sorted_keys(found)) do
    if found[symbol] ~= true then
      warnings[#warnings + 1] = ("calls of %s in %s are missing: %s"):format(symbol, path, found[symbol])
    end
  end
  return warnings
end
