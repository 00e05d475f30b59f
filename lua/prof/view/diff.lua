-- A comparison as a table, a differential flame graph, or JSON.

local columns = require "prof.view.columns"
local flame = require "prof.view.flame"
local json = require "prof.codec.json"
local names = require "prof.view.names"
local palette = require "prof.view.palette"
local prof = require "prof"
local summary = require "prof.view.summary"
local tree = require "prof.view.tree"
local units = require "prof.view.units"

local view = {}

local SAME, GREW, SHRANK, NEW, VANISHED = 0xdfe1e6, 0xf2604e, 0x5c9bee, 0xe879d3, 0x5fcfc0

---@param diff prof.Diff
---@param change prof.Change
---@return string before, string after, string step
local function figures(diff, change)
  local function shown(weight, side)
    return diff.absolute and units.amount(weight, side.profile.unit) or units.percent(weight, side.total)
  end
  return shown(change.before, diff.before), shown(change.after, diff.after), ("%+.2f"):format(change.points)
end

---@param row prof.DiffRow
---@return string
local function verdict(row)
  local change = (row.self.significant or not row.total.significant and row.self.points ~= 0) and row.self
    or row.total
  if change.significant == false or math.abs(change.points) < 1e-9 then
    return ""
  end
  return row.total.before == 0 and "new"
    or row.total.after == 0 and "vanished"
    or change.points > 0 and "grew"
    or "shrank"
end

---@param diff prof.Diff
---@param how prof.WriteOptions
---@return string
function view.text(diff, how)
  local changed, others = {}, {}
  for _, row in ipairs(diff.rows) do
    table.insert(verdict(row) ~= "" and changed or others, row)
  end
  local conclusion = not diff.counted and "Sample counts are not known, so any of this may be noise."
    or #changed == 0 and "No significant change."
    or ("%d of %d functions changed by more than sampling noise."):format(#changed, #diff.rows)
  local rows = table.move(others, 1, #others, #changed + 1, changed)
  local lines = { { "self before", "after", "change", "total before", "after", "change", "", "function" } }
  for i = 1, math.min(#rows, how.limit or #rows) do
    local line = { figures(diff, rows[i].self) }
    line[4], line[5], line[6] = figures(diff, rows[i].total)
    line[7], line[8] = verdict(rows[i]), rows[i].name
    lines[i + 1] = line
  end
  return ("before: %s\nafter:  %s\n%s Changes are in percent of the %s.\n\n%s%s"):format(
    summary.line(diff.before.profile),
    summary.line(diff.after.profile),
    conclusion,
    diff.absolute and "first total" or "total",
    columns("rrrrrrll", lines),
    #lines <= #rows and ("... and %s more\n"):format(units.grouped(#rows - #lines + 1)) or ""
  )
end

---@param diff prof.Diff
---@return string
function view.json(diff)
  local function side(of)
    return { total = of.total, unit = of.profile.unit, samples = summary.of(of.profile).samples }
  end
  local rows = json.array(table.move(diff.rows, 1, #diff.rows, 1, {}))
  local object =
    { before = side(diff.before), after = side(diff.after), absolute = diff.absolute, functions = rows }
  return json.encode(object) .. "\n"
end

---@param profile prof.Profile
---@return boolean
local function has_one_comm(profile)
  local _, _, first = profile:stacks()()
  for _, _, labels in profile:stacks() do
    if not names.thread(labels) or labels.comm ~= first.comm then
      return false
    end
  end
  return true
end

---Both profiles in one, each at the same scale: so what vanished still has a width.
---@param diff prof.Diff
---@return prof.Profile both, { side: prof.DiffSide, weight: number, squares: number }[] origins of its entries
local function overlay(diff)
  local both, origins = prof.profile(), {}
  -- Two builds of a program often have different names, which must not part their stacks.
  local without_comm = has_one_comm(diff.before.profile) and has_one_comm(diff.after.profile)
  for _, side in ipairs { diff.before, diff.after } do
    local own_labels = names.memo(function(labels)
      local comm = not without_comm and labels.comm or nil
      return { comm = comm, status = labels.status, first_field = labels.first_field }
    end)
    for stack, weight, labels, count in side.profile:stacks() do
      both:add(stack, diff.absolute and weight or weight / side.total, own_labels[labels])
      origins[#origins + 1] = { side = side, weight = weight, squares = weight ^ 2 / math.max(count, 1) }
    end
  end
  return both, origins
end

---@param change prof.Change
---@param diff prof.Diff
---@return string colour, string remark
local function judge(change, diff)
  if change.significant == false or math.abs(change.points) < 1e-9 then
    return palette.blend(SAME, SAME, 0), change.significant == false and ", within noise" or ""
  elseif change.before == 0 then
    return palette.blend(NEW, NEW, 0), ", new"
  elseif change.after == 0 then
    return palette.blend(VANISHED, VANISHED, 0), ", vanished"
  end
  local ratio = 1 + change.points / (100 * change.before / diff.before.total)
  local doublings = math.min(math.abs(math.log(ratio, 2)), 1)
  return palette.blend(SAME, ratio > 1 and GREW or SHRANK, math.sqrt(doublings)),
    (", %.2f times"):format(ratio)
end

---@param root prof.TreeNode
---@return integer
local function size_of(root)
  local size = 0
  for _ in tree.nodes(root) do
    size = size + 1
  end
  return size
end

---@param diff prof.Diff
---@param how prof.WriteOptions
---@return string
function view.svg(diff, how)
  local both, origins = overlay(diff)
  local root = tree.build(both, flame.LEAST_SHARE)
  local tests, old, new = size_of(root), diff.before, diff.after
  return flame.render(root, {
    title = how.title or "Difference",
    subtitle = ("%s, then %s. Width is the mean of both."):format(
      units.described(old.total, old.profile),
      units.described(new.total, new.profile)
    ),
    paint = function(node)
      local sums = { [old] = { weight = 0, squares = 0 }, [new] = { weight = 0, squares = 0 } }
      for i = 1, #node.runs, 2 do
        for entry = node.runs[i], node.runs[i + 1] do
          local origin = origins[entry]
          local sum = sums[origin.side]
          sum.weight, sum.squares = sum.weight + origin.weight, sum.squares + origin.squares
        end
      end
      local change = diff:change(sums[old], sums[new], tests)
      local colour, remark = judge(change, diff)
      return colour, ("%s before, %s after (%s)"):format(figures(diff, change)) .. remark
    end,
    legend = function()
      local keys = {}
      local same = diff.counted and "within noise" or "same"
      for i, key in ipairs {
        { "grew", GREW },
        { "new", NEW },
        { "shrank", SHRANK },
        { "vanished", VANISHED },
        { same, SAME },
      } do
        keys[i] = { label = key[1], colour = palette.blend(key[2], key[2], 0) }
      end
      return keys
    end,
  })
end

return view
