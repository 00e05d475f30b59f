-- Profile without end, to a fleet's store or to rotating files.

local cli = require "prof.cli"
local prof = require "prof"

local parser =
  cli.parser("agent", "Cut a profile each interval, and send it to a server or keep it in a folder.")
parser:option("--config", "A Lua file that returns settings; SIGHUP reads it again."):argname "FILE"
parser:option("--push", "The kind of server: pyroscope, parca or otlp."):argname "KIND"
parser:option("--url", "The server's address.")
parser:option("--tenant", "The value of the X-Scope-OrgID header.")
parser:option("--token-file", "Holds a token, or the password of --user. Or set PROF_TOKEN."):argname "FILE"
parser:option("--user", "A name for Basic authentication.")
parser:option("--ca-file", "The authorities to trust, instead of the system's."):argname "FILE"
parser:option("--timeout", "For one request (10)."):argname("SECONDS"):convert(cli.positive)
parser:option("--spool", "Where unsent intervals wait."):argname "FOLDER"
parser:option("-o --folder", "Where to keep profiles, if they are not pushed.")
parser:option("--max-size", "Of the spool (100M) or the folder (1G)."):argname "SIZE"
parser:option("--max-age", "Of what is in the spool (1d) or the folder (7d)."):argname "TIME"
parser:option("--metrics", "A Prometheus text file for the agent's health."):argname "FILE"
parser:option("--label", "A label for every series."):argname("K=V"):count "*"
parser:option("--interval", "The length of a profile (15)."):argname("SECONDS"):convert(cli.positive)
parser:option("-d --duration", "Stop after this long."):argname("SECONDS"):convert(cli.positive)
parser:option("-F --hz", "Samples a second (19)."):convert(cli.positive)
parser
  :option("-e --event", "What to sample (cpu-clock); several make as many measures.")
  :action(cli.add_events)
parser:option("-c --period", "Sample once in this many events."):convert(cli.whole)
parser:option("--backend", "How to sample."):choices { "auto", "bpf", "perf", "ptrace" }
parser:option("--where", "Keep only what matches a filter."):argname "EXPRESSION"
local given = cli.target_options(cli.scope_options(parser)):parse()

local how = { config = given.config, duration = given.duration }
given.labels = {}
for _, label in ipairs(given.label) do
  local name, value = label:match "^([^=]+)=(.*)$"
  given.labels[name or cli.exit(2, ("--label takes NAME=VALUE, not '%s'"):format(label))] = value
end
for _, list in ipairs { "command", "pid", "tid", "scopes" } do
  given[list] = given[list] and given[list][1] and given[list]
end
given.where = given.where and cli.check(prof.filter.parse(given.where))
given.config, given.duration, given.label = nil, nil, nil
return (cli.check(prof.agent(given, how)))
