-- A profile as text for a terminal. The table of functions is the format "text".

require "prof.util.host"

local is_profile = require("prof.profile").expected
local options = require "prof.util.options"
local views = require "prof.view.report"

local report = {}

---The call tree, the heaviest branch first.
---@param profile prof.Profile
---@param least number? the smallest branch, in percent of the total; 0.5 by default
---@param inverted boolean? start from the leaves, and go on to their callers
---@return string
function report.tree(profile, least, inverted)
  options.argument("report.tree", "profile", profile, is_profile)
  return views.tree(profile, options.argument("report.tree", "least", least or 0.5, "number"), inverted)
end

---Each stack in full, leaf first, with equal ones grouped: threads before coroutines, and the heaviest first.
---@param profile prof.Profile
---@return string
function report.stacks(profile)
  return require "prof.view.stacks"(options.argument("report.stacks", "profile", profile, is_profile))
end

---Who calls a function, and what it calls.
---@param profile prof.Profile
---@param name string the function's, or a part that no other has
---@param limit integer? the rows of each list; 30 by default
---@return string? text, string? message
function report.callers(profile, name, limit)
  options.argument("report.callers", "profile", profile, is_profile)
  options.argument("report.callers", "name", name, "string")
  options.argument("report.callers", "limit", limit or 30, options.range(1, math.maxinteger))
  return views.callers(profile, name, limit or 30)
end

---A function's sampled lines, with their text where the file can be found.
---@param profile prof.Profile
---@param name string as for `callers`
---@param folder string? where the source is now
---@return string? text, string? message
function report.source(profile, name, folder)
  options.argument("report.source", "profile", profile, is_profile)
  options.argument("report.source", "name", name, "string")
  return views.source(profile, name, options.argument("report.source", "folder", folder, "string|nil"))
end

---A native function's instructions with their weights, under their source lines. Its file must be here, and objdump.
---@param profile prof.Profile
---@param name string as for `callers`
---@param folder string? where the source is now
---@return string? text, string? message
function report.assembly(profile, name, folder)
  options.argument("report.assembly", "profile", profile, is_profile)
  options.argument("report.assembly", "name", name, "string")
  return require "prof.view.assembly"(
    profile,
    name,
    options.argument("report.assembly", "folder", folder, "string|nil")
  )
end

---Self and total weight by line, file or module. Code that has none counts for a script that called it.
---@param profile prof.Profile
---@param by "line"|"file"|"module"
---@param how? { limit: integer?, sort: "self"|"total"|nil, source_dir: string? } 30 rows by default
---@return string? text, string? message
function report.places(profile, by, how)
  options.argument("report.places", "profile", profile, is_profile)
  options.argument("report.places", "by", by, { "line", "file", "module" })
  local schema =
    { limit = options.range(1, math.maxinteger), sort = { "self", "total" }, source_dir = "string" }
  return require "prof.view.by_place"(
    profile,
    by,
    options.merged({ limit = 30 }, options.check("report.places", how, schema))
  )
end

---Whether some sample has a label.
---@param profile prof.Profile
---@param label string
---@return boolean
function report.has_label(profile, label)
  for _, _, labels in options.argument("report.has_label", "profile", profile, is_profile):tables():rows() do
    if labels[label] ~= nil then
      return true
    end
  end
  return false
end

---The weight of each value of a label, the heaviest first, and under each the functions that have most of it.
---@param profile prof.Profile
---@param label string
---@param limit integer? the values; 30 by default
---@return string? text, string? message
function report.by(profile, label, limit)
  options.argument("report.by", "profile", profile, is_profile)
  options.argument("report.by", "label", label, "string")
  options.argument("report.by", "limit", limit or 30, options.range(1, math.maxinteger))
  return require "prof.view.by_label"(profile, label, limit or 30)
end

---The longest waits by who [woke them](values.md#wakers).
---@param profile prof.Profile
---@param limit integer? the rows; 30 by default
---@return string? text, string? message
function report.wakers(profile, limit)
  options.argument("report.wakers", "profile", profile, is_profile)
  options.argument("report.wakers", "limit", limit or 30, options.range(1, math.maxinteger))
  return require "prof.view.wakers"(profile, limit or 30)
end

return report
