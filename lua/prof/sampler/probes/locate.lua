-- Finds the instructions at which one probe is placed.

local core = require "prof.core"
local elf = require "prof.sampler.probes.elf"
local ends = require "prof.sampler.probes.ends"
local expression = require "prof.capture.expression"
local modules = require "prof.sampler.probes.modules"
local options = require "prof.util.options"
local usdt = require "prof.sampler.probes.usdt"

local locate = {}

local INDIRECT = "that symbol only picks one of several implementations when the program loads; probe the one"
  .. " that 'prof record' shows"

local CLONE = "there is only the compiler's copy %s, whose arguments may not be those of the source; to capture them as"
  .. " they are, give that name"

---@param symbol string
---@return boolean
local function is_clone(symbol)
  for _, mark in ipairs { "isra", "constprop", "part", "specialized", "argprom", "argelim", "cold" } do
    if symbol:find("%." .. mark .. "%f[%A]") then
      return true
    end
  end
  return false
end

---@param probe prof.WantedProbe
---@return boolean
local function reads_arguments(probe)
  for _, value in ipairs(not probe.offset and probe.values or {}) do
    if expression.mentions(value.tree, "^arg") then
      return true
    end
  end
  return false
end

---@param list prof.Module[]
---@param name string?
---@return prof.Module[]
function locate.narrow(list, name)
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
---@field wanted prof.WantedProbe
---@field name string
---@field semaphore integer?
---@field arguments { tree: prof.Expression?, problem: string? }[]? of a USDT probe
---@field is_left_out boolean? it is optional, and the kernel has refused it
---@field key string the same for the same place
---@field identity string of its file
---@field is_go boolean?
---@field ends prof.Ends?

---@param symbolizer any
---@param probe prof.WantedProbe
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
  elseif reads_arguments(probe) and is_clone(exits.symbol or "") and exits.symbol ~= probe.name then
    return nil, CLONE:format(exits.symbol)
  elseif exits.has_frame and probe.returns and not probe.to then
    return nil, "calls do not start there, so they cannot be timed from there"
  end
  local placed = ends.adopt(ends.site(module, file, exits.body), probe, file)
  placed.is_go = exits.is_go
  -- A loop through the first instruction is one call, which has to be seen to end even if it is not timed.
  local loops = false
  for _, target in ipairs(not probe.offset and exits.jumps or {}) do
    loops = loops or target == exits.body
  end
  if (probe.returns or loops) and not probe.to then
    local first = { module = module, address = address, name = probe.name, body = exits.body }
    placed.ends = ends.find(symbolizer, first, function(name)
      local other, at, is_indirect = definition(symbolizer, list, name)
      return not is_indirect and other or nil, at
    end)
  end
  return placed
end

---@param symbolizer any
---@param probe prof.WantedProbe
---@param list prof.Module[] a process's
---@return prof.PlacedProbe? placed, string? refusal
local function by_name(symbolizer, probe, list)
  local module, address, is_indirect =
    definition(symbolizer, locate.narrow(list, probe.module or probe.path), probe.name)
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
---@param probe prof.WantedProbe with a path and an offset
---@param list prof.Module[]
---@return prof.PlacedProbe? placed, string? refusal
local function by_offset(symbolizer, probe, list)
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

---The places of any probe but one of `symbols`, each with those at which it ends.
---@param symbolizer any
---@param probe prof.WantedProbe
---@param list prof.Module[] a process's
---@return prof.PlacedProbe[] placed, string? refusal
function locate.places(symbolizer, probe, list)
  local all, refusal
  if probe.kernel then
    local key = "kernel " .. probe.name
    all = {
      {
        wanted = probe,
        name = probe.name,
        kernel = probe.kernel,
        returns = probe.returns,
        stack = probe.stack,
        key = key,
      },
    }
  elseif probe.usdt then
    all, refusal = usdt.locate(symbolizer, probe, locate.narrow(list, probe.module or probe.path))
  else
    all = {}
    all[1], refusal = (probe.offset and by_offset or by_name)(symbolizer, probe, list)
  end
  if all[1] and probe.to then
    local last, why = locate.places(symbolizer, probe.to, list)
    if not last[1] then
      return {},
        why or ("cannot probe from %s to %s: the target has only the first"):format(probe.name, probe.to.name)
    end
    for _, placed in ipairs(all) do
      placed.ends = { returns = {}, callers = {} }
      for _, site in ipairs(last) do
        local is_same = site.identity == placed.identity and site.offset == placed.offset
        if is_same and not probe.scope then
          return {},
            ("cannot time from %s to itself: take the differences of its samples' times"):format(probe.name)
        end
        -- A scope's start ends the last one anyway.
        placed.ends.returns[#placed.ends.returns + 1] = not is_same and site --[[@as any]] or nil
      end
    end
  end
  return all, refusal
end

---What is known of the `symbols` of a session's probes in one file.
---@class prof.FileSymbols
---@field found table<string, true|string> those that it defines, or why each has no probe
---@field places table<string, true|string> the same, by what is probed where

---The functions of one file that a probe's `symbols` name, but for those that have a probe already.
---@param symbolizer any
---@param probe prof.WantedProbe
---@param module prof.Module
---@param list prof.Module[] where its imports are
---@param files table<string, prof.FileSymbols> by identity; this adds to it
---@return prof.PlacedProbe[] placed, boolean has_any
function locate.by_symbols(symbolizer, probe, module, list, files)
  for _, name in ipairs(probe.except or {}) do
    if modules.is_named(module.path, name) then
      return {}, false
    end
  end
  local file <close> = ends.open(module)
  if not file then
    return {}, false
  end
  local identity, wanted, all = file:describe().identity, {}, {}
  for _, symbol in ipairs(probe.symbols) do
    wanted[symbol] = true
  end
  local known, addresses = files[identity] or { found = {}, places = {} }, symbolizer:functions(file, wanted)
  local facts = next(addresses) and elf.facts(module.file)
  files[identity] = known
  for _, symbol in ipairs(probe.symbols) do
    local address = addresses[symbol]
    local place = address
      and ends.site(module, file, address)
      and ("%s %s %d"):format(probe.scope, probe.returns, address)
    if place and not known.places[place] then
      local placed, reason = nil, INDIRECT ---@type prof.PlacedProbe?, string?
      if not (facts and facts.is_indirect(address)) then
        local one = options.merged(probe, { name = symbol }) --[[@as prof.WantedProbe]]
        placed, reason = examine(symbolizer, one, module, address, list)
      end
      all[#all + 1], known.places[place] = placed, reason or true
    end
    known.found[symbol] = known.found[symbol] or known.places[place]
  end
  return all, next(addresses) ~= nil
end

return locate
