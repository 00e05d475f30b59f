-- Print each sample as it comes, with its stack.

local cli = require "prof.cli"
local names = require "prof.names"
local printable = require "prof.printable"
local recording = require "prof.recording"
local watching = require "prof.watching"

local parser = cli.parser("trace", "Print a line a sample: seconds, CPU, sequence, task, weight and stack.")
parser
  :option("--probe", "Trace the calls of a function, usdt:PROVIDER:NAME or kernel:FUNCTION.")
  :argname("FUNCTION")
  :count "*"
parser:flag("--returns", "Trace their returns instead: the weight is then the latency in nanoseconds.")
parser:option("--to", "Likewise, but up to another probe."):argname "FUNCTION"
local args = recording.declare_values(watching.declare_probes(parser)):parse()

if (args.returns or args.to) and not args.probe[1] then
  cli.say "--returns and --to have no effect without --probe"
end

local probes, has_marks = {}, false
for i, name in ipairs(args.probe) do
  probes[i] = { name = name, module = args.module, returns = args.returns, to = args.to }
  has_marks = has_marks or name:find "^usdt:" ~= nil -- which no frame names
end
local session <close> =
  watching.start(probes[1] and watching.probe_options(args, probes) or watching.options(args))

watching.each(args, session, function(sample)
  if sample.gap then
    watching.print(("--- %d lost on cpu %d ---\n"):format(sample.gap, sample.cpu))
  end
  local frames = { sample.status ~= "complete" and ("[incomplete: %s]"):format(sample.status) or nil }
  for _, frame in ipairs(sample.stack) do
    frames[#frames + 1] = names.marked(frame)
  end
  local call = sample.args
      and not sample.values
      and ("(%#x, %#x, %#x, %#x, %#x, %#x)"):format(table.unpack(sample.args))
    or ""
  local result = sample.result and (" = %#x"):format(sample.result) or ""
  local when = ("%.6f cpu %d #%d"):format(sample.time / 1e9, sample.cpu, sample.sequence)
  local who = ("%s %d/%d"):format(sample.comm, sample.pid, sample.tid)
  local source = sample.event or has_marks and sample.probe
  local weight = sample.weight .. (source and " " .. source or "")
  local line = ("%s %s %s %s"):format(when, who, weight, table.concat(frames, ";"))
  watching.print(printable(line), call, result, watching.values(args, sample), "\n")
end)
return watching.finish(args, session)
