-- A flight recorder: keeps the last seconds as a ring of cuts, and hands them over when a condition holds.

local options = require "prof.util.options"
local system = require "prof.system"

-- So it keeps up to a tenth more than it was asked to.
local SLICES = 10

---A policy. It takes the session's samples with `cut`, so ask it for them and not the session.
---@class prof.FlightRecorder
---@field count integer how often it has fired
---@field package given table
---@field package slices { profile: prof.Profile, ended: integer }[]
---@field package last_cut integer?
---@field package quiet_until number
local Recorder = {}

local meta = { __name = "prof.flight_recorder", __index = Recorder }

---@param self prof.FlightRecorder
---@param session prof.Sampler
local function cut(self, session)
  local slices, now = self.slices, system.now()
  slices[#slices + 1], self.last_cut = { profile = session:cut(), ended = now }, now
  while slices[1].ended <= now - self.given.seconds * 1e9 do
    table.remove(slices, 1)
  end
end

---A timed call lies whole in the cut in which it returned, and a wait is as long as the time between two cuts.
---@param profile prof.Profile
---@param seconds number
---@return prof.Profile
local function last_of(profile, seconds)
  local first, last = profile:time_range()
  local part = profile:between(math.max((last - first) / 1e9 - seconds, 0))
  local stats, kept = profile:stats(), part:stats()
  stats.taken = stats.taken and stats.taken - (stats.samples - kept.samples)
  stats.weight = stats.weight and math.min(stats.weight, part:total())
  stats.samples, stats.status, stats.elapsed =
    kept.samples, kept.status, math.min(stats.elapsed, part.duration)
  stats.runtime = kept.runtime
  part:set_stats(stats)
  return part
end

---The last seconds, up to now. With a timeline, waits and timed calls count for their overlap with those.
---@param session prof.Sampler
---@return prof.Profile
function Recorder:profile(session)
  cut(self, session)
  local merged = self.slices[#self.slices].profile:blank()
  merged.start_time, merged.duration = nil, nil
  merged:set_stats(nil)
  for _, slice in ipairs(self.slices) do
    assert(merged:merge(slice.profile))
  end
  return merged:has_durations() and last_of(merged, self.given.seconds) or merged
end

---@param self prof.FlightRecorder
---@param session prof.Sampler
---@param stats prof.Stats
function meta.__call(self, session, stats)
  local given, now = self.given, system.now()
  self.last_cut = self.last_cut or now - stats.elapsed
  if given.when and given.when(session, stats) and now >= self.quiet_until then
    -- Until the ring has turned, another would repeat this one.
    self.count, self.quiet_until = self.count + 1, now + given.seconds * 1e9
    local profile = self:profile(session)
    if type(given.output) ~= "string" then
      return given.output(profile, self.count)
    end
    local ok, message = profile:write((given.output:gsub("%%d", self.count)))
    if not ok then
      local saved = require("prof.format").rescue(profile)
      error(message .. (saved and "\nThe profile is saved in " .. saved or ""), 0)
    end
  elseif now - self.last_cut >= given.seconds * 1e9 / SLICES then
    cut(self, session)
  end
end

local schema = { seconds = options.range(0.001, 1e6), when = "callable", output = "string|callable" }

---Keeps the last `seconds` (10), and up to a tenth and a tick more. When the condition holds, at most once in that
---time, they go to `output`: a path, in which `%d` counts from 1, or a `function(profile, count)`.
---@param given { seconds: number?, when: prof.Condition?, output: string|function|nil }
---@return prof.FlightRecorder
return function(given)
  given = options.check("prof.policy.flight", given, schema)
  if given.when then
    options.argument("prof.policy.flight", "output", given.output, schema.output)
  end
  if type(given.output) == "string" then
    local ok, message = require("prof.format").check((given.output:gsub("%%d", "1")))
    if not ok then
      options.misuse("prof.policy.flight: %s", message)
    end
  end
  given = { seconds = given.seconds or 10, when = given.when, output = given.output }
  return setmetatable({ given = given, slices = {}, count = 0, quiet_until = 0 }, meta)
end
