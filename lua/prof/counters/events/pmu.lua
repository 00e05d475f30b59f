-- The PMUs that sysfs describes: their aliases, and how terms such as `umask=0x3` become configuration bits.

local options = require "prof.util.options"
local glob = require "prof.util.glob"
local system = require "prof.system"

local pmu = { folder = "/sys/bus/event_source/devices" }

local ERRNO = system.errno
local MAX_CPU = 65535

---@param name string
---@param file string
---@return string?
local function read(name, file)
  return (system.read(("%s/%s/%s"):format(pmu.folder, name, file)))
end

---The numbers of a list such as "0-3,8".
---@param text string
---@return integer[]
function pmu.numbers(text)
  local list = {}
  for first, last in text:gmatch "(%d+)%-?(%d*)" do
    for number = tonumber(first), math.min(tonumber(last) or tonumber(first) or 0, MAX_CPU) do
      list[#list + 1] = number
    end
  end
  return list
end

---@return string[]
function pmu.names()
  return system.list(pmu.folder) or {}
end

---@param name string
---@return string[]
function pmu.aliases(name)
  local aliases = {}
  for _, file in ipairs(system.list(("%s/%s/events"):format(pmu.folder, name)) or {}) do
    local about = file:match "%.([%a-]+)$"
    if about ~= "scale" and about ~= "unit" and about ~= "per-pkg" and about ~= "snapshot" then
      aliases[#aliases + 1] = file
    end
  end
  return aliases
end

---An event of the PMU with nothing configured. A core PMU lists its `cpus`, an uncore one its `cpumask`.
---@param name string
---@return prof.Event
function pmu.blank(name)
  local mask, cpus = read(name, "cpumask"), read(name, "cpus")
  return {
    pmu = name,
    type = tonumber(read(name, "type") or "") or -1,
    cpus = (cpus or mask) and pmu.numbers(cpus or mask or ""),
    core = name == "cpu" or cpus ~= nil,
    uncore = mask ~= nil and cpus == nil,
  }
end

---A blank event for each type of core.
---@return prof.Event[]
function pmu.cores()
  local cores = {}
  for _, name in ipairs(pmu.names()) do
    cores[#cores + 1] = (name == "cpu" or read(name, "cpus")) and pmu.blank(name) or nil
  end
  return cores
end

---The PMUs that a name means: itself, or else its numbered units.
---@param wanted string a glob
---@return string[]
function pmu.matching(wanted)
  local found, matches = {}, glob.compile(wanted)
  for _, name in ipairs(pmu.names()) do
    if name == wanted then
      return { name }
    end
    for _, spelling in ipairs { name, name:match "^uncore_(.*)" } do
      if matches(spelling) or matches((spelling:gsub("_%x+$", ""))) then
        found[#found + 1] = name
        break
      end
    end
  end
  return found
end

---Spreads a value over the bits that a format such as "config:0-7,32-35" names. False if it does not fit.
---@param event prof.Event
---@param format string
---@param value integer
---@return boolean
local function deposit(event, format, value)
  local field, bits = format:match "^(config[12]?):(.*)"
  for _, bit in ipairs(pmu.numbers(bits or "")) do
    event[field] = (event[field] or 0) & ~(1 << bit) | (value & 1) << bit
    value = value >> 1
  end
  return value == 0
end

---@param event prof.Event
---@param key string
---@param text string
---@return string? problem
local function set_term(event, key, text)
  local format = key:find "^config[12]?$" and key .. ":0-63" or read(event.pmu, "format/" .. key)
  local digits = text:match "^0[xX]0*(%x+)$"
  local value = (digits and #digits <= 16 or text:find "^%d+$") and math.tointeger(tonumber(text))
  if not format then
    local known = system.list(("%s/%s/format"):format(pmu.folder, event.pmu)) or {}
    local aliases = pmu.aliases(event.pmu)
    table.move(aliases, 1, #aliases, #known + 1, known)
    return ("the PMU %s has no event or term '%s'%s"):format(event.pmu, key, options.hint(key, known))
  elseif text == "?" then
    return ("the term '%s' needs a value"):format(key)
  elseif not value then
    return ("the term '%s' must be a 64-bit whole number, not '%s'"):format(key, text)
  elseif not deposit(event, format, value) then
    return ("%s does not fit the term '%s' (%s)"):format(text, key, format)
  end
end

---@param name string
---@param terms string such as "cas_count_read" or "event=0x3c,inv"
---@return prof.Event? event, string? message, integer? errno
function pmu.event(name, terms)
  local event, keys, values = pmu.blank(name), {}, {}
  local function add(list, expand)
    for term in list:gmatch "[^,%s]+" do
      local key, value = term:match "^([^=]*)=?(.*)"
      local alias = expand and value == "" and read(name, "events/" .. key)
      if alias then
        event.scale = tonumber(read(name, "events/" .. key .. ".scale") or "")
        event.unit = read(name, "events/" .. key .. ".unit")
        event.whole_core = alias:find "%f[%w]any=1" and true
        add(alias, false)
      elseif key ~= "name" and (expand or key ~= "period") then
        if term:find "^r%x+$" then
          key, value = "config", "0x" .. term:sub(2)
        end
        keys[#keys + 1], values[key] = key, term == key and "1" or value
      end
    end
  end
  add(terms, true)
  for _, key in ipairs(keys) do
    local problem = set_term(event, key, values[key])
    if problem then
      return nil, problem, problem:find "^the PMU" and ERRNO.ENOENT or ERRNO.EINVAL
    end
  end
  return event
end

return pmu
