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
  parser:option("--asm", "A function's instructions, beside its source."):argname "FUNCTION",
  parser
    :option("--by", "Rows by function, line, file or module, or by a label such as comm or pid.")
    :argname "WHAT"
)
parser:flag("--inverted", "The tree from the leaves to their callers.")
parser:flag("--waiters", "End each blocked stack at the program's function that waited.")
parser:option("-n --limit", "The number of rows.", "30"):convert(cli.whole)
parser:option("--sort", "What orders the table.", "self"):choices { "self", "total" }
parser:option("--least", "The smallest branch of the tree.", "0.5"):argname("PERCENT"):convert(cli.positive)
parser:option("--source-dir", "Where the source is now."):argname "FOLDER"
local args = inputs.declare(parser):parse()

if args.inverted and (args.stacks or args.wakers or args.callers or args.source or args.asm or args.by) then
  cli.exit(2, "--inverted goes with --tree")
end

local profile = inputs.load(args.input, args)
if not args.wakers then
  profile = args.waiters and profile:waiters()
    or args.tree and not args.inverted and profile
    or profile:without_wakers()
end
-- A script's own label of such a name comes first.
local is_place = ({ line = true, file = true, module = true })[args.by]
  and not report.has_label(profile, args.by)
local rows = { limit = args.limit, sort = args.sort, source_dir = args.source_dir }
local view = (args.tree or args.inverted) and report.tree(profile, args.least, args.inverted)
  or args.stacks and report.stacks(profile)
  or args.wakers and cli.check(report.wakers(profile, args.limit))
  or args.callers and cli.check(report.callers(profile, args.callers, args.limit))
  or args.source and cli.check(report.source(profile, args.source, args.source_dir))
  or args.asm and cli.check(report.assembly(profile, args.asm, args.source_dir))
  or is_place and cli.check(report.places(profile, args.by, rows))
  or args.by and args.by ~= "function" and cli.check(report.by(profile, args.by, args.limit))
if view then
  cli.check(prof.files.write("-", { profile:summary().line, "\n\n", view }))
else
  cli.check(profile:write("-", { format = "text", limit = args.limit, sort = args.sort }))
  for _, line in ipairs(require("prof.symbolizer").advice(profile, true)) do
    cli.say("%s", line)
  end
end
