-- Show the busiest functions, live.

local cli = require "prof.cli"
local prof = require "prof"
local recording = require "prof.recording"
local watching = require "prof.watching"

local parser = cli.parser("top", "Show the busiest functions of each interval; in a pipe, as plain lines.")
parser:option("-i --interval", "Seconds between tables.", "1"):argname("SECONDS"):convert(cli.positive)
parser:option("-n --limit", "The number of rows."):convert(cli.whole)
parser:option("--sort", "What orders the table.", "self"):choices { "self", "total" }
local args = recording.declare(parser):parse()
local options = watching.options(args)
local keeps_all = options.keep
options.keep, options.stream = true, false

-- Clear the screen, and cut long names at its edge rather than wrap them.
local CLEAR, WRAP = "\27[H\27[J\27[?7l", "\27[?7h"

local session <close> = watching.start(options)

---@param profile prof.Profile
local function show(profile)
  local _, height = prof.system.terminal(1)
  local limit = args.limit or height and height > 6 and height - 6 or 20
  watching.print(height and CLEAR or "", ("[%.1f s] "):format(session:stats().elapsed / 1e9))
  cli.check(profile:write("-", { format = "text", limit = limit, sort = args.sort }))
  watching.print(height and WRAP or "\n")
end

if type(options.event) == "table" then
  cli.say("showing %s; -o keeps the other events too", options.event[1])
end

local left, all = args.duration or math.huge, nil
repeat
  local is_over = session:wait { duration = math.min(args.interval, left) }
  left = is_over and 0 or left - args.interval
  if left < 1e-6 then
    session:finish()
  end
  local profile = session:cut()
  if not (watching.printing(args, show, profile) or args.duration or options.command) then
    left = 0
  end
  all = keeps_all and all and all:merge(profile) or profile
until left < 1e-6
return watching.finish(args, session, all)
