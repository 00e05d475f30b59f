-- The probes and scopes that a script asks for, checked.

local options = require "prof.util.options"

local wanted = {}

local MAX_SCOPES = 4
-- Prof's own programs call these, and some hold a lock meanwhile.
local UNSAFE = { "spin_?%l*lock", "^_*bpf_", "^_*htab_", "^_*pv_", "^kvm_wait", "preempt_count" }

---A function whose calls are sampled, or a place that a program has marked. A string will do for one: a function's
---name, "usdt:PROVIDER:NAME" or "kernel:FUNCTION".
---@class prof.Probe
---@field name? string the symbol, or the demangled name, full or short; its samples have it as `probe`
---@field usdt string? instead, a [USDT probe](values.md#usdt-probes), as "python:gc__start"
---@field kernel string? instead, a [function of the kernel's](values.md#kernel-functions)
---@field module string? the library that has it, by name ("libz") or path; it need not be loaded yet
---@field returns boolean? sample when it returns, with the result and the latency
---@field to string|prof.Probe|nil sample when the thread comes to that other probe, with the time in between
---@field capture table<string, string>? [expressions](values.md#expressions) by name, for the samples' `values`
---@field stack boolean? false saves the walk
---@field nothrow boolean? has no effect: an exception may pass through any probed function
---@field optional boolean? leave it out if there is no such function, unless that leaves no probe
---@field path string? with `offset`, a place that needs no looking up
---@field offset integer?
---Probe each function of exactly these symbols instead, in every file that has one. Its samples have the first symbol
---@field symbols string[]? that names it as `probe`, and `name` is only for messages
---@field except string[]? libraries in which `symbols` are not looked for
---@field role string? set by `prof.allocations` on its own probes, whose records make no samples
---@field blocks string? likewise
---Is called once for each file that a target maps, except on a cgroup or the machine. It gets the path, one that
---can be opened during the call, and the session's `symbols` that the file defines, each with `true` or the reason why
---@field on_file (fun(path: string, file: string, found: table<string, true|string>))? it has no probe

---A label for all that a thread does [inside a function](values.md#scopes), or between two probes.
---@class prof.Scope
---@field label string its name
---@field probe string|prof.Probe where it begins
---@field value string an [expression](values.md#expressions) of the probe's arguments
---@field to string|prof.Probe|nil where it ends, if not at the function's return

---@class prof.WantedProbe: prof.Probe
---@field name string
---@field to prof.WantedProbe?
---@field values prof.WantedValue[]
---@field scope integer? which of the session's it begins

local schema = {
  name = "string",
  usdt = "string",
  kernel = "string",
  module = "string",
  returns = "boolean",
  to = "string|table",
  capture = "table",
  stack = "boolean",
  nothrow = "boolean",
  optional = "boolean",
  path = "string",
  offset = options.range(0, math.maxinteger),
  symbols = "table",
  except = "table",
  on_file = "function",
  role = "string",
  blocks = "string",
}

local scope_schema = { label = "string", probe = "string|table", value = "string", to = "string|table" }

---@param probe table
local function check_kind(probe)
  if probe.usdt and probe.kernel or (probe.usdt or probe.kernel) and (probe.offset or probe.symbols) then
    options.misuse "a probe: give only one of 'usdt', 'kernel', 'offset' and 'symbols'"
  elseif probe.usdt and probe.returns and not probe.to then
    options.misuse(
      "a probe: %s is a place, and does not return; say at which other probe it ends",
      probe.name
    )
  elseif
    probe.to and (probe.kernel or probe.symbols or probe.to.kernel or probe.to.to or probe.to.symbols)
  then
    options.misuse "a probe: 'to' leads from one function or USDT probe of the target's to another"
  elseif probe.kernel and not probe.kernel:find "^[%w_.]+$" then
    options.misuse("a probe: '%s' cannot name a function of the kernel's", probe.kernel)
  end
  for _, pattern in ipairs(probe.kernel and UNSAFE or {}) do
    if probe.kernel:find(pattern) then
      options.misuse("a probe: probing the kernel's %s could hang the machine", probe.kernel)
    end
  end
end

---@param given string|prof.Probe
---@param to string|prof.Probe|nil
---@return prof.WantedProbe
local function checked(given, to)
  local probe = options.merged(
    options.check("a probe", type(given) == "string" and { name = given } or given --[[@as table]], schema)
  )
  local kind, rest = (probe.name or ""):match "^(%l+):([^:].*)"
  if kind == "usdt" or kind == "kernel" then
    probe[kind], probe.name = rest, nil
  end
  probe.name = options.argument("a probe", "name", probe.name or probe.usdt or probe.kernel, "string")
  if probe.offset then
    options.argument("a probe", "path", probe.path, "string")
  end
  for _, field in ipairs { "symbols", "except" } do
    for at, name in ipairs(probe[field] or {}) do
      options.argument("a probe", ("%s[%d]"):format(field, at), name, "string")
    end
  end
  probe.to, probe.values = (to or probe.to) and checked(to or probe.to), {}
  if probe.to then
    probe.returns, probe.to.returns, probe.to.module = true, nil, probe.to.module or probe.module
  end
  check_kind(probe)
  return probe --[[@as prof.WantedProbe]]
end

---@param where string
---@param given any
---@param captures prof.Captures
---@return prof.WantedProbe
local function checked_scope(where, given, captures)
  local scope = options.check("a scope", options.argument(where, "a scope", given, "table"), scope_schema)
  for _, field in ipairs { "label", "probe", "value" } do
    options.argument("a scope", field, scope[field], scope_schema[field])
  end
  local probe = checked(scope.probe, scope.to)
  if probe.kernel or probe.capture then
    options.misuse "a scope: its probe must be in the target, and captures nothing but 'value'"
  end
  probe.returns, probe.values = true, captures:of_scope(scope.label, scope.value)
  check_kind(probe)
  return probe
end

---The sampler's probes, and then one for each of its scopes.
---@param where string
---@param given { probes: table?, scopes: table? }
---@param captures prof.Captures
---@return prof.WantedProbe[]
function wanted.of(where, given, captures)
  local list, scopes = {}, given.scopes or {}
  for i = 1, given.probes and math.max(#given.probes, 1) or 0 do
    list[i] = checked(options.argument(where, ("probes[%d]"):format(i), given.probes[i], "string|table"))
    list[i].values = captures:of_probe(list[i])
  end
  if #scopes > MAX_SCOPES or next(scopes) and not scopes[1] then
    options.misuse("%s: 'scopes' must be a list of at most %d", where, MAX_SCOPES)
  end
  for at, scope in ipairs(scopes) do
    list[#list + 1] = checked_scope(where, scope, captures)
    list[#list].scope = at
  end
  return list
end

return wanted
