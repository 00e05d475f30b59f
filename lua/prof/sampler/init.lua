-- prof.sampler: a sampling session, and all of its methods.

require "prof.util.host"

local Contexts = require "prof.sampler.context"
local Delivery = require "prof.sampler.delivery"
local Scopes = require "prof.sampler.scopes"
local core = require "prof.core"
local events = require "prof.sampler.events"
local launch = require "prof.sampler.launch"
local measures = require "prof.sampler.measures"
local open = require "prof.sampler.open"
local options = require "prof.util.options"
local settings = require "prof.sampler.settings"
local life = require "prof.sampler.life"
local results = require "prof.sampler.results"
local stream = require "prof.sampler.stream"
local open_symbolizer = require("prof.symbolizer").open
local system = require "prof.system"

local sampler = {}

---A session. After a fork it belongs to the parent: in the child its methods raise, and closing it does nothing to
---the parent's.
---@class prof.Sampler: prof.SamplerState
---@field backend "bpf"|"perf"|"ptrace"
---@field pids integer[] the processes that were named or launched
---Functions that were found only after a target had loaded their file, so that their first calls were missed; or,
---@field late_probes { name: string, path: string, problem: string? }[] with a `problem`, all of them
---@field exit_status integer? of a launched command, once it has exited
local Sampler = {}

local check_open, live, survived, switch = life.check_open, life.live, life.survived, life.switch

---@param self prof.Sampler
---@param where any
local function set_filter(self, where)
  local kernel, rest
  if where then
    local captured = self.native.captured
    -- The samples of suspended coroutines do not pass through the kernel.
    local in_kernel = self.backend == "bpf" and not self.native.coroutines
    kernel, rest = require("prof.filter").plan(where, in_kernel, function(name, kind)
      local captures = captured and captured.captures or require("prof.capture").new "prof.sampler"
      return captures:tested(name, kind)
    end)
  end
  survived(self, pcall(self.delivery.set_test, self.delivery, rest, self.given.queue or settings.QUEUE))
  self.session:filter(kernel)
end

---@param self prof.Sampler
---@param kind string
---@return true? ok, string? message, integer? errno
local function set_up(self, kind)
  local given, message, errno = self.given, nil, nil
  local probes = {} ---@type table[]?
  local captured = self.native.captured ---@type prof.SessionValues?
  if captured and captured.probes[1] then
    probes, message, errno = require("prof.sampler.probes").resolve(captured.probes, given)
  end
  if probes then
    self.symbolizer, message, errno = open_symbolizer(given)
  end
  -- Launched first, so that it holds none of the session's descriptors while it waits.
  if self.symbolizer and (given.command or given.during) then
    self.child, message, errno = core.spawn(given.command or given.during)
  end
  if not message then
    self.session, message, errno = open.session(self.native, given, self.symbolizer)
  end
  if not (self.session and probes) then
    return nil, message, errno
  end
  self.backend = self.native.backend
  self.contexts = Contexts.new {
    probes = probes,
    measures = function()
      return measures.list(self.native, probes)
    end,
    task_labels = given.task_labels,
    events = self.native.events,
    is_bpf = self.backend == "bpf",
    has_states = self.native.blocked,
    has_coroutines = self.native.coroutines,
    has_wakers = self.native.wakers,
    captures = captured and captured.captures,
    kernel_stacks = self.native.kernel_stacks,
  }
  self.scopes = Scopes.new(self.contexts.scopes, self.session)
  self.delivery = Delivery.new {
    session = self.session,
    symbolizer = self.symbolizer,
    contexts = self.contexts,
    keep = self.native.keep,
    timeline = given.timeline,
    queue = self.native.queue,
    runtime_mode = settings.runtime_names[self.native.runtime],
  }
  set_filter(self, given.where)
  local ok = true ---@type true?
  if captured then
    ok, message, errno = require("prof.sampler.values").install(captured, self.session)
  end
  if ok and probes[1] then
    ok, message, errno = require("prof.sampler.probes").place(self.session, probes, 1)
  end
  if not ok then
    return nil, message, errno
  end
  if given.command then
    self.pids[1] = self.child:pid()
    return self.session:add(
      "command",
      self.child:pid(),
      self.child:path(),
      table.concat(given.command, " ", 2)
    )
  end
  return self:add { [kind] = given[kind], children = given.children }
end

local meta = { __name = "prof.sampler", __index = Sampler }

---Opens a session, with a launched command held until `start`.
---@param given prof.SamplerOptions
---@param where string? the function to name in complaints, for one that wraps this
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
  self.at_cut, self.late_probes, live[self] = {}, {}, true
  local called, ok, why, code = pcall(set_up, self, kind)
  if called and ok then
    local _ = given.quiet or open.tell(native)
    return self
  end
  -- A better back end may not have minded what this one has refused.
  if called and self.session and native.passed_over and code == system.errno.EPERM then
    why = ("%s\nNo other back end is to be had, since %s"):format(why, native.passed_over)
  end
  self:close()
  return nil, called and why or error(ok, 0), code
end

---A target to add, named as when a sampler is opened.
---@class prof.AddedTarget
---@field pid integer|integer[]?
---@field tid integer|integer[]?
---@field cgroup string?
---@field all boolean?
---@field self boolean?
---@field children boolean?

