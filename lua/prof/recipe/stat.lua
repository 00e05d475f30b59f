-- Count events for a command, processes, a cgroup or the whole machine.

local cli = require "prof.cli"
local counting = require "prof.counting"

local parser = cli.parser("stat", "Count events. 'prof list' shows the events and bundles that work here.")
parser:option("-e --event", "Events; {a,b} counts a group together."):argname("EVENT,..."):count "*"
parser:option("--bundle", "A bundle of events and metrics."):argname("NAME"):count "*"
parser:mutex(
  parser:option("-I --interval", "Report this often."):argname("MS"):convert(cli.positive),
  parser
    :option("-r --repeat", "Run this many times; report the mean and spread.")
    :argname("N")
    :convert(cli.whole)
)
parser:option("-d --duration", "Stop after this long."):argname("SECONDS"):convert(cli.positive)
parser:mutex(
  parser:flag("--per-thread", "Also each thread, of -p or -t."),
  parser:flag("--per-cpu", "Also each CPU."),
  parser:flag("--per-pmu", "Also each uncore unit or type of core.")
)
parser:mutex(
  parser:flag("--json", "JSON, on standard output."),
  parser:flag("--csv", "CSV, on standard output."),
  parser:option("-x --field-separator", "Lines of perf's fields, with this between them."):argname "TEXT"
)
parser:flag("--no-follow", "Leave out new threads and children.")
parser:option("-o --output", "Write to a file; - is standard output."):argname "FILE"
local args = cli.target_options(cli.span_options(parser)):parse()

local counters, runs = cli.target(args), args["repeat"] or 1
local per = args.per_thread and "thread" or args.per_cpu and "cpu" or args.per_pmu and "pmu" or nil
if args.per_thread and not (counters.pid or counters.tid) then
  cli.exit(2, "--per-thread needs running threads: give -p or -t")
elseif runs > 1 and not (counters.command or counters.during or args.duration) then
  cli.exit(2, "--repeat needs a command or --duration")
elseif args.perf_cpu and not (counters.all or counters.cgroup) then
  cli.exit(2, "-C counts all that runs on those CPUs; for a process by CPU, give --per-cpu")
end
counters.events, counters.bundle = counting.events(args.event, args.bundle)
counters.optional, counters.per_cpu, counters.follow = true, args.per_cpu, not args.no_follow

local plan = { counters = counters, per = per, runs = runs, duration = args.duration }
plan.interval = args.interval and args.interval / 1000
plan.during, plan.delay, counters.during, counters.delay, counters.cpus =
  counters.during, counters.delay, nil, nil, args.perf_cpu
local format = args.json and "json" or args.csv and "csv" or args.field_separator and "fields" or "table"
return counting.run(plan, counting.output(format, args.output, args.field_separator))
