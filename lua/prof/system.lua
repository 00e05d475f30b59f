-- The few system services that scripts need and Lua's standard library lacks.

local core = require "prof.core"

local system = {}

---The numbers of the errors that prof reports, by name: `EINVAL`, `ENOENT`, `EPERM` and so on.
---@type table<string, integer>
system.errno = core.errno

---Nanoseconds on a clock. Samples carry "monotonic" time, the default.
---@type fun(clock?: "monotonic"|"realtime"|"thread"|"process"): integer
system.now = core.now

---Sleeps until one of the descriptors is readable and returns it, or nil after the time or a signal.
---@type fun(seconds: number, ...: integer): integer?
system.wait = core.wait

---The columns and rows of the terminal on a descriptor; nothing if it is not one.
---@type fun(fd: integer): integer?, integer?
system.terminal = core.terminal

---The caller and its machine.
---@class prof.Identity
---@field pid integer
---@field tid integer
---@field uid integer
---@field page_size integer
---@field host string
---@field kernel string its release
---@field machine string as `uname -m` prints it

---Who and where the caller is.
---@type fun(): prof.Identity
system.identity = core.identity

---The signal that asks prof to end (SIGHUP, SIGINT or SIGTERM), and whether the terminal sent it. Only the
---command line catches signals, from the first call of this on; in any other host there is never one.
---`clear` forgets it.
---@type fun(clear?: boolean): integer?, boolean?
system.signal = core.signal

---The sorted names in a folder.
---@param path string
---@return string[]? names, string? message, integer? errno
function system.list(path)
  local names, message, errno = core.list(path)
  if not names then
    return nil, message, errno
  end
  table.sort(names)
  return names
end

---The contents of a small file such as those of /proc and /sys, less the final line break.
---@param path string
---@return string? text, string? message, integer? errno
function system.read(path)
  local file <close>, message, errno = io.open(path, "rb")
  if not file then
    return nil, message, errno
  end
  local text, why, code = file:read "a"
  if not text then
    return nil, path .. ": " .. why, code
  end
  return (text:gsub("\n$", ""))
end

return system
