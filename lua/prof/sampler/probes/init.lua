-- Turns the names of functions into the files and offsets at which the kernel places probes.

local calls = require "prof.capture.calls"
local ends = require "prof.sampler.probes.ends"
local locate = require "prof.sampler.probes.locate"
local modules = require "prof.sampler.probes.modules"
local options = require "prof.util.options"
local open_symbolizer = require("prof.symbolizer").open
local system = require "prof.system"
local usdt = require "prof.sampler.probes.usdt"

local probes = {}

local ERRNO = system.errno
local MAX_PROBES, END_PLANS = 240, 256

---The modules of each process of the target. With no process named, there is only the C library to go by.
---@param given table
---@return prof.Module[][]? lists, string? message, integer? errno
function probes.modules_of(given)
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

---@param probe prof.WantedProbe
---@param list prof.Module[] where it was looked for
---@return string
local function not_found(probe, list)
  if probe.module and not list[1] then
    return ("cannot probe %s: there is no module %s; give its path"):format(probe.name, probe.module)
  elseif probe.name:find "^[%w_]+:[%w_]+$" and not probe.usdt then
    return ("cannot probe %s: a tracepoint is an event (-e), and a USDT probe is written usdt:%s"):format(
      probe.name,
      probe.name
    )
  elseif probe.usdt then
    return ("cannot probe %s: no such USDT probe is in %s%s%s; 'prof list probes' shows those that are"):format(
      probe.name,
      list[1] and list[1].path or "the target",
      list[2] and " or its libraries" or "",
      options.hint(probe.usdt, usdt.names(list))
    )
  end
  return ("cannot probe %s: no such function is in %s%s; it may be inlined, stripped, %s, or in %s"):format(
    probe.name,
    list[1] and list[1].path or "the target",
    list[2] and " or its libraries" or "",
    "not native code (a script's function or a Java method)",
    "a library or program that is loaded later (name it as the module)"
  )
end

---@param given table the sampler's options
---@return any? symbolizer, string? message, integer? errno
local function new_symbolizer(given)
  return open_symbolizer { debug_dirs = given.debug_dirs, debuginfod = given.debuginfod, lines = false }
end

---@class prof.PlacedProbes
---@field [integer] prof.PlacedProbe
---@field wanted prof.WantedProbe[]
---@field searched table<string, true> the identities of files
---@field seen table<string, true> the keys of the probes
---@field files table<string, prof.FileSymbols> by identity
---@field mapped integer? how many of the files that the targets have mapped have probes; nil until they map any

---@param symbolizer any
---@param probe prof.WantedProbe with `symbols`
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
---@param list prof.WantedProbe[]
---@param given table the sampler's options
---@return prof.PlacedProbes? probes, string? message, integer? errno
function probes.resolve(list, given)
  local resolved, seen = { files = {} }, {}
  local lists, message, errno = probes.modules_of(given)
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
    for i, loaded in ipairs((probe.offset or probe.kernel) and { lists[1] } or lists) do
      local places, refusal = {}, nil
      if probe.symbols then
        is_found = add_symbols(symbolizer, probe, loaded, resolved) or is_found
      else
        places, refusal = locate.places(symbolizer, probe, loaded)
      end
      if refusal and (i <= certain or not is_found) then
        return nil, refusal, ERRNO.EINVAL
      end
      for _, placed in ipairs(places) do
        if not own[placed.key] and (i <= certain or #resolved + #list < MAX_PROBES) then
          is_found, own[placed.key], seen[placed.key], resolved[#resolved + 1] = true, true, true, placed
        end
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

---@param session any
---@param probe prof.PlacedProbe
---@param number integer from 0
---@param waits boolean for another, with which it is to be armed
---@return true? ok, string? message, integer? errno
local function place_one(session, probe, number, waits)
  local found, wanted = probe.ends or { returns = {}, callers = {} }, probe.wanted
  local start, finish = calls.plans(probe)
  if not (start and finish) then
    return nil, finish, ERRNO.EINVAL
  elseif number >= MAX_PROBES then
    return nil, ("a session takes at most %d probes"):format(MAX_PROBES), ERRNO.E2BIG
  end
  for key, steps in pairs { [number] = start, [END_PLANS + number] = finish } do
    local ok, message, errno = steps == "", nil, nil
    if not ok then
      ok, message, errno = session:plan(key, steps)
    end
    if not ok then
      return nil, message, errno
    end
  end
  local flags = { returns = probe.returns, no_stack = probe.stack == false, is_go = probe.is_go }
  flags.loops, flags.is_open, flags.trampoline = found.loops, found.is_open, found.trampoline
  flags.role = wanted.role
  flags.values, flags.end_values, flags.by_thread, flags.scope =
    start ~= "", finish ~= "", wanted.to, wanted.scope
  if probe.kernel then
    return session:probe(number, flags, probe.kernel)
  end
  for _, body in ipairs(wanted.scope and found.bodies or {}) do
    session:scope_body(number, body.identity, body.start, body.limit)
  end
  -- The start comes last, so that no call starts whose end would be missed.
  for step, sites in ipairs { found.callers, found.returns, { probe } } do
    flags.is_end, flags.after_return = step < 3, step == 1 or step == 2 and found.trampoline
    flags.waits = step < 3 or waits
    if sites[1] then
      local ok, message, errno = session:probe(number, flags, sites)
      if not ok then
        return nil, message, errno
      end
    end
  end
  return true
end

---Arms probes all at once, which lets them share the kernel's events.
---@param session any the C side's
---@param list prof.PlacedProbe[]
---@param first integer the earlier ones have been placed
---@return true? ok, string? message, integer? errno
function probes.place(session, list, first)
  local last, left_out = math.min(#list, MAX_PROBES), 0
  while last > first and list[last].kernel do
    last = last - 1
  end
  for number = first, #list do
    local probe = list[number]
    local ok, message, errno = place_one(session, probe, number - 1, number < last)
    if not ok and probe.kernel and probe.wanted.optional and left_out + 1 < #list then
      probe.is_left_out, left_out = true, left_out + 1
    elseif not ok then
      return nil, message, errno
    end
  end
  return true
end

---@param probe prof.WantedProbe
---@return prof.WantedProbe
local function anywhere(probe)
  local copy = options.merged(probe)
  copy.module, copy.path, copy.to = nil, nil, probe.to and anywhere(probe.to)
  return copy --[[@as prof.WantedProbe]]
end

---@param symbolizer any
---@param module prof.Module
---@param resolved prof.PlacedProbes which grows
---@param late table[] is told of those that are refused
local function search_late(symbolizer, module, resolved, late)
  for _, probe in ipairs(resolved.wanted) do
    local named, places, problem = probe.module or probe.path, {}, nil
    if
      not (probe.offset or probe.kernel)
      and (not named or modules.is_named(module.path, named:match "[^/]*$"))
    then
      if probe.symbols then
        add_symbols(symbolizer, anywhere(probe), { module }, resolved)
      else
        places, problem = locate.places(symbolizer, anywhere(probe), { module })
      end
    end
    for _, placed in ipairs(places) do
      resolved[#resolved + 1], resolved.seen[placed.key] =
        not resolved.seen[placed.key] and placed or nil, true
    end
    late[#late + 1] = problem and { name = probe.name, path = module.path, problem = problem } or nil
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
