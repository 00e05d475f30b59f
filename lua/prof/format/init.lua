-- The registry of formats. Each other file of this folder, and of a user's format folder, registers one.

require "prof.util.host"

local files = require "prof.util.files"
local measures = require "prof.profile.measures"
local options = require "prof.util.options"
local scripts = require "prof.util.scripts"

local format = {}

local ERRNO = require("prof.system").errno

local write_schema = {
  format = "string",
  title = "string",
  limit = options.range(1, math.maxinteger),
  event = "string",
  notice = "callable",
}

---How to write. A format may take more: `text` takes `sort = "total"`, and `html` `source_dir` or `source = false`.
---@class prof.WriteOptions
---@field format string? by default that of the extension, and "folded" for "-"
---@field title string? for the formats that show one
---@field limit integer? the rows of a table
---@field event string? write only this measure, named as for `profile:select`
---@field notice fun(message: string)? is told of the measures that the format leaves out

---How to read.
---@class prof.ReadOptions
---@field format string? detected from the content unless it is given
---@field event string? read only this one, of a file with several events or measures
---@field unit string? what the weights are, of a file that does not say
---@field thread_first boolean? the first field of a folded line is a thread's name, and not also a frame
---@field notice fun(message: string)? is told of choices made and of input left out

---What a format writes to.
---@class prof.Output
---@field write fun(self: prof.Output, ...: string|number): prof.Output

---The definition of a format. It needs `write` or `read`.
---@class prof.Format
---@field name string
---@field extension string|string[]|nil
---@field write fun(profile: prof.Profile, out: prof.Output, how: prof.WriteOptions)?
---Text comes as UTF-8, with `\n` line ends; standard input has no path. It returns a profile, or else nil, the reason
---and the line.
---@field read (fun(content: string, how: prof.ReadOptions, path: string?): prof.Profile?, string?, integer?)?
---@field detect (fun(start: string): any)? whether the first 64 KiB are of this format
---@field fallback boolean? its detect is loose, so the others are asked first
---@field binary boolean? neither decoded as text nor written to a terminal
---@field timeline boolean? a recording should keep the time of each sample for it
---@field measures boolean? it writes all of a profile's measures, and not only the first
---@field options table<string, prof.Expected>? further options of `write`

---@type table<string, prof.Format>
local registered = {}
---@type table<string, string|true> for each script that has been run, its error if it had one
local attempted = {}

local HELD_BYTES = 256 << 10

---Adds a format, or replaces one.
---@param definition prof.Format
---@return prof.Format
function format.register(definition)
  options.check("prof.format.register", definition, {
    name = "string",
    extension = "string|table",
    write = "callable",
    read = "callable",
    detect = "callable",
    fallback = "boolean",
    binary = "boolean",
    timeline = "boolean",
    measures = "boolean",
    options = "table",
  })
  options.argument("prof.format.register", "name", definition and definition.name, "string")
  if not definition.write and not definition.read then
    options.misuse "prof.format.register: a format needs 'write' or 'read'"
  end
  registered[definition.name] = definition
  return definition
end

---Runs the script of one format, or of all.
---@param only string?
local function run_scripts(only)
  for _, script in ipairs(scripts.list "format") do
    if (not only or script.name == only) and not attempted[script.name] and not registered[script.name] then
      attempted[script.name] = true
      attempted[script.name] = scripts.try(script) or true
    end
  end
end

