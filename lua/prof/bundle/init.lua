-- The registry of bundles: named sets of events, with the metrics that follow from them. Each other file of
-- this folder, and of a user's bundle folder, registers one.

local events = require "prof.counters.events"
local options = require "prof.util.options"
local pmu = require "prof.counters.events.pmu"
local scripts = require "prof.util.scripts"

local bundle = {}

local ERRNO = require("prof.system").errno

---What follows from some counts. It is nil if one that it asks for is missing.
---@class prof.Metric
---@field name string
---@field unit string?
---@field value fun(counts: table<string, number>): number?

---One way to count a bundle.
---@class prof.BundleVariant
---@field events (string|string[])[]
---@field optional string[]?
---@field metrics prof.Metric[]

---A registered bundle.
---@class prof.Bundle
---@field name string
---@field description string
---@field source string
---@field variants prof.BundleVariant[] the first that this machine can count is used

---Each source says whether this machine has it, and else why not.
---@type table<string, fun(): any, string?>
local sources = {
  kernel = function()
    return true
  end,
  core = function()
    return pmu.cores()[1], "this machine has no hardware counters"
  end,
  uncore = function()
    for _, name in ipairs(pmu.names()) do
      if pmu.blank(name).uncore then
        return true
      end
    end
    return nil, "this machine has no uncore PMU"
  end,
}

---@type table<string, prof.Bundle>
local registered = {}
---@type table<string, string>? the error of each script that had one; nil until the scripts have been run
local broken

local function run_scripts()
  if broken then
    return
  end
  broken = {}
  for _, script in ipairs(scripts.list "bundle") do
    broken[script.name] = scripts.try(script)
  end
end

---@param given table a list of prof.Metric, or functions by name
---@return prof.Metric[]
local function check_metrics(given)
  local metrics, named = table.move(given, 1, #given, 1, {}), {}
  for name in pairs(given) do
    named[#named + 1] = type(name) == "string" and name or nil
  end
  table.sort(named)
  for _, name in ipairs(named) do
    metrics[#metrics + 1] = { name = name, value = given[name] }
  end
  for _, metric in ipairs(metrics) do
    options.check("prof.bundle.register", metric, { name = "string", unit = "string", value = "callable" })
    options.argument("prof.bundle.register", "metric's name", metric.name, "string")
    options.argument("prof.bundle.register", "metric's value", metric.value, "callable")
  end
  return metrics
end

---A named set of events, and the metrics that follow from them.
---@class prof.BundleOptions
---@field name string
---@field description string?
---@field source string? what it needs: "kernel" (the default), "core", "uncore", or one that was registered
---@field events (string|string[])[]?
---@field optional string[]?
---@field metrics prof.Metric[]|table<string, function>|nil
---@field variants prof.BundleVariant[]? in place of the last three; the first that works here is used

---Adds a bundle. A name that is taken raises.
---@param definition prof.BundleOptions
---@return prof.Bundle
function bundle.register(definition)
  local where, variants = "prof.bundle.register", {}
  run_scripts()
  definition = options.check(where, definition, {
    name = "string",
    description = "string",
    source = "string",
    events = "table",
    optional = "table",
    metrics = "table",
    variants = "table",
  })
  local name, source =
    options.argument(where, "name", definition.name, "string"), definition.source or "kernel"
  if registered[name] then
    options.misuse("%s: there is already a bundle '%s'", where, name)
  elseif not sources[source] then
    options.misuse("%s: unknown source '%s'%s", where, source, options.hint(source, sources))
  end
  for index, variant in ipairs(definition.variants or { definition }) do
    if variant ~= definition then
      options.check(where, variant, { events = "table", optional = "table", metrics = "table" })
    end
    variants[index] = {
      events = options.argument(where, "events", variant.events, "table"),
      optional = variant.optional,
      metrics = check_metrics(variant.metrics or {}),
    }
  end
  registered[name] =
    { name = name, description = definition.description or "", source = source, variants = variants }
  return registered[name]
end

---Adds something that bundles can name as their `source`.
---@param definition { name: string, probe: fun(): any, string? } probe returns true, or nil and the reason
function bundle.register_source(definition)
  local where = "prof.bundle.register_source"
  definition = options.check(where, definition, { name = "string", probe = "callable" })
  if sources[options.argument(where, "name", definition.name, "string")] then
    options.misuse("%s: there is already a source '%s'", where, definition.name)
  end
  sources[definition.name] = options.argument(where, "probe", definition.probe, "callable")
end

---The first variant of a bundle that can be counted here.
---@param name string
---@return prof.BundleVariant? variant, string? message, integer? errno
function bundle.choose(name)
  options.argument("prof.bundle", "name", name, "string")
  run_scripts()
  local found = registered[name]
  if not found then
    local problem = broken and broken[name]
    return nil,
      problem or ("unknown bundle '%s'%s; see 'prof list bundle'"):format(
        name,
        options.hint(name, registered)
      ),
      ERRNO.ENOENT
  end
  local present, reason = sources[found.source]()
  local errno
  for _, variant in ipairs(present and found.variants or {}) do
    local works, why, code = events.probe(variant.events)
    if works then
      return variant
    elseif not errno or errno == ERRNO.ENOENT and code ~= ERRNO.ENOENT then -- of the variant that came nearest
      reason, errno = why, code
    end
  end
  return nil,
    ("the bundle %s cannot run: %s"):format(name, reason or "its source is absent"),
    errno or ERRNO.ENOENT
end

---Every bundle by name, with the reason if it cannot run here.
---@return { name: string, description: string, available: boolean, reason: string? }[]
function bundle.list()
  run_scripts()
  local list = {}
  for name, found in pairs(registered) do
    local variant, message = bundle.choose(name)
    local reason = message and message:match "cannot run: (.*)"
    list[#list + 1] =
      { name = name, description = found.description, available = variant ~= nil, reason = reason }
  end
  for name, problem in pairs(broken or {}) do
    list[#list + 1] = { name = name, description = "", available = false, reason = problem }
  end
  table.sort(list, function(a, b)
    return a.name < b.name
  end)
  return list
end

---The metric `factor * counts[above] / counts[below]`. The factor is 100 for "%", and 1e9 for ".../s" and "W".
---@param name string
---@param above string
---@param below string
---@param unit string?
---@return prof.Metric
function bundle.ratio(name, above, below, unit)
  local factor = unit == "%" and 100 or (unit == "W" or (unit or ""):find "/s$") and 1e9 or 1
  return {
    name = name,
    unit = unit,
    value = function(counts)
      return factor * counts[above] / counts[below]
    end,
  }
end

return bundle
