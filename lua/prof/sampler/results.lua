-- What a sampler has recorded: its statistics and its profiles.

local options = require "prof.util.options"
local profile = require "prof.profile"
local settings = require "prof.sampler.settings"
local life = require "prof.sampler.life"
local stats = require "prof.sampler.stats"
local system = require "prof.system"

local results = {}

local check_open, survived = life.check_open, life.survived

---@param self prof.Sampler
---@param counts table
---@return table counts
local function with_times(self, counts)
  counts.elapsed, counts.lua_time =
    self.elapsed + (self.started and system.now() - self.started or 0), self.lua_time
  return counts
end

---@param self prof.Sampler
---@param counts table
---@param rejected table
---@return prof.Stats
local function describe(self, counts, rejected)
  local result, native = stats.derive(counts, rejected), self.native
  result.backend, result.paused = self.backend, self.paused
  result.probed_files = self.contexts.probes.mapped
  if native.event then
    result.period = not native.is_frequency and native.rate or nil
    result.hz = native.is_frequency and native.rate
      or native.event.unit == "nanoseconds" and 1e9 / native.rate
      or nil
    result.hz = result.hz
      and (math.abs(result.hz % 1 - 0.5) > 0.49 and math.floor(result.hz + 0.5) or result.hz)
  end
  return result
end

---@param self prof.Sampler
---@return prof.Stats
function results.stats(self)
  check_open(self, "stats")
  return describe(self, with_times(self, self.session:counts()), self.delivery.rejected)
end

---@param self prof.Sampler
---@param method string
---@param given { probe: string? }?
---@return prof.Profile
function results.profile(self, method, given)
  check_open(self, method)
  local native, probes = self.native, self.contexts.probes
  local name = options.check("sampler:" .. method, given, { probe = "string" }).probe
  local is_wanted, result = settings.contents(method, native, probes, name)
  result.period = not self.has_mixed_rates and result.period or nil
  result = profile.new(result)
  local now = system.now() -- naming the frames takes a while
  local counts = with_times(
    self,
    survived(self, pcall(self.delivery.collect, self.delivery, result, is_wanted, method == "cut"))
  )
  local rejected, at_cut = self.delivery.rejected, self.at_cut
  result:set_stats(describe(self, stats.since(counts, at_cut.counts), stats.since(rejected, at_cut.rejected)))
  result.start_time, result.duration = self.start_time, result:stats().elapsed
  result.began, result.ended = self.began, self.began and (self.stopped or now)
  result.exit_status = self.exit_status or self.child and self.child:wait()
  if method == "cut" then
    self.has_mixed_rates = nil
    self.began = self.running and now or nil
    self.at_cut, self.start_time =
      { counts = counts, rejected = stats.since(rejected) }, self.start_time and system.now "realtime"
  end
  return result
end

return results
