-- Opens the C side of a session, on the best back end that this machine allows, and adds targets to it.

local core = require "prof.core"

local open = {}

local ERRNO = require("prof.system").errno
-- Failures of BPF that say that something ran out, not that it is not to be had here.
local PASSING = { [ERRNO.ENOMEM] = true, [ERRNO.ENFILE] = true, [ERRNO.EMFILE] = true }
local MAX_ROUNDS = 4

local has_told = false

---@param native table from prof.sampler.settings
---@param given table the options
---@param symbolizer any
---@return any? session, string? message, integer? errno
function open.session(native, given, symbolizer)
  local why_not
  if given.backend ~= "perf" then
    native.bpf = true
    local session, message, errno = core.session(native, symbolizer)
    if session or given.backend == "bpf" or PASSING[errno] then
      return session, message, errno
    elseif native.blocked or native.probes then
      return nil, "blocked time and probes need BPF. " .. message, errno
    end
    why_not = message
  end
  native.bpf = false
  local session, message, errno = core.session(native, symbolizer)
  if not session then
    return nil, why_not and ("%s; and %s"):format(why_not, message) or message, errno
  elseif why_not and not (has_told or given.quiet) then
    has_told = true
    io.stderr:write("prof: using the perf back end, since ", why_not, "\n")
  end
  return session
end

---@param session any
---@param kind string any but "command"
---@param value any
---@return true? ok, string? message, integer? errno
function open.target(session, kind, value)
  if kind == "cgroup" then
    local folder, message, errno = require("prof.util.cgroup").folder(value)
    if not folder then
      return nil, message, errno
    end
    value = folder
  end
  for _, one in ipairs(type(value) == "table" and value or { value }) do
    local ok, message, errno = session:add(kind, one)
    if not ok then
      return nil, message, errno
    end
  end
  return true
end

---Adds the descendants of processes that are targets already.
---@param session any
---@param pids integer|integer[]
---@return true? ok, string? message, integer? errno
function open.descendants(session, pids)
  local added = {}
  -- One that has not been reached yet may start another.
  for _ = 1, MAX_ROUNDS do
    local is_done = true
    for _, pid in ipairs(require("prof.util.family").descendants(pids)) do
      if not added[pid] then
        local ok, message, errno = session:add("pid", pid)
        if not (ok or errno == ERRNO.ESRCH or errno == ERRNO.ENOENT) then
          return nil, message, errno
        end
        added[pid], is_done = true, false
      end
    end
    if is_done then
      break
    end
  end
  return true
end

return open
