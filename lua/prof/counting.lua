-- What the commands that count have in common: their events, their runs and intervals, and their reports.

local cli = require "prof.cli"
local files = require "prof.util.files"
local options = require "prof.util.options"
local prof = require "prof"
local report = require "prof.command.stat_report"

local counting = {}

local ERRNO = require("prof.system").errno
local SIGTERM, GRACE_SECONDS = 15, 2

---What to count, how often and for how long.
---@class prof.StatPlan
---@field counters prof.CounterOptions
---@field per? "thread"|"process"|"cpu"|"pmu" report each of these too
---@field runs integer? 1 by default
---@field interval number? the seconds between summaries
---@field duration number? the seconds of a run, at most
---@field during string[]? a command that is not counted, whose end is that of a run
---@field delay number? the seconds at the start of a run that are left out

---@param value any
---@return string?
local function positive(value)
  return not (type(value) == "number" and value > 0) and "a positive number" or nil
end

local PLAN = {
  counters = "table",
  per = { "thread", "process", "cpu", "pmu" },
  runs = options.range(1, math.maxinteger),
  interval = positive,
  duration = positive,
  during = "table",
  delay = positive,
}

---Skipping an event is for when others can go on.
---@param first prof.Reading
local function check_permitted(first)
  local refusal
  for _, name in ipairs(first:events()) do
    local detail = first:detail(name)
    if detail.value and not prof.events.times[name] then
      return
    end
    refusal = refusal
      or detail.status == "not permitted" and ("cannot count %s: %s"):format(name, detail.note)
  end
  if refusal then
    cli.fail(refusal)
  end
end

---Ends a command that outlived its measurement.
---@param counters prof.Counters
---@return integer? status
local function end_command(counters)
  local signal, from_terminal = prof.system.signal(true)
  if not from_terminal then -- else it has had the same signal
    counters:kill(signal or SIGTERM)
  end
  counters:wait(GRACE_SECONDS)
  return signal and (counters.exit_status or (128 + signal)) or 0
end

---@param counters prof.Counters
---@param during any a command
---@param seconds number
---@return boolean has_ended
local function wait(counters, during, seconds)
  local deadline = prof.system.now() + seconds * 1e9
  repeat
    local left = (deadline - prof.system.now()) / 1e9
    if counters:wait(during and math.min(left, 0.005) or left) or during and during:wait() then
      return true
    end
  until prof.system.now() >= deadline or prof.system.signal()
  return false
end

