-- What commands share: declared arguments, targets, and messages on standard error.

local argparse = require "argparse"
local printable = require "prof.printable"

local cli = {}

local ERRNO = require("prof.system").errno

---Raised by cli.fail and cli.exit; the launcher turns it into a message and an exit status.
---@class prof.Exit
---@field status integer
---@field message string?
local Exit = {
  __name = "prof.exit",
  __tostring = function(exit)
    return exit.message or ("exit status " .. exit.status)
  end,
}

---Writes a line of prof's own to standard error.
---@param message string a format, if more arguments follow
---@param ... any
function cli.say(message, ...)
  message = select("#", ...) > 0 and message:format(...) or message
  io.stderr:write("prof: ", (message:gsub("[^\n]+", printable)), "\n")
end

---Ends the command, closing its handles on the way.
---@param status integer
---@param message string?
function cli.exit(status, message)
  error(setmetatable({ status = status, message = message }, Exit))
end

---Ends the command with a message and status 1.
---@param message string a format, if more arguments follow
---@param ... any
function cli.fail(message, ...)
  cli.exit(1, select("#", ...) > 0 and message:format(...) or message)
end

---Like assert, for failures that are the user's to read rather than a fault of the script.
---@generic T
---@param result T?
---@param ... any
---@return T result, any ...
function cli.check(result, ...)
  if not result then
    local message, errno = tostring((...)), select(2, ...)
    if errno == ERRNO.EPIPE then
      cli.exit(141) -- the reader has gone, as `head` does: end as quietly as SIGPIPE would
    end
    -- The statuses that a shell gives to a command that is missing or cannot be run.
    cli.exit(message:find "^cannot run " and (errno == ERRNO.ENOENT and 127 or 126) or 1, message)
  end
  return result, ...
end

---Whether an error is one that `exit` or `fail` raised.
---@param value any
---@return boolean
function cli.is_exit(value)
  return getmetatable(value) == Exit
end

---Argparse gives each spelling of an option a ragged line of its own, and names its value in a second style.
---@param parser table
local function tidy_help(parser)
  for _, option in ipairs(parser._options) do
    local words = not option._argname and not option._choices and option:_get_argument_list()[1]
    if words then
      option:argname((words:upper():gsub("[<>]", "")))
    end
    function option._get_label_lines()
      return {
        table.concat({ table.concat(option._aliases, ", "), table.unpack(option:_get_argument_list()) }, " "),
      }
    end
  end
end

