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
parser:option("--source-dir", "Where the source is now, for an HTML report."):argname "FOLDER"
parser:flag("--no-source", "Leave the text of sampled lines out of an HTML report.")
local args = inputs.declare(parser):parse()

local hows = {}
for i, path in ipairs(args.output) do
  hows[i] = { format = args.format, title = args.title, notice = cli.say }
  if (cli.check(prof.format.check(path, hows[i])).options or {}).source then
    hows[i].source, hows[i].source_dir = not args.no_source, args.source_dir
  end
end
local profile = inputs.load(args.input, args, true)
for i, path in ipairs(args.output) do
  cli.check(profile:write(path, hows[i]))
end
