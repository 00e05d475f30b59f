-- List the events and bundles, and say which work on this machine.

local cli = require "prof.cli"
local columns = require "prof.columns"
local prof = require "prof"

local parser = cli.parser(
  "list",
  "List events and bundles; on request, tracepoints, vendor events or what a target has to probe."
)
local kinds = table.concat(prof.events.kinds, ", ")
parser:argument("what", "A kind (" .. kinds .. ", bundle), probes, or a part of a name."):args "?"
parser:argument("target", "For probes: a program, a library, a pid, or kernel."):args "*"
parser:option("-p --pid", "For probes: a running process."):convert(cli.whole)
parser:option("--module", "For probes: only this library."):argname "NAME"
parser:option("--match", "For probes: only the names that match."):argname "GLOB"
local args = parser:parse()
local what, target = args.what, args.target[1]

if what == "probes" then
  local search = { module = args.module, match = args.match, kernel = target == "kernel" }
  search.pid = args.pid or target and target:find "^%d+$" and cli.check(cli.whole(target)) or nil
  search.command = not (search.pid or search.kernel) and args.target or nil
  if not (target or args.pid) or target and args.pid then
    cli.exit(2, "give one target: a program, a library, -p PID, or kernel")
  end
  local rows = {}
  for at, probe in ipairs(cli.check(prof.probes(search))) do
    local arguments = probe.arguments and ("  (%s)"):format(table.concat(probe.arguments, ", ")) or ""
    rows[at] = { probe.path and probe.path:match "[^/]*$" or "kernel", probe.name .. arguments }
  end
  local _ = rows[1] or cli.fail "there is nothing of that name to probe"
  return cli.check(prof.files.write("-", columns("ll", rows))) and 0
elseif target or args.pid or args.module or args.match then
  cli.exit(2, "only 'prof list probes' takes a target, --module or --match")
end

local rows, asked_kind = {}, what == "bundle"
for _, kind in ipairs(prof.events.kinds) do
  asked_kind = asked_kind or what == kind
end
local pattern = (what or ""):lower():gsub("%p", "%%%0"):gsub("%%%*", ".*")
local function wanted(kind, name)
  return not what or what == kind or not asked_kind and name:lower():find(pattern)
end

for _, kind in ipairs(prof.events.kinds) do
  local many = kind == "tracepoint" or kind == "vendor" -- thousands, and too slow to open one by one
  for _, name in ipairs((what or not many) and prof.events.list(kind) or {}) do
    if wanted(kind, name) then
      local reason = not many and select(2, prof.events.probe(name))
      -- Most of the cache events exist on no one processor, so they show only if they work or were asked for.
      if what or not reason or kind ~= "cache" then
        rows[#rows + 1] =
          { name, kind, reason and "no: " .. reason:match ": (.*)" or many and "listed" or "works" }
      end
    end
  end
end
for _, bundle in ipairs(prof.bundle.list()) do
  if wanted("bundle", bundle.name) then
    rows[#rows + 1] = {
      bundle.name,
      "bundle",
      bundle.available and "works: " .. bundle.description or "no: " .. bundle.reason,
    }
  end
end

if #rows == 0 then
  cli.fail("nothing here matches '%s'%s", what, what == "tracepoint" and "; reading tracefs needs root" or "")
end
cli.check(prof.files.write("-", columns("lll", rows)))
