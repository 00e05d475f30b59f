-- prof.probes: what can be probed in a target.

require "prof.util.host"

local arguments = require "prof.capture.arguments"
local core = require "prof.core"
local elf = require "prof.sampler.probes.elf"
local ends = require "prof.sampler.probes.ends"
local glob = require "prof.util.glob"
local locate = require "prof.sampler.probes.locate"
local names = require "prof.names"
local options = require "prof.util.options"
local probes = require "prof.sampler.probes"
local system = require "prof.system"
local targets = require "prof.util.targets"

---Where to look: give one of `command`, `pid` and `kernel`.
---@class prof.ProbeSearch
---@field command string[]? a program and the libraries that it loads, which is not run; or a library
---@field pid integer|integer[]|nil running processes
---@field kernel boolean? the kernel's functions
---@field module string? only that file, by name ("libz") or path
---@field match string? a glob of the names
---@field debug_dirs string[]? as in NamingOptions

---Something that can be probed.
---@class prof.FoundProbe
---@field name string as `probes` and the commands take it
---@field kind "usdt"|"function"|"kernel"
---@field path string? of its file
---@field arguments string[]? the types of a USDT probe's, such as "i32"

local schema = {
  command = targets.command,
  pid = targets.pid,
  kernel = "boolean",
  module = "string",
  match = "string",
  debug_dirs = "table",
}
local EVERY = setmetatable({}, {
  __index = function()
    return true
  end,
})

---@param module prof.Module
---@return table<string, prof.FoundProbe>
local function marked_in(module)
  local found = {}
  for _, note in ipairs(elf.notes(module.file)) do
    local types = arguments.split(note.arguments)
    for at, word in ipairs(types) do
      local sign, size, letter = word:match "^(%-?)(%d%d?)(f?)@"
      types[at] = (letter == "f" and "f" or sign == "-" and "i" or "u") .. 8 * (tonumber(size) or 8)
    end
    local name = ("usdt:%s:%s"):format(note.provider, note.name)
    found[name] = { name = name, kind = "usdt", path = module.path, arguments = types }
  end
  return found
end

---@param symbolizer any
---@param module prof.Module
---@return table<string, prof.FoundProbe>
local function functions_in(symbolizer, module)
  local file <close> = ends.open(module)
  local found, facts = {}, elf.facts(module.file)
  for symbol, address in pairs(file and symbolizer:functions(file, EVERY) or {}) do
    local name = core.demangle(symbol)
    if not (symbol:find "%.cold" or facts and facts.is_indirect(address)) then
      found[name] = { name = name, kind = "function", path = module.path }
    end
  end
  return found
end

---@return table<string, prof.FoundProbe>[]? groups, string? message, integer? errno
local function in_kernel()
  local text, message, errno = require("prof.counters.events.tracepoints").file "available_filter_functions"
  local found = {}
  for name in (text or ""):gmatch "%f[^\n\0][%w_.]+" do
    found["kernel:" .. name] = not name:find "^__ftrace_invalid"
        and { name = "kernel:" .. name, kind = "kernel" }
      or nil
  end
  return text and { found }, message, errno
end

---@param given table
---@return table<string, prof.FoundProbe>[]? groups, string? message, integer? errno
local function in_files(given)
  local lists, message, errno = probes.modules_of(given)
  local symbolizer <close> = require("prof.symbolizer").open { debug_dirs = given.debug_dirs, lines = false }
  local marked, functions, seen = {}, {}, {}
  for _, list in ipairs(lists or {}) do
    for _, module in ipairs(locate.narrow(list, given.module)) do
      if not seen[module.path] then
        marked[#marked + 1], functions[#functions + 1] = marked_in(module), functions_in(symbolizer, module)
      end
      seen[module.path] = true
    end
  end
  if lists and given.module and not marked[1] then
    return nil, ("there is no module %s; give its path"):format(given.module), system.errno.ENOENT
  end
  return lists and table.move(functions, 1, #functions, #marked + 1, marked), message, errno
end

---The USDT probes of a target, and then its functions, file by file.
---@param given prof.ProbeSearch
---@return prof.FoundProbe[]? found, string? message, integer? errno
return function(given)
  given = options.check("prof.probes", given, schema)
  if #options.chosen(given, { command = "", pid = "", kernel = "" }) ~= 1 then
    options.misuse "prof.probes: give exactly one of command, pid and kernel"
  end
  local search = given.kernel and in_kernel or in_files ---@type function
  local groups, message, errno = search(given)
  local list, matches = {}, glob.compile(given.match or "*")
  for _, group in ipairs(groups or {}) do
    for _, name in ipairs(names.sorted_keys(group)) do
      local is_wanted = matches(name)
        or group[name].kind ~= "function" and (matches(name:match ":(.*)") or matches(name:match "[^:]*$"))
      list[#list + 1] = is_wanted and group[name] or nil
    end
  end
  return groups and list, not groups and message or nil, not groups and errno or nil
end
