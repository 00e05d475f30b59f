-- A launched command's start and end. It belongs to its session, and does not outlive it unless it insists.

local system = require "prof.system"

local launch = {}

local SIGTERM = 15

---Lets a command run, if there is one, and waits until it has ended or the time is over.
---@param session any that is to stay off meanwhile
---@param child any
---@param seconds number
---@return true? ok, string? message, integer? errno
function launch.delay(session, child, seconds)
  if child then
    local ok, message, errno = child:release()
    if not ok then
      return nil, message, errno
    end
  end
  session:enable(false) -- an exec turns perf's events on
  local deadline = system.now() + seconds * 1e9
  while system.now() < deadline and not system.signal() and not (child and child:wait()) do
    system.wait(math.min((deadline - system.now()) / 1e9, 0.25), child and child:fd() or -1)
  end
  return true
end

---Ends the command if it still runs, and returns its status: 0 if it ended only because we asked, nil if it is
---still running after `patience` seconds.
---@param child any
---@param patience number
---@return integer?
function launch.finish(child, patience)
  local status = child:wait()
  if status then
    return status
  end
  -- The terminal has sent its Ctrl-C to the command as well.
  local signal, from_terminal = system.signal()
  if not from_terminal then
    child:kill(signal or SIGTERM)
  end
  local deadline = system.now() + patience * 1e9
  while not status and system.now() < deadline do
    system.wait(0.02, child:fd())
    status = child:wait()
  end
  return not signal and status == 128 + SIGTERM and 0 or status
end

---Closes the parts of a session, which may have a `child`.
---@param session table
---@param has_run any whether the command was let go
---@param ... string the parts' fields
function launch.close(session, has_run, ...)
  if session.child and has_run and select(2, system.signal()) then
    pcall(launch.finish, session.child, 3) -- it has had the terminal's Ctrl-C too, and may be cleaning up
  end
  for _, part in ipairs { ... } do
    local _ = session[part] and session[part]:close()
    session[part] = nil
  end
end

return launch
