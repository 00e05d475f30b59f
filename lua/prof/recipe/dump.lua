-- Show where each thread and each suspended coroutine is now.

local cli = require "prof.cli"
local inspecting = require "prof.inspecting"
local prof = require "prof"
local report = require "prof.report"
local units = require "prof.units"

local parser =
  cli.parser("dump", "Print the stack of each thread and of each suspended coroutine, equal ones once.")
parser:flag("--no-coroutines", "Threads only; it is faster with a large heap.")
parser
  :option("--runtime", "A VM's frames: in place of the interpreter's, beside them, alone, or not at all.")
  :choices { "mixed", "full", "only", "off" }
local args = inspecting.declare(cli.naming_options(parser)):parse()

local options = cli.naming(args, inspecting.options(args))
options.coroutines, options.runtime =
  not args.no_coroutines, args.runtime ~= "off" and (args.runtime or "mixed")
local profile, threads, coroutines = cli.check(prof.dump(options)), 0, 0
for _, weight, labels in profile:stacks() do
  threads, coroutines =
    threads + (labels.coroutine and 0 or weight), coroutines + (labels.coroutine and weight or 0)
end
local account = units.counted(threads, "thread")
if profile:stats().heaps > 0 then
  account = ("%s, %s"):format(account, units.counted(coroutines, "suspended coroutine"))
end
inspecting.finish(args, profile, account, function()
  return prof.files.write("-", report.stacks(profile))
end)
