-- Finds where a function's calls end: its return instructions, and those of the functions that it jumps to.

local core = require "prof.core"
local system = require "prof.system"

local ends = {}

-- Past these a call is seen to end in its caller: see `is_open`.
local MAX_FUNCTIONS, MAX_SITES, MAX_CALLERS = 32, 512, 256

-- These neither throw, switch stacks nor look at their caller, so the kernel's cheaper return probe is safe.
local ALLOCATORS = " malloc calloc realloc aligned_alloc posix_memalign memalign valloc pvalloc "

---@class prof.Site
---@field path string
---@field offset integer
---@field semaphore integer? the offset of one that the kernel raises while the site is probed

---How the calls of a function are seen. The flags are those of bpf/tables.h.
---@class prof.Ends
---@field returns prof.Site[]
---@field callers prof.Site[] return addresses
---@field bodies { identity: string, start: integer, limit: integer }[]? the function, and those that it jumps to
---@field is_open boolean? it may end by a jump through a pointer, so callers are probed as they show
---@field loops boolean?
---@field trampoline boolean?

---@param module prof.Module
---@return any? file
function ends.open(module)
  return (core.elf(module.path, module.root, module.root and module.file))
end

---@param module prof.Module
---@param file any
---@param address integer
---@return prof.Site?
function ends.site(module, file, address)
  for _, segment in ipairs(file:describe().segments) do
    if address >= segment.address and address < segment.address + segment.size then
      return { path = module.file, offset = address - segment.address + segment.offset }
    end
  end
end

---Makes a site the start of a probe.
---@param site any
---@param probe prof.WantedProbe
---@param file any
---@return prof.PlacedProbe
function ends.adopt(site, probe, file)
  site.wanted, site.name, site.returns, site.stack = probe, probe.name, probe.returns, probe.stack
  site.identity = file:describe().identity
  site.key = ("%s %s"):format(probe.scope, probe.name) .. "\0" .. site.identity .. site.offset
  return site
end

---@param module prof.Module
---@param name string
---@return boolean
local function allows_trampoline(module, name)
  -- There the trampoline makes a system call, for which a seccomp filter would kill the target.
  local minor = tonumber((system.read "/proc/sys/kernel/osrelease" or ""):match "^6%.(%d+)") or 0
  return ALLOCATORS:find(" " .. name .. " ", 1, true) ~= nil
    and module.path:find "/libc%.so%.6$" ~= nil
    and (minor < 11 or minor > 13)
end

---@param symbolizer any
---@param first { module: prof.Module, address: integer, name: string, body: integer }
---@param find fun(name: string): prof.Module?, integer? an imported function
---@return prof.Ends
function ends.find(symbolizer, first, find)
  ---@type prof.Ends
  local found = { returns = {}, callers = {}, bodies = {} }
  if allows_trampoline(first.module, first.name) then
    local file <close> = ends.open(first.module)
    found.trampoline, found.returns[1] = true, ends.site(first.module, file, first.address)
    return found
  end
  local queue, seen, placed, has_tail = { { first.module, first.address } }, {}, {}, false
  local function follow(module, address)
    if module == first.module and address == first.body then
      found.loops = true
    elseif module and not seen[module.file .. address] then
      seen[module.file .. address], queue[#queue + 1] = true, { module, address }
    end
    has_tail = has_tail or not module
  end
  local function import(name)
    found.is_open = true -- the loader may choose another
    follow(find(name))
  end
  local function add(module, file, exits)
    found.is_open = found.is_open or exits.is_open
    has_tail = has_tail or exits.is_open and not exits.has_cases
    for _, address in ipairs(exits.returns) do
      local key = ("%s %d"):format(module.file, address)
      found.returns[#found.returns + 1], placed[key] =
        not placed[key] and ends.site(module, file, address) or nil, true
    end
    for _, address in ipairs(exits.jumps) do
      follow(module, address)
    end
    for _, name in ipairs(exits.imports) do
      import(name)
    end
  end
  for position, place in ipairs(queue) do
    local file <close> = position <= MAX_FUNCTIONS and ends.open(place[1]) or nil
    local exits = file and symbolizer:exits(file, place[2])
    if file and type(exits) == "table" then
      table.insert(
        found.bodies,
        { identity = file:describe().identity, start = exits.start, limit = exits.limit }
      )
    end
    if type(exits) == "string" then
      import(exits)
    elseif exits and exits.is_boundary and #found.returns + #exits.returns <= MAX_SITES then
      add(place[1], file, exits)
    else
      has_tail = true
    end
  end
  found.is_open = found.is_open or has_tail
  -- Callers that are known beforehand miss no call.
  local file <close> = has_tail and ends.open(first.module) or nil
  for _, address in ipairs(file and file:callers(first.address, MAX_CALLERS) or {}) do
    found.callers[#found.callers + 1] = ends.site(first.module, file, address)
  end
  return found
end

return ends
