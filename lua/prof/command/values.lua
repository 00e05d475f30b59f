-- What the commands say and print of captured values, scopes and wakers.

local cli = require "prof.cli"
local units = require "prof.units"

local values = {}

local ROWS = 15

---The labels that a command's arguments ask for.
---@param args table
---@return string[]
function values.labels(args)
  local list = { table.unpack(args.by_values or {}) }
  for _, scope in ipairs(args.scopes or {}) do
    list[#list + 1] = scope.label
  end
  return list
end

---The tables that follow that of the functions.
---@param args table
---@param profile prof.Profile
---@param shown prof.Profile as that table has it
---@return string
function values.tables(args, profile, shown)
  local parts = { args.with_wakers and require("prof.report").wakers(profile, ROWS) or nil }
  for _, label in ipairs(profile:size() > 0 and values.labels(args) or {}) do
    parts[#parts + 1] = require("prof.report").by(shown, "user." .. label, ROWS)
      or require("prof.report").by(shown, label, ROWS)
  end
  return parts[1] and "\n" .. table.concat(parts, "\n") or ""
end

---@param args table
---@param profile prof.Profile
function values.warn(args, profile)
  local stats = profile:stats()
  if (stats.unread or 0) > 0 then
    cli.say(
      "%s could not be read: a pointer was bad or its page not in memory, or a text was over 4,096 bytes",
      stats.unread == 1 and "1 value" or units.grouped(stats.unread) .. " values"
    )
  end
  if (stats.label_overflow or 0) > 0 then
    cli.say(
      "%s labels are [other], as there were too many distinct ones: raise --max-labels",
      units.grouped(stats.label_overflow)
    )
  end
  for _, scope in ipairs(profile:size() > 0 and args.scopes or {}) do
    local is_there = false
    for _, _, labels in profile:tables():rows() do
      is_there = is_there or labels[scope.label] ~= nil or labels["user." .. scope.label] ~= nil
    end
    if not is_there then
      cli.say(
        "no sample has the label '%s': its calls may have begun before prof came, be inlined, or only wait",
        scope.label
      )
    end
  end
end

---Says which files were not probed all along.
---@param session prof.Sampler
function values.tell_of_late_probes(session)
  local told = {}
  for _, late in ipairs(session.late_probes) do
    if not told[late.path] then
      local missed = "%s was probed in %s only after that was loaded, so calls are missing; name it %s"
      cli.say(
        late.problem
          or missed:format(
            late.name,
            late.path,
            session.given.probes and "with --module" or "as FUNCTION@MODULE"
          )
      )
    end
    told[late.path] = true
  end
  if session:stats().stale_probes > 0 then
    cli.say "a probed file was written to, so its probes were taken out: calls may be missing"
  end
end

return values