---Argparse would keep the last of a repeated option in silence.
---@param parser table
local function notice_repeats(parser)
  for _, option in ipairs(parser._options) do
    if not option._action and option._maxcount == 1 and option._maxargs == 1 and option._minargs == 1 then
      option:action(function(args, name, value)
        if args[name] ~= nil and args[name] ~= value then
          cli.say("%s is given more than once; only the last counts", option._aliases[#option._aliases])
        end
        args[name] = value
      end)
    end
  end
end

---An [argparse](https://argparse.readthedocs.io) parser for `prof NAME`.
---@param name string
---@param description string
---@return table
function cli.parser(name, description)
  local parser = argparse("prof " .. name, description):help_max_width(100):usage_max_width(100)
  local get_help = parser:help_description_margin(27).get_help
  function parser.get_help()
    tidy_help(parser)
    return get_help(parser)
  end
  local parse = parser.parse
  function parser.parse(_, words)
    notice_repeats(parser)
    return parse(parser, words)
  end
  parser:add_help {
    action = function() -- argparse's own does not see a write fail
      cli.check(require("prof.util.files").write("-", parser:get_help() .. "\n"))
      os.exit(0)
    end,
  }
  function parser.error(_, message)
    local may_be_theirs = parser.launches and message:find "^unknown option"
    local hint = may_be_theirs and " A command to launch goes after --." or ""
    cli.exit(2, ("%s\nTry 'prof %s --help'.%s"):format(message, name, hint))
  end
  return parser
end

---An argparse converter for a positive number.
---@param text string
---@return number? value, string? message
function cli.positive(text)
  local value = tonumber(text)
  if not value or value <= 0 or value == math.huge then
    return nil, ("'%s' is not a positive number"):format(text)
  end
  return math.tointeger(value) or value
end

---An argparse converter for a positive whole number.
---@param text string
---@return integer? value, string? message
function cli.whole(text)
  local value = math.tointeger(tonumber(text))
  if not value or value <= 0 then
    return nil, ("'%s' is not a positive whole number"):format(text)
  end
  return value
end

---An argparse converter for a number of bytes, which may end in k, M or G, for powers of 1,024.
---@param text string
---@return integer? value, string? message
function cli.bytes(text)
  local number, prefix = text:lower():match "^([%d.]+) ?([kmg]?)i?b?$"
  local value = (tonumber(number or "") or 0) * 1024 ^ (prefix ~= "" and ("kmg"):find(prefix or "") or 0)
  if value < 1 or value > 1 << 40 then
    return nil, ("'%s' is not a number of bytes, such as 4096 or 512k"):format(text)
  end
  return math.floor(value)
end

---@param args table
---@param name string
---@param text string
local function append_ids(args, name, text)
  args[name] = args[name] or {}
  for word in (text .. ","):gmatch "([^,]*)," do
    local id = word:find "^%s*%d+%s*$" and math.tointeger(tonumber(word))
    if not id or id == 0 or id >= 1 << 31 then
      cli.exit(2, ("'%s' is not a %s"):format(word, name))
    end
    table.insert(args[name], id)
  end
end

---Declares -p and --children.
---@param parser table
---@return table parser
function cli.pid_options(parser)
  parser:option("-p --pid", "Running processes."):argname("PID,..."):count("*"):action(append_ids)
  parser:flag("--children", "With -p, also the descendants that are running already.")
  return parser
end

---Declares TARGET: -p, -t, -G, -a, or a command after `--`.
---@param parser table
---@return table parser
function cli.target_options(parser)
  cli.pid_options(parser)
  parser:option("-t --tid", "Running threads."):argname("TID,..."):count("*"):action(append_ids)
  parser:option("-G --cgroup", "A cgroup and its descendants.")
  parser:flag("-a --all", "The whole machine.")
  parser:argument("command", "A command to launch, after --."):args "*"
  parser.launches = true
  return parser
end

---@param text string
---@return integer[]? cpus, string? message
local function cpu_list(text)
  local cpus = {}
  for part in (text .. ","):gmatch "([^,]*)," do
    local first, last = part:match "^(%d%d?%d?%d?)%-(%d%d?%d?%d?)$"
    first = tonumber(first or part:match "^%d%d?%d?%d?$" or "")
    if not first or first > tonumber(last or first) then
      return nil, ("'%s' is not a list of CPUs, such as 0,2-3"):format(text)
    end
    for cpu = first, tonumber(last or first) do
      cpus[#cpus + 1] = cpu
    end
  end
  return cpus
end

---Declares one of perf's options, by those of its names that the script has not taken for its own.
---@private
---@param parser table
---@param aliases string
---@param help string
---@return table option whose value is `args.perf_NAME`, for its last name
function cli.perf_option(parser, aliases, help)
  local free, taken = {}, {}
  for _, option in ipairs(parser._options) do
    for _, alias in ipairs(option._aliases) do
      taken[alias] = true
    end
  end
  for alias in aliases:gmatch "%S+" do
    free[#free + 1] = not taken[alias] and alias or nil
  end
  local name = "perf_" .. aliases:match "(%w[%w-]*)$":gsub("-", "_")
  return parser
    :option(free[1] and table.concat(free, " ") or "--" .. name, help)
    :target(name)
    :hidden(not free[1])
end

---Declares -C and -D as perf has them. With these, a command beside another target only says for how long.
---@param parser table
---@return table parser
function cli.span_options(parser)
  cli
    .perf_option(parser, "-C --cpu", "Only these CPUs; with no other target, all that runs on them.")
    :argname("LIST")
    :convert(cpu_list)
  cli
    .perf_option(parser, "-D --delay", "Begin this long after the start.")
    :default("0")
    :argname("MS")
    :show_default(false)
    :convert(function(text)
      if tonumber(text) == 0 then
        return 0
      end
      return cli.positive(text)
    end)
  return parser
end

---The target that cli.target_options declared, as options for a sampler or for counters.
---@param args table
---@return table
function cli.target(args)
  local target, count = {}, 0
  for _, name in ipairs { "command", "pid", "tid", "cgroup", "all" } do
    if args[name] and (type(args[name]) ~= "table" or #args[name] > 0) then
      target[name], count = args[name], count + 1
    end
  end
  if args.perf_cpu and count == (target.command and 1 or 0) then
    target.all, count = true, count + 1
  end
  if args.perf_delay and target.command and count == 2 then
    target.during, target.command, count = target.command, nil, 1
  end
  target.delay = args.perf_delay and args.perf_delay > 0 and args.perf_delay / 1000 or nil
  for _, cpu in ipairs(args.perf_cpu or {}) do
    local path = ("/sys/devices/system/cpu/cpu%d"):format(cpu)
    local _ = require("prof.util.files").status(path) or cli.exit(2, ("there is no CPU %d"):format(cpu))
  end
  if count ~= 1 then
    cli.exit(2, "give exactly one target: -- COMMAND..., -p PID, -t TID, -G CGROUP or -a")
  elseif args.children and target.tid then
    cli.exit(2, "--children goes with processes (-p), not with threads")
  end
  target.children = args.children
  return target
end

---An action for an option that names events, which may be repeated or be a list with commas. One event is kept as a
---string, and several as a list.
---@param args table
---@param name string
---@param text string
function cli.add_events(args, name, text)
  local all = type(args[name]) == "table" and args[name] or { args[name] }
  for _, item in ipairs(require("prof.counters.events.names").split(text)) do
    local members = type(item) == "table" and item or { item }
    table.move(members, 1, #members, #all + 1, all)
  end
  args[name] = all[2] and all or all[1] or text
end

---@param text string
---@return prof.Probe
local function scope_probe(text)
  local name, module = text:match "^(.+)@(.+)$"
  return { name = name or text, module = module }
end

---@param args table
---@param name string
---@param text string
local function add_scope(args, name, text)
  local label, places, value = text:match "^([^=]+)=(.+):([^:]+)$"
  if not label then
    cli.exit(
      2,
      ("--scope takes LABEL=FUNCTION:EXPRESSION, as in 'url=handle:str(arg1)', not '%s'"):format(text)
    )
  end
  local first, last = places:match "^(.-[^.])%.%.([^.].*)$"
  args[name] = args[name] or {}
  table.insert(
    args[name],
    { label = label, probe = scope_probe(first or places), to = last and scope_probe(last), value = value }
  )
end

---Declares --scope and --max-labels, which give `scopes` and `max_labels` as a sampler takes them.
---@param parser table
---@return table parser
function cli.scope_options(parser)
  parser
    :option(
      "--scope",
      "Label what a thread does inside a function, or from one probe to another (FIRST..LAST)."
    )
    :argname("LABEL=FUNCTION:EXPRESSION")
    :target("scopes")
    :count("*")
    :action(add_scope)
  parser
    :option("--max-labels", "The most distinct values of a captured label.")
    :argname("COUNT")
    :convert(cli.whole)
  return parser
end

---Declares how to name addresses: --debug-dir and --no-lines.
---@param parser table
---@return table parser
function cli.naming_options(parser)
  parser:option("--debug-dir", "A folder of debug files or unstripped programs."):argname("FOLDER"):count "*"
  parser:flag("--no-lines", "Name functions only, without files, lines and inlined calls; it is faster.")
  return parser
end

---What cli.naming_options declared, as options for a sampler, a symbolizer or `prof.symbolize`.
---@param args table
---@param given table? options to add them to
---@return table
function cli.naming(args, given)
  given = given or {}
  given.lines, given.debug_dirs = not args.no_lines, args.debug_dir
  return given
end

---Opens a sampler for a command, where a wrong option is the user's mistake and not the script's.
---@param given table
---@return prof.Sampler
function cli.sampler(given)
  local ok, session, message, errno = pcall(require("prof.sampler").new, given)
  if not ok then
    cli.exit(2, (tostring(session):gsub("^.-prof%.sampler: ", "")))
  end
  return (cli.check(session, message, errno))
end

return cli
