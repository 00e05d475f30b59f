-- `prof report --by LABEL`: the weight of each value, and the functions that have most of it.

local columns = require "prof.view.columns"
local names = require "prof.names"
local options = require "prof.util.options"
local printable = require "prof.printable"
local units = require "prof.units"

local FUNCTIONS, LEAST_SHARE, LONGEST, LONGEST_FUNCTION = 3, 0.005, 300, 80
local NONE = {}

---The innermost function of a script, which is where to look for the cause; or else the leaf.
---@param tables prof.Tables
---@param stack integer
---@return prof.Frame
local function place_of(tables, stack)
  local frame, callers = tables:top(stack)
  local leaf = frame or names.NO_STACK
  while frame and not (frame.file and names.kind(frame).is_script) do
    frame, callers = tables:top(callers)
  end
  return frame or leaf
end

---@param frame prof.Frame
---@return string
local function short_name(frame)
  local name = names.of_function(frame)
  return #name > LONGEST_FUNCTION and frame.short_name or name
end

---@param profile prof.Profile
---@param label string
---@return string
local function complaint(profile, label)
  local present = {}
  for _, _, labels in profile:tables():rows() do
    for name in pairs(labels) do
      present[name] = true
    end
  end
  local list = table.concat(names.sorted_keys(present), ", ")
  local have = list == "" and "none (pprof keeps them, folded stacks do not)" or list
  return printable(
    ("no sample has the label '%s'%s; the profile has %s"):format(label, options.hint(label, present), have)
  )
end

---@param profile prof.Profile
---@param label string
---@param limit integer
---@return string? text, string? message
return function(profile, label, limit)
  local tables, weights, name_of = profile:tables(), {}, names.memo(short_name)
  local function new_table()
    return {}
  end
  local places, comms = names.memo(new_table), names.memo(new_table)
  for stack, weight, labels in tables:rows() do
    local value = labels[label] == nil and NONE or tostring(labels[label])
    -- A number alone says little. A thread may have had several names, and a process has its first thread's.
    local comm = (label == "pid" or label == "tid") and names.thread(labels)
    if comm then
      comms[value][comm] = (comms[value][comm] or 0) + weight * (labels[label] == labels.tid and 1 or 1e-9)
    end
    local name = name_of[place_of(tables, stack)]
    weights[value], places[value][name] = (weights[value] or 0) + weight, (places[value][name] or 0) + weight
  end
  local without, total = weights[NONE], profile:total()
  weights[NONE] = nil
  if without and not next(weights) then
    return nil, complaint(profile, label)
  end
  local lines, values = { { "total%", "total", label } }, names.ranked(weights)
  local function add(weight, text)
    lines[#lines + 1] = { units.percent(weight, total), units.amount(weight, profile.unit), text }
  end
  local function add_value(value, weight, text)
    add(weight, text)
    for i, name in ipairs(names.ranked(places[value])) do
      if i > FUNCTIONS or i > 1 and places[value][name] < total * LEAST_SHARE then
        break
      end
      add(places[value][name], "  " .. name)
    end
  end
  local rest = 0
  for i, value in ipairs(values) do
    if i <= limit then
      add_value(
        value,
        weights[value],
        value == "" and '""'
          or #value > LONGEST and value:sub(1, LONGEST) .. "..."
          or next(comms[value]) and value .. " " .. names.ranked(comms[value])[1]
          or value
      )
    else
      rest = rest + weights[value]
    end
  end
  if #values > limit then
    add(rest, ("... and %s more"):format(units.grouped(#values - limit)))
  end
  if without then
    add_value(NONE, without, ("[no %s]"):format(label))
  end
  return columns("rrl", lines)
end
