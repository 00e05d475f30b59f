-- A folder of pprof files named by the time they start, bounded by size and age, and read by time range.

local core = require "prof.core"
local files = require "prof.util.files"
local system = require "prof.system"

local archive = {}

local ERRNO = system.errno
local SECONDS = { s = 1, m = 60, h = 3600, d = 86400 }
local NAME = "^(%d%d%d%d)(%d%d)(%d%d)T(%d%d)(%d%d)(%d%d)(%.%d%d%d)Z%.pb%.gz$"

---@param start_time integer nanoseconds since 1970
---@return string
function archive.name(start_time)
  return ("%s.%03dZ.pb.gz"):format(
    os.date("!%Y%m%dT%H%M%S", start_time // 1000000000),
    start_time // 1000000 % 1000
  )
end

---The folder's profiles, the oldest first. Other files are never touched.
---@param folder string
---@return { path: string, time: number }[]? list, string? message, integer? errno
function archive.list(folder)
  local entries, message, errno = system.list(folder)
  local list = {}
  for _, name in ipairs(entries or {}) do
    local year, month, day, hour, minute, second, fraction = name:match(NAME)
    if year then
      local time = core.timegm(year, month, day, hour, minute, second) + tonumber(fraction)
      list[#list + 1] = { path = folder .. "/" .. name, time = time }
    end
  end
  return entries and list, message, errno
end

---A length of time such as 90s, 15m, 2h or 7d, in seconds.
---@param text string
---@return number?
function archive.seconds(text)
  local count, unit = text:match "^([%d.]+)([smhd])$"
  return tonumber(count) and tonumber(count) * SECONDS[unit]
end

---@param text string -15m, 14:30, 2026-03-01, 2026-03-01T14:30:05; local time, unless it ends in Z
---@return number? seconds
local function parse_time(text)
  local ago = archive.seconds(text:match "^%-(.*)" or "")
  if ago or text == "now" then
    return system.now "realtime" / 1e9 - (ago or 0)
  end
  local plain, is_utc = text:gsub("Z$", "")
  if not plain:find "^%d%d%d%d%-" then
    plain = os.date(is_utc > 0 and "!%Y-%m-%dT" or "%Y-%m-%dT") .. plain
  end
  local year, month, day, clock = plain:match "^(%d%d%d%d)%-(%d%d)%-(%d%d)[T ]?(.*)$"
  local hour, minute, second = ((clock == "" and "0:00" or clock or "") .. ":00"):match "^(%d%d?):(%d%d):(%d%d):?0?0?$"
  if
    not hour
    or month + 0 < 1
    or month + 0 > 12
    or day + 0 < 1
    or day + 0 > 31
    or hour + 0 > 24
    or minute + 0 > 59
  then
    return nil
  end
  return is_utc > 0 and core.timegm(year, month, day, hour, minute, second)
    or os.time { year = year, month = month, day = day, hour = hour, min = minute, sec = second }
end

---How much of a file's interval lies in a range, from 0 to 1. One that does not tell its length lies at its start.
---@param file { path: string, time: number }
---@param from number
---@param to number
---@return number
local function share_of(file, from, to)
  local profile = require("prof").load(file.path)
  local length = profile and (profile.duration or 0) / 1e9 or 0
  if length <= 0 or file.time >= from and file.time + length <= to then
    return file.time >= from and 1 or 0
  end
  return math.max(math.min(file.time + length, to) - math.max(file.time, from), 0) / length
end

---A share of each weight of an interval, which has no timeline to cut.
---@param profile prof.Profile
---@param share number
---@return prof.Profile
function archive.part(profile, share)
  local measures, exact, given = require "prof.profile.measures", {}, {}
  local part = measures.copy(profile, {
    untimed = true,
    entry = function(measure, stack, weight, labels, count)
      local before = given[measure] or 0
      exact[measure] = (exact[measure] or 0) + weight * share
      given[measure] = math.floor(exact[measure] + 0.5)
      return stack, given[measure] - before, labels, count
    end,
  })
  for _, measure in ipairs(measures.of(part)) do
    measure.period = nil
  end
  return part
end

---The files whose intervals overlap a range, and by what share of their length.
---@param folder string
---@param range string FROM..TO, where either may be left out; FROM alone; or nothing
---@return { path: string, share: number }[]? chosen, string? message, integer? errno
function archive.select(folder, range)
  local from_text, to_text = (range:find("..", 1, true) and range or range .. ".."):match "^(.-)%.%.(.*)$"
  local from = from_text == "" and -math.huge or parse_time(from_text)
  local to = to_text == "" and math.huge or parse_time(to_text)
  if not from or not to then
    local example = "times look like -15m, 14:30 or 2026-03-01T14:30Z"
    return nil, ("'%s' is not a time; %s"):format(from and to_text or from_text, example), ERRNO.EINVAL
  end
  local list, message, errno = archive.list(folder)
  if not list then
    return nil, message, errno
  end
  local chosen = {}
  for i, file in ipairs(list) do
    local next_time = list[i + 1] and list[i + 1].time or math.huge
    if file.time < to and next_time > from then
      local share = file.time >= from and next_time <= to and 1 or share_of(file, from, to)
      chosen[#chosen + 1] = share > 0 and { path = file.path, share = share } or nil
    end
  end
  if #list == 0 then
    return nil, folder .. " is a folder, and holds no profile that `prof agent` wrote", ERRNO.ENOENT
  elseif #chosen == 0 then
    local first, last =
      os.date("%F %T", math.floor(list[1].time)), os.date("%F %T", math.floor(list[#list].time))
    return nil,
      ("%s has nothing in that range; its profiles start from %s to %s"):format(folder, first, last),
      ERRNO.ENOENT
  end
  return chosen
end

---Removes the oldest profiles until the folder is within its bounds. The newest always stays.
---@param folder string
---@param max_bytes number
---@param max_seconds number
---@return integer bytes what is left
function archive.prune(folder, max_bytes, max_seconds)
  local list, oldest = archive.list(folder) or {}, system.now "realtime" / 1e9 - max_seconds
  local seen, kept = 0, 0
  for i = #list, 1, -1 do
    seen = seen + ((files.status(list[i].path) or {}).size or 0)
    if i < #list and (seen > max_bytes or list[i].time < oldest) then
      os.remove(list[i].path)
    else
      kept = seen
    end
  end
  return kept
end

return archive
