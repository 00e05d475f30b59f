-- Opens the C side of a session, on the best back end that this machine allows, and adds targets to it.

local core = require "prof.core"

local open = {}

---The best first.
open.BACKENDS = { "bpf", "perf", "ptrace" }

local ERRNO = require("prof.system").errno
-- Failures that say that something ran out, not that a back end is not to be had here.
local PASSING = { [ERRNO.ENOMEM] = true, [ERRNO.ENFILE] = true, [ERRNO.EMFILE] = true }
local MAX_ROUNDS = 4

local has_told = {}

---Why a back end cannot do what is asked; nil if it can.
---@param backend string
---@param native table from prof.sampler.settings
---@return string?
function open.unfit(backend, native)
  local sampled = native.events[1]
  if backend == "bpf" then
    return nil
  elseif native.probes then
    return (native.calls and "probes" or "scopes") .. " need the BPF back end"
  elseif native.needs_bpf then
    return native.needs_bpf .. " needs the BPF back end"
  elseif backend == "perf" then
    return native.blocked and "blocked time needs the BPF or the ptrace back end" or nil
  elseif native.wide then
    return "ptrace cannot sample a cgroup or the whole machine: name processes, with their children"
  elseif
    native.events[2] or sampled and (sampled.event.unit ~= "nanoseconds" or sampled.event.exclude_user)
  then
    return "ptrace samples only CPU time and blocked time"
  end
  return not native.user_stacks and "ptrace sees no frames of the kernel's" or nil
end

---Says once which back end `auto` has chosen and why.
---@param native table
function open.tell(native)
  if native.passed_over and not has_told[native.backend] then
    has_told[native.backend] = true
    local note = native.may_stop
        and "; threads that run a VM are stopped briefly, so that its frames are exact"
      or ""
    io.stderr:write(
      ("prof: using the %s back end, since %s%s\n"):format(native.backend, native.passed_over, note)
    )
  end
end

---Sets `native.backend`, and `native.passed_over` to why no better one would do.
---@param native table from prof.sampler.settings
---@param given table the options
---@param symbolizer any
---@return any? session, string? message, integer? errno
function open.session(native, given, symbolizer)
  local is_auto, reasons, errno = (given.backend or "auto") == "auto", {}, nil
  for _, backend in ipairs(is_auto and open.BACKENDS or { given.backend }) do
    local session, message
    if not open.unfit(backend, native) then
      native.backend, native.passed_over = backend, reasons[1] and table.concat(reasons, "; and ")
      native.may_stop = is_auto
        and backend == "perf"
        and native.runtime ~= 0
        and not open.unfit("ptrace", native)
      session, message, errno = core.session(native, symbolizer)
      if session or PASSING[errno] then
        return session, message, errno
      end
    elseif backend == "ptrace" then
      message = open.unfit(backend, native)
    end
    reasons[#reasons + 1] = message ~= reasons[#reasons] and message or nil
  end
  return nil, table.concat(reasons, "; and "), errno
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
