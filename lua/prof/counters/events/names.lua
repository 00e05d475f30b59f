-- Events by perf's names, for counters and samplers alike.

local core = require "prof.core"
local generic = require "prof.counters.events.generic"
local options = require "prof.util.options"
local pmu = require "prof.counters.events.pmu"
local tracepoints = require "prof.counters.events.tracepoints"

local events = {}

local ERRNO = require("prof.system").errno
local RAW, BREAKPOINT, MAX_NAME = 4, 5, 1024

---The fields of perf_event_attr that choose an event, and what is known about it.
---@class prof.Event
---@field name? string as it was typed
---@field type integer
---@field config? integer
---@field config1? integer also a breakpoint's address
---@field config2? integer also a breakpoint's length
---@field bp_type? integer
---@field exclude_user? boolean
---@field exclude_kernel? boolean
---@field exclude_hv? boolean
---@field exclude_host? boolean
---@field exclude_guest? boolean
---@field precise_ip? integer
---@field unit? string "nanoseconds", "count", or the PMU's own
---@field scale? number what one count is worth in that unit
---@field pmu? string its folder in sysfs
---@field cpus? integer[] where it can be opened, if not on every CPU
---@field core? boolean takes a counter of the processor's cores
---@field uncore? boolean counts for a whole package, never for a task
---@field whole_core? boolean the kernel defines it to count both hardware threads of a core
---@field in_kernel? boolean happens only in the kernel, so `:u` would count nothing
---@field tracepoint? string the name of one, without modifiers
---@field members? string[] the tracepoints that a glob stands for
---@field instances? prof.Event[] where the name means several PMUs; the event itself is the first

---@param target table
---@param fields table
---@return table target
local function assign(target, fields)
  for key, value in pairs(fields) do
    target[key] = value
  end
  return target
end

---A generic or raw event, once for each type of core on a hybrid processor.
---@param event prof.Event
---@return prof.Event[]
local function on_each_core(event)
  local cores = event.core and pmu.cores() or {}
  if #cores < 2 then
    return { assign({}, event) }
  end
  for _, instance in ipairs(cores) do
    local alias = generic.architected[event.type << 32 | event.config]
    local own = alias and instance.pmu:find "^armv%d" and pmu.event(instance.pmu, alias)
    instance.config = own and own.config or event.config
    if event.type ~= RAW and not own then
      instance.type, instance.config = event.type, event.config | instance.type << 32
    end
  end
  return cores
end

---@param text string ADDRESS[/LENGTH][:ACCESS]
---@return prof.Event[]? instances, string? message, integer? errno
local function breakpoint(text)
  local place, access = text:match "^([^:]*):([rwx]+)$"
  local address, length = (place or text):match "^(%w+)/?([1248]?)$"
  address, access = math.tointeger(tonumber(address or "")), access or "rw"
  if not address or (access:find "x" and access ~= "x") then
    return nil, "a breakpoint is mem:ADDRESS[/1|2|4|8][:r|w|rw|x]", ERRNO.EINVAL
  end
  local bits = access == "x" and 4 or (access:find "r" and 1 or 0) | (access:find "w" and 2 or 0)
  local word = access == "x" and core.identity().machine == "x86_64" and 8 or 4
  return { { type = BREAKPOINT, bp_type = bits, config1 = address, config2 = tonumber(length) or word } }
end

