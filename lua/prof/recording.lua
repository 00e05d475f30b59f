-- What the commands that record have in common: their flags, their files and their closing words.

local cli = require "prof.cli"
local core = require "prof.core"
local family = require "prof.util.family"
local files = require "prof.util.files"
local measures = require "prof.profile.measures"
local names = require "prof.names"
local prof = require "prof"
local runtime_stats = require "prof.profile.runtime_stats"
local stop_warnings = require "prof.view.stop_warnings"
local units = require "prof.units"
local values = require "prof.command.values"

local recording = {}

local DEFAULT_GRAPH = "prof.svg"
local ERRNO = require("prof.system").errno

---By the list of pids in a command's arguments.
---@type table<table, fun(): integer, integer, integer>
local families = setmetatable({}, { __mode = "k" })

---@param args table
---@param name string
---@param text string
local function all_filters(args, name, text)
  args[name] = args[name] and ("(%s) and (%s)"):format(args[name], text) or text
end

---@param text string
---@return number? value, string? message
local function rate(text)
  if text ~= "max" then
    return cli.positive(text)
  end
  -- An event fires up to 8% more often than it is sampled, and the kernel counts its limit by the tick.
  local limit = tonumber(prof.system.read "/proc/sys/kernel/perf_event_max_sample_rate" or "") or 100000
  return math.max(math.min(limit, 100000) * 3 // 4, 1)
end

---@param text string
---@return string? unwind, string? message
local function call_graph(text)
  local how = ({ dwarf = "auto", lbr = "auto", fp = "fp" })[text:match "^(%l+),?%d*$"]
  return how, not how and ("--call-graph takes dwarf or fp, not '%s'"):format(text) or nil
end

---Declares a target, the outputs, and how to sample.
---@param parser table
---@return table parser
function recording.declare(parser)
  parser:option("-F --hz", "Samples a second (999 by default), or max."):convert(rate)
  parser
    :option("-e --event", "An event to sample (cpu-clock by default); several make as many measures.")
    :action(cli.add_events)
  parser:option("-c --period", "Sample once in this many events."):convert(cli.whole)
  parser:option("-d --duration", "End after this long."):argname("SECONDS"):convert(cli.positive)
  parser
    :option("-o --output", "A file to write, in the format of its extension; - is standard output.")
    :argname("FILE")
    :count "*"
  parser:option("--format", "The format of the outputs, whatever their extension."):argname "NAME"
  parser:option("--stats", "Write the statistics as JSON."):argname "FILE"
  parser
    :option("--where", "Keep only the samples that pass a filter; all of them, if repeated.")
    :argname("EXPRESSION")
    :action(all_filters)
  parser:option("--backend", "How to sample."):choices { "auto", "bpf", "perf", "ptrace" }
  parser:option("--unwind", "Walk by unwind tables, or by frame pointers alone."):choices { "auto", "fp" }
  cli.perf_option(parser, "-g", "As in perf; stacks are always recorded."):args(0)
  cli
    .perf_option(parser, "--call-graph", "As in perf: dwarf is the default, and fp is --unwind fp.")
    :argname("HOW")
    :convert(call_graph)
  parser:option("--stacks", "Which frames to keep."):choices { "all", "user", "kernel" }
  parser
    :option(
      "--runtime --lua",
      "A VM's frames: in place of the interpreter's, beside them, alone, or not at all."
    )
    :target("lua")
    :choices { "mixed", "full", "only", "off" }
  parser
    :option("--buffer", "The size of the kernel's buffer, a power of two.")
    :argname("BYTES")
    :convert(cli.whole)
  parser:flag("--no-follow", "Leave out new threads and children.")
  parser:flag("--timeline", "Keep the time of each sample, even if no output needs it.")
  parser:flag("--no-symbols", "Keep build ids and addresses only, to name later with 'prof symbolize'.")
  return cli.target_options(cli.span_options(cli.naming_options(parser)))
end

---@param args table
---@param name string
---@param text string
local function add_capture(args, name, text)
  local key, expression = text:match "^([^=]+)=(.*)$"
  args[name] = args[name] or {}
  if not key then
    cli.exit(2, ("--capture takes NAME=EXPRESSION, as in 'path=str(arg1)', not '%s'"):format(text))
  elseif args[name][key] then
    cli.exit(2, ("--capture names '%s' twice"):format(key))
  end
  args[name][key] = expression
end

---@param args table
---@param name string
---@param text string
local function add_names(args, name, text)
  args[name] = args[name] or {}
  for word in text:gmatch "[^,]+" do
    table.insert(args[name], word)
  end
end

---Declares what to [capture](values.md): --capture, --by, --scope and --max-labels.
---@param parser table
---@return table parser
function recording.declare_values(parser)
  parser
    :option("--capture", "A value to read at each probe or tracepoint.")
    :argname("NAME=EXPRESSION")
    :target("captures")
    :count("*")
    :action(add_capture)
  parser
    :option("--by", "A value, a tracepoint's field or a fault's mapping, to keep as a label.")
    :argname("NAME")
    :target("by_values")
    :count("*")
    :action(add_names)
  return cli.scope_options(parser)
end

---@param args table
---@return string[]
local function output_paths(args)
  return #args.output > 0 and args.output or { args.format and "-" or DEFAULT_GRAPH }
end

---The sampler's options for parsed arguments.
---@param args table
---@return table
function recording.options(args)
  local given = cli.naming(args, cli.target(args))
  for _, name in ipairs { "hz", "event", "period", "backend", "unwind", "stacks", "buffer", "timeline" } do
    given[name] = args[name]
  end
  for name, flag in pairs { capture = "captures", by = "by_values", scopes = "scopes" } do
    given[name] = type(args[flag]) == "table" and next(args[flag]) and args[flag] or nil
  end
  given.max_labels, given.wakers = args.max_labels, args.with_wakers
  given.follow, given.symbols = not args.no_follow, not args.no_symbols
  given.lua = args.lua ~= "off" and (args.lua or "mixed")
  given.where = args.where and cli.check(prof.filter.parse(args.where))
  given.unwind = given.unwind or args.perf_call_graph
  if args.perf_cpu then
    given.where = given.where and prof.filter.cpu(args.perf_cpu) & given.where
      or prof.filter.cpu(args.perf_cpu)
  end
  for _, path in ipairs(output_paths(args)) do
    local format = cli.check(prof.format.check(path, { format = args.format }))
    given.timeline = given.timeline or format.timeline
  end
  if args.stats then
    cli.check(files.writable(args.stats))
  end
  core.raise_file_limit()
  if given.pid and not given.children then
    families[args.pid] = family.watch(given.pid)
  end
  return given
end

---@param counts table<string, integer>
---@param except string?
---@return string
local function breakdown(counts, except)
  local parts = {}
  for _, name in ipairs(names.ranked(counts)) do
    if counts[name] > 0 and name ~= except then
      parts[#parts + 1] = ("%s %s"):format(name, units.grouped(counts[name]))
    end
  end
  return #parts > 0 and (" (%s)"):format(table.concat(parts, ", ")) or ""
end

---@param stats prof.Stats
local function tell_of_detached(stats)
  if (stats.detached or 0) > 0 and stats.backend == "ptrace" then
    cli.say(
      "%s%s missing: ptrace is refused for a program that is setuid or setgid, has capabilities or has changed its"
        .. " user, and for one that a debugger traces; record as root, run a plain copy, or detach the debugger",
      stats.detached_comm,
      stats.detached == 1 and " is" or (" and %d more are"):format(stats.detached - 1)
    )
  elseif (stats.detached or 0) > 0 then
    cli.say(
      "%s%s missing, with any children: the kernel takes %s away from a program that is setuid or setgid,"
        .. " has capabilities, or cannot be read; %s",
      stats.detached_comm,
      stats.detached == 1 and " is" or (" and %d more are"):format(stats.detached - 1),
      stats.backend == "bpf" and "probes" or "perf events",
      stats.backend == "bpf" and "attach to it with -p"
        or "record as root with BPF, or run a plain copy of it"
    )
  end
end

---@param stats prof.Stats
local function tell_of_looks(stats)
  if stats.looks == 0 then
    cli.say "coroutines are missing: the target had no Lua state, or its heap takes longer to walk than was recorded"
  elseif stats.looks < 20 then
    cli.say(
      "the coroutines' times are rough, being from %s: record for longer",
      units.counted(stats.looks, "look")
    )
  end
end

---Says why a recording has nothing in it, or why the work that was meant is not there.
---@param args table
---@param profile prof.Profile
---@param is_empty boolean
function recording.explain(args, profile, is_empty)
  local reason = is_empty and require "prof.view.emptiness"(profile)
  if reason then
    cli.say("nothing was recorded: %s", reason)
  end
  tell_of_detached(profile:stats())
  values.warn(args, profile)
  local _ = args.coroutines and tell_of_looks(profile:stats())
  for _, warning in ipairs(stop_warnings(profile:stats())) do
    cli.say("%s", warning)
  end
  if not families[args.pid] then
    return
  end
  local own, theirs, count = families[args.pid]()
  if theirs > own then
    local who = count == 1 and "a child that was" or count .. " children that were"
    cli.say(
      "%s running already used %.2f s of CPU time, more than the target: add --children",
      who,
      theirs / 1e9
    )
  end
end

---@param profile prof.Profile
---@return boolean is_of_first whether it has spoken of the first measure
local function warn_of_frequencies(profile)
  local is_of_first = false
  for at, measure in ipairs(measures.of(profile)) do
    local stats = measure:stats()
    local is_estimate = stats.counted and stats.hz and not stats.period and stats.filtered + stats.lost == 0
    if is_estimate and (stats.weight < 0.8 * stats.counted or stats.weight > 1.25 * stats.counted) then
      local text = "%s happened %s times, but the kernel's weights add up to %s: give a period, with -c"
      cli.say(text, profile.types[at].name, units.grouped(stats.counted), units.grouped(stats.weight))
      is_of_first = is_of_first or at == 1
    end
  end
  return is_of_first
end

---Says whatever could make the profile mislead.
---@param profile prof.Profile
---@param has_table boolean
local function warn(profile, has_table)
  local stats = profile:stats()
  -- Samples that were lost are told of elsewhere, and were not missed.
  local coverage = stats.coverage and stats.samples > 0 and stats.coverage * stats.taken / stats.samples
  if not warn_of_frequencies(profile) and coverage and coverage < 0.8 and stats.filtered == 0 then
    cli.say(
      "the samples stand for only %s of the event's count: this back end misses %s%s",
      units.percent(coverage, 1),
      stats.backend == "ptrace" and "short tasks, and all while it is kept from a CPU"
        or "tasks shorter than a period",
      stats.sees_kernel and ""
        or ", and without privileges it misses time in the kernel"
          .. (
            stats.backend == "perf" and profile.unit == "nanoseconds" and ", which --backend ptrace counts"
            or ""
          )
    )
  end
  if (stats.lost_by.ring or 0) > 0.05 * (stats.taken or math.huge) and stats.samples > 0 then
    local remedy = (stats.hz or stats.period) and "take fewer (-c, -F), or raise --buffer" or "raise --buffer"
    cli.say("so many samples were lost that the shares may be wrong: %s", remedy)
  end
  local has_clock, has_tracepoint = false, false
  for _, measure in ipairs(profile.types) do
    has_clock = has_clock or measure.name:find "^%l+%-clock" ~= nil
    has_tracepoint = has_tracepoint or measure.name:find "^[%w_*?-]+:[%w_*?][%w_*?][%w_*?]" ~= nil
  end
  if has_clock and has_tracepoint and (stats.kernel_time or 0) > 0.05 * (stats.elapsed or math.huge) then
    cli.say(
      "prof spent %.2f s of the target's CPU time on tracepoints, which no clock can sample",
      stats.kernel_time / 1e9
    )
  end
  if (stats.throttles or 0) > 0 then
    cli.say(
      "the kernel held sampling back %d times, so the weights fall short: lower the rate",
      stats.throttles
    )
  end
  if (stats.lost_changes or 0) + (stats.untracked or 0) > 0 then
    cli.say "tasks or mappings changed faster than they could be followed: some may be missing"
  end
  if (stats.unopened or 0) > 0 then
    cli.say "file descriptors ran out, so some stacks are cut or unnamed: raise 'ulimit -n'"
  end
  for _, line in ipairs(require("prof.symbolizer").advice(profile, has_table)) do
    cli.say(line)
  end
end

---The first measure's statistics, with the samples of them all.
---@param profile prof.Profile
---@return table
local function of_all_measures(profile)
  local all = setmetatable(
    { samples = 0, status = {}, runtime = runtime_stats.new() },
    { __index = profile:stats() }
  )
  for at, measure in ipairs(measures.of(profile)) do
    local stats = measure:stats()
    -- Bytes and objects are two measures of the same samples.
    if at == 1 or stats.period or stats.hz then
      all.samples, all.runtime = all.samples + stats.samples, runtime_stats.sum(all.runtime, stats.runtime)
      for status, count in pairs(stats.status) do
        all.status[status] = (all.status[status] or 0) + count
      end
    end
  end
  return all
end

---Writes the outputs, and ends with one line that accounts for the recording.
---@param args table
---@param profile prof.Profile
function recording.finish(args, profile)
  local stats, written, failure = profile:stats(), {}, nil
  if #args.output == 0 and not args.format then
    local is_blocked = profile.event == "off-cpu" or profile.event == "wall-clock"
    local shown = is_blocked and profile:waiters() or profile
    local ok, message, errno = shown:write("-", { format = "text", limit = 25 })
    if ok then
      message, errno = select(2, files.write("-", values.tables(args, profile, shown)))
    end
    failure = message and errno ~= ERRNO.EPIPE and { message = message, errno = errno } or nil
  end
  local function note(path, ok, message, errno)
    if ok then
      written[#written + 1] = path == "-" and "standard output" or path
    elseif not failure or failure.errno == ERRNO.EPIPE then -- a closed pipe is only the reader's choice
      failure = { message = message, errno = errno }
    end
  end
  for _, path in ipairs(output_paths(args)) do
    note(path, profile:write(path, { format = args.format, notice = cli.say }))
  end
  if args.stats then
    note(args.stats, files.write(args.stats, require("prof.json").encode(stats) .. "\n"))
  end
  warn(profile, #args.output == 0 and not args.format)
  stats = of_all_measures(profile)
  recording.explain(args, profile, profile:size() == 0 and stats.samples == profile:stats().samples)
  local named = runtime_stats.describe(stats.runtime)
  cli.say(
    "%s, %s complete%s%s, %s lost%s; wrote %s",
    stats.samples == 1 and "1 sample" or units.grouped(stats.samples) .. " samples",
    stats.samples > 0 and units.percent(stats.status.complete or 0, stats.samples) or "none",
    breakdown(stats.status, "complete"),
    named and ", " .. named or "",
    units.grouped(stats.lost),
    breakdown(stats.lost_by),
    #written > 0 and table.concat(written, ", ") or "nothing"
  )
  if failure then
    local saved = failure.errno ~= ERRNO.EPIPE and prof.format.rescue(profile)
    cli.check(nil, failure.message .. (saved and "\nThe profile is saved in " .. saved or ""), failure.errno)
  end
end

---Waits for the end, with a line of progress if that takes long and someone is watching.
---@param session prof.Sampler
---@param duration number?
local function watch(session, duration)
  local began, shown = prof.system.now(), false
  local function left()
    return (duration or 1e9) - (prof.system.now() - began) / 1e9
  end
  local step = prof.system.terminal(2) and 1 or math.huge
  while left() > 0 and not session:wait { duration = math.max(math.min(left(), step), 0) } and left() > 0 do
    local stats = session:stats()
    local line = "\rprof: %d s, %s samples, %s lost; Ctrl-C ends it\27[K\r"
    io.stderr:write(
      line:format(stats.elapsed // 1000000000, units.grouped(stats.samples), units.grouped(stats.lost))
    )
    shown = true
  end
  io.stderr:write(shown and "\27[K" or "")
end

---Records, writes, and returns the status to exit with.
---@param args table
---@param given table the sampler's options
---@return integer
function recording.run(args, given)
  given.stream = false
  local session <close> = cli.sampler(given)
  cli.check(session:start())
  local ok, problem = pcall(watch, session, args.duration)
  local status = session:finish()
  if given.command and not status then
    cli.say("%s (process %d) is still running", given.command[1], session.pids[1])
  end
  values.tell_of_late_probes(session)
  recording.finish(args, session:profile())
  return ok and (status or 0) or cli.fail(tostring(problem)) or 1
end

return recording
