-- The descendants that running processes have now.

local system = require "prof.system"

local family = {}

local NS_PER_TICK = 10000000 -- of /proc, whatever the kernel's own rate is

---@param pid integer|string
---@return integer? parent, integer? cpu_time nothing if it is gone
local function status_of(pid)
  local stat = system.read(("/proc/%s/stat"):format(pid)) or ""
  local state, parent, user, kernel = stat:match("^.*%) (%S) (%d+)" .. (" %S+"):rep(9) .. " (%d+) (%d+)")
  if state then
    return tonumber(parent), (tonumber(user) + tonumber(kernel)) * NS_PER_TICK
  end
end

---Parents come before their children. The caller is left out, as when a shell is profiled from itself.
---@param pids integer|integer[]
---@return integer[]
function family.descendants(pids)
  local children = {}
  for _, name in ipairs(system.list "/proc" or {}) do
    local parent = name:find "^%d+$" and status_of(name)
    if parent then
      children[parent] = children[parent] or {}
      table.insert(children[parent], tonumber(name))
    end
  end
  local queue, seen, found = {}, { [system.identity().pid] = true }, {}
  for i, pid in ipairs(type(pids) == "table" and pids or { pids }) do
    queue[i], seen[pid] = pid, true
  end
  for _, pid in ipairs(queue) do
    for _, child in ipairs(children[pid] or {}) do
      if not seen[child] then
        seen[child], queue[#queue + 1], found[#found + 1] = true, child, child
      end
    end
  end
  return found
end

---@param pids integer[]
---@return fun(): integer, integer
local function stopwatch(pids)
  local before = {}
  for _, pid in ipairs(pids) do
    before[pid] = select(2, status_of(pid))
  end
  return function()
    local total, count = 0, 0
    for pid, time in pairs(before) do
      local used = math.max((select(2, status_of(pid)) or 0) - time, 0)
      total, count = total + used, count + (used > 0 and 1 or 0)
    end
    return total, count
  end
end

---Makes a function that gives the CPU time that processes have used since, that of their descendants, and how many
---of those used any.
---@param pids integer[]
---@return fun(): integer, integer, integer
function family.watch(pids)
  local own, theirs = stopwatch(pids), stopwatch(family.descendants(pids))
  return function()
    return own(), theirs()
  end
end

return family
