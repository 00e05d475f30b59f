-- A profile's stacks one by one, as a debugger prints them, with equal ones grouped.

local names = require "prof.names"
local printable = require "prof.printable"
local units = require "prof.units"

local STATES = { R = "running", S = "sleeping", D = "in uninterruptible sleep", T = "stopped", t = "traced" }
local MOST_NAMED = 8
local WIDEST_COLUMN = 60
local LONGEST_CYCLE, FEWEST_TURNS = 8, 4

---@class prof.StackGroup
---@field frames string
---@field labels prof.Labels
---@field weight number
---@field threads string[]

---@param lines string[]
---@return string
local function without_recursion(lines)
  local kept, at = {}, 1
  while lines[at] do
    local step = 1
    kept[#kept + 1] = lines[at]
    for length = 1, LONGEST_CYCLE do
      local same = 0
      while lines[at + same] and lines[at + same] == lines[at + same + length] do
        same = same + 1
      end
      if same // length >= FEWEST_TURNS then
        table.move(lines, at + 1, at + length - 1, #kept + 1, kept)
        local text = "    [the %s above, %s more times]\n"
        kept[#kept + 1] =
          text:format(length == 1 and "frame" or length .. " frames", units.grouped(same // length))
        step = length * (1 + same // length)
        break
      end
    end
    at = at + step
  end
  return table.concat(kept)
end

---@param stack prof.Stack
---@param labels prof.Labels
---@return string
local function frames_of(stack, labels)
  local rows, width = {}, 0
  stack = names.with_warning(stack, labels)
  for at = #stack, 1, -1 do
    local frame = stack[at]
    local name = printable(names.full(frame)) .. (frame.inlined and " [inlined]" or "")
    local place = frame.file
      and frame.line
      and frame.line > 0
      and (name:find(frame.file .. ":", 1, true) and "line " or frame.file .. ":") .. frame.line
    rows[#rows + 1] = { name, printable(place or frame.module or "") }
    width = #name <= WIDEST_COLUMN and math.max(width, #name) or width
  end
  for at, row in ipairs(rows) do
    rows[at] = ("    %s%s\n"):format(
      row[1],
      row[2] ~= "" and (" "):rep(math.max(width - #row[1], 0) + 2) .. row[2] or ""
    )
  end
  return without_recursion(rows)
end

---@param group prof.StackGroup
---@param profile prof.Profile
---@param has_several boolean processes
---@return string
local function heading(group, profile, has_several)
  local labels, threads = group.labels, group.threads
  local what = profile.event == "stacks"
      and units.counted(group.weight, labels.coroutine and "coroutine" or "thread")
    or units.described(group.weight, profile)
  local state = labels.state and ", " .. (STATES[labels.state] or tostring(labels.state)) or ""
  local process = has_several and labels.pid and (", in process %s"):format(labels.pid) or ""
  local named = table.concat(threads, ", ", 1, math.min(#threads, MOST_NAMED))
  local more = #threads > MOST_NAMED and (" and %s more"):format(units.grouped(#threads - MOST_NAMED)) or ""
  return printable(what .. state .. process .. (threads[1] and ": " .. named .. more or ""))
end

---@param profile prof.Profile
---@return string
return function(profile)
  local groups, by_key, pids, is_named = {}, {}, {}, {}
  for stack, weight, labels in profile:stacks() do
    local frames = frames_of(stack, labels)
    local key = ("%s %s %s"):format(labels.pid, labels.state, frames)
    if not by_key[key] then
      groups[#groups + 1] = { frames = frames, labels = labels, weight = 0, threads = {}, order = #groups }
      by_key[key] = groups[#groups]
    end
    local group = by_key[key]
    group.weight, pids[labels.pid or 0] = group.weight + weight, true
    if labels.tid and not is_named[group.order .. " " .. labels.tid] then
      is_named[group.order .. " " .. labels.tid] = true
      table.insert(group.threads, ("%s %s"):format(labels.tid, labels.comm or ""))
    end
  end
  table.sort(groups, function(a, b)
    if (a.labels.coroutine == nil) ~= (b.labels.coroutine == nil) then
      return not a.labels.coroutine
    end
    return a.weight > b.weight or a.weight == b.weight and a.order < b.order
  end)
  for at, group in ipairs(groups) do
    groups[at] = ("%s\n%s"):format(heading(group, profile, next(pids, (next(pids))) ~= nil), group.frames)
  end
  return table.concat(groups, "\n")
end