---@param plan prof.StatPlan
---@param emit fun(summary: prof.StatSummary)
---@return prof.Reading total, number elapsed, integer? status, boolean interrupted, number? coverage
local function run_once(plan, emit)
  local during <close> = plan.during and cli.check(require("prof.core").spawn(plan.during))
  local counters <close> = cli.check(prof.counters(plan.counters))
  local previous, now = cli.check(counters:read()), prof.system.now
  check_permitted(previous)
  local started, ticks, before = now(), 0, 0
  cli.check(counters:start())
  local _ = during and cli.check(during:release())
  if plan.delay then
    wait(counters, during, plan.delay)
    started = cli.check(counters:reset()) and now()
  end
  while true do
    local limit = plan.duration or math.huge
    ticks = math.max(ticks + 1, (now() - started) / 1e9 // (plan.interval or math.huge) + 1)
    local until_seconds = math.min(ticks * (plan.interval or math.huge), limit)
    local exited = wait(counters, during, until_seconds - (now() - started) / 1e9)
    local interrupted = prof.system.signal() ~= nil
    local last = exited or interrupted or until_seconds >= limit
    if last then
      cli.check(counters:stop())
    end
    local current, elapsed = cli.check(counters:read()), now() - started
    if plan.interval then
      local summary = report.summary({ current - previous }, plan.per)
      summary.time, summary.elapsed = elapsed, elapsed - before
      summary.coverage = last and not plan.delay and counters:coverage() or nil
      emit(summary)
      previous, before = current, elapsed
    end
    if last then
      local status = plan.counters.command and (exited and counters.exit_status or end_command(counters))
      status = during and require("prof.sampler.launch").finish(during, GRACE_SECONDS) or status
      return current, elapsed, status, interrupted, not plan.delay and counters:coverage() or nil
    end
  end
end

---Counts as planned, and emits a summary for each interval or one at the end.
---@param plan prof.StatPlan
---@param emit fun(summary: prof.StatSummary)
---@return integer status of the first run of the command that failed, or 0
function counting.run(plan, emit)
  options.argument("counting.run", "counters", options.check("counting.run", plan, PLAN).counters, "table")
  options.argument("counting.run", "emit", emit, "callable")
  local readings, elapsed, failure, coverage = {}, {}, nil, nil
  prof.system.signal() -- signals are caught from the first call on, which must come before a command runs
  for _ = 1, plan.runs or 1 do
    local total, passed, status, interrupted, share = run_once(plan, emit)
    coverage = coverage or share
    failure = (failure or 0) ~= 0 and failure or status
    if not interrupted or #readings == 0 then -- a part of a run would spoil the mean
      readings[#readings + 1], elapsed[#elapsed + 1] = total, { value = passed }
    end
    if interrupted then
      break
    end
  end
  if not plan.interval then
    local summary = report.summary(readings, plan.per)
    local mean = report.mean_of(elapsed)
    summary.elapsed, summary.elapsed_deviation, summary.exit_status =
      math.floor(mean.value or 0), mean.deviation, failure
    summary.coverage = coverage
    emit(summary)
  end
  if coverage then
    cli.say(
      "the counts cover only %.1f%% of the command's CPU time, most likely since the kernel stops counting a"
        .. " program that is setuid or setgid, has capabilities, or cannot be read; count its cgroup as root (-G),"
        .. " or run a plain copy of it",
      100 * coverage
    )
  end
  return failure or 0
end

---The events of -e options, after checking their spelling; or those to count when nothing was asked for.
---@param lists string[]
---@param bundles string[]
---@return (string|string[])[] events, string[] bundles
function counting.events(lists, bundles)
  options.argument("counting.events", "lists", lists, "table")
  options.argument("counting.events", "bundles", bundles, "table")
  if #lists + #bundles == 0 then
    local hardware = prof.bundle.choose "ipc"
    local extra = hardware and prof.bundle.choose "branches" and "branches" or nil
    return { "task-clock", "context-switches", "cpu-migrations", "page-faults", "user_time", "system_time" }, {
      hardware and "ipc",
      extra,
    }
  end
  local events = prof.events.split(table.concat(lists, ","))
  for _, item in ipairs(events) do
    for _, name in ipairs(type(item) == "table" and item or { item }) do
      local event, message, errno = prof.events.resolve(name)
      cli.check(event or prof.events.times[name] or errno == ERRNO.EACCES, message)
    end
  end
  if #events + #bundles == 0 then
    cli.exit(2, "-e names no event; see 'prof list'")
  end
  return events, bundles
end

---@param path string
---@param text string
---@return boolean? ok, string? message
local function append(path, text)
  local file <close>, why = io.open(path, "ab")
  if file then
    file:setvbuf "no"
    why = select(2, file:write(text))
  end
  return not why or nil, why and ("cannot write %s: %s"):format(path, why)
end

---Where summaries go: a file, standard output for JSON and CSV, or else standard error.
---The file is checked now, and replaced by the first summary.
---@param format "table"|"json"|"csv"|"fields" the last is as `perf stat -x` has it
---@param path string?
---@param separator string? of fields; a comma by default
---@return fun(summary: prof.StatSummary) emit
function counting.output(format, path, separator)
  options.argument("counting.output", "format", format, { "table", "json", "csv", "fields" })
  options.argument("counting.output", "separator", separator, "string|nil")
  options.argument("counting.output", "path", path, "string|nil")
  local continued = false
  path = path or (format == "json" or format == "csv") and "-" or nil
  cli.check(files.writable(path or "-"))
  return function(summary)
    local text = report[format](summary, continued, separator)
    if path then
      local ok, message = (continued and path ~= "-" and append or files.write)(path, text)
      if not ok and path ~= "-" then
        io.stderr:write(text) -- so that the counts are not lost
      end
      cli.check(ok, message)
    else
      cli.check(io.stderr:write(text))
    end
    continued = true
  end
end

return counting
