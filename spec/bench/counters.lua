-- The cost of reading a group of four counters from Lua, against the same read(2) in a C loop.

local measure = require "spec.support.measure"
local prof = require "prof"
local support = require "spec.support"

local ROUNDS, READS = 101, 10000

local read_in_c =
  package.loadlib(support.fixture("counter_read.c", "gcc -O2 -shared -fPIC"), "luaopen_counter_read")()
local events = { "task-clock:u", "page-faults:u", "minor-faults:u", "major-faults:u" }
local c <close> = assert(prof.counters(events)):start()
local regions <close> = assert(prof.regions(events))
local empty = regions:wrap("empty", function() end)

local ways = {
  { "read(2) in C", read_in_c },
  {
    "c:values()",
    function(count)
      for _ = 1, count do
        c:values()
      end
    end,
  },
  {
    "c:read()",
    function(count)
      for _ = 1, count do
        c:read()
      end
    end,
  },
  {
    "(c:read() - before)[name]",
    function(count)
      local before = c:read()
      for _ = 1, count do
        assert((c:read() - before)["page-faults:u"])
      end
    end,
    share = 0.05,
  },
  {
    "a visit to a region",
    function(count)
      for _ = 1, count do
        empty()
      end
    end,
    share = 0.05,
  },
}

-- The ways take turns, so that a change in the machine's speed falls on all of them.
for round = 1, ROUNDS do
  for _, way in ipairs(ways) do
    collectgarbage()
    local count, started = READS * (way.share or 1) // 1, prof.system.now "thread"
    way[2](count)
    way.times, way.ratios = way.times or {}, way.ratios or {}
    way.times[round] = (prof.system.now "thread" - started) / count
    way.ratios[round] = way.times[round] / ways[1].times[round]
  end
end
for _, way in ipairs(ways) do
  print(("%-26s %6.0f ns  %6.2f x"):format(way[1], measure.median(way.times), measure.median(way.ratios)))
end
