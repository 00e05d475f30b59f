-- Report what this machine allows, and the remedy for each lack.

local cli = require "prof.cli"
local prof = require "prof"

local parser =
  cli.parser("doctor", "Report what this machine allows. The status is 1 if nothing can be recorded.")
parser:flag(
  "--self-test",
  "Also check counters and stacks against known work; the status is 1 if one is wrong."
)
local args = parser:parse()
local findings, is_well = prof.doctor()

for _, finding in ipairs(findings) do
  print(("%-20s %s"):format(finding.name, finding.value))
  if finding.remedy then
    print(("%-20s -> %s"):format("", finding.remedy))
  end
end
if args.self_test then
  print()
  local checks, all_right = prof.self_test()
  for _, check in ipairs(checks) do
    print(("%-8s %-30s %s"):format(check.outcome, check.name, check.detail))
  end
  is_well = is_well and all_right
end
return is_well and 0 or 1
