-- Sample where CPU time, or any other event, is spent.

local cli = require "prof.cli"
local recording = require "prof.recording"

local parser = cli.parser("record", "Sample whole stacks. With no -o, print a table and write prof.svg.")
local args = recording.declare_values(recording.declare(parser)):parse()

return recording.run(args, recording.options(args))
