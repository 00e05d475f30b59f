-- How a script waits for a sampler, and takes its samples.

local options = require "prof.util.options"
local life = require "prof.sampler.life"
local system = require "prof.system"

local stream = {}

local check_open, live, survived = life.check_open, life.live, life.survived

-- How long a script may go on with samples from before its deadline, and how often that is looked at.
local GRACE, CHECK_EVERY = 25e7, 1e6
local FAST, UNCHECKED = 1e5, 15

---@param self prof.Sampler
local function tick(self)
  if self.policy and self.running and system.now() >= self.next_tick then
    self.next_tick = system.now() + math.floor((self.given.tick or 0.25) * 1e9)
    self.policy(self, self:stats())
  end
end

---@param self prof.Sampler
---@param wants_samples boolean
---@return prof.Sample[]? batch, boolean? is_behind
local function attend(self, wants_samples)
  tick(self)
  if live[self] and self.native.probes then
    require("prof.sampler.probes").catch_up(self.session, self.contexts.probes, self.given, self.late_probes)
  end
  if live[self] then
    return (wants_samples and self.delivery.take or self.delivery.idle)(self.delivery)
  end
end

---Makes a function that tells whether the time to catch up, after the deadline or a signal, has run out too.
---@param deadline number
---@return fun(): boolean
local function timer(deadline)
  local limit = deadline + GRACE
  return function()
    local now = system.now()
    limit = system.signal() and math.min(limit, now + GRACE) or limit
    return now > limit
  end
end

---Runs the policy and the filter until there are samples (if they are wanted), the deadline has come, or no
---more can: the session has stopped, its targets are gone or prof was asked to end.
---@param self prof.Sampler
---@param deadline number
---@param wants_samples boolean
---@param is_overdue (fun(): boolean)? without it, what the filter has no time for is left for later
---@return prof.Sample[]? batch, boolean? is_over
local function run(self, deadline, wants_samples, is_overdue)
  local began = system.now "thread"
  self.has_overrun = false
  while live[self] do
    local is_gone, during = self.session:poll(), self.given.during and self.child
    local _ = during and self.running and during:wait() and self:stop() -- or a backlog might never end
    local is_over = is_gone or not self.running or system.signal() ~= nil
    local batch, is_behind = survived(self, pcall(attend, self, wants_samples))
    local now, used = system.now(), system.now "thread"
    self.lua_time, began = self.lua_time + used - began, used
    if batch and #batch > 0 then
      return batch
    elseif is_behind and not is_overdue and now >= deadline then
      return nil, false
    elseif is_behind and is_overdue and live[self] and is_overdue() then
      self.delivery:skip()
      is_behind, self.has_overrun = false, not wants_samples
    end
    if not is_behind and (is_over or now >= deadline or not live[self]) then
      self.exit_status = self.exit_status or is_gone and self.given.command and self.child:wait(true) or nil
      return nil, is_over
    elseif not is_behind then
      -- The cap is for a signal that lands just before the wait, and for the end of a command that is no target.
      local until_then =
        math.min(deadline, now + (during and 1e7 or 25e7), self.policy and self.next_tick or math.huge)
      system.wait(self.running and (until_then - now) / 1e9 or 0, self.session:fd())
    end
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

---@param self prof.Sampler
---@param timeout number?
---@return prof.Sample[] samples, boolean is_over
function stream.poll(self, timeout)
  check_stream(self, "poll")
  local samples, is_over = run(self, deadline_of("sampler:poll", { duration = timeout or 0 }), true)
  local limit = system.now() + GRACE
  for _ = 1, samples and 256 or 0 do
    local more = live[self]
        and system.now() < limit
        and survived(self, pcall(self.delivery.take, self.delivery))
      or {}
    if #more == 0 then
      break
    end
    table.move(more, 1, #more, #samples + 1, samples)
  end
  return samples or {}, is_over or false
end

---@param self prof.Sampler
---@param given { duration: number? }?
---@return fun(): prof.Sample?
function stream.samples(self, given)
  check_stream(self, "samples")
  local deadline, batch, at = deadline_of("sampler:samples", given), {}, 0
  local is_flushed, is_overdue, next_check, now = false, timer(deadline), 0, system.now
  local unchecked, last_look = 0, 0
  -- Reading the clock costs a quarter of a sample, so a script that is fast is let off for a few.
  local function is_due()
    local time = now()
    unchecked, last_look = time - last_look < FAST and UNCHECKED or 0, time
    return time > next_check and live[self]
  end
  local function give_back()
    if batch[at + 1] and live[self] then
      self.delivery:put_back(table.move(batch, at + 1, #batch, 1, {}))
    end
    batch = {}
  end
  local function next_sample()
    unchecked = unchecked - 1
    if unchecked < 0 and is_due() then
      -- A script that is merely late for the next sample has missed nothing.
      if batch[at + 1] and batch[at + 1].time > deadline then
        return nil
      elseif is_overdue() then
        give_back()
        return self.delivery:skip()
      end
      survived(self, pcall(tick, self))
      next_check = now() + CHECK_EVERY
    end
    at = at + 1
    local sample = batch[at]
    if sample then
      return sample
    end
    batch, at = run(self, deadline, true, is_overdue) or {}, 1
    if not batch[1] and not is_flushed and live[self] then
      is_flushed = true -- for the last samples, and the threads that are still blocked
      self.session:flush()
      batch = run(self, 0, true, is_overdue) or {}
    end
    -- Samples come late, so the end is decided by their own time.
    if batch[1] and batch[1].time <= deadline then
      return batch[1]
    end
    at = 0
  end
  -- A loop that is left early gives back the rest of its batch.
  ---@diagnostic disable-next-line: redundant-return-value
  return next_sample, nil, nil, setmetatable({}, { __close = give_back })
end

---@param self prof.Sampler
---@param given { duration: number? }?
---@return boolean is_over
function stream.wait(self, given)
  check_open(self, "wait")
  local deadline = deadline_of("sampler:wait", given)
  return select(2, run(self, deadline, false, timer(deadline))) or false
end

return stream
