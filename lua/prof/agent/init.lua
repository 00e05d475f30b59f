-- Continuous profiling: samples without end, cuts a profile each interval, and hands it to a sink.

local files = require "prof.util.files"
local labels = require "prof.agent.labels"
local new_health = require "prof.agent.health"
local options = require "prof.util.options"
local prof = require "prof"
local read_settings = require("prof.agent.settings").read
local system = require "prof.system"
local units = require "prof.units"

local ERRNO = system.errno
local SIGHUP = 1

---While a request is under way, the sampler's policies and filters get a turn this often, in seconds.
local TURN = 0.1

---The same complaint is not repeated for this long, in seconds.
local QUIET_FOR = 300

local LEAST_COVERAGE = 0.8

---@class prof.AgentSink
---@field put fun(self, profile: prof.Profile, labels_of: table)
---@field work fun(self, seconds: number): number returns the seconds until there is more to do
---@field flush fun(self)
---@field rescue fun(self): integer empties its memory before it is closed; returns how many intervals the disk refused
---@field health fun(self): prof.SinkHealth
---@field reconfigure fun(self, settings: prof.AgentSettings)
---@field close fun(self)

---@class prof.Agent
---@field config string?
---@field given table
---@field settings prof.AgentSettings
---@field say fun(message: string)
---@field complain fun(message: string, gist: string?) says, but not again and again
---@field session prof.Sampler
---@field sink prof.AgentSink
---@field health prof.Health
---@field refused integer intervals that a disk never took
---@field health_is_due boolean? it is written once an interval has had its first chance to leave
local Agent = {}
Agent.__index = Agent

function Agent:__close()
  self.sink:close()
end

---@return number
local function now()
  return system.now() / 1e9
end

---@param say fun(message: string)
---@return fun(message: string, gist: string?)
local function without_repeats(say)
  local said, since = {}, now()
  return function(message, gist)
    if now() - since > QUIET_FOR then
      said, since = {}, now()
    end
    gist = gist or message
    if not said[gist] then
      said[gist] = true
      say(message)
    end
  end
end

---@return string? failure
function Agent:write_health()
  self.health_is_due = false
  if self.settings.metrics then
    local ok, message = files.write(self.settings.metrics, self.health:render(self.sink:health()))
    if not ok then
      self.complain(tostring(message))
    end
    return message
  end
end

function Agent:cut()
  if self.health_is_due then -- the sink has been busy for a whole interval
    self:write_health()
  end
  local profile = self.session:cut()
  for _, warning in ipairs(require "prof.view.stop_warnings"(profile:stats())) do
    self.complain(warning, (warning:gsub("[%d,.]", "")))
  end
  local coverage = self.health:count(profile)
  if coverage and coverage < LEAST_COVERAGE then
    local text = "the samples stand for only %s of the target's time or events, since the %s back end misses tasks "
      .. "that are shorter than a period%s: give the agent BPF, or raise the rate"
    local kernel = profile:stats().sees_kernel and "" or " and, without privileges, time in the kernel"
    self.complain(text:format(units.percent(coverage, 1), self.session.backend, kernel), "coverage")
  end
  self.sink:put(profile, labels.for_interval(self.settings, self.complain))
  self.health_is_due = true
end

---@param settings prof.AgentSettings
---@param say fun(message: string)
---@return prof.AgentSink? sink, string? message, integer? errno
local function open_sink(settings, say)
  if settings.metrics then
    local writable, message, errno = files.writable(settings.metrics)
    if not writable then
      return nil, message, errno
    end
  end
  return require(settings.push and "prof.agent.push" or "prof.agent.keep")(settings, say)
end

