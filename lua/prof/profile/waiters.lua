-- Which of a blocked stack's functions is the program's own.

local names = require "prof.names"

local waiters = {}

local SYSTEM_MODULES =
  { "^libc[.-]", "^ld[.-]", "^libpthread[.-]", "^librt[.-]", "^libstdc%+%+", "^libc%+%+", "^libgomp", "vdso" }
local SYSTEM_FILES = { "/include/[^ ]*c%+%+/", "^/rustc/" }
-- What is linked into the program: the standard libraries of Go, Rust and C++, and a static C library.
local SYSTEM_NAMES =
  { "^runtime[./]", "^syscall%.", "^internal/", "^<?std::", "^<?core::", "^__", "^_IO_", "^pthread_" }
local CALL_NAMES =
  [[accept accept4 clock_nanosleep connect epoll_pwait epoll_wait fdatasync flock fsync futex_wait
  nanosleep pause poll ppoll pread pselect pwrite read readv recv recvfrom recvmsg select sem_timedwait sem_wait send
  sendmsg sendto sigsuspend sigwait sleep syscall usleep wait wait4 waitid waitpid write writev]]
local SYSTEM_CALLS = {}
for name in CALL_NAMES:gmatch "%S+" do
  SYSTEM_CALLS[name] = true
end

---@param text string?
---@param patterns string[]
---@return boolean
local function matches(text, patterns)
  for _, pattern in ipairs(text and patterns or {}) do
    if text and text:find(pattern) then
      return true
    end
  end
  return false
end

---Higher for a frame that says more about why a program waits.
---@param frame prof.Frame
---@return integer
local function worth(frame)
  local kind = names.kind(frame)
  if frame.kind == "kernel" then
    return frame.name:find "schedule" and 0 or 1
  elseif kind.is_vm then
    return not frame.file and 2 or matches(frame.file, kind.library or {}) and 4 or 5
  end
  local is_system = matches(frame.module, SYSTEM_MODULES)
    or matches(frame.short_name or frame.name, SYSTEM_NAMES)
  return (is_system or SYSTEM_CALLS[frame.name] or matches(frame.file, SYSTEM_FILES)) and 2 or 3
end

---@param tables prof.Tables
---@param stack integer
---@param stop integer? where the part to look at begins
---@return integer stack the part up to the innermost of the frames that are worth most
local function best_part(tables, stack, stop)
  local best, most = stack, -1
  while stack ~= (stop or 0) do
    local frame, callers = tables:top(stack)
    if frame and worth(frame) > most then
      best, most = stack, worth(frame)
    end
    stack = callers
  end
  return best
end

---Whether a row may have a waker's frames. A folded file has those and no labels.
---@param labels prof.Labels
---@return boolean
local function may_be_woken(labels)
  return labels.waker ~= nil or labels.pid == nil
end

---A stack without its waker's frames; and if it has any, its part up to the frame between the two.
---@param tables prof.Tables
---@param stack integer
---@param labels prof.Labels
---@return integer own, integer? up_to_mark, string? waker its name
function waiters.split(tables, stack, labels)
  local at = may_be_woken(labels) and stack or 0
  while at ~= 0 do
    local frame, callers = tables:top(at)
    local name = frame and frame.name:match "^%[woken by (.*)%]$"
    if name then
      return callers, at, name == "an interrupt" and "[interrupt]" or name
    end
    at = callers
  end
  return stack
end

---A blocked stack up to the function that waited; and if it goes on with a waker's, up to the one that woke it.
---@param tables prof.Tables
---@param stack integer
---@param labels prof.Labels
---@return integer waiter, integer? waker, string? name the waker's
function waiters.of(tables, stack, labels)
  local own, mark, name = waiters.split(tables, stack, labels)
  return best_part(tables, own), mark and mark ~= stack and best_part(tables, stack, mark) or nil, name
end

return waiters
