-- One name for each function of a language whose functions have none of their own. A frame has the name by which
-- its caller knew the function, and a fingerprint that tells which of those on its line it is.

---What is known of one function.
---@class prof.NamedFunction
---@field fingerprint integer
---@field name string the best so far, with no number
---@field rank integer
---@field number integer? among those of its line that have that name
---@field shown string? with its number; nil until the next `settle`
---@field wish integer the number that it has had in another profile, or 1
---@field site prof.Site

---The functions that start on one line.
---@class prof.Site
---@field [integer] prof.NamedFunction
---@field by_fingerprint table<integer, prof.NamedFunction>
---@field taken table<string, table<integer|"free", integer>>? for each name, the numbers that are in use

---@class prof.Naming
---@field count integer of functions
---@field pending prof.NamedFunction[] those that are new or renamed since the last `settle`
---@field private sites table<string, prof.Site>
local Naming = {}
Naming.__index = Naming

---The fingerprint of a function that is known only by its line, as in a file of version 1.
local ANY = 0
Naming.ANY = ANY

---@return prof.Naming
function Naming.new()
  return setmetatable({ sites = {}, pending = {}, count = 0 }, Naming)
end

---The same text for all functions that start on a frame's line.
---@param frame prof.Frame
---@return string
function Naming.site_key(frame)
  return ("%s:%s:"):format(frame.kind, frame.start_line) .. tostring(frame.file)
end

---@param name string
---@return string bare, integer number
function Naming.split(name)
  local bare, digits = name:match "^(.+)#([1-9]%d?%d?%d?%d?%d?)$"
  if digits and digits ~= "1" then
    return bare, tonumber(digits) --[[@as integer]]
  end
  return name, 1
end

---The order does not depend on how often a name was seen, or when, so that runs agree.
---@param name string
---@param rank integer
---@param other { name: string, rank: integer }
---@return boolean
function Naming.is_better(name, rank, other)
  if rank ~= other.rank then
    return rank > other.rank
  end
  return #name > #other.name or #name == #other.name and name < other.name
end

---A copy of a frame under another name.
---@param frame prof.Frame
---@param name string?
---@param rank integer?
---@param fingerprint integer?
---@return prof.Frame
function Naming.copy(frame, name, rank, fingerprint)
  local copy = {}
  for field, value in pairs(frame) do
    copy[field] = value
  end
  copy.name, copy.name_rank, copy.fingerprint = name, rank, fingerprint
  return copy
end

---The function that one known only by its line must be, or the other way round.
---@param site prof.Site
---@param fingerprint integer
---@param name string
---@return prof.NamedFunction?
local function same_by_line(site, fingerprint, name)
  local vague = site.by_fingerprint[ANY]
  if fingerprint ~= ANY then
    return vague and vague.fingerprint == ANY and (not site[2] or vague.name == name) and vague or nil
  end
  for _, known in ipairs(site) do
    if known.name == name or not site[2] then
      return known
    end
  end
end

---Takes note of a frame that has a fingerprint.
---@param frame prof.Frame
---@return prof.NamedFunction known, boolean is_renamed a function that was known has got a better name
function Naming:learn(frame)
  local key, fingerprint, rank = Naming.site_key(frame), frame.fingerprint or ANY, frame.name_rank or 0
  local name, wish = Naming.split(frame.name)
  local site = self.sites[key] or { by_fingerprint = {} }
  local known = site.by_fingerprint[fingerprint] or same_by_line(site, fingerprint, name)
  if not known then
    known = { fingerprint = fingerprint, name = name, rank = rank, wish = wish, site = site }
    site[#site + 1], self.sites[key], self.count = known, site, self.count + 1
    self.pending[#self.pending + 1] = known
  end
  site.by_fingerprint[fingerprint] = known
  known.fingerprint = known.fingerprint == ANY and fingerprint or known.fingerprint
  local is_better, is_same = Naming.is_better(name, rank, known), name == known.name
  known.wish = is_same and math.max(known.wish, wish) or is_better and wish or known.wish
  if is_better then
    self.pending[#self.pending + 1] = known.shown and known or nil
    known.name, known.rank, known.number, known.shown = name, rank, is_same and known.number or nil, nil
  end
  return known, is_better and not is_same
end

---@param known prof.NamedFunction
---@return integer
local function take_number(known)
  local site = known.site
  site.taken = site.taken or {}
  local taken = site.taken[known.name] or { free = 1 }
  site.taken[known.name] = taken
  while taken[taken.free] do
    taken.free = taken.free + 1
  end
  local number = taken[known.wish] and taken.free or known.wish
  taken[number] = number
  return number
end

---Numbers the functions of a line that have one name: `f`, `f#2`. A number once given stays.
---@return prof.NamedFunction[] changed
function Naming:settle()
  local changed = self.pending
  self.pending = {}
  table.sort(changed, function(a, b)
    return a.wish > b.wish or a.wish == b.wish and a.fingerprint < b.fingerprint
  end)
  for _, known in ipairs(changed) do
    known.number = known.number or take_number(known)
    known.shown = known.number == 1 and known.name or known.name .. "#" .. known.number
  end
  return changed
end

---The frame under its function's name: the same table if it has that already.
---@param frame prof.Frame
---@param known prof.NamedFunction
---@return prof.Frame
function Naming.apply(frame, known)
  local name = known.shown or known.name
  return frame.name == name and frame.name_rank == known.rank and frame
    or Naming.copy(frame, name, known.rank, known.fingerprint)
end

return Naming
