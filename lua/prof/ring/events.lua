-- Opens the ring of a perf event, on its target.

local Captures = require "prof.capture"
local core = require "prof.core"
local events = require "prof.sampler.events"
local family = require "prof.util.family"
local options = require "prof.util.options"
local system = require "prof.system"
local tracepoints = require "prof.capture.tracepoints"

local ERRNO = system.errno
local MAX_EVENTS, MAX_ROUNDS = 64, 8
local LARGEST_RING, SMALLEST_RING = 4 << 20, 64 << 10

---Each event, or each tracepoint of a glob, with its `plan`.
---@param given table
---@param captures prof.Captures
---@return table[]? sources, string? message, integer? errno
local function sources_of(given, captures)
  local list, message, errno = events.resolve("prof.ring", given)
  local sources = {}
  for _, sampled in ipairs(list or {}) do
    local event, members = sampled.event, nil
    if #sources + #(event.members or {}) > MAX_EVENTS then
      options.misuse(
        "prof.ring: '%s' is %d tracepoints, and a ring takes %d; a sampler takes any number",
        event.name,
        #event.members,
        MAX_EVENTS
      )
    elseif event.members or event.tracepoint then
      members, message, errno = tracepoints.of(event, false)
      if not members then
        return nil, message, errno
      end
      captures:plan_tracepoints(members, nil, true)
    end
    for _, member in ipairs(members or { { name = event.name, id = event.config, plan = "" } }) do
      sources[#sources + 1] = options.merged(sampled, member, {
        event = options.merged(event, { config = member.id }),
      })
    end
  end
  return list and sources, message, errno
end

---The largest that the limit of locked memory allows, unless a size is asked for.
---@param asked integer?
---@return any? handle, string? message, integer? errno
local function open_handle(asked)
  local size = asked or LARGEST_RING
  while true do
    local handle, message, errno = core.event_ring(size)
    if errno ~= ERRNO.EAGAIN or asked or size <= SMALLEST_RING then
      return handle, message, errno
    end
    size = size // 2
  end
end

---@param handle any
---@param pid integer
---@return true? ok, string? message, integer? errno
local function attach_process(handle, pid)
  local attached = {}
  handle:watch(pid)
  -- A thread that has not been reached yet may start another, which inherits nothing.
  for _ = 1, MAX_ROUNDS do
    local is_done = true
    for _, name in ipairs(system.list(("/proc/%d/task"):format(pid)) or {}) do
      if not attached[name] then
        local ok, message, errno = handle:attach(tonumber(name))
        if not ok and errno ~= ERRNO.ESRCH then
          return nil, message, errno
        end
        attached[name], is_done = true, false
      end
    end
    if is_done then
      break
    end
  end
  return next(attached) and true, ("there is no process %d"):format(pid), ERRNO.ESRCH
end

---@param ring table
---@param given table
---@param kind string
---@return true? ok, string? message, integer? errno
local function attach(ring, given, kind)
  if kind == "all" then
    return ring.handle:attach(-1)
  elseif kind == "cgroup" then
    local folder, message, errno = require("prof.util.cgroup").folder(given.cgroup)
    if not folder then
      return nil, message, errno
    end
    return ring.handle:attach(folder)
  end
  local ids = ring.child and ring.child:pid() or given.self and system.identity().pid or given[kind]
  ring.tasks = type(ids) == "table" and table.move(ids, 1, #ids, 1, {}) or { ids }
  local others = given.children and family.descendants(ids) or {}
  local all = table.move(others, 1, #others, #ring.tasks + 1, { table.unpack(ring.tasks) })
  for at, id in ipairs(all) do
    local ok, message, errno = (kind == "tid" and ring.handle.attach or attach_process)(ring.handle, id)
    if not ok and (at <= #ring.tasks or errno ~= ERRNO.ESRCH) then
      return nil, message, errno
    end
  end
  return true
end

---@param ring table which gets its `handle`, `child`, `tasks`, `names` and `events`
---@param given table
---@param kind string of target
---@return true? ok, string? message, integer? errno
return function(ring, given, kind)
  local captures = Captures.new "prof.ring"
  local sources, message, errno = sources_of(given, captures)
  if sources and given.command then
    ring.child, message, errno = core.spawn(given.command)
  end
  if sources and (ring.child or not given.command) then
    ring.handle, message, errno = open_handle(given.buffer)
  end
  if not (sources and ring.handle) then
    return nil, message, errno
  end
  ring.names, ring.events = captures.names, {}
  for at, source in ipairs(sources) do
    source.follow, source.on_exec, ring.events[at] = given.follow ~= false, ring.child ~= nil, source.name
    ring.handle:event(source.event, source, source.plan)
  end
  return attach(ring, given, kind)
end
