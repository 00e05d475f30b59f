-- Naming 100,000 random addresses beside llvm-symbolizer and addr2line, and what 300 cost a recording.

local median = require("spec.support.measure").median
local prof = require "prof"
local support = require "spec.support"
local symbols = require "spec.support.symbols"

local RUNS = 7
local PYTHON = "/usr/bin/python3.11d"

local dir <close> = support.folder()

-- CPU seconds and peak MB. bash's clock is finer than GNU time's.
local function measure(command)
  local line = "TIMEFORMAT='%%3U %%3S'; time /usr/bin/time -f %%M %s < %s > /dev/null"
  local _, report = support.must { "bash", "-c", line:format(command, dir / "addresses") }
  local peak, user, kernel = report:match "(%d+)\n(%S+) (%S+)\n$"
  return user + kernel, peak / 1024
end

local function compare(path)
  symbols.write_addresses(dir / "addresses", symbols.random_addresses(path, 100000))
  local tools = {
    { name = "prof", command = support.prof .. " symbolize --json " .. path },
    { name = "llvm-symbolizer", command = "llvm-symbolizer --obj=" .. path },
    { name = "addr2line", command = "addr2line -fiCe " .. path },
  }
  for run = 1, RUNS do
    for _, tool in ipairs(tools) do
      tool.times, tool.peaks = tool.times or {}, tool.peaks or {}
      tool.times[run], tool.peaks[run] = measure(tool.command)
    end
  end
  print(("%s: 100,000 addresses, medians of %d"):format(path, RUNS))
  for _, tool in ipairs(tools) do
    local time, least, most = median(tool.times)
    tool.time, tool.peak = time, median(tool.peaks)
    local line = "  %-16s %5.2f s of CPU (%.2f to %.2f) %5.0f MB"
    print(line:format(tool.name, time, least, most, tool.peak))
  end
  local time = tools[1].time / math.min(tools[2].time, tools[3].time)
  local peak = tools[1].peak / math.min(tools[2].peak, tools[3].peak)
  print(("  prof / best peer: time %.2f (target 0.33), memory %.2f (target 1)"):format(time, peak))
  print(("  agreement with llvm-symbolizer: %.2f%% of 20,000"):format(100 * symbols.agreement(path, 20000)))
end

local function cold_start(path, lines)
  local addresses, times, memory = symbols.random_addresses(path, 300), {}, 0
  for run = 1, RUNS do
    local before = prof.system.now "thread"
    local symbolizer <close> = assert(prof.symbolizer { path = path, lines = lines })
    symbolizer:lookup(addresses)
    times[run], memory = prof.system.now "thread" - before, symbolizer:memory()
  end
  print(
    ("  300 addresses, lines = %-5s %6.1f ms %5.1f MB"):format(lines, median(times) / 1e6, memory / 2 ^ 20)
  )
end

for _, path in ipairs { symbols.libc(), PYTHON } do
  compare(path)
  cold_start(path, true)
  cold_start(path, false)
end
