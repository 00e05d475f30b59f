-- What a session captures: worked out from its options, and then told to the C side.

local Captures = require "prof.capture"
local events = require "prof.sampler.events"
local expression = require "prof.capture.expression"
local options = require "prof.util.options"
local tracepoints = require "prof.capture.tracepoints"
local wanted_probes = require "prof.sampler.probes.wanted"

local values = {}

local MAX_LABELS = 10000
local SOFTWARE = 1
local FAULTS = { [2] = true, [5] = true, [6] = true } -- all, minor and major
local BREAKPOINT = 5

---@class prof.SessionValues
---@field captures prof.Captures
---@field probes prof.WantedProbe[] the scopes' too
---@field tracepoints table[] of prof.Tracepoint, each with its `event` from 0, and its `plan`

---@param event prof.Event
---@return boolean
local function has_address(event)
  return event.type == SOFTWARE and FAULTS[event.config]
    or event.type == BREAKPOINT
    or (event.precise_ip or 0) > 0
end

---@param self prof.SessionValues
---@param given table
---@param native table
---@param is_seen boolean a script or its filter gets each sample
---@return true? ok, string? message, integer? errno
local function add_events(self, given, native, is_seen)
  local captures = self.captures
  for at, sampled in ipairs(native.events) do
    local event = sampled.event
    if
      events.is_tracepoint(event)
      and (event.members or event.tracepoint and (is_seen or given.by or given.capture))
    then
      local list, message, errno = tracepoints.of(event, true)
      if not list then
        return nil, message, errno
      end
      for _, tracepoint in ipairs(list) do
        self.tracepoints[#self.tracepoints + 1] =
          options.merged(tracepoint, { event = at - 1, is_member = event.members ~= nil })
      end
      native.needs_bpf = native.needs_bpf or event.members and "a glob of tracepoints"
    elseif has_address(event) and (is_seen or captures:is_label "address" or captures:is_label "mapping") then
      native.with_address = (native.with_address or 0) | 1 << at - 1
      native.address_flags, native.mapping_flags = captures:with_addresses()
    end
  end
  return true
end

---Sets in `native` what the C side has to know beforehand.
---@param where string
---@param given table checked options
---@param native table
---@return prof.SessionValues? values, string? message, integer? errno
function values.new(where, given, native)
  local captures = Captures.new(where, given.by)
  local self = { captures = captures, tracepoints = {} }
  local is_seen = (given.stream ~= false or given.where or given.policy) and true or false
  local ok, message, errno = add_events(self, given, native, is_seen)
  if not ok then
    return nil, message, errno
  elseif given.capture and not self.tracepoints[1] then
    options.misuse("%s: 'capture' is for tracepoints, and there is none; each probe takes its own", where)
  end
  captures:plan_tracepoints(self.tracepoints, given.capture, is_seen)
  self.probes = wanted_probes.of(where, given, captures)
  captures:check_labels()
  native.values = self.tracepoints[1] or native.with_address
  native.needs_bpf = native.needs_bpf or given.capture and "'capture'"
  native.max_labels = given.max_labels or MAX_LABELS
  for _, probe in ipairs(self.probes) do
    native.probes, native.scopes = true, probe.scope or native.scopes
    native.blocks = native.blocks or probe.blocks
    native.calls, native.values =
      native.calls or not probe.scope, native.values or probe.values[1] or probe.usdt
    for _, value in ipairs(probe.values) do
      native.end_values = native.end_values or expression.mentions(value.tree, "result")
    end
  end
  return self
end

---Gives the C side the tracepoints' plans, and the members of globs.
---@param self prof.SessionValues
---@param session any
---@return true? ok, string? message, integer? errno
function values.install(self, session)
  local attached = {}
  for _, tracepoint in ipairs(self.tracepoints) do
    local ok, message, errno = session:plan(tracepoint.event + 1 << 16 | tracepoint.member, tracepoint.plan)
    local key = tracepoint.event << 32 | tracepoint.id
    if ok and tracepoint.is_member and not attached[key] then
      attached[key] = true
      ok, message, errno = session:tracepoint(tracepoint.id, tracepoint.event, tracepoint.hook)
    end
    if not ok then
      return nil, ("%s: %s"):format(tracepoint.name, message), errno
    end
  end
  return true
end

return values
