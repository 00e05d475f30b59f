-- Compares two profiles, and tells real change from the noise of sampling.

local files = require "prof.util.files"
local first_field = require "prof.profile.first_field"
local listed = require "prof.profile.listed"
local measures = require "prof.profile.measures"
local names = require "prof.names"
local options = require "prof.util.options"
local paired = require "prof.profile.pairing"
local profiles = require "prof.profile"

local ERRNO = require("prof.system").errno

-- Of a heap. Garbage comes and goes by more than most leaks grow, and the table of strings has room for that too.
local PASSING = { ["[garbage]"] = true, ["[table of strings]"] = true }

---The chance that two runs of the same program show any significant change at all.
local FALSE_ALARM = 0.01

---How one weight changed.
---@class prof.Change
---@field before number weight
---@field after number
---@field points number the change, in percent of the total
---@field significant boolean? nil if sample counts are not known
---@field confidence number? from 0 to 1, that it is more than noise; it is significant above 0.99

---How one function changed.
---@class prof.DiffRow
---@field name string
---@field module string
---@field self prof.Change
---@field total prof.Change

---One of the two profiles of a comparison.
---@class prof.DiffSide
---@field profile prof.Profile
---@field total number
---@field squares number? the sum of the squares of its samples' weights, if they are counted

---The weight of some samples, and the sum of their weights' squares.
---@alias prof.DiffPart { weight: number, squares: number }

---A comparison of two profiles.
---@class prof.Diff
---@field before prof.DiffSide
---@field after prof.DiffSide
---@field absolute boolean
---Both are times or bytes, of whole runs of a command or of equally long recordings, so the weights themselves
---@field is_comparable boolean can be compared
---@field package was_chosen boolean the caller has said whether it is `absolute`
---@field counted boolean whether both have sample counts
---@field is_exact boolean both are heaps, in which nothing is sampled
---@field rows prof.DiffRow[] the largest change of self first
local Diff = {}
local meta = { __index = Diff, __name = "prof.diff" }

---@param profile prof.Profile
---@return table<prof.Frame, string> name_of, table<string, true> all
local function names_in(profile)
  local name_of, all = {}, {}
  for _, frame in ipairs(profile._store:frames_of(profile._rows.stack)) do
    name_of[frame] = names.of_function(frame)
    all[name_of[frame]] = true
  end
  return name_of, all
end

---A folded line cannot hold every character, so a function that has been through one goes by another name.
---@param profile prof.Profile
---@param name_of table<prof.Frame, string> its frames
---@param other table<string, true> the functions of the other profile
---@return prof.Profile
local function respelled(profile, name_of, other)
  local spellings = {}
  for frame, name in pairs(name_of) do
    if not other[name] and other[names.folded(name)] then
      spellings[frame] = names.parse(names.folded(names.marked(frame)))
    end
  end
  if not next(spellings) then
    return profile
  end
  return measures.copy(profile, {
    untimed = true,
    frame = function(frame)
      return spellings[frame] or frame
    end,
  })
end

---The two profiles, with the same names for the same things whatever formats they came in.
---@param before prof.Profile
---@param after prof.Profile
---@return prof.Profile before, prof.Profile after
local function aligned(before, after)
  before, after = paired(table.unpack(first_field.settle { before, after }))
  local old_frames, old_names = names_in(before)
  local new_frames, new_names = names_in(after)
  return respelled(before, old_frames, new_names), respelled(after, new_frames, old_names)
end

---@param profile prof.Profile
---@return prof.DiffSide
local function side_of(profile)
  local squares = 0.0
  for _, weight, _, count in profile:tables():rows() do
    squares = weight == 0 and squares or squares + weight ^ 2 / count
  end
  return { profile = profile, total = profile:total(), squares = squares < math.huge and squares or nil }
end

