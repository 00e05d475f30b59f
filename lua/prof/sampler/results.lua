-- What a sampler has recorded: its statistics and its profiles.

local measures = require "prof.profile.measures"
local options = require "prof.util.options"
local profile = require "prof.profile"
local runtime_stats = require "prof.profile.runtime_stats"
local session_measures = require "prof.sampler.measures"
local life = require "prof.sampler.life"
local stats = require "prof.sampler.stats"
local system = require "prof.system"

local results = {}

local check_open, survived = life.check_open, life.survived

---@param self prof.Sampler
---@param counts table
---@param now integer? when the counts were taken
---@return table counts
local function with_times(self, counts, now)
  counts.elapsed, counts.lua_time =
    self.elapsed + (self.started and (now or system.now()) - self.started or 0), self.lua_time
  return counts
end

---@param result prof.Stats
---@param measure prof.SessionMeasure?
local function set_rate(result, measure)
  local rate, hz = measure and measure.rate, nil
  if measure and rate then
    hz = measure.is_frequency and rate or measure.description.unit == "nanoseconds" and 1e9 / rate or nil
  end
  result.period = measure and not measure.is_frequency and rate or nil
  result.hz = hz and (math.abs(hz % 1 - 0.5) > 0.49 and math.floor(hz + 0.5) or hz)
end

---@param self prof.Sampler
---@param counts table
---@param rejected table
---@return prof.Stats
local function describe(self, counts, rejected)
  local result = stats.derive(counts, rejected)
  result.backend, result.paused, result.runtime_mode = self.backend, self.paused, self.delivery.runtime_mode
  result.probed_files = self.contexts.probes.mapped
  set_rate(result, session_measures.list(self.native, {})[1])
  return result
end

---An empty profile, and for each of the session's measures the one of the profile that it goes to.
---@param self prof.Sampler
---@param contents prof.SessionMeasure[][]
---@return prof.Profile, table<string, prof.Profile>
local function prepare(self, contents)
  local result, into = nil, {}
  for _, parts in ipairs(contents) do
    local description = parts[1].description
    description.name = result and parts[1].probe and parts[1].name
    description.period = not self.has_mixed_rates and description.period or nil
    local measure = profile.new(description)
    measure = result and measures.append(result, measure) or measure:_blank(self.delivery:take_store())
    result = result or measure
    for _, part in ipairs(parts) do
      into[part.name] = measure
    end
  end
  return result, --[[@as prof.Profile]]
    into
end

---Gives each of several measures the counts of its own samples. What was filtered or lost may have been of any.
---@param result prof.Profile
---@param contents prof.SessionMeasure[][]
---@param shared prof.Stats
---@param counted_by_event integer[]
local function share_out(result, contents, shared, counted_by_event)
  for i, measure in ipairs(measures.of(result)) do
    local own, counted = stats.since(shared), measure:stats()
    own.samples, own.status, own.weight = counted.samples, counted.status, measure:total()
    own.runtime = shared.runtime and (counted.runtime or runtime_stats.new())
    own.status.complete = own.status.complete or 0
    own.taken, own.coverage = own.samples + own.filtered + own.lost, i == 1 and own.coverage or nil
    own.counted = contents[i][1].rate and counted_by_event[i] > 0 and counted_by_event[i] or nil
    set_rate(own, contents[i][1])
    measure:set_stats(own)
  end
end

---@param self prof.Sampler
---@return prof.Stats
function results.stats(self)
  check_open(self, "stats")
  return describe(self, with_times(self, self.delivery:counts()), self.delivery.rejected)
end

---@param self prof.Sampler
---@param method string
---@param given { probe: string? }?
---@return prof.Profile
function results.profile(self, method, given)
  check_open(self, method)
  local probe = options.check("sampler:" .. method, given, { probe = "string" }).probe
  local contents = session_measures.contents(method, self.contexts.measures(), probe)
  local result, into = prepare(self, contents)
  local now = system.now() -- naming the frames takes a while
  local counts =
    with_times(self, survived(self, pcall(self.delivery.collect, self.delivery, into, method == "cut")), now)
  local rejected, at_cut = self.delivery.rejected, self.at_cut
  local shared = describe(self, stats.since(counts, at_cut.counts), stats.since(rejected, at_cut.rejected))
  -- A sample of the tracer's, which the perf back end employs too, can stand for several periods.
  if self.backend ~= "bpf" and result.period and result.period * result:stats().samples ~= result:total() then
    result.period = nil
  end
  if contents[2] and self.native.keep then
    share_out(result, contents, shared, stats.since(counts, at_cut.counts).counted)
  else
    if shared.runtime and self.native.keep and not probe then -- the totals may be ahead of the counts
      shared.runtime = runtime_stats.of(result) or runtime_stats.new()
    end
    result:set_stats(shared)
  end
  result.start_time, result.duration = self.start_time, result:stats().elapsed
  result.began, result.ended = self.began, self.began and (self.stopped or now)
  result.exit_status = self.given.command and (self.exit_status or self.child:wait())
  if method == "cut" then
    self.has_mixed_rates = nil
    self.began = self.running and now or nil
    self.at_cut, self.start_time =
      { counts = counts, rejected = stats.since(rejected) }, self.start_time and system.now "realtime"
  end
  return result
end

return results
