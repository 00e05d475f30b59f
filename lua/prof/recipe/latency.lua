-- Draw a histogram of how long a function's calls take.

local cli = require "prof.cli"
local recording = require "prof.recording"
local watching = require "prof.watching"

local parser = cli.parser("latency", "Time each call of a function. With -o, also write the time by stack.")
parser:argument("name", "The function, usdt:PROVIDER:NAME or kernel:FUNCTION."):argname "FUNCTION"
parser:option("--to", "Time up to another probe, instead of the return."):argname "FUNCTION"
local args = recording.declare_values(watching.declare_probes(parser)):parse()

local probe = { name = args.name, module = args.module, returns = true, to = args.to }
local options = watching.probe_options(args, { probe })
probe.stack = options.keep or args.where ~= nil or options.scopes ~= nil

local latencies = watching.latencies(args)
local session <close> = watching.start(options)
watching.each(args, session, function(call)
  latencies:add(call)
end)
local all = latencies.all
watching.printing(args, watching.print, all.count > 0 and tostring(latencies) or "No call returned.", "\n")
if all.count > 0 and all:percentile(50) < 20000 and not args.name:find "^kernel:[^:]" then
  cli.say "the probes add 2 to 10 us to a call, by its instructions: for calls this short, use 'prof record'"
end
return watching.finish(args, session)