---The variance of a change: what it would be if nothing had changed, or what the samples themselves show if that
---is more, as it is when a few heavy ones make the difference.
---@param diff prof.Diff
---@param before prof.DiffPart
---@param after prof.DiffPart
---@return number
local function variance_of(diff, before, after)
  local old, new = diff.before, diff.after
  if diff.absolute then -- Poisson counts
    local mean = before.weight / 2 + after.weight / 2
    local expected = mean * (old.squares / old.total + new.squares / new.total)
    return math.max(expected, before.squares + after.squares) / old.total ^ 2
  end
  local pooled, observed, precision = 0, 0, 0 -- two proportions
  for side, part in pairs { [old] = before, [new] = after } do
    local share, samples = part.weight / side.total, side.total ^ 2 / side.squares
    pooled, precision = pooled + share * samples, precision + samples
    observed = observed
      + ((1 - share) ^ 2 * part.squares + share ^ 2 * (side.squares - part.squares)) / side.total ^ 2
  end
  pooled = pooled / precision
  return math.max(
    pooled * (1 - pooled) * (old.squares / old.total ^ 2 + new.squares / new.total ^ 2),
    observed
  )
end

---How one part of the profile changed.
---@param before prof.DiffPart
---@param after prof.DiffPart
---@param tests integer how many such questions are asked at once, since each could raise a false alarm
---@return prof.Change
function Diff:change(before, after, tests)
  local old, new = self.before, self.after
  local step = after.weight / (self.absolute and old.total or new.total) - before.weight / old.total
  local change = { before = before.weight, after = after.weight, points = 100 * step }
  if self.counted then
    -- Half a sample is taken off, for counts are whole. Mills' ratio bounds the tail of the normal curve.
    local half_sample = (old.squares / old.total ^ 2 + new.squares / new.total ^ 2) / 2
    local z = (math.abs(step) - half_sample) / math.sqrt(variance_of(self, before, after))
    local chance = z > 1 and math.min(tests * math.sqrt(2 / math.pi) * math.exp(-z * z / 2) / z, 1) or 1
    change.significant, change.confidence = chance < FALSE_ALARM, 1 - chance
  end
  return change
end

---@param row prof.FunctionRow?
---@param field "self"|"total"
---@return prof.DiffPart
local function part_of(row, field)
  return { weight = row and row[field] or 0, squares = row and row[field .. "_squares"] or 0 }
end

