-- Turns the names of functions into the files and offsets at which the kernel places probes.

local core = require "prof.core"
local elf = require "prof.sampler.probes.elf"
local ends = require "prof.sampler.probes.ends"
local modules = require "prof.sampler.probes.modules"
local options = require "prof.util.options"
local open_symbolizer = require("prof.symbolizer").open
local system = require "prof.system"

local probes = {}

local ERRNO = system.errno
local MAX_PROBES = 240
local INDIRECT = "that symbol only picks one of several implementations when the program loads; probe the one"
  .. " that 'prof record' shows"

---A function whose calls are sampled. A name alone will do for one.
---@class prof.Probe
---@field name string the symbol, or the demangled name, full or short; its samples have it as `probe`
---@field module string? the library that has it, by name ("libz") or path; it need not be loaded yet
---@field returns boolean? sample when it returns, with the result and the latency
---@field stack boolean? false saves the walk
---@field nothrow boolean? has no effect: an exception may pass through any probed function
---@field optional boolean? leave it out if there is no such function
---@field path string? with `offset`, a place that needs no looking up
---@field offset integer?

local schema = {
  name = "string",
  module = "string",
  returns = "boolean",
  stack = "boolean",
  nothrow = "boolean",
  optional = "boolean",
  path = "string",
  offset = options.range(0, math.maxinteger),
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

---@param list prof.Module[]
---@param name string?
---@return prof.Module[]
local function narrow(list, name)
  local chosen = {}
  for _, module in ipairs(list) do
    chosen[#chosen + 1] = (not name or modules.is_named(module.path, name)) and module or nil
  end
  -- One that is not loaded yet can still be probed.
  return name and not chosen[1] and { modules.named(name) } or chosen
end

---The first definition of a function among some modules.
---@param symbolizer any
---@param list prof.Module[]
---@param name string
---@return prof.Module? module, integer? address, boolean? is_indirect
local function definition(symbolizer, list, name)
  for _, module in ipairs(list) do
    local file <close> = ends.open(module)
    local address = file and symbolizer:address_of(name, file)
    if address and ends.site(module, file, address) then
      local facts = elf.facts(module.file)
      return module, address, facts and facts.is_indirect(address)
    end
  end
end

---A probe, and all the instructions at which it is placed.
---@class prof.PlacedProbe: prof.Probe
---@field key string the same for the same place
---@field is_go boolean?
---@field ends prof.Ends?

---@param symbolizer any
---@param probe prof.Probe
---@param module prof.Module
---@param address integer
---@param list prof.Module[] where its imports are
---@return prof.PlacedProbe? placed, string? reason
local function examine(symbolizer, probe, module, address, list)
  local file <close> = assert(ends.open(module))
  local exits = symbolizer:exits(file, address)
  exits = type(exits) == "table" and exits or { body = address }
  if exits.is_known and not exits.is_boundary then
    return nil, "no instruction starts there"
  elseif exits.body == 0 then
    return nil, "the kernel cannot probe its first instruction"
  elseif exits.has_frame and probe.returns then
    return nil, "calls do not start there, so they cannot be timed from there"
  end
  local placed = ends.site(module, file, exits.body) --[[@as prof.PlacedProbe]]
  placed.name, placed.returns, placed.stack, placed.is_go =
    probe.name, probe.returns, probe.stack, exits.is_go
  placed.key = probe.name .. "\0" .. file:describe().identity .. placed.offset
  -- A loop through the first instruction is one call, which has to be seen to end even if it is not timed.
  local loops = false
  for _, target in ipairs(not probe.offset and exits.jumps or {}) do
    loops = loops or target == exits.body
  end
  if probe.returns or loops then
    local first = { module = module, address = address, name = probe.name, body = exits.body }
    placed.ends = ends.find(symbolizer, first, function(name)
      local other, at, is_indirect = definition(symbolizer, list, name)
      return not is_indirect and other or nil, at
    end)
  end
  return placed
end

---@param symbolizer any
---@param probe prof.Probe
---@param list prof.Module[] a process's
---@return prof.PlacedProbe? placed, string? refusal
local function locate(symbolizer, probe, list)
  local module, address, is_indirect =
    definition(symbolizer, narrow(list, probe.module or probe.path), probe.name)
  if not (module and address) then
    return nil
  end
  local placed, reason = nil, INDIRECT ---@type prof.PlacedProbe?, string?
  if not is_indirect then
    placed, reason = examine(symbolizer, probe, module, address, list)
  end
  return placed, reason and ("cannot probe %s in %s: %s"):format(probe.name, module.path, reason)
end

---@param symbolizer any
---@param probe prof.Probe with a path and an offset
---@param list prof.Module[]
---@return prof.PlacedProbe? placed, string? refusal
local function locate_offset(symbolizer, probe, list)
  local file <close>, reason = core.elf(probe.path)
  local placed
  for _, segment in ipairs(file and file:describe().segments or {}) do
    if probe.offset >= segment.offset and probe.offset < segment.offset + segment.size then
      local address = probe.offset - segment.offset + segment.address
      placed, reason = examine(symbolizer, probe, { path = probe.path, file = probe.path }, address, list)
    end
  end
  local where = ("%s at %#x"):format(probe.path, probe.offset)
  return placed,
    not placed and ("cannot probe %s: %s"):format(where, reason or "there is no code there") or nil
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

---Gives each its path and offset. A function that differs between the target's processes gives several probes
---of one name.
---@param wanted (string|prof.Probe)[]
---@param given table the sampler's options
---@return prof.PlacedProbes? probes, string? message, integer? errno
function probes.resolve(wanted, given)
  local list, resolved, seen = checked(wanted), {}, {}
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
      local placed, refusal = (probe.offset and locate_offset or locate)(symbolizer, probe, loaded)
      if refusal and (i <= certain or not is_found) then
        return nil, refusal, ERRNO.EINVAL
      elseif placed and not own[placed.key] and (i <= certain or #resolved + #list < MAX_PROBES) then
        is_found, own[placed.key], seen[placed.key], resolved[#resolved + 1] = true, true, true, placed
      end
    end
    if not (is_found or probe.optional and (resolved[1] or probe ~= list[#list])) then
      return nil, not_found(probe, narrow(lists[1], probe.module or probe.path)), ERRNO.ENOENT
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

---Probes the functions in the files that the targets have loaded since, and that nobody foresaw.
---@param session any
---@param resolved prof.PlacedProbes which grows
---@param given table the sampler's options
---@param late { name: string, path: string, problem: string? }[] is told of each
function probes.catch_up(session, resolved, given, late)
  for held, path, link in session.next_file, session do
    local _ <close> = held
    local symbolizer <close> = not resolved.searched[held:describe().identity] and new_symbolizer(given)
      or nil
    local list = { { path = path, file = link, root = "/" } }
    for _, probe in ipairs(symbolizer and resolved.wanted or {}) do
      local module = probe.module or probe.path
      local placed, problem
      if not probe.offset and (not module or modules.is_named(path, module:match "[^/]*$")) then
        placed, problem =
          locate(symbolizer, { name = probe.name, returns = probe.returns, stack = probe.stack }, list)
      end
      if placed and not resolved.seen[placed.key] then
        resolved.seen[placed.key], resolved[#resolved + 1] = true, placed
        problem = select(2, probes.place(session, resolved, #resolved))
        late[#late + 1] = { name = probe.name, path = path, problem = problem }
      elseif problem then
        late[#late + 1] = { name = probe.name, path = path, problem = problem }
      end
    end
  end
end

return probes
