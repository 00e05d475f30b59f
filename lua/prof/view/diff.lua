-- A comparison as a table, a differential flame graph, or JSON.

local columns = require "prof.view.columns"
local drawing = require "prof.drawing"
local json = require "prof.json"
local names = require "prof.names"
local prof = require "prof"
local tree = require "prof.view.tree"
local units = require "prof.units"

local view = {}

local SAME, GREW, SHRANK, NEW, VANISHED = 0xdfe1e6, 0xf2604e, 0x5c9bee, 0xe879d3, 0x5fcfc0

---@param diff prof.Diff
---@param change prof.Change
---@return string before, string after, string step
local function figures(diff, change)
  local function shown(weight, side)
    return diff.absolute and units.amount(weight, side.profile.unit) or units.percent(weight, side.total)
  end
  local gain, unit = change.after - change.before, diff.before.profile.unit
  local step = diff.absolute
      and (gain == 0 and "0" or (gain < 0 and "-" or "+") .. units.amount(math.abs(gain), unit))
    or ("%+.2f"):format(change.points)
  return shown(change.before, diff.before), shown(change.after, diff.after), step
end

---@param diff prof.Diff
---@param row prof.DiffRow
---@return string word, prof.Change change the one that it is of
function view.verdict(diff, row)
  local least = diff.is_exact and math.abs(row.total.points) or 0
  local is_own = row.self.significant or not row.total.significant and math.abs(row.self.points) > least
  local change = is_own and row.self or row.total
  if change.significant == false or math.abs(change.points) < 1e-9 then
    return "", change
  end
  return row.total.before == 0 and "new"
    or row.total.after == 0 and "vanished"
    or change.points > 0 and "grew"
    or "shrank",
    change
end

