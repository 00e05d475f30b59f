-- The plans of an event's tracepoints: their fields, and what a script captures from those.

local Plan = require "prof.capture.plan"
local core = require "prof.core"
local fields = require "prof.capture.fields"
local options = require "prof.util.options"
local tracefs = require "prof.counters.events.tracepoints"

local tracepoints = {}

local BY_SYSTEM_CALL = { enter = 0x8000, exit = 0xc000 }
-- The names that the kernel's own code has for some system calls.
local CALLED = { newstat = "stat", newlstat = "lstat", newfstat = "fstat", newuname = "uname" }
CALLED.sendfile64, CALLED.umount, CALLED.fadvise64_64, CALLED.arm64_personality =
  "sendfile", "umount2", "fadvise64", "personality"

-- Those that are later than Debian 12's headers. They have the same numbers on every architecture.
local FIRST_LATER = 451
local LATER = [[cachestat fchmodat2 map_shadow_stack futex_wake futex_wait futex_requeue statmount listmount
  lsm_get_self_attr lsm_set_self_attr lsm_list_modules mseal setxattrat getxattrat listxattrat removexattrat
  open_tree_attr file_getattr file_setattr listns]]

---@class prof.Tracepoint
---@field name string
---@field id integer of the one that is attached for it
---@field member integer its part of the key of its plan
---@field hook integer the same, of the attachment
---@field fields prof.TracepointField[]

---The kernel takes tens of milliseconds to close each tracepoint. So one of raw_syscalls, whose records have the
---same layout, stands in for a glob's system calls.
---@param list prof.Tracepoint[]
local function share_system_calls(list)
  local numbers, raw = core.system_calls(), {}
  local later = FIRST_LATER
  for name in LATER:gmatch "%S+" do
    numbers[name], later = later, later + 1
  end
  for _, each in ipairs(tracefs.read { "raw_syscalls:sys_enter", "raw_syscalls:sys_exit" } or {}) do
    raw[each.name:match "%l+$"] = each.id
  end
  for _, each in ipairs(list) do
    local way, name = each.name:match "^syscalls:sys_(%l+)_(.*)"
    local number = raw[way] and numbers[CALLED[name] or name]
    if number then
      each.id, each.hook = raw[way], BY_SYSTEM_CALL[way]
      each.member = each.hook + number
    end
  end
end

---@param event prof.Event a tracepoint, or a glob of them
---@param may_share boolean
---@return prof.Tracepoint[]? list, string? message, integer? errno
function tracepoints.of(event, may_share)
  local list, message, errno = tracefs.read(event.members or { event.tracepoint })
  if not list then
    return nil, message, errno
  end
  for at, each in ipairs(list) do
    each.member, each.hook = at - 1, at - 1
    each.fields, each.format = fields.parse(each.format, each.name:find "^syscalls:" ~= nil), nil
  end
  if may_share and event.members then
    share_system_calls(list)
  end
  return list
end

---@param tracepoint prof.Tracepoint
---@return fun(name: string, index: integer?): prof.Expression?, string?
function tracepoints.meanings(tracepoint)
  return function(name, index)
    local known = {}
    for at, field in ipairs(tracepoint.fields) do
      if field.name == name then
        return fields.meaning(field, index)
      end
      known[at] = field.name
    end
    return nil,
      ("%s has no field '%s'%s; it has %s"):format(
        tracepoint.name,
        name,
        options.hint(name, known),
        known[1] and table.concat(known, ", ") or "none"
      )
  end
end

---A system call's pointers are the target's word, and must not lead into the kernel.
---@param tracepoint prof.Tracepoint
---@return prof.CapturePlan
function tracepoints.new_plan(tracepoint)
  return Plan.new(tracepoint.name:find "^[%l_]*syscalls:" and "target" or "either")
end

---Adds the fields that are wanted, as far as there is room.
---@param plan prof.CapturePlan
---@param tracepoint prof.Tracepoint
---@param wanted fun(name: string, tree: prof.Expression): integer?, integer? the number of a name, and its flags
function tracepoints.add_fields(plan, tracepoint, wanted)
  for _, field in ipairs(tracepoint.fields) do
    local tree = fields.meaning(field) --[[@as prof.Expression]]
    local number, flags = wanted(field.name, tree)
    if number then
      plan:spare_value(tree, number, flags)
    end
  end
end

return tracepoints
