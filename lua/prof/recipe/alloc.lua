-- Weigh stacks by the bytes that they allocate, hold at the peak, or never free.

local cli = require "prof.cli"
local prof = require "prof"
local recording = require "prof.recording"
local units = require "prof.units"
local watching = require "prof.watching"

local parser = cli.parser("alloc", "Weigh each stack by the bytes that it asks of malloc and its kin.")
parser:mutex(
  parser:flag("--unfreed", "Only what was not freed by the end; of a Lua's, what has survived a collection."),
  parser:flag("--peak", "Only what each process held when it held most.")
)
parser
  :option("--every", "Sample one block in so many bytes, such as 512k.")
  :argname("BYTES")
  :convert(cli.bytes)
parser:flag("--no-preload", "Probe each call, and put no library in the command.")
parser:option("--module", "The library that has the allocator."):argname "NAME"
local args = recording.declare(parser):parse()

local target = recording.options(args) -- this checks the default output too
-- Only a probe's sample has captured values, and a thread that is not followed cannot ask for prof.
local needs_probes = target.scopes or target.capture or not target.follow
local blocks = prof.allocations {
  unfreed = args.unfreed,
  peak = args.peak,
  every = args.every,
  command = target.command,
  preload = not args.no_preload and (args.every ~= nil or not needs_probes),
  module = args.module,
  where = target.where,
}

-- In the session the filter would hide frees too. Each block holds on to its stack, so the session had better keep
-- them than make them anew.
local options = watching.probe_options(args, blocks.probes)
options.command, options.where, options.keep, options.timeline = blocks.command, nil, true, nil

local session <close> = watching.start(options)
watching.each(args, session, function(call)
  blocks:add(call)
end)
local status, profile = session:finish(), blocks:profile(session)
-- A program's own `new` calls malloc, and the other functions only mark events.
for at = #session.late_probes, 1, -1 do
  local late = session.late_probes[at]
  local _ = not late.problem
    and (late.name:find "^_[Z_]" or late.name:find "^lua_")
    and table.remove(session.late_probes, at)
end
watching.tell_of_late_probes(session)
for _, warning in ipairs(blocks.warnings) do
  cli.say("%s", warning)
end
local stats, follows_frees = profile:stats(), args.unfreed or args.peak
local is_preloaded = blocks.command ~= target.command
if stats.lost_by.unfinished > 0 and not is_preloaded then
  cli.say "some calls were not seen to return, as when 'new' throws, and are left out"
end
if is_preloaded and not args.every and stats.lost > stats.lost_by.unfinished then
  cli.say "prof was stopped, or fell far behind, so the target went on without it: --every gives it less to do"
elseif follows_frees and stats.lost > stats.lost_by.unfinished then
  cli.say "some calls were lost, so blocks that were freed may show here: try a larger --buffer"
end
if follows_frees and blocks.untracked > 0 then
  cli.say("%d bytes from posix_memalign are left out: their addresses could not be read", blocks.untracked)
end
if blocks.unjudged > 0 then
  local text =
    "%s of Lua's is left out: no collection was seen to come to it, so it may be garbage; 'prof heap' can tell"
  cli.say(text, units.amount(blocks.unjudged, "bytes"))
end
recording.finish(args, profile)
return status