---@param diff prof.Diff
---@return prof.DiffRow[] rows those that changed first
---@return string conclusion
function view.ranked(diff)
  local changed, others = {}, {}
  for _, row in ipairs(diff.rows) do
    table.insert(view.verdict(diff, row) ~= "" and changed or others, row)
  end
  local conclusion = diff.is_exact
      and ("%d of %d paths changed; garbage is last."):format(#changed, #diff.rows)
    or not diff.counted and "Sample counts are not known, so any of this may be noise."
    or #changed == 0 and "No significant change."
    or ("%d of %d functions changed by more than sampling noise."):format(#changed, #diff.rows)
  return table.move(others, 1, #others, #changed + 1, changed), conclusion
end

---@param diff prof.Diff
---@param how prof.WriteOptions
---@return string
function view.text(diff, how)
  local rows, conclusion = view.ranked(diff)
  local lines = {
    {
      "self before",
      "after",
      "change",
      "total before",
      "after",
      "change",
      "",
      diff.is_exact and "path" or "function",
    },
  }
  for i = 1, math.min(#rows, how.limit or #rows) do
    local line = { figures(diff, rows[i].self) }
    line[4], line[5], line[6] = figures(diff, rows[i].total)
    line[7], line[8] = view.verdict(diff, rows[i]), rows[i].name
    lines[i + 1] = line
  end
  return ("before: %s\nafter:  %s\n%s %s\n\n%s%s"):format(
    diff.before.profile:summary().line,
    diff.after.profile:summary().line,
    conclusion,
    diff.absolute and "Weights are compared as they are." or "Changes are in percent of the total.",
    columns("rrrrrrll", lines),
    #lines <= #rows and ("... and %s more\n"):format(units.grouped(#rows - #lines + 1)) or ""
  )
end

---@param diff prof.Diff
---@return string
function view.json(diff)
  local function side(of)
    return { total = of.total, unit = of.profile.unit, samples = of.profile:summary().samples }
  end
  local rows = json.array(table.move(diff.rows, 1, #diff.rows, 1, {}))
  local object =
    { before = side(diff.before), after = side(diff.after), absolute = diff.absolute, functions = rows }
  return json.encode(object) .. "\n"
end

---@param profile prof.Profile
---@return boolean
local function has_one_comm(profile)
  local _, _, first = profile:tables():rows()()
  for _, _, labels in profile:tables():rows() do
    if not names.thread(labels) or labels.comm ~= first.comm then
      return false
    end
  end
  return true
end

---What is kept of a sample's labels. Two builds of a program often have different names, which must not part their
---stacks.
---@param diff prof.Diff
---@return table<prof.Labels, prof.Labels>
function view.common_labels(diff)
  local without_comm = has_one_comm(diff.before.profile) and has_one_comm(diff.after.profile)
  return names.memo(function(labels)
    return {
      comm = not without_comm and labels.comm or nil,
      status = labels.status,
      first_field = labels.first_field,
    }
  end)
end

---Both profiles in one, each at the same scale: so what vanished still has a width.
---@param diff prof.Diff
---@return prof.Profile both
---@return table<prof.DiffSide, { weight: number[], squares: number[] }> origins each side's part of its rows
local function overlay(diff)
  local both, origins = prof.profile(), {}
  local common = view.common_labels(diff)
  for _, side in ipairs { diff.before, diff.after } do
    local stacks, weights, squares = both._store:importing(side.profile._store), {}, {}
    for stack, weight, labels, count in side.profile:tables():rows() do
      local scaled = diff.absolute and weight or weight / side.total
      local row = both._rows:add(stacks[stack], scaled, both._store.label_numbers[common[labels]], 0)
      weights[row] = (weights[row] or 0) + weight
      squares[row] = (squares[row] or 0) + weight ^ 2 / math.max(count, 1)
    end
    origins[side] = { weight = weights, squares = squares }
  end
  return both, origins
end

---@param change prof.Change
---@param diff prof.Diff
---@return string colour, string remark
function view.judge(change, diff)
  if change.significant == false or math.abs(change.points) < 1e-9 then
    return drawing.blend(SAME, SAME, 0), change.significant == false and ", within noise" or ""
  elseif change.before == 0 then
    return drawing.blend(NEW, NEW, 0), ", new"
  elseif change.after == 0 then
    return drawing.blend(VANISHED, VANISHED, 0), ", vanished"
  end
  local ratio = 1 + change.points / (100 * change.before / diff.before.total)
  local doublings = math.min(math.abs(math.log(ratio, 2)), 1)
  return drawing.blend(SAME, ratio > 1 and GREW or SHRANK, math.sqrt(doublings)),
    (", %.2f times%s"):format(ratio, diff.absolute and "" or " the share")
end

---@param diff prof.Diff
---@param subject string what grew or shrank
---@return { label: string, colour: string }[]
function view.legend(diff, subject)
  local keys = {}
  for i, key in ipairs {
    { subject .. "grew", GREW },
    { "new", NEW },
    { subject .. "shrank", SHRANK },
    { "vanished", VANISHED },
    { diff.counted and "within noise" or "same", SAME },
  } do
    keys[i] = { label = key[1], colour = drawing.blend(key[2], key[2], 0) }
  end
  return keys
end

---@param diff prof.Diff
---@param how prof.WriteOptions
---@return string
function view.svg(diff, how)
  local both, origins = overlay(diff)
  local nodes, sum = tree.build(both, drawing.LEAST_SHARE)
  local old, new, parts = diff.before, diff.after, {}
  for side, origin in pairs(origins) do
    local weights, squares = sum(origin.weight), sum(origin.squares)
    parts[side] = {}
    for at = 0, #nodes do
      parts[side][nodes[at]] = { weight = weights[at], squares = squares[at] }
    end
  end
  return drawing.flame_graph(nodes[0], {
    title = how.title or "Difference",
    subtitle = ("%s, then %s. Colours compare %s; width is the mean of both."):format(
      units.described(old.total, old.profile),
      units.described(new.total, new.profile),
      diff.absolute and "the weights themselves" or "shares of each total"
    ),
    match = "#ffdf3d",
    paint = function(node)
      local change = diff:change(parts[old][node], parts[new][node], #nodes + 1)
      local colour, remark = view.judge(change, diff)
      local text = diff.absolute and "%s before, %s after (%s)"
        or "%s of the total before, %s after (%s points)"
      return colour, text:format(figures(diff, change)) .. remark
    end,
    legend = function()
      return view.legend(diff, diff.absolute and "" or "share ")
    end,
  })
end

return view
