-- prof.sampler: a sampling session, from its options to its profile.

local Contexts = require "prof.sampler.context"
local Harvest = require "prof.sampler.harvest"
local core = require "prof.core"
local launch = require "prof.sampler.launch"
local open = require "prof.sampler.open"
local options = require "prof.options"
local profile = require "prof.profile"
local settings = require "prof.sampler.settings"
local stats = require "prof.sampler.stats"
local symbolizer = require "prof.symbolizer"
local system = require "prof.system"

local sampler = {}

---@class prof.Sampler
---@field backend "bpf"|"perf"
---@field pids integer[] the processes that were named or launched
---@field exit_status integer? of a launched command, once it has exited
---@field package given table
---@field package native table
---@field package session any nil once closed
---@field package namer any
---@field package child any
---@field package harvest prof.Harvest
---@field package contexts prof.Contexts
---@field package running boolean
---@field package paused boolean
---@field package policy (fun(session: prof.Sampler, stats: prof.Stats))?
---@field package next_tick integer
---@field package started integer? on the monotonic clock
---@field package start_time integer? on the calendar
---@field package elapsed integer of earlier runs
---@field package lua_time integer
---@field package at_cut { counts: table?, rejected: table? }
---@field package tags table<string, integer>
---@field package tag integer
local Sampler = {}

---The sessions that are open, for sampler.rescue.
---@type table<prof.Sampler, true>
local live = setmetatable({}, { __mode = "k" })

---@param self prof.Sampler
---@param method string
local function check_open(self, method)
  if not live[self] then
    options.misuse("sampler:%s: the sampler is closed", method)
  end
end

---@param self prof.Sampler
---@param running boolean
---@param paused boolean
---@return true? ok, string? message, integer? errno
local function switch(self, running, paused)
  local now, active = system.now(), running and not paused
  local was_active = self.running and not self.paused
  self.running, self.paused = running, paused
  if active == was_active then
    return true
  end
  self.elapsed, self.started = self.elapsed + (was_active and now - self.started or 0), active and now or nil
  return self.session:enable(active)
end

---Stops sampling if the script's code that was called from here raises, so that what was recorded is whole.
---@param self prof.Sampler
---@param ok boolean
---@param ... any
---@return any ...
local function survived(self, ok, ...)
  if ok then
    return ...
  elseif live[self] then
    switch(self, false, false)
  end
  error((...), 0)
end

---@param self prof.Sampler
---@param where any
local function set_filter(self, where)
  local kernel, rest
  if where then
    kernel, rest = require("prof.filter").plan(where, self.backend == "bpf")
  end
  survived(self, pcall(self.harvest.set_test, self.harvest, rest, self.given.queue or settings.QUEUE))
  self.session:filter(kernel)
end

---@param self prof.Sampler
---@param kind string
---@return true? ok, string? message, integer? errno
local function set_up(self, kind)
  local given, message, errno = self.given, nil, nil
  local probes = {} ---@type table[]?
  if given.probes then
    probes, message, errno = require("prof.probes").resolve(given.probes, given)
  end
  if probes then
    self.namer, message, errno = symbolizer.namer(given)
  end
  -- Launched first, so that it holds none of the session's descriptors while it waits.
  if self.namer and given.command then
    self.child, message, errno = core.spawn(given.command)
  end
  if not message then
    self.session, message, errno = open.session(self.native, given, self.namer)
  end
  if not (self.session and probes) then
    return nil, message, errno
  end
  self.backend = self.native.bpf and "bpf" or "perf"
  local is_tracepoint = self.native.event and self.native.event.type == 2 and self.native.bpf
  self.contexts =
    Contexts.new { probes = probes, task_labels = given.task_labels, is_tracepoint = is_tracepoint }
  self.harvest = Harvest.new {
    session = self.session,
    namer = self.namer,
    contexts = self.contexts,
    keep = given.keep ~= false,
    timeline = given.timeline,
    queue = self.native.queue,
  }
  set_filter(self, given.where)
  for _, probe in ipairs(probes) do
    local ok, why, code = self.session:probe(probe.path, probe.offset, probe.returns, probe.stack ~= false)
    if not ok then
      return nil, why, code
    end
  end
  if self.child then
    self.pids[1] = self.child:pid()
    return self.session:add("command", self.child:pid())
  end
  return self:add { [kind] = given[kind] }
