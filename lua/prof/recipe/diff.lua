-- Compare two saved profiles.

local cli = require "prof.cli"
local inputs = require "prof.inputs"
local prof = require "prof"

local REGRESSED = 3 -- 1 and 2 mean that there was no comparison

local parser = cli.parser("diff", "Compare two profiles function by function, and tell change from noise.")
parser:argument("before", inputs.help)
parser:argument("after", "The same, for the second profile.")
parser:option("-o --output", "An .html, .svg, .txt or .json file to write instead of the table."):count "*"
parser
  :option("--format", "The format of the output, whatever its name.")
  :choices { "text", "svg", "json", "html" }
parser:option("-n --limit", "The number of rows.", "30"):convert(cli.whole)
parser:mutex(
  parser:flag("--absolute", "Compare weights, as is done for two whole runs or two equally long recordings."),
  parser:flag("--shares", "Compare shares of each total, as is done for any others.")
)
parser
  :option("--fail-above", "Exit with 3 if a function grew by more than this percent of the total.")
  :argname("POINTS")
  :convert(function(text)
    local points = tonumber((text:gsub("%%$", "")))
    return points and points >= 0 and points or nil
  end)
local args = inputs.declare(parser):parse()

local before, after = inputs.load(args.before, args), inputs.load(args.after, args)
local how = { absolute = args.absolute }
-- The table must show what --fail-above goes by.
if args.shares or args.fail_above and not args.absolute and not (before.event or ""):find "^heap" then
  how.absolute = false
end
local diff = cli.check(prof.diff(before, after, how))
for _, path in ipairs(args.output[1] and args.output or { "-" }) do
  cli.check(diff:write(path, { format = args.format, limit = args.limit }))
end
local regressions = args.fail_above and diff:regressions(args.fail_above) or {}
for i = 1, math.min(#regressions, args.limit) do
  local row = regressions[i]
  cli.say("%s grew by %.2f points", row.name, math.max(row.self.points, row.total.points))
end
return #regressions > 0 and REGRESSED or 0
