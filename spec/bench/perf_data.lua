-- A perf.data of g++ with stack copies: prof's reading of it against perf script's.

local contest = require "spec.support.contest"
local measure = require "spec.support.measure"
local prof = require "prof"
local support = require "spec.support"

local dir <close> = support.folder()
support.write(
  dir / "a.cc",
  "#include <regex>\nint main(int, char **words) { return std::regex_match(words[0], std::regex(words[1])); }\n"
)

-- Wall time, since perf does not wait for its addr2line, whose CPU time would be missing.
local function seconds(line, runs)
  local times = {}
  for i = 1, runs do
    local began = measure.seconds()
    local _, err, status = support.run_in(dir, "HOME=$PWD " .. line)
    assert(status == 0, err)
    times[i] = measure.seconds(began)
  end
  return (measure.median(times))
end

seconds("perf record -q -F 999 -e cpu-clock --call-graph dwarf -o data -- g++ -O1 -c a.cc", 1)
print(("g++, %d MB of perf.data:"):format(#support.read(dir / "data") // 1000000))
local ours
for _, reader in ipairs {
  { "prof report", "$prof report data > report", "data", measure.runs },
  { "perf script --no-inline", "perf script -i data --no-inline > text", "text", measure.runs },
  { "perf script", "perf script -i data > text", "text", 1 },
} do
  local name, line, output, runs = table.unpack(reader)
  local time = seconds(line, runs)
  local profile = assert(prof.load(dir / output))
  ours = ours or time
  print(
    ("  %-24s %6.2f s, %5.1f times prof's; %d samples, %d ns, %.1f%% whole"):format(
      name,
      time,
      time / ours,
      profile:stats().samples,
      profile:total(),
      100 * contest.whole_share(dir / output)
    )
  )
end
