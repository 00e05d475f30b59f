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
return watching.finish(args, session)
