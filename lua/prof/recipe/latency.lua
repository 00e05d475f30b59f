-- Draw a histogram of how long a function's calls take.

local cli = require "prof.cli"
local prof = require "prof"
local watching = require "prof.watching"

local parser = cli.parser("latency", "Time each call of a function. With -o, also write the time by stack.")
parser:argument("name", "The function."):argname "FUNCTION"
local args = watching.declare_probes(parser):parse()

local probe = { name = args.name, module = args.module, returns = true }
local options = watching.probe_options(args, { probe })
probe.stack = options.keep or args.where ~= nil

local latencies = prof.aggregate.histogram "nanoseconds"
local session <close> = watching.start(options)
watching.each(args, session, function(call)
  latencies:add(call.weight)
end)
watching.printing(
  args,
  watching.print,
  latencies.count > 0 and tostring(latencies) or "No call returned.",
  "\n"
)
if latencies.count > 0 and latencies:percentile(50) < 20000 then
  cli.say "the probes add 2 to 10 us to a call, by its instructions: for calls this short, use 'prof record'"
end
return watching.finish(args, session)