---Every format, by name.
---@return prof.Format[]
function format.list()
  run_scripts()
  local list = {}
  for _, definition in pairs(registered) do
    list[#list + 1] = definition
  end
  table.sort(list, function(a, b)
    return a.name < b.name
  end)
  return list
end

---@param definition prof.Format
---@return string[]
local function extensions(definition)
  local extension = definition.extension
  return type(extension) == "table" and extension or { extension }
end

---The formats that can do something, for a message.
---@param action "read"|"write"
---@return string
local function choices(action)
  local words = {}
  for _, definition in ipairs(format.list()) do
    local extension = action == "write" and extensions(definition)[1]
    words[#words + 1] = definition[action]
      and definition.name .. (extension and " (" .. extension .. ")" or "")
  end
  local text = table.concat(words, ", ")
  for name, problem in pairs(attempted) do
    text = problem == true and text or ("%s\nThe format '%s' did not load: %s"):format(text, name, problem)
  end
  return text
end

---The format of that name, if it can do that.
---@param name string
---@param action "read"|"write"
---@return prof.Format? definition, string? message, integer? errno
function format.find(name, action)
  run_scripts(name)
  if not registered[name] then
    run_scripts()
  end
  local definition = registered[name]
  if definition and definition[action] then
    return definition
  end
  local problem = definition and ("prof cannot %s the format '%s'"):format(action, name)
    or ("unknown format '%s'%s"):format(name, options.hint(name, registered))
  return nil, ("%s; it can %s %s"):format(problem, action, choices(action)), ERRNO.EINVAL
end

---Of the formats loaded so far, the one with the longest extension that ends the path.
---@param path string
---@return prof.Format?
local function match_extension(path)
  local best, longest = nil, 0
  for name, definition in pairs(registered) do
    for _, extension in ipairs(definition.write and extensions(definition) or {}) do
      local better = #extension > longest or (#extension == longest and best and name < best.name)
      if better and path:sub(-#extension) == extension:lower() then
        best, longest = definition, #extension
      end
    end
  end
  return best
end

---@param path string
---@return prof.Format? definition, string? message, integer? errno
local function for_path(path)
  if path == "-" then
    return format.find("folded", "write")
  end
  local lower = path:lower()
  local suffix = lower:match "%.(%w+)$" or ""
  run_scripts(suffix) -- most formats are named after their extension, which saves loading the rest
  if not registered[suffix] then
    run_scripts()
  end
  local definition = match_extension(lower) or match_extension((lower:gsub("%.gz$", "")))
  if not definition then
    return nil,
      ("cannot tell a format from the name %s; choose from %s"):format(path, choices "write"),
      ERRNO.EINVAL
  end
  return definition
end

---The format that `profile:write` would use, provided that the path can be written.
---@param path string
---@param how prof.WriteOptions?
---@return prof.Format? definition, string? message, integer? errno
function format.check(path, how)
  options.argument("profile:write", "path", path, "string")
  how = options.argument("profile:write", "options", how, "table|nil") or {}
  local definition, message, errno
  if options.argument("profile:write", "format", how.format, "string|nil") then
    definition, message, errno = format.find(how.format, "write")
  else
    definition, message, errno = for_path(path)
  end
  if not definition then
    return nil, message, errno
  end
  options.check("profile:write", how, options.merged(write_schema, definition.options))
  if path == "-" and definition.binary and require("prof.system").terminal(1) then
    return nil,
      ("%s is binary: send it to a file or a pipe, not a terminal"):format(definition.name),
      ERRNO.EINVAL
  end
  local ok, why, code = files.writable(path)
  return ok and definition, why, code
end

---@param definition prof.Format
---@param profile prof.Profile
---@param how prof.WriteOptions
---@param put fun(parts: string[])
---@param most number how many bytes it is to hold back
local function render(definition, profile, how, put, most)
  local parts, count, size, out = {}, 0, 0, {}
  function out.write(_, first, ...)
    local part = type(first) == "string" and not ... and first or table.concat { first, ... }
    count, size = count + 1, size + #part
    parts[count] = part
    if size > most then
      put(parts)
      parts, count, size = {}, 0, 0
    end
    return out
  end
  definition.write(profile, out, how)
  put(parts)
end

---The same as `profile:write`. A name that ends in .gz is compressed.
---@param profile prof.Profile
---@param path string
---@param how prof.WriteOptions?
---@return true? ok, string? message, integer? errno
function format.write(profile, path, how)
  local definition, message, errno = format.check(path, how)
  if not definition then
    return nil, message, errno
  end
  how = how or {}
  local name = path == "-" and "standard output" or path
  if how.event and not (definition.options or {}).event then
    local chosen, why = measures.find(profile, how.event)
    if not chosen then
      return nil, ("cannot write %s: %s"):format(name, why), ERRNO.EINVAL
    end
    profile = measures.alone(profile, chosen)
  end
  local is_packed = path:lower():find "%.gz$"
  local ok, why, code = files.write_in_turns(path, function(put)
    local function pack(parts)
      put((parts[1] or ""):find "^\x1f\x8b" and parts or { files.gzip(table.concat(parts)) })
    end
    render(definition, profile, how, is_packed and pack or put, is_packed and math.huge or HELD_BYTES)
  end)
  local left_out = ok and how.notice and not definition.measures and measures.left_out(profile)
  if left_out then
    how.notice(
      ("%s has %s; a .pb.gz keeps all, and 'prof convert --event' chooses one"):format(name, left_out)
    )
  end
  return ok, why, code
end

---Saves a profile that could not be written where it was wanted, as pprof in a temporary folder.
---@param profile prof.Profile
---@return string? path, string? message, integer? errno
function format.rescue(profile)
  local name = ("/prof-%s-%08x.pb.gz"):format(os.date "%Y%m%d-%H%M%S", math.random(0, 0xffffffff))
  local ok, message, errno
  for _, folder in ipairs { os.getenv "TMPDIR" or "/tmp", "/var/tmp", "/dev/shm" } do
    ok, message, errno = format.write(profile, folder .. name)
    if ok then
      return folder .. name
    end
  end
  return nil, message, errno
end

---Reads a file of any format that has a reader.
---@param path string "-" is standard input
---@param how prof.ReadOptions?
---@return prof.Profile? profile, string? message, integer? errno
function format.load(path, how)
  options.argument("prof.load", "path", path, "string")
  how = options.check(
    "prof.load",
    how,
    { format = "string", event = "string", unit = "string", thread_first = "boolean", notice = "callable" }
  )
  local definition, message, errno
  if how.format then
    definition, message, errno = format.find(how.format, "read")
    if not definition then
      return nil, message, errno
    end
  end
  return require "prof.codec.load"(path, definition and { definition } or format.list(), how)
end

return format