---The event on each of these PMUs that has it.
---@param names string[]
---@param terms string
---@return prof.Event[]? instances, string? message, integer? errno
local function on_pmus(names, terms)
  local found, message, errno = {}, nil, nil
  for _, name in ipairs(names) do
    local event, why, code = pmu.event(name, terms)
    found[#found + 1], message, errno = event, message or why, errno or code
  end
  return found[1] and found, message, errno
end

---@return table<string, string[]> the PMUs that have each alias
local function aliases()
  local owners = {}
  for _, name in ipairs(pmu.names()) do
    for _, alias in ipairs(pmu.aliases(name)) do
      owners[alias] = owners[alias] or {}
      table.insert(owners[alias], name)
    end
  end
  return owners
end

---@param name string
---@return prof.Event[]? instances, string? message
local function vendor_event(name)
  local event, message = core.vendor_event(name)
  if not event then
    return nil, message
  end
  event.core = event.type == RAW
  for _, candidate in ipairs(pmu.names()) do
    local blank = pmu.blank(candidate)
    if blank.type == event.type then
      assign(event, blank)
    end
  end
  return { event }
end

---@param name string without modifiers
---@return prof.Event[]? instances, string? message, integer? errno
local function find(name)
  local unit, terms = name:match "^([^/:]+)/([^/]*)/$"
  if generic.events[name] then
    return on_each_core(generic.events[name])
  elseif name:find "^r%x+$" and #name <= 17 then
    return on_each_core { type = RAW, config = tonumber(name:sub(2), 16), core = true }
  elseif events.times[name] then
    return nil, "it is a time that can be counted, not an event that can be sampled", ERRNO.EINVAL
  elseif name:find "^usdt:.*:" or name:find "^kernel:" then
    return nil,
      "that is a probe: give it to 'prof trace --probe' or 'prof latency', or among 'probes'",
      ERRNO.EINVAL
  elseif tracepoints.is_glob(name) then
    local event, message, errno = tracepoints.matching(name)
    return event and { event }, message, errno
  elseif name:find "^mem:" then
    return breakpoint(name:sub(5))
  elseif unit and pmu.matching(unit)[1] then
    return on_pmus(pmu.matching(unit), terms)
  elseif unit then
    return nil, ("this machine has no PMU '%s'%s"):format(unit, options.hint(unit, pmu.names())), ERRNO.ENOENT
  elseif name:find "/" then
    return nil, "a PMU's event is written PMU/ALIAS/ or PMU/TERM=VALUE,.../", ERRNO.EINVAL
  end
  local known = aliases()
  if known[name] then
    return on_pmus(known[name], name)
  end
  local subsystem, tracepoint = name:match "^([%w_-]+):([%w_]+)$"
  local event, message, errno
  if subsystem then
    event, message, errno = tracepoints.event(subsystem, tracepoint)
  end
  if event then
    return { event }
  end
  local found, detail = vendor_event(name)
  assign(known, generic.events)
  local stem = name:match "^[^:]*"
  if known[stem] then
    message, errno = "the modifiers are u, k, h, G, H and p", ERRNO.EINVAL
  end
  message = message or detail or "no such event" .. options.hint(name, known) .. "; see 'prof list'"
  return found, message, errno or ERRNO.ENOENT
end

---@param letters string
---@return table fields
local function modifiers(letters)
  local function has(letter)
    return letters:find(letter) ~= nil
  end
  local fields = { precise_ip = math.min(select(2, letters:gsub("p", "")), 3) }
  if has "[ukh]" then
    fields.exclude_user, fields.exclude_kernel, fields.exclude_hv = not has "u", not has "k", not has "h"
  end
  if has "[GH]" then
    fields.exclude_guest, fields.exclude_host = not has "G", not has "H"
  end
  return fields
end

---What a name means on this machine. Whether the kernel will count it is for `probe` to say.
---@param name string
---@return prof.Event? event, string? message, integer? errno
function events.resolve(name)
  options.argument("prof.events.resolve", "name", name, "string")
  if #name > MAX_NAME or not name:find "^[ -~]+$" then
    return nil, ("an event's name is 1 to %d printable ASCII characters"):format(MAX_NAME), ERRNO.EINVAL
  end
  local base, letters = name:match "^(.+):([ukhGHp]+)$"
  if not base then
    base, letters = name:match "^(.+/.*/)([ukhGHp]+)$"
  end
  local instances, message, errno = find(base or name)
  if not instances then
    return nil, ("event '%s': %s"):format(name, message), errno
  end
  for index, found in ipairs(instances) do
    local event =
      { name = name, config = 0, config1 = 0, config2 = 0, bp_type = 0, unit = "count", scale = 1 }
    event.exclude_user, event.exclude_kernel = false, false
    instances[index] = assign(assign(event, found), modifiers(letters or ""))
  end
  return assign({ instances = instances[2] and instances }, instances[1])
end

---Splits perf's list syntax, "a,pmu/x=1,y=2/,{b,c}:u", into names and lists of names (groups).
---@param text string
---@return (string|string[])[]
function events.split(text)
  options.argument("prof.events.split", "text", text, "string")
  local list = {}
  while text:find "[^,%s]" do
    text = text:match "^[,%s]*(.*)"
    local group, letters, rest = text:match "^{([^{}]*)}(:?%a*)(.*)"
    if group then
      local members = events.split(group)
      for index, member in ipairs(members) do
        members[index] = member .. letters
      end
      list[#list + 1], text = members, rest
    else
      local name = text:match "^[^,/:]+/[^/]*/[^,]*" or text:match "^[^,]+"
      list[#list + 1], text = name:match "^(.*%S)", text:sub(#name + 1)
    end
  end
  return list
end

---The tracepoints that a glob stands for; nothing for any other name.
---@param name string
---@return string[]?
function events.expand(name)
  return tracepoints.is_glob(name) and (tracepoints.matching(name) or {}).members or nil
end

---@type table<string, true>
events.times = { duration_time = true, user_time = true, system_time = true }

return events
