-- What a reader must know before trusting a profile: its size, and how much is lost, cut short or unnamed.

local names = require "prof.names"
local printable = require "prof.printable"
local runtime_stats = require "prof.profile.runtime_stats"
local units = require "prof.units"

---What a reader must know before trusting a profile.
---@class prof.Summary
---@field total number
---@field samples integer 0 if it is not known
---@field lost integer samples
---@field incomplete number weight
---@field has_status boolean? whether it tells whole stacks from others
---@field unnamed number the weight of stacks whose leaf has no name
---@field runtime string? how many of the samples in a VM are named, and why the rest are not
---@field has_missing_frames boolean? whether some are not
---@field line string all that in printable words
---@field title string its busiest threads

---@param profile prof.Profile
---@param sums prof.Summary
---@param detached integer
---@return string
local function line_of(profile, sums, detached)
  local reason = sums.total == 0 and require "prof.view.emptiness"(profile)
  local parts = {
    sums.total == 0 and "The profile is empty" .. (reason and ": " .. reason or "")
      or units.described(sums.total, profile),
  }
  if sums.samples > 0 and profile.unit ~= "samples" and profile.event ~= "samples" then
    parts[#parts + 1] = units.grouped(sums.samples) .. (sums.samples == 1 and " sample" or " samples")
  end
  if sums.lost > 0 then
    parts[#parts + 1] = units.grouped(sums.lost) .. " lost"
  end
  if detached > 0 then
    parts[#parts + 1] = (detached == 1 and "1 process" or units.grouped(detached) .. " processes")
      .. " missing"
  end
  for _, fault in ipairs { "incomplete", "unnamed" } do
    parts[#parts + 1] = sums[fault] > 0 and units.percent(sums[fault], sums.total) .. " " .. fault or nil
  end
  parts[#parts + 1] = sums.runtime
  return printable(table.concat(parts, ", "))
end

---@param weights table<string, number> by thread
---@return string
local function title_of(weights)
  local comms = names.ranked(weights)
  local more = #comms > 3 and (" and %d more"):format(#comms - 3) or ""
  return #comms == 0 and "Profile" or table.concat(comms, ", ", 1, math.min(#comms, 3)) .. more
end

---@param profile prof.Profile
---@return prof.Summary
return function(profile)
  local stats = profile._stats or { runtime = runtime_stats.of(profile) }
  local sums = { total = 0, samples = 0, incomplete = 0, unnamed = 0, lost = stats.lost or 0 }
  local frames, stacks, by_labels, threads, counted =
    profile._store:settled().frames, profile._store.stacks, {}, {}, true
  for stack, weight, labels, count in profile:tables():rows() do
    sums.total, sums.samples = sums.total + weight, sums.samples + count
    counted = counted and (count > 0 or weight == 0)
    by_labels[labels] = (by_labels[labels] or 0) + weight
    if stack ~= 0 and frames[stacks:top(stack)].unknown then
      sums.unnamed = sums.unnamed + weight
    end
  end
  for _, labels in ipairs(profile._store.labels) do
    local weight, thread = by_labels[labels], names.thread(labels)
    sums.has_status = sums.has_status or weight and labels.status ~= nil
    if weight and labels.status and labels.status ~= "complete" then
      sums.incomplete = sums.incomplete + weight
    end
    if weight and thread then
      threads[thread] = (threads[thread] or 0) + weight
    end
  end
  sums.samples = counted and sums.samples or 0
  local runtime = counted and stats.runtime or runtime_stats.of(profile, counted and "count" or "weight")
  local words = runtime_stats.describe(runtime, not counted and sums.total or nil)
  sums.runtime, sums.has_missing_frames =
    words and printable(words), runtime and next(runtime.missing_by) ~= nil
  sums.line, sums.title = line_of(profile, sums, stats.detached or 0), title_of(threads)
  return sums
end
