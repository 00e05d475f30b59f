-- Tracepoints, from tracefs. Where it is not mounted, root reads it through a mount that is attached nowhere.

local core = require "prof.core"
local options = require "prof.util.options"
local system = require "prof.system"

local tracepoints = {}

local ERRNO = system.errno
local TRACEPOINT = 2

---@return string? folder, any mount to close after use
local function open()
  for _, folder in ipairs { "/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events" } do
    if system.read(folder .. "/header_page") then
      return folder
    end
  end
  local mount = core.mount_tracefs()
  return mount and ("/proc/thread-self/fd/%d/events"):format(mount:fd()), mount
end

---Every "subsystem:name"; none without the privileges.
---@return string[]
function tracepoints.names()
  local folder, _ <close> = open()
  local names = {}
  for name in (folder and system.read(folder .. "/../available_events") or ""):gmatch "%S+" do
    names[#names + 1] = name
  end
  table.sort(names)
  return names
end

---@param subsystem string
---@param name string
---@return prof.Event? event, string? message, integer? errno
function tracepoints.event(subsystem, name)
  local folder, _ <close> = open()
  if not folder then
    return nil,
      "tracefs cannot be read; run as root, or mount it on /sys/kernel/tracing for your group",
      ERRNO.EACCES
  end
  local id, message, errno = system.read(("%s/%s/%s/id"):format(folder, subsystem, name))
  if id then
    return { type = TRACEPOINT, config = tonumber(id), in_kernel = true }
  elseif errno == ERRNO.EACCES then
    return nil, message .. "; run as root", errno
  end
  -- Comparing with thousands of names is slow, so only those that share one half are candidates.
  local near = {}
  for _, known in ipairs(tracepoints.names()) do
    near[#near + 1] = (known:match "^[^:]*" == subsystem or known:match "[^:]*$" == name) and known or nil
  end
  return nil, "no such tracepoint" .. options.hint(subsystem .. ":" .. name, near), ERRNO.ENOENT
end

return tracepoints
