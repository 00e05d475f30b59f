-- Policies: functions of a session and its statistics, which it calls on each tick. Each of these remembers
-- what it did, so a session needs one of its own.

local conditions = require "prof.policy.conditions"
local options = require "prof.util.options"
local system = require "prof.system"

---Is called on each tick, and usually calls `session:set`. The bundled ones remember what they did, so make one for
---each session.
---@alias prof.Policy fun(session: prof.Sampler, stats: prof.Stats)

local policy = {
  cpu_above = conditions.cpu_above,
  counter_above = conditions.counter_above,
  flight = require "prof.policy.flight",
}

local seconds = options.range(0.001, 1e9)
local rate = options.range(1.0, 1e5)

---@param session prof.Sampler
---@param changes table
local function change(session, changes)
  local ok, message = session:set(changes)
  if not ok then
    error(message, 0)
  end
end

-- A change of rate reopens the events, so small errors are left alone; and one burst of cost, as when a large
-- file is first named, must not silence the profile.
local TOLERANCE, MOST_DOWN, MOST_UP = 0.1, 1 / 4, 2
local SHORTEST = 50000000 -- nanoseconds over which to judge the cost

---Moves the rate so that `stats.cost` is at most this share of one CPU, to within about a tenth. It stays between
---1 Hz and the rate that the script chose, unless told otherwise.
---@param share number
---@param given { min_hz: number?, max_hz: number? }?
---@return prof.Policy
function policy.budget(share, given)
  options.argument("prof.policy.budget", "share", share, options.range(1e-6, 1.0))
  given = options.check("prof.policy.budget", given, { min_hz = rate, max_hz = rate })
  local before, chosen, own
  return function(session, stats)
    -- Events a sample, or samples a second, as one measure that rises with the cost.
    local current = stats.hz or stats.period and 1 / stats.period
    if not current then
      options.misuse "prof.policy.budget: this sampler has no event, and so no rate to move"
    end
    chosen = current ~= own and current or chosen
    own, before = current, before or stats
    if stats.elapsed - before.elapsed < SHORTEST then
      return
    end
    local factor = share * (stats.elapsed - before.elapsed) / math.max(stats.cost - before.cost, 1)
    before = stats
    if math.abs(factor - 1) <= TOLERANCE then
      return
    end
    local wanted = current * math.max(MOST_DOWN, math.min(MOST_UP, factor))
    if stats.hz then
      wanted = math.max(math.floor(wanted + 0.5) + (factor > 1 and 1 or 0), given.min_hz or 1)
      change(session, { hz = math.min(wanted, given.max_hz or chosen) })
    else
      change(session, { period = math.floor(math.min(1 / math.min(wanted, chosen), 2 ^ 40) + 0.5) })
    end
    local after = session:stats()
    own = after.hz or (1 / after.period)
  end
end

---Samples for `on` seconds, pauses for `off` seconds, and so on.
---@param on number
---@param off number
---@return prof.Policy
function policy.duty(on, off)
  options.argument("prof.policy.duty", "on", on, seconds)
  options.argument("prof.policy.duty", "off", off, seconds)
  local began
  return function(session, stats)
    began = began or system.now() - stats.elapsed
    change(session, { paused = (system.now() - began) / 1e9 % (on + off) >= on })
  end
end

---Samples only while a condition holds, and for `hold` seconds (1) after. With `hz` it samples all the time,
---and at that rate while the condition holds.
---@param condition prof.Condition
---@param given { hold: number?, hz: number? }?
---@return prof.Policy
function policy.trigger(condition, given)
  options.argument("prof.policy.trigger", "condition", condition, "callable")
  given = options.check("prof.policy.trigger", given, { hold = options.range(0.0, 1e9), hz = rate })
  local until_then, resting, was_on = -math.huge, {}, false
  return function(session, stats)
    local now = system.now()
    if condition(session, stats) then
      until_then = now + (given.hold or 1) * 1e9
    end
    local is_on = now <= until_then
    if not given.hz then
      change(session, { paused = not is_on })
    elseif is_on and not was_on then
      resting = stats.hz and { hz = stats.hz } or { period = stats.period }
      change(session, { hz = given.hz })
    elseif was_on and not is_on then
      change(session, resting)
    end
    was_on = is_on
  end
end

---Runs several policies in turn.
---@param parts prof.Policy[]
---@return prof.Policy
function policy.all(parts)
  for i = 1, math.max(#options.argument("prof.policy.all", "parts", parts, "table"), 1) do
    options.argument("prof.policy.all", ("parts[%d]"):format(i), parts[i], "callable")
  end
  return function(session, stats)
    for i, part in ipairs(parts) do
      part(session, i == 1 and stats or session:stats())
    end
  end
end

return policy
