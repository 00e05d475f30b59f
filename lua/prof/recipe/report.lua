-- Show a saved profile in the terminal.

local cli = require "prof.cli"
local inputs = require "prof.inputs"
local prof = require "prof"
local report = require "prof.report"

local parser = cli.parser("report", "Show the heaviest functions of a saved profile, or another view of it.")
parser:argument("input", inputs.help):args "+"
parser:mutex(
  parser:flag("--tree", "The call tree."),
  parser:flag("--stacks", "Each stack in full, as 'prof dump' prints them."),
  parser:flag("--wakers", "The longest waits, with who ended them."),
  parser:option("--callers", "Who calls a function, and what it calls."):argname "FUNCTION",
  parser:option("--source", "A function's source lines."):argname "FUNCTION",
  parser
    :option("--by", "The weight of each value of a label, such as comm, vm_state or trace.")
    :argname "LABEL"
)
parser:flag("--waiters", "End each blocked stack at the program's function that waited.")
parser:option("-n --limit", "The number of rows.", "30"):convert(cli.whole)
parser:option("--sort", "What orders the table.", "self"):choices { "self", "total" }
parser:option("--least", "The smallest branch of the tree.", "0.5"):argname("PERCENT"):convert(cli.positive)
parser:option("--source-dir", "Where the source is now."):argname "FOLDER"
local args = inputs.declare(parser):parse()

local profile = inputs.load(args.input, args)
if not args.wakers then
  profile = args.waiters and profile:waiters() or args.tree and profile or profile:without_wakers()
end
local view = args.tree and report.tree(profile, args.least)
  or args.stacks and report.stacks(profile)
  or args.wakers and cli.check(report.wakers(profile, args.limit))
  or args.callers and cli.check(report.callers(profile, args.callers, args.limit))
  or args.source and cli.check(report.source(profile, args.source, args.source_dir))
  or args.by and args.by ~= "function" and cli.check(report.by(profile, args.by, args.limit))
if view then
  cli.check(prof.files.write("-", { profile:summary().line, "\n\n", view }))
else
  cli.check(profile:write("-", { format = "text", limit = args.limit, sort = args.sort }))
end
