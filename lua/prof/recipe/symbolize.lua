-- Name addresses, or the frames of a saved profile.

local cli = require "prof.cli"
local inputs = require "prof.inputs"
local prof = require "prof"

local parser =
  cli.parser("symbolize", "Name the hexadecimal addresses on standard input, or with -o a profile.")
parser:argument("file", "An ELF file, whose own addresses are given; with -o, a saved profile."):args "?"
parser:option("-p --pid", "Name the addresses of a running process."):convert(cli.whole)
parser:flag("-k --kernel", "Name the addresses of the running kernel.")
parser:flag("--json", "Print a line for each address: an array of {name, file, line}, outermost first.")
parser:option("-o --output", "Write the profile, named by its build ids, to this file."):count "*"
local args = cli.naming_options(parser):parse()
if
  (args.file and 1 or 0) + (args.pid and 1 or 0) + (args.kernel and 1 or 0) ~= 1
  or args.output[1] and not args.file
then
  parser:error "give exactly one of ELF, -p PID, --kernel, and PROFILE -o OUT"
end

if args.output[1] then
  for _, path in ipairs(args.output) do
    cli.check(prof.format.check(path))
  end
  local profile = cli.check(prof.load(args.file))
  local named = cli.check(prof.symbolize(profile, cli.naming(args)))
  for _, path in ipairs(args.output) do
    cli.check(named:write(path, { notice = cli.say }))
  end
  for _, line in ipairs(require("prof.symbolizer").advice(named)) do
    cli.say(line)
  end
  return
end

local target = cli.naming(args, { path = args.file, pid = args.pid, kernel = args.kernel })
local symbolizer <close> = cli.check(prof.symbolizer(target))
for addresses in inputs.addresses() do
  cli.check(io.stdout:write(symbolizer:listing(addresses, args.json and "json" or "text")))
  cli.check(io.stdout:flush())
end
