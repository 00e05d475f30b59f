-- The agent's settings: those of its configuration file, overridden by those that it was started with.

local archive = require "prof.agent.archive"
local credentials = require "prof.agent.credentials"
local files = require "prof.util.files"
local options = require "prof.util.options"
local scripts = require "prof.util.scripts"

---@class prof.AgentSettings
---@field sampler table the options of prof.sampler
---@field interval number seconds
---@field labels table<string, any>
---@field relabel (fun(labels: table, sampled: prof.Labels): any)?
---@field push string? the exporter's name
---@field exporter prof.Exporter
---@field url string with the exporter's path
---@field tenant string?
---@field user string?
---@field token_file string?
---@field ca_file string?
---@field timeout number seconds
---@field spool string
---@field folder string
---@field max_size number bytes
---@field max_age number seconds
---@field metrics string?

local MOST_LABELS = 20 -- with the agent's own, within Pyroscope's 30
local MOST_SCOPE_VALUES = 100 -- each makes a series
local BYTES = { [""] = 1, K = 1 << 10, M = 1 << 20, G = 1 << 30 }
local TARGETS = { "command", "pid", "tid", "cgroup", "all" }
local SAMPLING = {
  "hz",
  "event",
  "period",
  "where",
  "policy",
  "backend",
  "children",
  "runtime",
  "scopes",
  "max_labels",
  table.unpack(TARGETS),
}

---@param value any
---@return number?
local function to_bytes(value)
  local count, unit = tostring(value):upper():match "^([%d.]+)%s*([KMG]?)I?B?$"
  return tonumber(count) and tonumber(count) * BYTES[unit]
end

---@param value any
---@return number?
local function to_seconds(value)
  return tonumber(value) or archive.seconds(tostring(value))
end

---@param convert fun(value: any): number?
---@param wanted string
---@return prof.Expected
local function positive(convert, wanted)
  return function(value)
    return (convert(value) or 0) <= 0 and wanted or nil
  end
end

---@param value any
---@return string?
local function one_line(value)
  return (type(value) ~= "string" or value == "" or value:find "%c") and "a line of text" or nil
end

local schema = {
  interval = options.range(0.1, 86400),
  labels = "table",
  relabel = "callable",
  push = "string",
  url = "string",
  tenant = one_line,
  user = one_line,
  token_file = one_line,
  ca_file = one_line,
  timeout = options.range(0.1, 3600),
  spool = one_line,
  folder = one_line,
  max_size = positive(to_bytes, "a size such as 500M"),
  max_age = positive(to_seconds, "a time such as 90m or 7d"),
  metrics = one_line,
}
for _, name in ipairs(SAMPLING) do
  schema[name] = function() end -- prof.sampler checks these
end

---@param message string a format
---@param ... any
---@return any # never: it raises
local function refuse(message, ...)
  error(message:format(...), 0)
end

---@param path string
---@return table
local function read_file(path)
  local bytes, message = files.read(path)
  local chunk, problem = load(files.text(bytes or refuse("%s", message)) or "", "@" .. path, "t")
  local returned = (chunk or refuse("%s", problem))()
  if type(returned) ~= "table" then
    refuse("%s must return a table of settings", path)
  end
  return options.check(path, returned, schema)
end

---@param name string
---@return prof.Exporter
local function find_exporter(name)
  local known = {}
  for _, script in ipairs(scripts.list "export") do
    if script.name == name then
      return (assert(loadfile(script.path, "t"))())
    end
    known[#known + 1] = script.name
  end
  return refuse(
    "cannot push to '%s'%s; choose from %s",
    name,
    options.hint(name, known),
    table.concat(known, ", ")
  )
end

---@param name string
---@return string
local function state_folder(name)
  local home = os.getenv "XDG_STATE_HOME" or os.getenv "HOME" and os.getenv "HOME" .. "/.local/state"
  return (os.getenv "STATE_DIRECTORY" or (home or "/var/lib") .. "/prof"):match "[^:]*" .. "/" .. name
end

---@param settings prof.AgentSettings
local function complete_push(settings)
  settings.exporter = find_exporter(settings.push)
  local url = settings.url or refuse "--push needs --url: there is no default address"
  local host = url:match "^https?://([^/?#]+)"
  if url:find "^[^/]*/?/?[^/]*@" then
    refuse "the URL must not hold credentials, which anyone could read; use --user and --token-file"
  elseif not host or url:find "[%s%c?#]" then
    refuse "the URL must look like https://HOST[:PORT][/PATH]"
  end
  url = url:gsub("/+$", "")
  settings.url = url:sub(-#settings.exporter.path) == settings.exporter.path and url
    or url .. settings.exporter.path
  settings.spool = settings.spool
    or state_folder(("spool-%s-%s"):format(settings.push, host:gsub("[^%w.]", "-")))
  local secret, message = credentials.read(settings)
  if not secret then
    refuse("%s", message)
  elseif settings.ca_file and not files.status(settings.ca_file) then
    refuse("cannot read %s", (select(2, files.status(settings.ca_file))))
  end
end

---@param from table
---@return boolean
local function has_target(from)
  return options.chosen(from, require "prof.util.targets")[1] ~= nil
end

---@param config string?
---@param given table
---@return prof.AgentSettings
local function combine(config, given)
  ---@type table<string, any>
  local settings =
    { interval = 15, timeout = 10, labels = {}, sampler = { stream = false, task_labels = true } }
  for _, layer in ipairs { config and read_file(config) or {}, options.check("agent", given, schema) } do
    for _, name in ipairs(has_target(layer) and TARGETS or {}) do
      settings[name] = nil
    end
    for name, value in pairs(layer) do
      settings[name] = name == "labels" and settings.labels or value
    end
    for name, value in pairs(layer.labels or {}) do
      settings.labels[name] = value
    end
  end
  for _, name in ipairs(SAMPLING) do
    settings.sampler[name], settings[name] = settings[name], nil
  end
  settings.sampler.hz = settings.sampler.hz or not settings.sampler.period and 19 or nil
  settings.sampler.max_labels = settings.sampler.max_labels or settings.sampler.scopes and MOST_SCOPE_VALUES
  settings.max_size = to_bytes(settings.max_size or settings.push and "100M" or "1G")
  settings.max_age = to_seconds(settings.max_age or settings.push and "1d" or "7d")
  return settings
end

---Raises, with a message for the user, if the settings will not do.
---@param config string? the path of a Lua file that returns a table
---@param given table
---@return prof.AgentSettings
local function read(config, given)
  local settings, count = combine(config, given), 0
  for name in pairs(settings.labels) do
    count = count + 1
    if not tostring(name):find "^[%a_][%w_]*$" then
      refuse("'%s' cannot name a label: use letters, digits and _", name)
    end
  end
  if count > MOST_LABELS then
    refuse("%d labels are more than the limit of %d", count, MOST_LABELS)
  elseif not has_target(settings.sampler) then
    refuse "give a target: -- COMMAND..., -p PID, -t TID, -G CGROUP or -a"
  elseif settings.push and settings.folder then
    refuse "give either --push or --folder"
  elseif settings.push then
    complete_push(settings)
  elseif settings.url then
    refuse "--url needs --push, which says what kind of server is there"
  else
    settings.folder = settings.folder or state_folder "profiles"
  end
  return settings
end

return { read = read, schema = schema }
