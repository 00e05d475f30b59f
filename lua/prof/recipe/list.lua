-- List the events and bundles, and say which work on this machine.

local cli = require "prof.cli"
local columns = require "prof.columns"
local prof = require "prof"

local parser =
  cli.parser("list", "List events and bundles. Tracepoints and vendor events are listed on request.")
local kinds = table.concat(prof.events.kinds, ", ")
parser:argument("what", "A kind (" .. kinds .. ", bundle), or a part of a name."):args "?"
local what = parser:parse().what

local rows, asked_kind = {}, what == "bundle"
for _, kind in ipairs(prof.events.kinds) do
  asked_kind = asked_kind or what == kind
end
local function wanted(kind, name)
  return not what or what == kind or not asked_kind and name:lower():find(what:lower(), 1, true)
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
