-- Weigh stacks by the bytes that they allocate, or never free.

local cli = require "prof.cli"
local prof = require "prof"
local recording = require "prof.recording"
local watching = require "prof.watching"

local parser = cli.parser("alloc", "Weigh each stack by the bytes that it asks of malloc and its kin.")
parser:flag("--unfreed", "Only what was not freed by the end.")
parser:option("--module", "The library that has the allocator."):argname "NAME"
local args = recording.declare(parser):parse()

local where = recording.options(args).where -- this checks the default output too
local blocks = prof.allocations { unfreed = args.unfreed, module = args.module, where = where }

-- In the session the filter would hide frees too. Each block holds on to its stack, so the session had better keep
-- them than make them anew.
local options = watching.probe_options(args, blocks.probes)
options.where, options.keep, options.timeline = nil, true, nil

local session <close> = watching.start(options)
watching.each(args, session, function(call)
  blocks:add(call)
end)
local status, profile = session:finish(), blocks:profile(session)
watching.tell_of_late_probes(session)
for _, warning in ipairs(blocks.warnings) do
  cli.say("%s", warning)
end
local stats = profile:stats()
if stats.lost_by.unfinished > 0 then
  cli.say "some calls were not seen to return, as when 'new' throws, and are left out"
end
if args.unfreed and stats.lost > stats.lost_by.unfinished then
  cli.say "some calls were lost, so blocks that were freed may show here: try a larger --buffer"
end
if args.unfreed and blocks.untracked > 0 then
  cli.say("%d bytes from posix_memalign are left out: a probe cannot see their addresses", blocks.untracked)
end
recording.finish(args, profile)
return status
