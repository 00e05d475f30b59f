-- A comparison as a page: the HTML report of both profiles as two measures, with the changes beside them.

local json = require "prof.json"
local printable = require "prof.printable"
local prof = require "prof"
local units = require "prof.units"
local view = require "prof.view.diff"

---@param diff prof.Diff
---@return prof.Profile
local function as_measures(diff)
  local common, sides = view.common_labels(diff), {}
  for _, name in ipairs { "before", "after" } do
    local profile = diff[name].profile
    sides[name] = prof.profile { name = name, unit = profile.unit }
    for stack, weight, labels, count in profile:stacks() do
      sides[name]:add(stack, weight, common[labels], count)
    end
  end
  return sides.before:add_measure(sides.after)
end

---@param diff prof.Diff
---@return table
local function changes_of(diff)
  local rows, ranked, conclusion = {}, view.ranked(diff)
  for i, row in ipairs(ranked) do
    local verdict, change = view.verdict(diff, row)
    rows[i] = { name = printable(row.name), self = row.self, total = row.total, verdict = verdict }
    rows[i].confidence = not diff.is_exact and change.confidence or nil
    rows[i].colour =
      view.judge(row.total.significant == false and row.self.significant and row.self or row.total, diff)
  end
  return { rows = json.array(rows), conclusion = conclusion }
end

---@param path string
---@param leading prof.Diff
---@param other prof.Diff? the same by the other of weights and shares
---@param how prof.WriteOptions
---@return true? ok, string? message, integer? errno
return function(path, leading, other, how)
  local old, new = leading.before, leading.after
  local comparison =
    { leads = leading.absolute and "absolute" or "shares", legend = view.legend(leading, "") }
  for _, diff in ipairs { leading, other } do
    comparison[diff.absolute and "absolute" or "shares"] = changes_of(diff)
  end
  comparison.about = printable(
    ("%s, then %s"):format(units.described(old.total, old.profile), units.described(new.total, new.profile))
  )
  local title = how.title or ("Difference: " .. new.profile:summary().title)
  return as_measures(leading):write(path, { format = "html", title = title, comparison = comparison })
end
