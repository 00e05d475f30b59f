-- Find the stacks that cause page faults.

local cli = require "prof.cli"
local recording = require "prof.recording"

local parser =
  cli.parser("faults", "Weigh each stack by its page faults: every one, unless -c or -F is given.")
parser:flag("--major", "Only the faults that had to read from a disk.")
local args = recording.declare_values(recording.declare(parser)):parse()
local options = recording.options(args)

options.event = args.event or args.major and "major-faults" or "page-faults"
options.period = args.period or not args.hz and 1 or nil
return recording.run(args, options)
