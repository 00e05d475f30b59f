-- Gives a function one name in two profiles, which may know it by different ones or have it before and after an edit.

local Naming = require "prof.profile.naming"
local measures = require "prof.profile.measures"
local names = require "prof.names"

---The least rank of a name that is the function's own, and not that of a role which it plays.
local OWN_NAME = 2

---A function of one of the profiles.
---@class prof.Candidate
---@field frames prof.Frame[]
---@field fingerprint integer?
---@field shown string
---@field name string
---@field rank integer
---@field partner prof.Candidate?

---@param profile prof.Profile
---@return table<string, prof.Candidate[]> by site
local function candidates_of(profile)
  local sites, by_name = {}, {}
  for _, frame in ipairs(profile._store:frames_of(profile._rows.stack)) do
    local nameless = frame.file and frame.start_line and names.kind(frame).nameless
    if nameless or frame.fingerprint then
      local key, name = Naming.site_key(frame), Naming.split(frame.name)
      local found = by_name[key .. "\0" .. frame.name]
      if not found then
        found = { frames = {}, fingerprint = frame.fingerprint, shown = frame.name, name = name, rank = 0 }
        sites[key], by_name[key .. "\0" .. frame.name] = sites[key] or {}, found
        table.insert(sites[key], found)
      end
      found.rank = math.max(found.rank, frame.name_rank or name == nameless and 0 or OWN_NAME)
      table.insert(found.frames, frame)
    end
  end
  return sites
end

---Pairs those that agree in a field, and returns the rest.
---@param old prof.Candidate[]
---@param new prof.Candidate[]
---@param field string
---@return prof.Candidate[] old, prof.Candidate[] new
local function pair_by(old, new, field)
  local index, old_left, new_left = {}, {}, {}
  for _, candidate in ipairs(old) do
    index[candidate[field] or candidate] = candidate
  end
  for _, candidate in ipairs(new) do
    local partner = index[candidate[field]]
    if partner and not partner.partner then
      candidate.partner, partner.partner = partner, candidate
    else
      new_left[#new_left + 1] = candidate
    end
  end
  for _, candidate in ipairs(old) do
    old_left[#old_left + 1] = not candidate.partner and candidate or nil
  end
  return old_left, new_left
end

---@param old prof.Candidate[]
---@param new prof.Candidate[]
local function pair_up(old, new)
  old, new = pair_by(old, new, "fingerprint")
  old, new = pair_by(old, new, "shown")
  local a, b = not old[2] and old[1], not new[2] and new[1]
  -- Two good names of one sort are two functions, of which an edit has moved one to the other's line.
  if a and b and (a.name == b.name or a.rank ~= b.rank or a.rank < OWN_NAME) then
    a.partner, b.partner = b, a
  end
end

---@param profile prof.Profile
---@param function_of table<prof.Frame, prof.NamedFunction>
---@return prof.Profile
local function renamed(profile, function_of)
  return measures.copy(profile, {
    frame = function(frame)
      return function_of[frame] and Naming.copy(frame, function_of[frame].shown) or frame
    end,
  })
end

---The two profiles with names that mean the same in both, and so with no more fingerprints.
---@param before prof.Profile
---@param after prof.Profile
---@return prof.Profile before, prof.Profile after
return function(before, after)
  local sides = { candidates_of(before), candidates_of(after) }
  if not (next(sides[1]) or next(sides[2])) then
    return before, after
  end
  for key, old in pairs(sides[1]) do
    pair_up(old, sides[2][key] or {})
  end
  local naming, functions, ids, count = Naming.new(), { {}, {} }, {}, 0
  for side, sites in ipairs(sides) do
    for _, candidates in pairs(sites) do
      for _, candidate in ipairs(candidates) do
        count = count + 1
        ids[candidate] = ids[candidate.partner] or count
        local known =
          naming:learn(Naming.copy(candidate.frames[1], candidate.shown, candidate.rank, ids[candidate]))
        for _, frame in ipairs(candidate.frames) do
          functions[side][frame] = known
        end
      end
    end
  end
  naming:settle()
  return renamed(before, functions[1]), renamed(after, functions[2])
end
