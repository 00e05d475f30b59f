-- Show what holds the memory of a VM.

local cli = require "prof.cli"
local inspecting = require "prof.inspecting"
local prof = require "prof"
local units = require "prof.units"

local parser =
  cli.parser("heap", "Weigh a VM's objects by the path that retains them. 'prof diff' of two finds a leak.")
parser:option("-n --limit", "The number of rows.", "25"):convert(cli.whole)
local args = inspecting.declare(parser):parse()

local profile = cli.check(prof.heap(inspecting.options(args)))
local stats = profile:stats()
local account = ("%s live and %s of garbage in %s"):format(
  units.amount(profile:total() - stats.garbage_bytes, "bytes"),
  units.amount(stats.garbage_bytes, "bytes"),
  units.counted(stats.heaps, "heap")
)
inspecting.finish(args, profile, account, function()
  return profile:write("-", { format = "text", limit = args.limit })
end)
