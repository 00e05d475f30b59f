-- Compare two saved profiles.

local cli = require "prof.cli"
local inputs = require "prof.inputs"
local prof = require "prof"

local REGRESSED = 3 -- 1 and 2 mean that there was no comparison

local parser =
  cli.parser("diff", "Compare each function's share of two profiles, and tell change from noise.")
parser:argument("before", inputs.help)
parser:argument("after", "The same, for the second profile.")
parser:option("-o --output", "A .svg, .txt or .json file to write instead of the table."):count "*"
parser:option("--format", "The format of the output, whatever its name."):choices { "text", "svg", "json" }
parser:option("-n --limit", "The number of rows.", "30"):convert(cli.whole)
parser:flag("--absolute", "Compare weights, not shares: for two runs of the same amount of work.")
parser
  :option("--fail-above", "Exit with 3 if a function grew by more than this percent of the total.")
  :argname("POINTS")
  :convert(function(text)
    local points = tonumber((text:gsub("%%$", "")))
    return points and points >= 0 and points or nil
  end)
local args = inputs.declare(parser):parse()

local before, after = inputs.load(args.before, args), inputs.load(args.after, args)
local diff = cli.check(prof.diff(before, after, { absolute = args.absolute }))
for _, path in ipairs(args.output[1] and args.output or { "-" }) do
  cli.check(diff:write(path, { format = args.format, limit = args.limit }))
end
local regressions = args.fail_above and diff:regressions(args.fail_above) or {}
for i = 1, math.min(#regressions, args.limit) do
  local row = regressions[i]
  cli.say("%s grew by %.2f points", row.name, math.max(row.self.points, row.total.points))
end
return #regressions > 0 and REGRESSED or 0
