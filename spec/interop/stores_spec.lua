-- The agent against real Pyroscope and Parca servers, where those are on PATH: what is read back is what was recorded.

local agent = require "spec.support.agent"
local names = require "prof.names"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local stores = require "spec.support.stores"
local support = require "spec.support"

local CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"

local function start(dir, name, ...)
  if not support.has(name) then
    support.skip(name .. " is not on PATH")
  end
  return stores[name](dir, ...)
end

local function open_sink(dir, store, push, said)
  local given = { pid = 1, push = push, url = store.url, spool = dir / "spool" }
  local sink =
    assert(require "prof.agent.push"(require("prof.agent.settings").read(nil, given), function(message)
      said[#said + 1] = message
    end))
  return setmetatable({
    put = function(profile, labels_of)
      sink:put(profile, names.memo(labels_of))
    end,
    hurry = function()
      sink:reconfigure(sink.settings)
      sink:work(0.01)
    end,
    work = function(enough)
      agent.await("the sending: " .. tostring(said[#said]), function()
        for _ = 1, 100 do
          if sink:work(0.01) == math.huge or enough and enough() then
            return true
          end
        end
      end)
      return sink:health().outcomes
    end,
  }, {
    __close = function()
      sink:close()
    end,
  })
end

-- A profile's weights by stack, as a store should have them.
local function stacks_of(profile, comm)
  local weights = {}
  for stack, weight, labels in profile:stacks() do
    local list = { names.warning(labels) and names.warning(labels).name }
    for _, frame in ipairs(stack) do
      list[#list + 1] = names.full(frame)
    end
    local key = list[1] and table.concat(list, ";") or names.NO_STACK
    weights[key] = (not comm or labels.comm == comm) and (weights[key] or 0) + weight or weights[key]
  end
  return weights
end

-- Says a difference from each side, and not all of two large tables.
local function assert_same_stacks(expected, found)
  assert(next(expected))
  local differences = {}
  for side, stacks in ipairs { expected, found } do
    for _, stack in ipairs(names.sorted_keys(stacks)) do
      if expected[stack] ~= found[stack] then
        differences[side] = ("%s, not %s: %s"):format(found[stack], expected[stack], stack)
      end
    end
  end
  assert(not next(differences), ("%s\n%s"):format(differences[1], differences[2]))
end

local function large(count)
  local profile = profiles.large(count)
  profile.start_time, profile.duration = (os.time() - 30) * 1000000000, 15000000000
  return profile
end

local function named(name)
  local set = { service_name = name }
  return function()
    return set
  end
end

local PROGRAMS = [[
lua5.4 -e 'local function fill() return ("x"):rep(1 << 20) end while os.clock() < 0.3 do fill() end'
/usr/bin/python3 -c 'import json; [json.loads(json.dumps(list(range(9999)))) for _ in range(200)]'
echo '#include <map>' | g++ -fsyntax-only -x c++ -
]]

for _, case in ipairs {
  { "pyroscope", "pyroscope" },
  { "pyroscope", "otlp" },
  { "pyroscope", "pyroscope", "-architecture.storage=v1", "-write-path=ingester" },
  { "parca", "parca" },
} do
  local name, push, flags = case[1], case[2], { table.unpack(case, 3) }

  describe(("%s %s, sent to as %s,"):format(name, table.concat(flags, " "), push), function()
    it("has the stacks, measures and labels of real programs, through a restart", function()
      local dir <close> = support.folder()
      local store <close>, said = start(dir, name, table.unpack(flags)), {}
      local sink <close> = open_sink(dir, store, push, said)
      local recorded = {}
      for round = 1, 2 do
        local sets = names.memo(function(comm)
          return { service_name = comm, round = tostring(round), request = 'GET /é "x"' }
        end)
        recorded[round] =
          assert(prof.record { command = { "sh", "-c", PROGRAMS }, event = { "cpu-clock", "page-faults" } })
        sink.put(recorded[round], function(sampled)
          return sets[sampled.comm]
        end)
        if round == 1 then
          assert.same({ sent = 1 }, sink.work(), said[1])
          store.stop()
        end
      end
      sink.work(function()
        return said[1]
      end)
      store.start(function() -- it answers before it is ready
        sink.hurry()
      end)
      assert.same({ sent = 2 }, sink.work(), said[#said])

      for round, profile in ipairs(recorded) do
        for comm, frame in pairs {
          ["lua5.4"] = "fill (",
          python3 = "JSONDecoder.raw_decode (",
          cc1plus = "main",
        } do
          local selector = ([[{service_name="%s",round="%d",request="GET /é \"x\""}]]):format(comm, round)
          local found = store.stacks(CPU, selector)
          assert_same_stacks(stacks_of(profile:select "cpu-clock", comm), found)
          assert.matches(frame, table.concat(names.sorted_keys(found)), 1, true)
          assert_same_stacks(
            stacks_of(profile:select "page-faults", comm),
            store.stacks("page_faults:page_faults:count:page_faults:count", selector)
          )
        end
      end
    end)

    it("has the whole of a profile that is over its limits, once", function()
      local dir <close> = support.folder()
      local store <close>, said = start(dir, name, table.unpack(flags)), {}
      local sink <close>, profile = open_sink(dir, store, push, said), large(50000)
      sink.put(profile, named "large")
      assert.same({ sent = 1 }, sink.work(), said[#said])
      assert_same_stacks(stacks_of(profile), store.stacks(CPU, '{service_name="large"}'))
    end)
  end)
end

describe("Pyroscope with a low limit", function()
  for _, case in ipairs {
    { "pyroscope", "-distributor.ingestion-burst-size-mb=0.3" },
    { "otlp", "-distributor.ingestion-burst-size-mb=0.3" },
    { "pyroscope", "-validation.max-profile-size-bytes=300000" },
    { "otlp", "-validation.max-profile-stacktrace-samples=3000" },
  } do
    local push, limit = table.unpack(case)
    it(("gets a profile in smaller pieces, sent as %s, with %s"):format(push, limit), function()
      local dir <close> = support.folder()
      local store <close>, said = start(dir, "pyroscope", limit), {}
      local sink <close>, profile = open_sink(dir, store, push, said), large(10000)
      sink.put(profile, named "large")
      assert.same({ sent = 1 }, sink.work(), said[#said])
      assert.matches("exceed", said[1])
      assert_same_stacks(stacks_of(profile), store.stacks(CPU, '{service_name="large"}'))
    end)
  end
end)
