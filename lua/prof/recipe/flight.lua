-- Keep the last seconds, and write them when something happens.

local cli = require "prof.cli"
local prof = require "prof"
local recording = require "prof.recording"
local watching = require "prof.watching"

local parser = cli.parser("flight", "Write the last seconds once a condition holds, or else at the end.")
parser:option("--last", "How much to keep.", "10"):argname("SECONDS"):convert(cli.positive)
parser:option("--cpu", "When the target uses more of one CPU."):argname("PERCENT"):convert(cli.positive)
parser:option("--counter", "When an event comes faster than --above."):argname "EVENT"
parser:option("--above", "Events a second.", "1"):argname("RATE"):convert(cli.positive)
parser:option("--file", "When this file exists."):argname "PATH"
local args = recording.declare(parser):parse()
local options = recording.options(args)

local function has_file()
  return args.file and prof.files.status(args.file) ~= nil
end
cli.check(not has_file(), ("%s exists already: remove it, and make it again to fire"):format(args.file))
local is_busy = args.cpu and prof.policy.cpu_above(args.cpu / 100)
local is_frequent = args.counter
  and cli.check(prof.events.probe(args.counter))
  and prof.policy.counter_above(args.counter, args.above)

local recorder, has_fired = prof.policy.flight { seconds = args.last }, false
options.stream, options.tick = false, math.max(math.min(args.last / 10, 0.25), 0.02)
function options.policy(session, stats)
  recorder(session, stats)
  has_fired = is_busy and is_busy(session, stats) or is_frequent and is_frequent(session, stats) or has_file()
  if has_fired then
    session:stop()
  end
end

local session <close> = watching.start(options)
local began = prof.system.now()
session:wait { duration = args.duration }
session:stop()
cli.say(has_fired and "the condition holds" or "the recording has ended")
recording.finish(args, recorder:profile(session))
if has_fired and options.command then -- it runs on, unsampled, to its own end
  cli.check(session:set { policy = false } and session:start() and session:set { paused = true })
  session:wait { duration = args.duration and math.max(args.duration - (prof.system.now() - began) / 1e9, 0) }
end
return session:finish()