---@param value any
---@return any
local function comparable(value)
  local parts = {}
  for key, item in pairs(type(value) == "table" and value or {}) do
    parts[#parts + 1] = ("%s=%q"):format(key, tostring(comparable(item)))
  end
  table.sort(parts)
  return type(value) == "table" and table.concat(parts) or value
end

---Raises if the new settings will not do, and then keeps the old ones.
function Agent:reload()
  local old, new = self.settings, read_settings(self.config, self.given)
  for _, name in ipairs {
    "command",
    "pid",
    "tid",
    "cgroup",
    "all",
    "children",
    "event",
    "backend",
    "runtime",
    "scopes",
    "max_labels",
  } do
    if comparable(old.sampler[name]) ~= comparable(new.sampler[name]) then
      error(("a change of '%s' needs a restart"):format(name), 0)
    end
  end
  local sink = self.sink
  if (new.push and new.spool) ~= (old.push and old.spool) or new.folder ~= old.folder then
    local opened, message = open_sink(new, self.complain)
    sink = opened or error(message, 0)
  end
  local wanted = new.sampler
  local changes =
    { hz = wanted.hz, period = wanted.period, where = wanted.where or false, policy = wanted.policy or false }
  changes.paused = false -- the old policy may have left it so
  local ran, ok, why = pcall(self.session.set, self.session, changes)
  local changed = ran and ok
  if changed then
    self:cut() -- all that was sampled under the old settings goes out under them
    if sink ~= self.sink or new.push ~= old.push then
      self.sink:flush()
    end
  end
  if sink ~= self.sink then
    self.refused = self.refused + (changed and self.sink:rescue() or 0);
    (changed and self.sink or sink):close()
  end
  if not changed then
    error(ran and why or ok, 0)
  end
  self.settings, self.sink = new, sink
  sink:reconfigure(new)
end

---Returns when the target is gone, the time is up, or a signal says so.
---@param finish number
function Agent:loop(finish)
  local last_cut, is_over = now(), false
  while now() < finish do
    local next_cut = last_cut + self.settings.interval
    if system.signal() == SIGHUP then
      if system.signal(true) ~= SIGHUP then
        return
      end
      local ok, problem = pcall(self.reload, self)
      self.health.failed_reloads = self.health.failed_reloads + (ok and 0 or 1)
      self.say(ok and "reloaded the configuration" or "keeping the old configuration: " .. tostring(problem))
      last_cut = ok and now() or last_cut
    elseif is_over then
      return
    elseif now() >= next_cut then
      self:cut()
      last_cut = now() - next_cut < self.settings.interval / 2 and next_cut or now()
      collectgarbage() -- all of the interval is garbage now, and the heap should not grow to twice that
    end
    local due = math.min(last_cut + self.settings.interval, finish)
    local idle = self.sink:work(math.min(due - now(), TURN))
    if idle > 0 and self.health_is_due then
      self:write_health()
    end
    is_over = self.session:wait { duration = math.max(math.min(idle, due - now()), 0) }
  end
end

---How to run an agent.
---@class prof.AgentOptions
---@field config string? a Lua file that returns settings
---@field duration number? the seconds after which it ends
---@field say fun(message: string)? takes its messages, which otherwise go to standard error

---Runs an agent until its target is gone, its time is up or a signal ends it. Returns a launched command's status,
---or else 0; but 1 in place of 0 if the disk never took an interval or the last metrics.
---@param given table? the [settings](agent.md#settings), which override those of `config`
---@param how prof.AgentOptions?
---@return integer? status, string? message, integer? errno
return function(given, how)
  given = options.check("prof.agent", given, require("prof.agent.settings").schema)
  how = options.check("prof.agent", how, { config = "string", duration = "number", say = "callable" })
  local say = how.say or require("prof.cli").say
  local readable, settings = pcall(read_settings, how.config, given)
  if not readable then
    return nil, tostring(settings), ERRNO.EINVAL
  end
  local self = setmetatable({ config = how.config, given = given, settings = settings, say = say }, Agent)
  self.complain, self.health, self.refused = without_repeats(say), new_health(), 0
  local sink, message, errno = open_sink(settings, self.complain)
  if not sink then
    return nil, message, errno
  end
  self.sink = sink
  local _ <close> = self
  local session <close>, why, code = prof.sampler(settings.sampler)
  local started = false
  if session then
    started, why, code = session:start()
  end
  if not started then
    return nil, why, code
  end
  self.session = session
  local sending = settings.push and "sending to " .. settings.url or "keeping profiles in " .. settings.folder
  say(("sampling with %s, and %s every %g s"):format(session.backend, sending, settings.interval))

  local survived, problem = pcall(self.loop, self, now() + (how.duration or math.huge))
  local status = session:finish()
  self:cut()
  self.sink:flush()
  local refused = self.refused + self.sink:rescue()
  local failure = self:write_health() and "the file of metrics is out of date"
  failure = refused > 0 and ("intervals that the disk did not take: %d"):format(refused) or failure
  if not survived then
    error(problem, 0)
  elseif failure then
    say(failure)
  end
  return status ~= 0 and status or failure and 1 or 0
end
