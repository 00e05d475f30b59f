-- The `prof` command: runs a recipe by name, or a user's script. Both are plain Lua files that read `arg`,
-- and may return an exit status. A recipe's first line is a comment that says what it does.

local cli = require "prof.cli"
local core = require "prof.core"
local options = require "prof.util.options"
local scripts = require "prof.util.scripts"

local ERRNO = require("prof.system").errno

local function print_usage()
  print "Usage: prof COMMAND [OPTION...] [TARGET]\n       prof SCRIPT.lua [ARGUMENT...]\n\nCommands:"
  for _, recipe in ipairs(scripts.list "recipe") do
    local file <close> = io.open(recipe.path)
    print(("  %-10s %s"):format(recipe.name, (file and file:read() or ""):match "^%-%-%s*(.*)" or ""))
  end
  print "\nTry 'prof COMMAND --help', or start with 'prof record -- PROGRAM'. The manual is in 'man prof'."
end

---@param name string
---@return string path
local function find(name)
  if name:find "%.lua$" or name:find "/" then
    return name
  end
  local paths = {}
  for _, recipe in ipairs(scripts.list "recipe") do
    paths[recipe.name] = recipe.path
  end
  if not paths[name] then
    cli.exit(2, ("unknown command '%s'%s\nRun 'prof' for the list."):format(name, options.hint(name, paths)))
  end
  return paths[name]
end

---@param argv string[]
---@return any status
local function run(argv)
  local name = argv[1]
  if name == "help" and argv[2] and not argv[2]:find "[./]" then
    name, argv[2] = argv[2], "--help"
  elseif not name or name == "help" or name == "--help" or name == "-h" then
    return print_usage()
  elseif name == "--version" or name == "-V" then
    return print("prof " .. require("prof").version)
  end
  local path = find(name)
  local script = cli.check(loadfile(path, "t"))
  -- In place, since argparse has taken hold of this very table.
  table.remove(argv, 1)
  argv[0] = path
  core.catch_signals()
  return script(table.unpack(argv))
end

---@param problem any
---@return any
local function explain(problem)
  if cli.is_exit(problem) then
    return problem
  end
  -- This runs where the error was raised, while the script's samplers are still open.
  local message = os.getenv "PROF_DEBUG" and debug.traceback(tostring(problem), 2) or tostring(problem)
  for _, profile in ipairs(package.loaded["prof.sampler"] and require("prof.sampler").rescue() or {}) do
    local path = require("prof.format").rescue(profile)
    message = message .. (path and "\nWhat had been recorded is in " .. path or "")
  end
  return message
end

---Lua's `print` and the flush at exit both keep quiet about a full disk.
---@return fun(): string? finish flushes, and returns why some output is missing
local function watch_output()
  local failure
  local function note(ok, why, errno)
    failure = failure or not ok and errno ~= ERRNO.EPIPE and why or nil -- a closed pipe is the reader's choice
  end
  rawset(_G, "print", function(...)
    local words = table.pack(...)
    for i = 1, words.n do
      words[i] = tostring(words[i])
    end
    note(io.stdout:write(table.concat(words, "\t"), "\n"))
    note(io.stdout:flush())
  end)
  return function()
    note(io.stdout:flush())
    return failure and "cannot write to standard output: " .. failure
  end
end

---@param argv string[]
---@return integer status
return function(argv)
  local finish_output = watch_output()
  local ok, result = xpcall(run, explain, argv)
  if ok then
    result = { status = math.type(result) == "integer" and result or 0 }
  elseif not cli.is_exit(result) then
    result = { status = 1, message = tostring(result) }
  end
  local failure = finish_output()
  if failure and not result.message then
    result = { status = result.status == 0 and 1 or result.status, message = failure }
  end
  if result.message then
    cli.say(result.message)
  end
  return result.status
end
