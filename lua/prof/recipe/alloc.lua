-- Weigh stacks by the bytes that they allocate, or never free.

local cli = require "prof.cli"
local heap = require "prof.aggregate.allocations"
local recording = require "prof.recording"
local watching = require "prof.watching"

local parser = cli.parser("alloc", "Weigh each stack by the bytes that it asks of malloc and its kin.")
parser:flag("--unfreed", "Only what was not freed by the end.")
parser:option("--module", "The library that has the allocator."):argname "NAME"
local args = recording.declare(parser):parse()

recording.options(args) -- checks the default output too
local probes, warnings = heap.probes(args.module, args.unfreed)
local options = watching.probe_options(args, probes)

-- The filter goes to the heap, since in the session it would hide frees too. The heap holds on to each stack,
-- so the session had better keep them than make them anew.
local blocks = heap.new(args.unfreed, options.where)
options.where, options.keep, options.timeline = nil, true, nil

local session <close> = watching.start(options)
watching.each(args, session, function(call)
  blocks:add(call)
end)
local status, profile = session:finish(), blocks:profile(session)
watching.tell_of_late_probes(session)
for _, warning in ipairs(warnings) do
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
