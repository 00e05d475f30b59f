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

local UNREADABLE = "tracefs cannot be read; run as root, or mount it on /sys/kernel/tracing for your group"

---@param name string of a file at the top of tracefs
---@return string? text, string? message, integer? errno
function tracepoints.file(name)
  local folder, _ <close> = open()
  if not folder then
    return nil, UNREADABLE, ERRNO.EACCES
  end
  local text, message, errno = system.read(folder .. "/../" .. name)
  return text, message and ("cannot read %s in tracefs: %s"):format(name, message:match ".*: (.*)"), errno
end

---Every "subsystem:name"; none without the privileges.
---@return string[]
function tracepoints.names()
  local names = {}
  for name in (tracepoints.file "available_events" or ""):gmatch "%S+" do
    names[#names + 1] = name
  end
  table.sort(names)
  return names
end

---@param name string
---@return boolean
function tracepoints.is_glob(name)
  return name:find "^[%w_*?-]+:[%w_*?]+$" ~= nil and name:find "[*?]" ~= nil
end

---An event that stands for all that match a glob.
---@param text string
---@return prof.Event? event, string? message, integer? errno
function tracepoints.matching(text)
  local all, members, matches = tracepoints.names(), {}, require("prof.util.glob").compile(text)
  for _, name in ipairs(all) do
    members[#members + 1] = matches(name) and name or nil
  end
  if not members[1] then
    return nil, all[1] and "no tracepoint matches it" or UNREADABLE, all[1] and ERRNO.ENOENT or ERRNO.EACCES
  end
  return { type = TRACEPOINT, config = 0, in_kernel = true, members = members }
end

---@param list string[]
---@return table[]? descriptions each with its `name`, `id` and `format`
---@return string? message, integer? errno
function tracepoints.read(list)
  local folder, _ <close> = open()
  local found = {}
  for at, name in ipairs(folder and list or {}) do
    local format, message, errno = system.read(("%s/%s/format"):format(folder, (name:gsub(":", "/"))))
    if not format then
      return nil, message, errno
    end
    found[at] = { name = name, id = tonumber(format:match "\nID: (%d+)"), format = format }
  end
  return folder and found, UNREADABLE, ERRNO.EACCES
end

---@param subsystem string
---@param name string
---@return prof.Event? event, string? message, integer? errno
function tracepoints.event(subsystem, name)
  local folder, _ <close> = open()
  if not folder then
    return nil, UNREADABLE, ERRNO.EACCES
  end
  local id, message, errno = system.read(("%s/%s/%s/id"):format(folder, subsystem, name))
  if id then
    return {
      type = TRACEPOINT,
      config = tonumber(id),
      in_kernel = true,
      tracepoint = subsystem .. ":" .. name,
    }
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
