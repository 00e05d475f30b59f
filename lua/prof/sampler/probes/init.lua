-- Turns the names of functions into the files and offsets at which the kernel places probes.

local ends = require "prof.sampler.probes.ends"
local locate = require "prof.sampler.probes.locate"
local modules = require "prof.sampler.probes.modules"
local options = require "prof.util.options"
local open_symbolizer = require("prof.symbolizer").open
local system = require "prof.system"

local probes = {}

local ERRNO = system.errno
local MAX_PROBES = 240

---A function whose calls are sampled. A name alone will do for one.
---@class prof.Probe
---@field name string the symbol, or the demangled name, full or short; its samples have it as `probe`
---@field module string? the library that has it, by name ("libz") or path; it need not be loaded yet
---@field returns boolean? sample when it returns, with the result and the latency
---@field stack boolean? false saves the walk
---@field nothrow boolean? has no effect: an exception may pass through any probed function
---@field optional boolean? leave it out if there is no such function, unless that leaves no probe
---@field path string? with `offset`, a place that needs no looking up
---@field offset integer?
---Probe each function of exactly these symbols instead, in every file that has one. Its samples have the first symbol
---@field symbols string[]? that names it as `probe`, and `name` is only for messages
---@field except string[]? libraries in which `symbols` are not looked for
---Is called once for each file that a target maps, except on a cgroup or the machine. It gets the path, one that
---can be opened during the call, and the session's `symbols` that the file defines, each with `true` or the reason why
---@field on_file (fun(path: string, file: string, found: table<string, true|string>))? it has no probe

local schema = {
  name = "string",
  module = "string",
  returns = "boolean",
  stack = "boolean",
  nothrow = "boolean",
  optional = "boolean",
  path = "string",
  offset = options.range(0, math.maxinteger),
  symbols = "table",
  except = "table",
  on_file = "function",
}

