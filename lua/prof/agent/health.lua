-- The agent's own health, in the text format of Prometheus.

local measures = require "prof.profile.measures"
local names = require "prof.names"
local system = require "prof.system"
local units = require "prof.units"

---@class prof.SinkHealth
---@field outcomes table<string, integer> intervals, by how they ended
---@field waiting integer
---@field bytes integer

---@class prof.Health
---@field samples integer
---@field lost table<string, integer>
---@field complete_share number of the last interval that had samples
---@field coverage number the share of the event's count that samples stand for, as last judged
---@field unjudged { weight: number, counted: number } since then
---@field kernel_time integer nanoseconds
---@field failed_reloads integer
local Health = {}
Health.__index = Health

local KEPT = { sent = true, saved = true, empty = true }

---Over fewer periods than this, chance alone could make the coverage look poor.
local PERIODS_TO_JUDGE = 30

---@private
---@param profile prof.Profile
---@return number? coverage
function Health:judge_coverage(profile)
  local stats, sums = profile:stats(), self.unjudged
  if not stats.counted or stats.filtered > 0 or stats.lost > 0 then
    return nil
  end
  sums.weight, sums.counted = sums.weight + profile:total(), sums.counted + stats.counted
  if sums.counted >= PERIODS_TO_JUDGE * (profile.period or stats.period or 1) then
    self.coverage, self.unjudged = math.min(sums.weight / sums.counted, 1), { weight = 0, counted = 0 }
    return self.coverage
  end
end

---@param profile prof.Profile one interval
---@return number? coverage if there is enough to judge that anew
function Health:count(profile)
  local stats, samples, complete = profile:stats(), 0, 0
  for _, measure in ipairs(measures.of(profile)) do -- which each repeat the session's losses and cost
    local own = measure:stats()
    samples, complete = samples + own.samples, complete + (own.status.complete or 0)
  end
  self.samples = self.samples + samples
  self.kernel_time = self.kernel_time + (stats.kernel_time or 0)
  for cause, count in pairs(stats.lost_by) do
    self.lost[cause] = (self.lost[cause] or 0) + count
  end
  if samples > 0 then
    self.complete_share = complete / samples
  end
  return self:judge_coverage(profile)
end

---@param counts table<string, integer>
---@return integer
local function sum(counts)
  local total = 0
  for _, count in pairs(counts) do
    total = total + count
  end
  return total
end

---@param sink prof.SinkHealth
---@return string
function Health:render(sink)
  local dropped, lines = {}, {}
  for outcome, count in pairs(sink.outcomes) do
    dropped[outcome] = not KEPT[outcome] and count or nil
  end
  local resident_pages = tonumber((system.read "/proc/self/statm" or ""):match " (%d+)") or 0
  for _, metric in ipairs {
    { "samples_total", "Samples taken.", self.samples },
    { "lost_samples_total", "Samples lost.", sum(self.lost) },
    { "lost_samples_by_cause_total", "Samples lost, by cause.", self.lost },
    { "complete_ratio", "The share of whole stacks in the last interval.", self.complete_share },
    { "coverage_ratio", "The share of the time or events that recent samples stand for.", self.coverage },
    { "intervals_total", "Intervals finished.", sum(sink.outcomes) + sink.waiting },
    { "delivered_intervals_total", "Intervals sent, saved or empty.", sum(sink.outcomes) - sum(dropped) },
    { "dropped_intervals_total", "Intervals given up, wholly or in part.", sum(dropped) },
    { "dropped_intervals_by_cause_total", "Intervals given up, by cause.", dropped },
    { "spooled_intervals", "Intervals that wait to be sent.", sink.waiting },
    { "stored_bytes", "The size of the spool or of the folder of profiles.", sink.bytes },
    { "failed_reloads_total", "Configurations refused.", self.failed_reloads },
    { "cpu_seconds_total", "CPU time of the agent's process.", system.now "process" / 1e9 },
    { "kernel_seconds_total", "CPU time of sampling in the kernel.", self.kernel_time / 1e9 },
    { "resident_bytes", "Resident memory.", resident_pages * system.identity().page_size },
    { "open_descriptors", "Open file descriptors.", #(system.list "/proc/self/fd" or {}) },
    { "updated_timestamp_seconds", "When this was written.", os.time() },
  } do
    local name, value = "prof_agent_" .. metric[1], metric[3]
    lines[#lines + 1] = ("# HELP %s %s\n# TYPE %s %s\n"):format(
      name,
      metric[2],
      name,
      name:find "_total$" and "counter" or "gauge"
    )
    if type(value) == "table" then
      for _, cause in ipairs(names.sorted_keys(value)) do
        lines[#lines + 1] = ('%s{cause="%s"} %d\n'):format(name, cause, value[cause])
      end
    else
      lines[#lines + 1] = ("%s %s\n"):format(name, units.exact(value --[[@as number]]))
    end
  end
  return table.concat(lines)
end

---@return prof.Health
return function()
  local health = { samples = 0, lost = {}, complete_share = 1, kernel_time = 0, failed_reloads = 0 }
  health.coverage, health.unjudged = 1, { weight = 0, counted = 0 }
  return setmetatable(health, Health)
end
