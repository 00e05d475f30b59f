-- What the commands that look at samples as they come have in common. They write files only when asked to.

local cli = require "prof.cli"
local files = require "prof.util.files"
local names = require "prof.names"
local printable = require "prof.printable"
local prof = require "prof"
local recording = require "prof.recording"
local runtime_stats = require "prof.profile.runtime_stats"
local units = require "prof.units"
local values = require "prof.command.values"

local watching = {}

local LAST_SAMPLES = 1 -- the seconds that they may take, past a duration

---What could not be printed, by a command's arguments. It is told once the files are written.
---@type table<table, prof.Exit>
local failures = setmetatable({}, { __mode = "k" })

---@param args table
---@return boolean
local function wants_profile(args)
  return #args.output > 0 or args.format ~= nil
end

---The sampler's options for the arguments of recording.declare. Totals are kept only for an output.
---@param args table
---@return table
function watching.options(args)
  -- Standing in for the default graph, which must not be checked for.
  local given =
    recording.options(wants_profile(args) and args or setmetatable({ format = "folded" }, { __index = args }))
  given.keep = wants_profile(args)
  return given
end

---Declares how to find and place probes.
---@param parser table
---@return table parser
function watching.declare_probes(parser)
  parser:option("--module", "The library that has the function: a name or a path."):argname "NAME"
  parser:flag("--nothrow", "Has no effect."):hidden(true)
  return recording.declare(parser)
end

---The sampler's options for a command that only places probes.
---@param args table
---@param probes prof.Probe[]
---@return table
function watching.probe_options(args, probes)
  if args.hz or args.event or args.period then
    cli.exit(2, "this command sees every call, so -F, -e and -c do not apply")
  end
  local given = watching.options(args)
  local is_in_target = false
  for _, probe in ipairs(probes) do
    probe = type(probe) == "table" and probe or { name = probe }
    probe.capture = probe.capture or given.capture
    is_in_target = is_in_target or not (probe.kernel or (probe.name or ""):find "^kernel:[^:]")
  end
  given.capture = nil
  if (given.all or given.cgroup) and is_in_target and not args.module then
    cli.say "with no process named, probes go in the C library; --module names another file"
  end
  -- Calls come far faster than samples do.
  given.probes, given.buffer, given.queue = probes, given.buffer or (1 << 25), 1 << 21
  return given
end

---Prints at once, and ends the command quietly if the reader has gone.
---@param ... string
function watching.print(...)
  cli.check(io.stdout:write(...))
  cli.check(io.stdout:flush())
end

---Starts a session, which the caller closes.
---@param given table
---@return prof.Sampler
function watching.start(given)
  if given.probes and (given.all or given.cgroup) then
    -- Prof calls the C library for each sample, so each of its own calls would bring more.
    local others = ~prof.filter.pid(prof.system.identity().pid)
    given.where = given.where and others & given.where or others
  end
  local session = cli.sampler(given)
  local ok, message, errno = session:start()
  if not ok then
    session:close()
  end
  return cli.check(ok and session, message, errno)
end

---Runs a function that prints. If that fails, or the reader goes as `head` does, the command ends at once only if it
---has no file to write.
---@param args table
---@param work function
---@param ... any
---@return boolean is_read
function watching.printing(args, work, ...)
  local has_file = args.stats and args.stats ~= "-"
  for _, path in ipairs(args.output) do
    has_file = has_file or path ~= "-"
  end
  if not has_file then
    work(...)
    return true
  end
  local ok, problem = pcall(work, ...)
  if not (ok or cli.is_exit(problem)) then
    error(problem, 0)
  end
  failures[args] = not ok and problem.message and problem or failures[args]
  return ok
end

---Calls a function with each sample until the end, then with those that stopping brings to light. If the reader of
---what it prints goes, the recording lasts its duration or as long as its command, or with neither ends.
---@param args table
---@param session prof.Sampler
---@param visit fun(sample: prof.Sample)
function watching.each(args, session, visit)
  local began = prof.system.now()
  local is_read = watching.printing(args, function()
    for sample in session:samples { duration = args.duration } do
      visit(sample)
    end
    cli.check(session:stop())
    for sample in session:samples { duration = args.duration and LAST_SAMPLES } do
      visit(sample)
    end
  end)
  local unseen = is_read and session:stats().unqueued or 0
  if unseen > 0 then
    cli.say("there was no time to go through the last %s samples", units.grouped(unseen))
  end
  local duration = is_read and 0 or args.duration or args.command and args.command[1] and math.huge or 0
  local left = duration - (prof.system.now() - began) / 1e9
  while left > 0 and not select(2, session:poll(math.min(left, 1))) do
    left = duration - (prof.system.now() - began) / 1e9
  end
end

---Says which files were not probed all along.
---@param session prof.Sampler
function watching.tell_of_late_probes(session)
  values.tell_of_late_probes(session)
end

---A sample's values and the labels of its scopes as printable words, each after a space: ` fd=3 path="/etc/hosts"`.
---@param args table
---@param sample prof.Sample
---@return string
function watching.values(args, sample)
  local all, words = {}, {}
  for _, scope in ipairs(args.scopes or {}) do
    all[scope.label] = sample.labels["user." .. scope.label] or sample.labels[scope.label]
  end
  for name in pairs(args.captures or {}) do
    all[name] = false
  end
  for name, value in pairs(sample.values or {}) do
    all[name] = name ~= "__syscall_nr" and value or nil
  end
  for at, name in ipairs(names.sorted_keys(all)) do
    local value = all[name]
    local is_address = type(value) == "number"
      and (value >= 1 << 40 or value < -(1 << 40) or name == "address")
    words[at] = (" %s=%s"):format(
      name,
      type(value) == "string" and '"' .. value:gsub('["\\]', "\\%0") .. '"'
        or is_address and ("%#x"):format(value)
        or value
        or "nil"
    )
  end
  return printable(table.concat(words))
end

---Gathers timed calls: `add` takes each, `all` is their histogram, and `tostring` draws that, the figures for each
---label that the arguments ask for, and the slowest calls with their values.
---@param args table
---@return { add: fun(self: table, call: prof.Sample), all: prof.Histogram }
function watching.latencies(args)
  return require "prof.command.latencies"(values.labels(args), function(call)
    return watching.values(args, call)
  end)
end

---@param args table
---@param session prof.Sampler
local function account(args, session)
  local stats = session:stats()
  if args.stats then
    cli.check(files.write(args.stats, require("prof.json").encode(stats) .. "\n"))
  end
  recording.explain(args, session:profile(), stats.samples == 0)
  local unfinished = stats.lost_by.unfinished or 0
  local why = unfinished > 0 and (" (%s whose end was not seen)"):format(units.grouped(unfinished)) or ""
  local samples = stats.samples == 1 and "1 sample" or units.grouped(stats.samples) .. " samples"
  local named = runtime_stats.describe(stats.runtime)
  cli.say("%s%s, %s lost%s", samples, named and ", " .. named or "", units.grouped(stats.lost), why)
end

---Ends the session, writes what was asked for, accounts for the samples, and returns the status to exit with.
---@param args table
---@param session prof.Sampler
---@param profile prof.Profile? to write in place of the session's
---@return integer
function watching.finish(args, session, profile)
  local status = session:finish() or 0
  watching.tell_of_late_probes(session)
  if wants_profile(args) then
    recording.finish(args, profile or session:profile())
  else
    account(args, session)
  end
  return failures[args] and error(failures[args]) or status
end

return watching