end

local meta = { __name = "prof.sampler", __index = Sampler }

---Opens a session, with a launched command held until `start`.
---@param given table see docs/sampling.md
---@param where string? the function to name in complaints
---@return prof.Sampler? sampler, string? message, integer? errno
function sampler.new(given, where)
  where = where or "prof.sampler"
  given = options.check(where, given, settings.schema)
  local kind = settings.target(where, given)
  local native, message, errno = settings.native(where, given)
  if not native then
    return nil, message, errno
  end
  local self = setmetatable({ given = given, native = native, policy = given.policy or nil, pids = {} }, meta)
  self.running, self.paused, self.elapsed, self.lua_time, self.next_tick = false, false, 0, 0, 0
  self.at_cut, self.tags, self.tag, live[self] = {}, {}, 0, true
  local called, ok, why, code = pcall(set_up, self, kind)
  if called and ok then
    return self
  end
  self:close()
  return nil, called and why or error(ok, 0), code
end

---Widens the session.
---@param target { pid: integer|integer[]?, tid: integer|integer[]?, cgroup: string?, all: boolean?, self: boolean? }
---@return true? ok, string? message, integer? errno
function Sampler:add(target)
  check_open(self, "add")
  local kind = settings.target("sampler:add", options.check("sampler:add", target, settings.targets))
  local ok, message, errno = open.target(self.session, kind, target[kind])
  local pids = target.self and system.identity().pid or target.pid --[[@as any]]
  for _, pid in ipairs(not ok and {} or type(pids) == "table" and pids or { pids }) do
    self.pids[#self.pids + 1] = pid
  end
  return ok, message, errno
end

---@return true? ok, string? message, integer? errno
function Sampler:start()
  check_open(self, "start")
  if self.running then
    options.misuse "sampler:start: the sampler is already running"
  end
  system.signal() -- from now on Ctrl-C ends the recording, and not the command line that runs it
  local is_first = not self.start_time
  self.start_time = self.start_time or system.now "realtime"
  local ok, message, errno = switch(self, true, false)
  if ok and is_first and self.child then
    ok, message, errno = self.child:release()
  end
  if not ok then
    switch(self, false, false)
  end
  return ok, message, errno
end

---Stops sampling and drains what is left. The targets go on, and `start` may be called again.
---@return true? ok, string? message, integer? errno
function Sampler:stop()
  check_open(self, "stop")
  self.exit_status = self.exit_status or self.child and self.child:wait()
  return switch(self, false, false)
end

---Stops sampling, ends a launched command, and returns its exit status.
---@return integer?
function Sampler:finish()
  self:stop()
  self.exit_status = self.exit_status or self.child and self.start_time and launch.finish(self.child, 3)
  return self.exit_status
end

---@type table<string, prof.Expected>
local changeable = { paused = "boolean" }
for name, expected in pairs(settings.changeable) do
  changeable[name] = expected
end

---Changes a session, running or not. `false` removes a filter or a policy.
---@param changes { hz: number?, period: integer?, where: any, policy: any, paused: boolean? }
---@return true? ok, string? message, integer? errno
function Sampler:set(changes)
  check_open(self, "set")
  changes = options.check("sampler:set", changes, changeable)
  local native = self.native
  if changes.hz or changes.period then
    if not native.event then
      options.misuse "sampler:set: this sampler has no event, and so no rate"
    end
    local rate, is_frequency = settings.rate("sampler:set", native.event, changes)
    if rate ~= native.rate or is_frequency ~= native.is_frequency then
      local ok, message, errno = self.session:rate(rate, is_frequency)
      if not ok then
        return nil, message, errno
      end
      native.rate, native.is_frequency = rate, is_frequency
    end
  end
  if changes.where ~= nil then
    set_filter(self, changes.where)
  end
  if changes.policy ~= nil then
    self.policy = changes.policy or nil
  end
  if changes.paused ~= nil then
    return switch(self, self.running, changes.paused and self.running)
  end
  return true
end

---Gives the calling thread's samples more labels, until the result is closed.
---@param labels prof.Labels
---@return table span
function Sampler:label(labels)
  check_open(self, "label")
  local outer, all = self.tag, {}
  for _, part in ipairs {
    self.contexts.tags[outer] or {},
    options.argument("sampler:label", "labels", labels, "table"),
  } do
    for name, value in pairs(part) do
      options.argument("sampler:label", "name", name, "string")
      all[name] = options.argument("sampler:label", name, value, "string|number|boolean")
    end
  end
  local key = Contexts.key(all)
  if not self.tags[key] then
    table.insert(self.contexts.tags, all)
    self.tags[key] = #self.contexts.tags
  end
  local function mark(tag)
    self.tag = tag
    return live[self] and self.session:mark(tag)
  end
  local function close()
    mark(outer)
  end
  mark(self.tags[key])
  return setmetatable({ close = close }, { __close = close, __name = "prof.span" })
end

---Becomes readable when `poll` has something to say: there are samples, or the targets are gone.
---@return integer
function Sampler:fd()
  check_open(self, "fd")
  return self.session:fd()
end

---@param self prof.Sampler
---@param wants_samples boolean
---@return prof.Sample[]? batch
local function attend(self, wants_samples)
  if self.policy and self.running and system.now() >= self.next_tick then
    self.next_tick = system.now() + math.floor((self.given.tick or 0.25) * 1e9)
    self.policy(self, self:stats())
  end
  if live[self] then
    return wants_samples and self.harvest:take() or self.harvest:idle()
  end
end

---Runs the policy and the filter until there are samples (if they are wanted), the deadline has come, or no
---more can: the session has stopped, its targets are gone or prof was asked to end.
---@param self prof.Sampler
---@param deadline number
---@param wants_samples boolean
---@return prof.Sample[]? batch, boolean? is_over
local function run(self, deadline, wants_samples)
  local began = system.now "thread"
  while live[self] do
    local is_gone = self.session:poll()
    local is_over = is_gone or not self.running or system.signal() ~= nil
    local batch = survived(self, pcall(attend, self, wants_samples))
    local now, used = system.now(), system.now "thread"
    self.lua_time, began = self.lua_time + used - began, used
    if batch and #batch > 0 then
      return batch
    elseif is_over or now >= deadline or not live[self] then
      self.exit_status = self.exit_status or is_gone and self.child and self.child:wait(true) or nil
      return nil, is_over
    end
    -- The cap is for a signal that lands just before the wait.
    local until_then = math.min(deadline, now + 25e7, self.policy and self.next_tick or math.huge)
    system.wait(self.running and (until_then - now) / 1e9 or 0, self.session:fd())
  end
  return nil, true
end

---@param where string
---@param given table?
---@return number
local function deadline_of(where, given)
  local duration = options.check(where, given, { duration = options.range(0.0, 1e9) }).duration
  return duration and system.now() + duration * 1e9 or math.huge
end

---@param self prof.Sampler
---@param method string
local function check_stream(self, method)
  check_open(self, method)
  if self.native.queue == 0 then
    options.misuse("sampler:%s: the sampler was opened with stream = false", method)
  end
end

---The samples that are waiting, or the first to come within `timeout` seconds.
---@param timeout number? 0 by default
---@return prof.Sample[] samples, boolean is_over no more will come
function Sampler:poll(timeout)
  check_stream(self, "poll")
  local samples, is_over = run(self, deadline_of("sampler:poll", { duration = timeout or 0 }), true)
  for _ = 1, samples and 256 or 0 do
    local more = live[self] and survived(self, pcall(self.harvest.take, self.harvest)) or {}
    if #more == 0 then
      break
    end
    table.move(more, 1, #more, #samples + 1, samples)
  end
  return samples or {}, is_over or false
end

---Yields each sample as it comes, until the duration has passed or the targets are gone.
---@param given { duration: number? }?
---@return fun(): prof.Sample?
function Sampler:samples(given)
  check_stream(self, "samples")
  local deadline, batch, at = deadline_of("sampler:samples", given), {}, 0
  local is_flushed = false
  local function next_sample()
    at = at + 1
    local sample = batch[at]
    if sample then
      return sample
    end
    batch, at = run(self, deadline, true) or {}, 1
    if not batch[1] and not is_flushed and live[self] then
      is_flushed = true -- for the last samples, and the threads that are still blocked
      self.session:flush()
      batch = run(self, 0, true) or {}
    end
    -- Samples come late, so the end is decided by their own time.
    if batch[1] and batch[1].time <= deadline then
      return batch[1]
    end
    at = 0
  end
  -- A loop that is left early gives back the rest of its batch.
  local function give_back()
    if batch[at + 1] and live[self] then
      self.harvest:put_back(table.move(batch, at + 1, #batch, 1, {}))
    end
    batch = {}
  end
  ---@diagnostic disable-next-line: redundant-return-value
  return next_sample, nil, nil, setmetatable({}, { __close = give_back })
end

---Waits as `samples` does, running the policy and the filter, but yields nothing.
---@param given { duration: number? }?
---@return boolean is_over false if only the duration has passed
function Sampler:wait(given)
  check_open(self, "wait")
  return select(2, run(self, deadline_of("sampler:wait", given), false)) or false
end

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

---Counts since the session began.
---@return prof.Stats
function Sampler:stats()
  check_open(self, "stats")
  return describe(self, with_times(self, self.session:counts()), self.harvest.rejected)
end

---@param self prof.Sampler
---@param method string
---@param given { probe: string? }?
---@return prof.Profile
local function collect(self, method, given)
  check_open(self, method)
  local native, probes = self.native, self.contexts.probes
  local name = options.check("sampler:" .. method, given, { probe = "string" }).probe
  local is_wanted, result = settings.contents(method, native, probes, name)
  result = profile.new(result)
  local counts = with_times(
    self,
    survived(self, pcall(self.harvest.collect, self.harvest, result, is_wanted, method == "cut"))
  )
  local rejected, at_cut = self.harvest.rejected, self.at_cut
  result:set_stats(describe(self, stats.since(counts, at_cut.counts), stats.since(rejected, at_cut.rejected)))
  result.start_time, result.duration = self.start_time, result:stats().elapsed
  result.exit_status = self.exit_status or self.child and self.child:wait()
  if method == "cut" then
    self.at_cut, self.start_time =
      { counts = counts, rejected = stats.since(rejected) }, self.start_time and system.now "realtime"
  end
  return result
end

---Everything kept so far, or since the last cut. Where probes run beside an event, a probe is asked for by name.
---@param given { probe: string? }?
---@return prof.Profile
function Sampler:profile(given)
  return collect(self, "profile", given)
end

---Like `profile`, and then starts afresh: no sample is in two cuts or in none, and memory is released.
---@param given { probe: string? }?
---@return prof.Profile
function Sampler:cut(given)
  return collect(self, "cut", given)
end

function Sampler:close()
  local was_open = live[self] or self.session
  live[self] = nil
  if not was_open then
    return
  end
  for _, part in ipairs { "session", "harvest", "namer", "child" } do
    local _ = self[part] and self[part]:close()
    self[part] = nil
  end
end

meta.__close, meta.__gc = Sampler.close, Sampler.close

---@param self prof.Sampler
function meta.__tostring(self)
  return ("prof.sampler (%s)"):format(
    not live[self] and "closed" or self.backend .. (self.running and ", running" or ", stopped")
  )
end

---The profiles of the sessions that are still open, stopped. The launcher saves them when a script fails.
---@return prof.Profile[]
function sampler.rescue()
  local profiles = {}
  for session in pairs(live) do
    local ok, kept = pcall(function()
      return session:stop() and session:profile()
    end)
    profiles[#profiles + 1] = ok and kept and kept:size() > 0 and kept or nil
  end
  return profiles
end

return sampler
