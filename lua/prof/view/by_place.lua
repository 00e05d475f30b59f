-- `prof report --by line`, `file` or `module`: self and total weight by where the code is.

local columns = require "prof.view.columns"
local listed = require "prof.profile.listed"
local names = require "prof.names"
local source_file = require "prof.view.source_file"
local units = require "prof.units"

local LONGEST_TEXT = 70

---@type table<string, fun(frame: prof.Frame): string?>
local places = {
  line = function(frame)
    return frame.file and (frame.line or 0) > 0 and ("%s:%d"):format(frame.file, frame.line) or nil
  end,
  file = function(frame)
    return frame.file
  end,
  module = function(frame)
    return frame.module or names.kind(frame).is_vm and ("[%s]"):format(names.kind(frame).label) or nil
  end,
}

---Code that has no such place counts for the nearest caller that has, if that is a script's. A native one may be as far
---off as the C library's start-up.
---@param profile prof.Profile
---@param by string
---@return { place: string, frame: prof.Frame?, self: number, total: number }[]
local function sum(profile, by)
  local store, own, rows, groups = profile._store:settled(), profile._rows, {}, {}
  local number_of = names.memo(function(place)
    rows[#rows + 1] = { place = place, self = 0 }
    return #rows
  end)
  for _, number in ipairs(store.stacks:used(own.stack)) do
    local place = places[by](store.frames[number])
    if place then
      groups[number] = number_of[place]
      rows[groups[number]].frame = store.frames[number]
    end
  end
  for stack, weight in profile:tables():rows() do
    local frame, callers = store.stacks:top(stack)
    local leaf = frame
    while frame and not groups[frame] do
      frame, callers = store.stacks:top(callers)
    end
    local is_placed = frame and (frame == leaf or names.kind(store.frames[frame]).is_script)
    local module = leaf and store.frames[leaf].module
    local row =
      rows[is_placed and groups[frame] or number_of[("[no %s]"):format(by) .. (module and " in " .. module or "")]]
    row.self = row.self + weight
  end
  for number, total in ipairs(store.stacks:sum(own.stack, own.weight, groups, #rows)) do
    rows[number].total = math.max(total, rows[number].self)
  end
  return rows
end

---@param profile prof.Profile
---@param by "line"|"file"|"module"
---@param how { limit: integer, sort: string?, source_dir: string? }
---@return string? text, string? message
return function(profile, by, how)
  profile = listed.without_allocators(profile)
  local rows, total, first = sum(profile, by), profile:total(), how.sort or "self"
  local has_any = false
  for _, row in ipairs(rows) do
    has_any = has_any or row.frame ~= nil
  end
  if rows[1] and not has_any then
    local need = by == "module" and "a .pb.gz file"
      or "debug information or a script, and a .pb.gz or perf.data file"
    return nil, ("the profile has no %ss: that takes %s"):format(by, need)
  end
  table.sort(rows, function(a, b)
    if a[first] ~= b[first] then
      return a[first] > b[first]
    end
    return a.total > b.total or a.total == b.total and a.place < b.place
  end)
  local text_of = source_file.line_reader(how.source_dir)
  local lines = { { "self%", "self", "total%", "total", by, by == "line" and "function" or nil } }
  for i = 1, math.min(#rows, how.limit) do
    local row, frame = rows[i], by == "line" and rows[i].frame
    local line = {}
    for _, weight in ipairs { row.self, row.total } do
      table.move({ units.percent(weight, total), units.amount(weight, profile.unit) }, 1, 2, #line + 1, line)
    end
    local text = frame and text_of(frame):sub(1, LONGEST_TEXT)
    line[5], line[6] = row.place, frame and (frame.short_name or frame.name) or nil
    line[7], lines[i + 1] = text ~= "" and text or nil, line
  end
  local more = #rows > how.limit and ("... and %s more\n"):format(units.grouped(#rows - how.limit)) or ""
  return columns("rrrrlll", lines) .. more
end
