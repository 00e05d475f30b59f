-- Report what this machine allows, and the remedy for each lack.

local cli = require "prof.cli"
local prof = require "prof"

cli.parser("doctor", "Report what this machine allows. The status is 1 if nothing can be recorded."):parse()
local findings, can_record = prof.doctor()

for _, finding in ipairs(findings) do
  print(("%-20s %s"):format(finding.name, finding.value))
  if finding.remedy then
    print(("%-20s -> %s"):format("", finding.remedy))
  end
end
return can_record and 0 or 1
