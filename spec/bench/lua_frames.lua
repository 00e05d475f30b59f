-- What Lua frames cost a Lua program at 999 Hz, beside the timer alone and a debug.sethook sampler. The ways
-- take turns on short slices of the same work, so that a change in the machine's speed meets them all.

local median = require("spec.support.measure").median
local prof = require "prof"

local TURNS, ROUNDS = 61, 400

local round, coroutines = assert(loadfile "spec/fixtures/lua/mixed.lua") "module"

local clock <close> = assert(prof.counters { "task-clock" })
assert(clock:start())

local function time_slice()
  local start = clock:read()
  for _ = 1, ROUNDS do
    round()
  end
  return (clock:read() - start)["task-clock"]
end

local function sampler(name, given)
  given.self, given.hz, given.stream = true, 999, false
  local session = assert(prof.sampler(given))
  local function measure()
    assert(session:start())
    local time = time_slice()
    assert(session:stop())
    return time
  end
  return { name = name, session = session, measure = measure }
end

-- The count is chosen for about a thousand tracebacks a second.
local function with_hook()
  local counts = {}
  local function hook()
    local stack = debug.traceback()
    counts[stack] = (counts[stack] or 0) + 1
  end
  debug.sethook(hook, "", 100000)
  for _, worker in ipairs(coroutines) do
    debug.sethook(worker, hook, "", 100000)
  end
  local time = time_slice()
  debug.sethook()
  for _, worker in ipairs(coroutines) do
    debug.sethook(worker)
  end
  return time
end

local ways = {
  sampler("the timer alone", { backend = "bpf", stacks = "kernel" }),
  { name = "no profiler", measure = time_slice },
  sampler("BPF, native frames", { backend = "bpf", lua = false }),
  sampler("BPF, Lua frames", { backend = "bpf" }),
  sampler("perf, Lua frames", { backend = "perf" }),
  { name = "debug.sethook", measure = with_hook },
}

for turn = 1, TURNS do
  local times = {}
  for i, way in ipairs(ways) do
    times[i] = way.measure()
    way[turn] = times[i] / times[1]
  end
end

print(("%-20s %12s %22s"):format("", "time / timer", "BPF program a sample"))
for _, way in ipairs(ways) do
  local stats = way.session and way.session:stats()
  local cost = stats
    and stats.backend == "bpf"
    and ("%.1f us"):format(stats.kernel_time / stats.samples / 1e3)
  print(("%-20s %12.3f %22s"):format(way.name, median(way), cost or ""))
  if way.session then
    way.session:close()
  end
end
