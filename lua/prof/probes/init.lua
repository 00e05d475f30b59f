-- Turns the names of functions into the files and offsets at which the kernel places probes.

local core = require "prof.core"
local elf = require "prof.probes.elf"
local modules = require "prof.probes.modules"
local options = require "prof.options"
local symbolizer = require "prof.symbolizer"
local system = require "prof.system"

local probes = {}

local ENOENT, EINVAL = 2, 22

---A function whose calls are sampled. A name alone will do for one.
---@class prof.Probe
---@field name string the symbol, or the demangled name, full or short; its samples have it as `probe`
---@field module string? the library that has it, by name ("libz") or path; it need not be loaded yet
---@field returns boolean? sample when it returns, with the result and the latency
---@field stack boolean? false saves the walk
---@field nothrow boolean? a promise that no exception passes through it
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

---@param module prof.Module
---@param probe prof.Probe
---@param address integer
---@return string? reason
local function objection(module, probe, address)
  local facts = elf.facts(module.file)
  if facts and facts.is_indirect(address) then
    return "that symbol only picks one of several implementations when the program loads; probe the one that"
      .. " 'prof record' shows"
  elseif facts and facts.is_go and probe.returns then
    return "a return probe would crash a Go program, whose stacks move"
  elseif facts and facts.has_exceptions and probe.returns and module.root and not probe.nothrow then
    -- A command that is launched for the purpose may take its chance; a process that is at work must not.
    return "an exception that passed through a return probe would abort the running process; if none can,"
      .. " say so with --nothrow (nothrow = true)"
  end
end

---The first definition of a function among some modules.
---@param namer any
---@param list prof.Module[]
---@param probe prof.Probe
---@return table? place, string? refusal
local function locate(namer, list, probe)
  for _, module in ipairs(list) do
    local file <close> = core.elf(module.path, module.root, module.root and module.file)
    local address = file and namer:address_of(probe.name, file)
    local described = address and file:describe()
    for _, segment in ipairs(address and described.segments or {}) do
      if address >= segment.address and address < segment.address + segment.size then
        local offset, reason = address - segment.address + segment.offset, objection(module, probe, address)
        if reason then
          return nil, ("cannot probe %s in %s: %s"):format(probe.name, module.path, reason)
        end
        return { path = module.file, offset = offset, key = ("%d %d"):format(described.inode, offset) }
      end
    end
  end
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
    "a module that is loaded later (name that module)"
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

---Gives each its path and offset. A function that differs between the target's processes gives several probes
---of one name.
---@param wanted (string|prof.Probe)[]
---@param given table the sampler's options
---@return prof.Probe[]? probes, string? message, integer? errno
function probes.resolve(wanted, given)
  local list, resolved = checked(wanted), {}
  local lists, message, errno = modules_of(given)
  if not lists then
    return nil, message, errno
  end
  local namer <close>, why, code =
    symbolizer.namer { debug_dirs = given.debug_dirs, debuginfod = given.debuginfod }
  if not namer then
    return nil, why, code
  end
  for _, probe in ipairs(list) do
    local seen, module = {}, probe.module or probe.path
    resolved[#resolved + 1] = probe.offset and probe or nil
    for _, loaded in ipairs(probe.offset and {} or lists) do
      local place, refusal = locate(namer, narrow(loaded, module), probe)
      if refusal then
        return nil, refusal, EINVAL
      elseif place and not seen[place.key] then
        seen[place.key], place.key = true, nil
        place.name, place.returns, place.stack = probe.name, probe.returns, probe.stack
        resolved[#resolved + 1] = place
      end
    end
    if not (probe.offset or next(seen) or probe.optional and (resolved[1] or probe ~= list[#list])) then
      return nil, not_found(probe, narrow(lists[1], module)), ENOENT
    end
  end
  return resolved
end

return probes
