-- Convert, merge and filter saved profiles.

local cli = require "prof.cli"
local inputs = require "prof.inputs"
local prof = require "prof"

local parser =
  cli.parser("convert", "Convert saved profiles to another format, merging them if there are several.")
parser:argument("input", inputs.help):args "+"
parser
  :option("-o --output", "A file to write, in the format of its extension; - is standard output.")
  :count "+"
parser:option("--format", "The format of the output, whatever its name.")
parser:option("--title", "The title of a graph or a report.")
local args = inputs.declare(parser):parse()

local how = { format = args.format, title = args.title, notice = cli.say }
for _, path in ipairs(args.output) do
  cli.check(prof.format.check(path, how))
end
local profile = inputs.load(args.input, args, true)
for _, path in ipairs(args.output) do
  cli.check(profile:write(path, how))
end
