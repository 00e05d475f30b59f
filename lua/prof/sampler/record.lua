-- prof.record: a whole recording in one call.

local options = require "prof.util.options"
local sampler = require "prof.sampler"
local settings = require "prof.sampler.settings"
local targets = require "prof.util.targets"

local schema = options.merged(settings.schema, { duration = options.range(0.0, 1e9) })

---@param session prof.Sampler
---@param ... any
---@return prof.Profile, any ...
local function with_profile(session, ...)
  session:finish()
  return session:profile(), ...
end

---Records a target until it is gone or the duration has passed; or records the calling process while a
---function runs, and then returns the function's results too, or raises its error after cleaning up. It fails as
---`prof.sampler` does.
---@param given prof.SamplerOptions|{ duration: number? }
---@param work function?
---@param ... any its arguments
---@return prof.Profile? profile, any ...
return function(given, work, ...)
  options.argument("prof.record", "work", work, "callable|nil")
  local wanted = { stream = false }
  for name, value in pairs(options.argument("prof.record", "options", given, "table")) do
    wanted[name] = value
  end
  wanted.self = wanted.self or work and not options.chosen(wanted, targets)[1] or nil
  if wanted.self and not (work or wanted.duration) then
    options.misuse "prof.record: with self = true, give a function to run or a 'duration'"
  end
  options.check("prof.record", wanted, schema)
  local duration = wanted.duration
  wanted.duration = nil
  local session <close>, message, errno = sampler.new(wanted, "prof.record")
  local started
  if session then
    started, message, errno = session:start()
  end
  if not (session and started) then
    return nil, message, errno
  elseif work then
    return with_profile(session, work(...))
  end
  session:wait { duration = duration }
  return with_profile(session)
end