---Widens the session by one more target.
---@param target prof.AddedTarget
---@return true? ok, string? message, integer? errno
function Sampler:add(target)
  check_open(self, "add")
  local kind = settings.target("sampler:add", options.check("sampler:add", target, settings.targets))
  local ok, message, errno = open.target(self.session, kind, target[kind])
  local pids = target.self and system.identity().pid or target.pid --[[@as any]]
  for _, pid in ipairs(not ok and {} or type(pids) == "table" and pids or { pids }) do
    self.pids[#self.pids + 1] = pid
  end
  if ok and pids and target.children then
    return open.descendants(self.session, pids)
  end
  return ok, message, errno
end

---Starts sampling, and the first time lets a launched command run.
---@return true? ok, string? message, integer? errno
function Sampler:start()
  check_open(self, "start")
  if self.running then
    options.misuse "sampler:start: the sampler is already running"
  end
  system.signal() -- from now on Ctrl-C ends the recording, and not the command line that runs it
  local is_first = not self.start_time
  if is_first and self.given.delay then
    local ok, message, errno = launch.delay(self.session, self.child, self.given.delay)
    if not ok then
      return nil, message, errno
    end
  end
  self.start_time = self.start_time or system.now "realtime"
  local ok, message, errno = switch(self, true, false)
  if ok and is_first and self.child and not self.given.delay then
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
  local ok, message, errno = switch(self, false, false)
  if ok and self.has_overrun then -- what has come since would take the filter many times as long as it took to come
    self:wait { duration = 0 }
  end
  return ok, message, errno
end

---Stops sampling, ends a launched command, and returns its exit status: 0 if it ended only because it was asked to,
---and nil if it still runs three seconds later.
---@return integer?
function Sampler:finish()
  self:stop()
  self.exit_status = self.exit_status or self.child and self.start_time and launch.finish(self.child, 3)
  return self.exit_status
end

local changeable = options.merged(settings.changeable, { paused = "boolean" })

---Changes a session, running or not. `false` removes a filter or a policy.
---@param changes { hz: number?, period: integer?, where: any, policy: any, paused: boolean? }
---@return true? ok, string? message, integer? errno
function Sampler:set(changes)
  check_open(self, "set")
  changes = options.check("sampler:set", changes, changeable)
  local native = self.native
  if changes.hz or changes.period then
    if not native.events[1] then
      options.misuse "sampler:set: this sampler has no event, and so no rate"
    end
    for at, new in ipairs(events.at_rates("sampler:set", native.events, changes)) do
      if new.rate ~= native.events[at].rate or new.is_frequency ~= native.events[at].is_frequency then
        local ok, message, errno = self.session:rate(at, new.rate, new.is_frequency)
        if not ok then
          return nil, message, errno
        end
        self.has_mixed_rates, native.events[at] = self.has_mixed_rates or self.start_time ~= nil, new
      end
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

---Gives the samples of the calling coroutine, and of those that it resumes, [more labels](scripting.md#labels) until
---the result is closed. Scopes may be closed in any order, and from anywhere.
---A name that the session itself gives, such as `status`, becomes `user.status`; one of a sample's other fields,
---such as `weight`, is only in its `labels`.
---@param labels prof.Labels
---@return { close: fun() } scope
function Sampler:label(labels)
  check_open(self, "label")
  local scope, scopes = { labels = {} }, self.scopes
  for name, value in pairs(options.argument("sampler:label", "labels", labels, "table")) do
    options.argument("sampler:label", "name", name, "string")
    scope.labels[name] = options.argument("sampler:label", name, value, "string|number|boolean")
  end
  local function close()
    scopes:leave(scope)
  end
  scopes:sweep(self.delivery)
  local key = scopes:enter(scope)
  local function describe()
    return ("prof.scope (%s)"):format(key)
  end
  return setmetatable({ close = close }, { __close = close, __tostring = describe, __name = "prof.scope" })
end

---Becomes readable when `poll` has something to say: there are samples, or the targets are gone. After a loop that was
---left early, `poll` first.
---@return integer
function Sampler:fd()
  check_open(self, "fd")
  return self.session:fd()
end

---Makes all that has happened so far ready for `poll`. A wait that is still going on gives its part up to now.
function Sampler:flush()
  check_open(self, "flush")
  self.session:flush()
end

---The samples that are waiting, or the first to come within `timeout` seconds.
---@param timeout number? 0 by default
---@return prof.Sample[] samples, boolean is_over no more will come
function Sampler:poll(timeout)
  return stream.poll(self, timeout)
end

---Yields each sample as it comes, until the duration has passed or the targets are gone. A script that is behind
---then, or at a signal, has a quarter of a second more; the rest counts as `unqueued` if it is in the totals, or lost.
---@param given { duration: number? }?
---@return fun(): prof.Sample?
function Sampler:samples(given)
  return stream.samples(self, given)
end

---Waits as `samples` does, running the policy and the filter, but yields nothing.
---@param given { duration: number? }?
---@return boolean is_over false if only the duration has passed
function Sampler:wait(given)
  return stream.wait(self, given)
end

---Counts since the session began. A profile's `stats` has those of its own span.
---@return prof.Stats
function Sampler:stats()
  return results.stats(self)
end

---Everything kept so far, or since the last cut. Each event is a measure, and each probe beside them a further
---one under its own name; [probes alone](formats.md#measures) add up. With `probe`, that one alone.
---@param given { probe: string? }?
---@return prof.Profile
function Sampler:profile(given)
  return results.profile(self, "profile", given)
end

---Like `profile`, and then starts afresh: no sample is in two cuts or in none, and memory is released. With
---`probe`, the other measures are dropped.
---@param given { probe: string? }?
---@return prof.Profile
function Sampler:cut(given)
  return results.profile(self, "cut", given)
end

---Releases everything. Samples and profiles stay valid.
function Sampler:close()
  local was_open = live[self] or self.session
  live[self] = nil
  if was_open then
    launch.close(self, self.start_time, "scopes", "session", "delivery", "symbolizer", "child")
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
