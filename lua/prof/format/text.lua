-- A table of self and total weight by function.

local prof = require "prof"

---@param profile prof.Profile
---@param out prof.Output
---@param how { limit: integer?, sort: "self"|"total"|nil }
local function write(profile, out, how)
  local units = require "prof.units"
  out:write(profile:summary().line, "\n")
  local total, rows = profile:total(), profile:without_wakers():functions()
  if total == 0 then
    return
  elseif how.sort == "total" then
    table.sort(rows, function(a, b)
      return a.total > b.total or (a.total == b.total and a.name < b.name)
    end)
  end
  local kind = (profile.event or ""):find "^heap" and "retaining path" or "function"
  local lines, shown =
    { { "self%", "self", "total%", "total", "", kind } }, math.min(#rows, how.limit or #rows)
  for i = 1, shown do
    local row = rows[i]
    lines[1][5] = row.module ~= "" and "module" or lines[1][5]
    lines[i + 1] = {
      units.percent(row.self, total),
      units.amount(row.self, profile.unit),
      units.percent(row.total, total),
      units.amount(row.total, profile.unit),
      row.module,
      row.name,
    }
  end
  out:write("\n", require "prof.columns"("rrrrll", lines))
  if shown < #rows then
    out:write(("... and %s more\n"):format(units.grouped(#rows - shown)))
  end
end

prof.format.register {
  name = "text",
  extension = ".txt",
  write = write,
  options = { sort = { "self", "total" } },
}
