-- What the specs of captured values share.

local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local values = {}

function values.command(...)
  local command = { support.fixture("values/values.c", "gcc -O2 -pthread"), ... }
  for at, word in ipairs(command) do
    command[at] = tostring(word)
  end
  return command
end

-- Each sample of a command, the statistics, and the profile.
function values.samples(given, backend)
  given.backend, given.lines = backend or "bpf", false
  sampling.need(given.backend)
  local session <close> = assert(prof.sampler(given))
  local all = {}
  assert(session:start())
  for sample in session:samples() do
    all[#all + 1] = sample
  end
  assert(session:stop())
  table.sort(all, function(a, b)
    return a.time < b.time
  end)
  return all, session:stats(), session:profile()
end

-- One of the cookbook's scripts, by its heading, as a file in a folder.
function values.recipe(folder, heading)
  local page = support.read "docs/cookbook.md"
  local code =
    page:match("\n```lua no%-run\n(.-\n)```", (assert(page:find("\n### " .. heading, 1, true), heading)))
  assert(select(2, code:gsub("\n", "")) <= 10, heading .. " takes over ten lines")
  return support.write(folder / "answer.lua", code)
end

-- Runs a command with a ring of a user's own, which is pinned as bpf/records and holds up to `count` records.
function values.with_own_ring(folder, count, words)
  sampling.need "bpf"
  sampling.need_namespaces()
  local object = support.fixture(
    "values/writer.bpf.c",
    'clang -target bpf -O2 -g -I/usr/include/$(gcc -dumpmachine) -c "$IN" -o "$OUT"'
  )
  local writer = support.fixture("values/writer.c", 'gcc -O2 "$IN" -o "$OUT" -lbpf')
  local script = ("mkdir bpf && mount -t bpf bpf bpf && exec %s %s bpf %d %s"):format(
    writer,
    object,
    count,
    words
  )
  return support.run_in(folder, "unshare -m sh -c " .. support.quote(script))
end

return values