---The modules of each process of the target. With no process named, there is only the C library to go by.
---@param given table
---@return prof.Module[][]? lists, string? message, integer? errno
local function modules_of(given)
  if given.command then
    local list, message, errno = modules.of_command(given.command)
    return list and { list }, message, errno
  end
  local ids, lists = given.pid or given.tid or given.self and system.identity().pid, {}
  for i, id in ipairs(type(ids) == "table" and ids or { ids or nil }) do
    local list, message, errno = modules.of_process(id)
    if not list then
      return nil, message, errno
    end
    lists[i] = list
  end
  -- Descendants may run other programs.
  for _, id in ipairs(given.children and ids and require("prof.util.family").descendants(ids) or {}) do
    lists[#lists + 1] = modules.of_process(id)
  end
  return lists[1] and lists or { { modules.named "libc.so.6" } }
end

---@param probe prof.Probe
---@param list prof.Module[] where it was looked for
---@return string
local function not_found(probe, list)
  if probe.module and not list[1] then
    return ("cannot probe %s: there is no module %s; give its path"):format(probe.name, probe.module)
  end
  return ("cannot probe %s: no such function is in %s%s; it may be inlined, stripped, or in %s"):format(
    probe.name,
    list[1] and list[1].path or "the target",
    list[2] and " or its libraries" or "",
    "a library or program that is loaded later (name it as the module)"
  )
end

---@param wanted (string|prof.Probe)[]
---@return prof.Probe[]
local function checked(wanted)
  local list = {}
  for i = 1, math.max(#wanted, 1) do
    local probe = options.argument("prof.sampler", ("probes[%d]"):format(i), wanted[i], "string|table")
    list[i] =
      options.check("a probe", type(probe) == "string" and { name = probe } or probe --[[@as table]], schema)
    options.argument("a probe", "name", list[i].name, "string")
    if list[i].offset then
      options.argument("a probe", "path", list[i].path, "string")
    end
    for _, field in ipairs { "symbols", "except" } do
      for at, name in ipairs(list[i][field] or {}) do
        options.argument("a probe", ("%s[%d]"):format(field, at), name, "string")
      end
    end
  end
  return list
end

---@param given table the sampler's options
---@return any? symbolizer, string? message, integer? errno
local function new_symbolizer(given)
  return open_symbolizer { debug_dirs = given.debug_dirs, debuginfod = given.debuginfod, lines = false }
end

---@class prof.PlacedProbes
---@field [integer] prof.PlacedProbe
---@field wanted prof.Probe[]
---@field searched table<string, true> the identities of files
---@field seen table<string, true> the keys of the probes
---@field files table<string, prof.FileSymbols> by identity
---@field mapped integer? how many of the files that the targets have mapped have probes; nil until they map any

---@param symbolizer any
---@param probe prof.Probe with `symbols`
---@param list prof.Module[] a process's
---@param resolved prof.PlacedProbes which grows
---@return boolean has_any
local function add_symbols(symbolizer, probe, list, resolved)
  local has_any = false
  for _, module in ipairs(locate.narrow(list, probe.module or probe.path)) do
    local all, is_there = locate.by_symbols(symbolizer, probe, module, list, resolved.files)
    has_any = has_any or is_there
    for _, placed in ipairs(all) do
      if #resolved < MAX_PROBES then
        resolved[#resolved + 1] = placed
      else
        resolved.files[placed.identity].found[placed.name] = ("a session takes at most %d probes"):format(
          MAX_PROBES
        )
      end
    end
  end
  return has_any
end

---Gives each its path and offset. A function that differs between the target's processes gives several probes
---of one name.
---@param wanted (string|prof.Probe)[]
---@param given table the sampler's options
---@return prof.PlacedProbes? probes, string? message, integer? errno
function probes.resolve(wanted, given)
  local list, resolved, seen = checked(wanted), { files = {} }, {}
  local lists, message, errno = modules_of(given)
  if not lists then
    return nil, message, errno
  end
  local certain = #lists
  for _, path in ipairs(given.command and given.follow ~= false and modules.mentioned(given.command) or {}) do
    lists[#lists + 1] = modules.of_command { path }
  end
  local symbolizer <close>, why, code = new_symbolizer(given)
  if not symbolizer then
    return nil, why, code
  end
  for _, probe in ipairs(list) do
    local is_found, own = false, {}
    for i, loaded in ipairs(probe.offset and { lists[1] } or lists) do
      local placed, refusal
      if probe.symbols then
        is_found = add_symbols(symbolizer, probe, loaded, resolved) or is_found
      else
        placed, refusal = (probe.offset and locate.by_offset or locate.by_name)(symbolizer, probe, loaded)
      end
      if refusal and (i <= certain or not is_found) then
        return nil, refusal, ERRNO.EINVAL
      elseif placed and not own[placed.key] and (i <= certain or #resolved + #list < MAX_PROBES) then
        is_found, own[placed.key], seen[placed.key], resolved[#resolved + 1] = true, true, true, placed
      end
    end
    if not (is_found or probe.optional and (resolved[1] or probe ~= list[#list])) then
      return nil, not_found(probe, locate.narrow(lists[1], probe.module or probe.path)), ERRNO.ENOENT
    end
  end
  local searched = {}
  for _, loaded in ipairs(lists) do
    for _, module in ipairs(loaded) do
      local file <close> = ends.open(module)
      searched[file and file:describe().identity or ""] = true
    end
  end
  resolved.wanted, resolved.searched, resolved.seen = list, searched, seen
  return resolved
end

---Arms probes all at once, which lets them share the kernel's events.
---@param session any the C side's
---@param list prof.PlacedProbe[]
---@param first integer the earlier ones have been placed
---@return true? ok, string? message, integer? errno
function probes.place(session, list, first)
  for number = first, #list do
    local probe = list[number]
    local found = probe.ends or { returns = {}, callers = {} }
    local flags = { returns = probe.returns, no_stack = probe.stack == false, is_go = probe.is_go }
    flags.loops, flags.is_open, flags.trampoline = found.loops, found.is_open, found.trampoline
    -- The start comes last, so that no call starts whose end would be missed.
    for step, sites in ipairs { found.callers, found.returns, { probe } } do
      flags.is_end, flags.after_return = step < 3, step == 1 or step == 2 and found.trampoline
      flags.waits = step < 3 or number < #list and number < MAX_PROBES
      if sites[1] then
        local ok, message, errno = session:probe(number - 1, flags, sites)
        if not ok then
          return nil, message, errno
        end
      end
    end
  end
  return true
end

---@param symbolizer any
---@param module prof.Module
---@param resolved prof.PlacedProbes which grows
---@param late table[] is told of those that are refused
local function search_late(symbolizer, module, resolved, late)
  for _, probe in ipairs(resolved.wanted) do
    local named, placed, problem = probe.module or probe.path, nil, nil
    if not probe.offset and (not named or modules.is_named(module.path, named:match "[^/]*$")) then
      local anywhere = options.merged(probe, {})
      anywhere.module, anywhere.path = nil, nil
      if probe.symbols then
        add_symbols(symbolizer, anywhere, { module }, resolved)
      else
        placed, problem = locate.by_name(symbolizer, anywhere, { module })
      end
    end
    if placed and not resolved.seen[placed.key] then
      resolved.seen[placed.key], resolved[#resolved + 1] = true, placed
    elseif problem then
      late[#late + 1] = { name = probe.name, path = module.path, problem = problem }
    end
  end
end

local HELD_FILES = {
  __close = function(files)
    for _, file in ipairs(files) do
      file.held:close()
    end
  end,
}

---Probes the functions in the files that the targets have loaded since, and that nobody foresaw.
---@param session any
---@param resolved prof.PlacedProbes which grows
---@param given table the sampler's options
---@param late { name: string, path: string, problem: string? }[] is told of each
function probes.catch_up(session, resolved, given, late)
  local files <close> = setmetatable({}, HELD_FILES)
  for held, path, link in session.next_file, session do
    local identity, first = held:describe().identity, #resolved + 1
    files[#files + 1] = { held = held, path = path, link = link, identity = identity }
    local symbolizer <close> = not resolved.searched[identity] and new_symbolizer(given) or nil
    if symbolizer then
      search_late(symbolizer, { path = path, file = link, root = "/" }, resolved, late)
    end
    local _, problem = probes.place(session, resolved, first)
    local has_probes = false
    for number, placed in ipairs(resolved) do
      has_probes = has_probes or placed.identity == identity
      late[#late + 1] = number >= first and { name = placed.name, path = path, problem = problem } or nil
    end
    resolved.mapped = (resolved.mapped or 0) + (has_probes and 1 or 0)
  end
  -- Last, since calls are missed until the probes are in, and the script may close the session.
  for _, file in ipairs(files) do
    for _, probe in ipairs(resolved.wanted) do
      if probe.on_file then
        probe.on_file(file.path, file.link, (resolved.files[file.identity] or {}).found or {})
      end
    end
  end
end

return probes
