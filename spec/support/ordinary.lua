-- Running prof as an ordinary user, to whom the kernel gives neither BPF nor perf events.

local json = require "prof.json"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local ordinary = {}

ordinary.is_root = prof.system.identity().uid == 0

-- What goes before a command so that it has no capabilities. It stays root by name, since a checkout may lie where
-- other users cannot go.
ordinary.powerless = ordinary.is_root and "setpriv --bounding-set -all --inh-caps -all" or ""

-- The same, in a default container. With "-p", ptrace is denied too.
function ordinary.contained(flag)
  return ("%s %s %s"):format(ordinary.powerless, support.fixture "stops/contained.c", flag or "")
end

function ordinary.watchful()
  return support.fixture("stops/watchful.c", "gcc -O2 -pthread")
end

-- Runs a recording command, and returns its statistics, what it said and what the target printed.
function ordinary.record(prefix, words)
  sampling.need "ptrace"
  local folder <close> = support.folder()
  local line = ("%s $prof %s"):format(prefix, (words:gsub("^%S+", "%0 --no-lines --stats s -o p.folded")))
  local out, said, status = support.run_in(folder, line)
  assert(status == 0, said)
  return json.decode(support.read(folder / "s")), said, out
end

return ordinary
