-- The views of `prof report` beyond the table: the call tree, a function's neighbours, and its source.

local columns = require "prof.view.columns"
local functions = require "prof.view.functions"
local listed = require "prof.profile.listed"
local names = require "prof.names"
local options = require "prof.util.options"
local printable = require "prof.printable"
local source_file = require "prof.view.source_file"
local tree = require "prof.view.tree"
local units = require "prof.units"

local report = {}

local CONTEXT_LINES = 2

---A function that gives the first two cells of a row: a weight's share and its amount.
---@param profile prof.Profile
---@return fun(weight: number, ...: string): string[]
local function row_maker(profile)
  local total = profile:total()
  return function(weight, ...)
    return { units.percent(weight, total), units.amount(weight, profile.unit), ... }
  end
end

---With each stack the other way round, and its thread and any warning at the far end.
---@param profile prof.Profile
---@return prof.Profile
local function inverted(profile)
  local result, tables = profile:blank(), profile:tables()
  for stack, weight, labels in tables:rows() do
    local path, reversed =
      tables:frames(tables:with_warning(stack, labels)), { stack == 0 and names.NO_STACK or nil }
    for depth = #path, 1, -1 do
      reversed[#reversed + 1] = path[depth]
    end
    reversed[#reversed + 1] = names.thread_frame(labels)
    result:add(reversed, weight)
  end
  return result
end

---The call tree, the heaviest branch first.
---@param profile prof.Profile
---@param least_percent number
---@param is_inverted boolean?
---@return string
function report.tree(profile, least_percent, is_inverted)
  local heading = is_inverted and { "self%", "self", "function, then its callers" }
    or { "total%", "total", "function" }
  local lines, row = { heading }, row_maker(profile)
  local root = (is_inverted and inverted(profile) or profile):tree(least_percent / 100)
  local branches, indents = {}, { [root] = "" } -- what stands before a node's name, and before those of its callees
  for node in tree.nodes(root) do
    lines[#lines + 1] = node ~= root and row(node.total, branches[node] .. node.name) or nil
    table.sort(node, function(a, b)
      return a.total > b.total or (a.total == b.total and a.name < b.name)
    end)
    -- Only a fork indents, or deep stacks would run off the screen.
    local forks = #node > 1 or (node[1] and node[1].total < node.total * 0.95)
    for i, callee in ipairs(node) do
      branches[callee] = indents[node] .. (not forks and "" or i < #node and "├─ " or "└─ ")
      indents[callee] = indents[node] .. (not forks and "" or i < #node and "│  " or "   ")
    end
  end
  return columns("rrl", lines)
end

---The function of that name, or else the only one whose name contains it.
---@param rows prof.FunctionRow[]
---@param wanted string
---@return prof.FunctionRow? row, string? message
function report.find(rows, wanted)
  local partial, whole, all = {}, {}, {}
  for _, row in ipairs(rows) do
    if row.name == wanted then
      return row
    end
    -- Its whole name may follow a return type, and come before its parameters or a script's place.
    local first, last = row.name:find(wanted, 1, true)
    local is_whole = first
      and (first == 1 or row.name:sub(first - 1, first - 1) == " ")
      and row.name:find("^ ?[(<]", last + 1)
    partial[#partial + 1], whole[#whole + 1] = first and row or nil, is_whole and row or nil
    all[#all + 1] = #all < 2000 and #row.name < 100 and row.name or nil
  end
  partial = whole[1] and whole or partial
  if #partial == 0 then
    return nil, ("no function is named '%s'%s"):format(wanted, options.hint(wanted, all))
  elseif #partial == 1 then
    return partial[1]
  end
  local lines = { ("%d functions have '%s' in their names, among them:"):format(#partial, wanted) }
  for i = 1, math.min(#partial, 10) do
    lines[i + 1] = "  " .. printable(partial[i].name)
  end
  return nil, table.concat(lines, "\n")
end

---Sums weights by a key of each place where a function is on a stack. A stack counts once for each key.
---@param profile prof.Profile
---@param is_wanted fun(frame: prof.Frame): boolean
---@param key_of fun(stack: prof.Stack, depth: integer): any a stack that is not whole comes with its warning
---@return table<any, number>
local function sum_by(profile, is_wanted, key_of)
  local sums = {}
  for frames, weight, labels in profile:stacks() do
    local stack, seen = names.with_warning(frames, labels), nil
    for depth, frame in ipairs(stack) do
      local key = is_wanted(frame) and key_of(stack, depth)
      if key and not (seen and seen[key]) then
        seen = seen or {}
        sums[key], seen[key] = (sums[key] or 0) + weight, true
      end
    end
  end
  return sums
end

---Who calls a function, and what it calls.
---@param profile prof.Profile
---@param name string
---@param limit integer
---@return string? text, string? message
function report.callers(profile, name, limit)
  local rows, row_of = functions(profile)
  local chosen, message = report.find(rows, name)
  if not chosen then
    return nil, message
  end
  local row = row_maker(profile)
  local lines = { row(chosen.total, chosen.name) }
  for _, part in ipairs { { -1, "called from", "[root]" }, { 1, "calls", "[self]" } } do
    local sums = sum_by(profile, function(frame)
      return row_of[frame] == chosen
    end, function(stack, depth)
      local other = stack[depth + part[1]]
      return other and row_of[other].name or part[3]
    end)
    local keys = names.ranked(sums)
    lines[#lines + 1] = { "", "", part[2] }
    for i = 1, math.min(#keys, limit) do
      lines[#lines + 1] = row(sums[keys[i]], "  " .. keys[i])
    end
    lines[#lines + 1] = #keys > limit and { "", "", ("  ... and %d more"):format(#keys - limit) } or nil
  end
  return columns("rrl", lines)
end

---@param profile prof.Profile
---@param is_wanted fun(frame: prof.Frame): boolean
---@param source string[]
---@return string
local function annotate(profile, is_wanted, source)
  local totals = sum_by(profile, is_wanted, function(stack, depth)
    return stack[depth].line
  end)
  local selves = sum_by(profile, is_wanted, function(stack, depth)
    for inner = depth + 1, #stack do -- code that has no lines counts for the script that called it
      if not names.kind(stack[depth]).is_script or stack[inner].file and (stack[inner].line or 0) > 0 then
        return nil
      end
    end
    return stack[depth].line
  end)
  local shown, whole = {}, profile:total()
  for line in pairs(totals) do
    for near = line - CONTEXT_LINES, line + CONTEXT_LINES do
      shown[near] = (near == line or source[near]) and true or shown[near]
    end
  end
  local lines, previous = { { "self%", "total%", "line", "" } }, nil
  for _, line in ipairs(names.sorted_keys(shown)) do
    lines[#lines + 1] = previous and line > previous + 1 and { "", "", "..." } or nil
    lines[#lines + 1] = {
      selves[line] and units.percent(selves[line], whole) or "",
      totals[line] and units.percent(totals[line], whole) or "",
      tostring(line),
      source[line] or "",
    }
    previous = line
  end
  return columns("rrrl", lines)
end

---A function's sampled lines, with their text where the file can be found.
---@param profile prof.Profile
---@param name string
---@param folder string?
---@return string? text, string? message
function report.source(profile, name, folder)
  profile = listed.without_allocators(profile)
  local rows, row_of = functions(profile)
  local chosen, message = report.find(rows, name)
  if not chosen then
    return nil, message
  end
  local paths, parts = {}, {}
  for frame, row in pairs(row_of) do
    if row == chosen and frame.file and frame.line then
      paths[frame.file] = true
    end
  end
  for _, path in ipairs(names.sorted_keys(paths)) do
    local source, modified = source_file.read(path, folder)
    local has_changed = source_file.is_newer(modified, profile)
    local heading = ("%s in %s%s"):format(
      chosen.name,
      path,
      has_changed and " (changed since the recording)"
        or source and ""
        or (" (%s)"):format(source_file.absence(folder))
    )
    parts[#parts + 1] = printable(heading)
      .. "\n"
      .. annotate(profile, function(frame)
        return row_of[frame] == chosen and frame.file == path
      end, source or {})
  end
  if #parts == 0 then
    return nil,
      ("the profile has no lines for %s: that takes debug information, and a .pb.gz file"):format(chosen.name)
  end
  return table.concat(parts, "\n")
end

return report
