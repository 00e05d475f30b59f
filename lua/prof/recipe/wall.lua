-- Measure where the time goes, on a CPU or off it.

local cli = require "prof.cli"
local recording = require "prof.recording"

local parser =
  cli.parser("wall", "Weigh each stack by wall-clock time: running, waiting for a CPU, or blocked.")
parser:flag("--wakers", "Add who ended each wait, with that thread's stack."):target "with_wakers"
parser:flag("--coroutines", "Add the time that coroutines are suspended, where each has yielded.")
local args = recording.declare_values(recording.declare(parser)):parse()
local options = recording.options(args)

options.wall, options.coroutines = true, args.coroutines
return recording.run(args, options)