---@param diff prof.Diff
---@return prof.DiffRow[]
local function compare_functions(diff)
  local old, new, either = {}, {}, {}
  for _, row in ipairs(diff.before.profile:functions()) do
    old[row.name], either[row.name] = row, row
  end
  for _, row in ipairs(diff.after.profile:functions()) do
    new[row.name], either[row.name] = row, row
  end
  local rows = names.sorted_keys(either)
  for i, name in ipairs(rows) do
    rows[i] = {
      name = name,
      module = either[name].module,
      self = diff:change(part_of(old[name], "self"), part_of(new[name], "self"), 2 * #rows),
      total = diff:change(part_of(old[name], "total"), part_of(new[name], "total"), 2 * #rows),
    }
  end
  local last = diff.is_exact and PASSING or {}
  table.sort(rows, function(a, b)
    if last[a.name] ~= last[b.name] then
      return last[b.name] == true
    end
    for _, field in ipairs { "self", "total" } do
      local first, second = math.abs(a[field].points), math.abs(b[field].points)
      if first ~= second then
        return first > second
      end
    end
    return a.name < b.name
  end)
  return rows
end

---The functions whose self or total grew by more than some points, and by more than noise where that is known.
---@param points number?
---@return prof.DiffRow[]
function Diff:regressions(points)
  points = options.argument("diff:regressions", "points", points, "number|nil") or 0
  local function grew(change)
    return change.points > points + 1e-9 and change.significant ~= false
  end
  local found = {}
  for _, row in ipairs(self.rows) do
    local is_garbage = self.is_exact and PASSING[row.name]
    found[#found + 1] = (grew(row.self) or grew(row.total)) and not is_garbage and row or nil
  end
  return found
end

---The same comparison, by weights or by shares.
---@private
---@param absolute boolean
---@return prof.Diff
function Diff:_as(absolute)
  if absolute == self.absolute then
    return self
  end
  local other = setmetatable(options.merged(self, { absolute = absolute }), meta)
  other.rows = compare_functions(other)
  return other
end

local FORMATS = { txt = "text", svg = "svg", json = "json", html = "html", htm = "html" }

---Writes a table (.txt, or "-"), a differential flame graph (.svg), a page with both graphs (.html) or JSON (.json).
---Unless `absolute` was given, all but JSON lead with the weights themselves if the profiles are comparable.
---@param path string
---@param how prof.WriteOptions?
---@return true? ok, string? message, integer? errno
function Diff:write(path, how)
  options.argument("diff:write", "path", path, "string")
  how = options.check(
    "diff:write",
    how,
    { format = { "text", "svg", "json", "html" }, title = "string", limit = "integer" }
  )
  local format = how.format or path == "-" and "text" or FORMATS[path:lower():match "%.(%w+)$"]
  if not format then
    return nil,
      ("cannot tell a format from the name %s; a diff is .txt, .svg, .html or .json"):format(path),
      ERRNO.EINVAL
  end
  local shown = self.is_comparable and not self.was_chosen and format ~= "json" and self:_as(true) or self
  if format == "html" then
    local is_alike = self.before.profile:blank():merge(self.after.profile:blank())
    return require "prof.view.diff_page"(path, shown, is_alike and shown:_as(not shown.absolute) or nil, how)
  end
  return files.write(path, require("prof.view.diff")[format](shown, how))
end

---@param before prof.Profile
---@param after prof.Profile
---@return boolean
local function are_comparable(before, after)
  local are_whole = before.exit_status ~= nil and after.exit_status ~= nil
  local are_as_long = before.duration
    and after.duration
    and math.abs(after.duration - before.duration) <= 0.05 * before.duration
  return before.unit == after.unit
      and (before.unit == "nanoseconds" or before.unit == "bytes")
      and (are_whole or are_as_long)
    or false
end

---Compares the first measures of two profiles, function by function.
---@param before prof.Profile
---@param after prof.Profile
---@param how? { absolute: boolean? } compare weights as they are, and not as shares: the default for heaps
---@return prof.Diff? diff, string? message, integer? errno
return function(before, after, how)
  options.argument("prof.diff", "before", before, profiles.expected)
  options.argument("prof.diff", "after", after, profiles.expected)
  how = options.check("prof.diff", how, { absolute = "boolean" })
  local is_exact = listed.is_heap(before) and listed.is_heap(after)
  -- Shares can be compared whatever a file that states no unit has counted.
  if how.absolute or (before:states_unit() and after:states_unit()) then
    local alike, why = before:blank():merge(after:blank())
    if not alike then
      return nil, "cannot compare: " .. why, ERRNO.EINVAL
    end
  end
  local is_comparable = are_comparable(before, after)
  before, after = aligned(before, after)
  if is_exact then
    before, after = require "prof.profile.heap_paths"(before, after)
  end
  local diff =
    setmetatable({ before = side_of(before), after = side_of(after), absolute = how.absolute or false }, meta)
  diff.is_exact, diff.absolute = is_exact, diff.absolute or is_exact and how.absolute == nil
  diff.is_comparable, diff.was_chosen = is_comparable, how.absolute ~= nil
  if diff.before.total <= 0 or diff.after.total <= 0 then
    return nil,
      ("cannot compare: the %s profile is empty"):format(diff.before.total <= 0 and "first" or "second"),
      ERRNO.EINVAL
  end
  diff.counted = diff.before.squares ~= nil and diff.after.squares ~= nil
  diff.rows = compare_functions(diff)
  return diff
end
