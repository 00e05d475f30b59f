-- Large profiles: the flame graph against flamegraph.pl and inferno, growth with size, and the HTML report.

local measure = require "spec.support.measure"
local profiles = require "spec.support.profiles"
local support = require "spec.support"
local web = require "spec.support.web"

local RUNS = measure.runs
local FLAMEGRAPH_PL = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"

local function cpu_seconds(command)
  local seconds = {}
  for i = 1, RUNS do
    local _, times =
      support.must { "bash", "-c", "TIMEFORMAT='%3U %3S'; time " .. command .. " >/dev/null 2>&1" }
    local user, kernel = times:match "(%S+) (%S+)\n$"
    seconds[i] = user + kernel
  end
  return (measure.median(seconds))
end

local dir <close> = support.folder()
local small, large = dir / "small.folded", dir / "large.folded"
assert(profiles.large(10000):write(small))
assert(profiles.large(100000):write(large))

local function convert(input, format)
  return cpu_seconds(("%s convert %s --format %s -o -"):format(support.prof, input, format))
end

local ours = convert(large, "svg")
print(
  ("100,000 distinct stacks (%d MB) to SVG, CPU time, median of %d:"):format(
    #support.read(large) // 1000000,
    RUNS
  )
)
print(("  prof           %5.2f s"):format(ours))
for _, peer in ipairs { { "flamegraph.pl", FLAMEGRAPH_PL }, { "inferno", "inferno-flamegraph" } } do
  if support.has(peer[2]) then
    local theirs = cpu_seconds(peer[2] .. " " .. large)
    print(("  %-14s %5.2f s, %.2f times prof's"):format(peer[1], theirs, theirs / ours))
  else
    print(("  %-14s is not installed"):format(peer[1]))
  end
end

local growth = #support.read(large) / #support.read(small)
print(("Ten times the stacks (%.1f times the bytes) cost:"):format(growth))
for _, format in ipairs { "svg", "html", "pprof" } do
  local seconds = format == "svg" and ours or convert(large, format)
  print(("  %-14s %5.2f s, %.1f times as much"):format(format, seconds, seconds / convert(small, format)))
end

print "A million events of speedscope to SVG, in calls that start at a depth of:"
for _, depth in ipairs { 50, 5000 } do
  local events = {}
  for at = 1, 1000000 do
    local opens, frame = at <= depth or at % 2 == 1, at <= depth and 0 or (at - 1) // 2 % 20
    events[at] = ('{"type":"%s","frame":%d,"at":%d}'):format(opens and "O" or "C", frame, math.max(at, depth))
  end
  local frames = ('{"name":"f"}'):rep(20, ",")
  local text = '{"shared":{"frames":[%s]},"profiles":[{"type":"evented","events":[%s]}]}'
  local path = support.write(dir / "events.json", text:format(frames, table.concat(events, ",")))
  local _, peak =
    support.must { "/usr/bin/time", "-f", "%M", support.prof, "convert", path, "-o", dir / "e.svg" }
  print(
    ("  %-14d %5.2f s, %d MB"):format(depth, convert(path, "svg"), tonumber(peak:match "(%d+)\n$") // 1024)
  )
end

support.must { support.prof, "convert", large, "-o", dir / "large.html" }
local runs = {}
for i = 1, RUNS do
  runs[i] = web.browse("timing", dir / "large.html")
end
print "The HTML report of 100,000 stacks in Chromium, wall time until painted:"
for _, step in ipairs { "open", "zoom", "invert", "search" } do
  print(("  %-14s %5.0f ms"):format(step, (measure.median(runs, step))))
end
