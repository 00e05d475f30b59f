-- What the commands that take one look at running processes have in common.

local cli = require "prof.cli"
local files = require "prof.util.files"
local prof = require "prof"
local units = require "prof.units"

local inspecting = {}

---Declares the processes and the outputs.
---@param parser table
---@return table parser
function inspecting.declare(parser)
  cli.pid_options(parser)
  parser
    :option("-o --output", "A file to write, in the format of its extension; - is standard output.")
    :argname("FILE")
    :count "*"
  parser:option("--format", "The format of the outputs, whatever their extension."):argname "NAME"
  parser:option("--stats", "Write the statistics as JSON."):argname "FILE"
  return parser
end

---@param args table
---@return string[]
local function output_paths(args)
  return args.format and not args.output[1] and { "-" } or args.output
end

---The options for parsed arguments, once the outputs are known to be writable.
---@param args table
---@return { pid: integer[], children: boolean? }
function inspecting.options(args)
  if not (args.pid and args.pid[1]) then
    cli.exit(2, "give a running process: -p PID")
  end
  for _, path in ipairs(output_paths(args)) do
    cli.check(prof.format.check(path, { format = args.format }))
  end
  if args.stats then
    cli.check(files.writable(args.stats))
  end
  return { pid = args.pid, children = args.children }
end

---@param profile prof.Profile
local function warn(profile)
  local stats = profile:stats()
  local what = stats.heap_bytes and "what they hold may be counted as garbage" or "coroutines may be missing"
  for _, warning in ipairs {
    { stats.problem, ("a VM could not be read: %s"):format(stats.problem) },
    { stats.has_changed, "threads that could not be stopped changed objects as they were read: " .. what },
    {
      stats.is_midway,
      "the target could only be stopped inside calls that may have been changing objects: " .. what,
    },
    {
      stats.faults > 0,
      ("%s references led to no sound object: %s"):format(units.grouped(stats.faults), what),
    },
    { stats.is_cut, "a heap made no sense or took too long, and only a part of it was walked" },
    { stats.cut_short > 0, "the stop ended a large write of the target's early, as Ctrl-Z would" },
  } do
    local _ = warning[1] and cli.say("%s", warning[2])
  end
  for _, line in ipairs(require("prof.symbolizer").advice(profile)) do
    cli.say("%s", line)
  end
end

---Writes the outputs, or with none prints a view, and ends with a line that says for how long the target was stopped.
---@param args table
---@param profile prof.Profile
---@param account string how that line begins
---@param show fun(): true?, string?, integer?
function inspecting.finish(args, profile, account, show)
  local stats, written = profile:stats(), {}
  for _, path in ipairs(output_paths(args)) do
    local ok, message, errno = profile:write(path, { format = args.format, notice = cli.say })
    local saved = not ok and errno ~= prof.system.errno.EPIPE and prof.format.rescue(profile)
    cli.check(ok, saved and message .. "\nThe profile is saved in " .. saved or message, errno)
    written[#written + 1] = path == "-" and "standard output" or path
  end
  if args.stats then
    cli.check(files.write(args.stats, require("prof.json").encode(stats) .. "\n"))
  end
  if not written[1] then
    cli.check(show())
  end
  warn(profile)
  cli.say(
    "%s; the target was %s%s",
    account,
    stats.stops == 0 and "not stopped" or "stopped for " .. units.amount(stats.stopped_time, "nanoseconds"),
    written[1] and "; wrote " .. table.concat(written, ", ") or ""
  )
end

return inspecting
