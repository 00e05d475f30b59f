-- The agent's cost on a steady workload, then its memory while processes come and go: 2,500 of them a minute, for
-- SOAK_MINUTES (1 unless it is set). It pushes to a mock server on loopback.

local agent = require "spec.support.agent"
local support = require "spec.support"
local system = require "prof.system"

local SECONDS = math.floor(60 * (tonumber(os.getenv "SOAK_MINUTES") or 1))

local STEADY = [[
import json, re, sys, time, zlib
end = time.time() + int(sys.argv[1])
while time.time() < end:
    text = json.dumps([{"id": i, "name": str(i) * 3} for i in range(2000)])
    sorted(json.loads(text), key=lambda row: row["name"]), re.findall(r"\d+", text), zlib.compress(text.encode())
]]

-- Each second also brings a program that no one has seen before, and that is deleted at once.
local CHURN = [[
cd "$1"; head -c 300000 /dev/urandom > data
for second in $(seq "$2"); do
  sleep 1 &
  cp /usr/bin/sha256sum "sum$second"
  for _ in 1 2 3 4 5 6 7 8; do
    "./sum$second" data; gzip -1 -c data; ls -l /usr/lib; sort data; od -N 20000 data
  done > /dev/null
  rm "sum$second"; wait
done
]]

-- Returns the agent's health after each interval, and the requests that it made.
local function observe(dir, ...)
  local server <close> = agent.server(dir, { "200" })
  local push =
    { "--push", "pyroscope", "--url", server.url, "--spool", dir / "spool", "--metrics", dir / "health" }
  local words = table.move(push, 1, #push, 3, { support.prof, "agent" })
  local running <close> =
    agent.background(table.move({ "--", ... }, 1, select("#", ...) + 1, #words + 1, words), dir / "log")
  local history = {}
  repeat
    system.wait(0.5)
    local status, health = system.read(("/proc/%d/status"):format(running.pid)), agent.metrics(dir / "health")
    local peak = status:match "VmHWM:%s*(%d+)"
    if peak and (health.intervals_total or 0) > #history then
      health.time, health.peak = system.now() / 1e9, peak * 1024
      history[#history + 1] = health
    end
  until not peak
  assert(running.finish() == 0, support.read(dir / "log"))
  return history, server.requests()
end

local function cost(first, last)
  local seconds = last.time - first.time
  return ("%.0f samples/s cost %.3f%% of a CPU in the agent and %.3f%% in the kernel"):format(
    (last.samples_total - first.samples_total) / seconds,
    100 * (last.cpu_seconds_total - first.cpu_seconds_total) / seconds,
    100 * (last.kernel_seconds_total - first.kernel_seconds_total) / seconds
  )
end

local function traffic(requests)
  local intervals, sizes, series = {}, {}, 0
  for _, request in ipairs(requests) do
    local start = agent.pyroscope_series(request.body)[1].profile.start_time
    local interval = intervals[start] or { number = #sizes + 1, series = 0 }
    intervals[start], interval.series = interval, interval.series + 1
    sizes[interval.number], series =
      (sizes[interval.number] or 0) + #request.body, math.max(series, interval.series)
  end
  table.sort(sizes)
  return ("median interval %d bytes, with up to %d series"):format(sizes[#sizes // 2 + 1], series)
end

do
  local dir <close> = support.folder()
  local history, requests = observe(dir, "/usr/bin/python3", "-c", STEADY, math.max(SECONDS // 10, 50) + 5)
  print("Steady, after the first interval: " .. cost(history[1], history[#history - 1]))
  print(("  peak %.1f MB, %s"):format(history[#history].peak / 1e6, traffic(requests)))
end

local dir <close> = support.folder()
local history, requests = observe(dir, "bash", "-c", CHURN, "churn", dir.path, SECONDS)
local last = history[#history]
print(("Churn, %d processes: %s"):format(43 * SECONDS, cost(history[1], history[#history - 1])))
print(("  peak %.1f MB, %s"):format(last.peak / 1e6, traffic(requests)))
print(
  ("  %d samples, %d lost, %d intervals dropped"):format(
    last.samples_total,
    last.lost_samples_total,
    last.dropped_intervals_total
  )
)
for i = 1, #history, math.max(#history // 10, 1) do
  local health = history[i]
  print(
    ("  interval %3d: %.1f MB, %d descriptors"):format(
      i,
      health.resident_bytes / 1e6,
      health.open_descriptors
    )
  )
end
