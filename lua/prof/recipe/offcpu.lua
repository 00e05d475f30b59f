-- Measure where threads are blocked, and for how long.

local cli = require "prof.cli"
local recording = require "prof.recording"

local parser = cli.parser("offcpu", "Weigh each stack by the time that a thread was blocked in it.")
parser:flag("--wakers", "Add who ended each wait, with that thread's stack."):target "with_wakers"
local args = recording.declare_values(recording.declare(parser)):parse()
local options = recording.options(args)

if args.hz or args.event or args.period then
  cli.say "offcpu measures every wait, so -F, -e and -c have no effect"
end
options.offcpu, options.event, options.hz, options.period = true, nil, nil, nil
return recording.run(args, options)
