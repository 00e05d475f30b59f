local archive = require "prof.agent.archive"
local cjson = require "cjson"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local support = require "spec.support"

local MS = 1000000

local by_leaf = prof.aggregate {
  key = function(stack)
    return stack[#stack].name
  end,
}

local function spans(profile)
  local list = {}
  for time, _, weight, _, _, duration in profile:samples() do
    list[#list + 1] = { time, weight, duration }
  end
  return list
end

describe("a sample with a duration", function()
  local profile = profiles.waits()

  it("counts for its overlap with a range", function()
    assert.same({}, by_leaf(profile:between(0, 0.1)))
    assert.same({ sleep = 20 * MS }, by_leaf(profile:between(0, 0.12)))
    assert.same({ sleep = 250 * MS }, by_leaf(profile:between(1, 1.25)))
    assert.same({ sleep = 100 * MS, read = 300 * MS }, by_leaf(profile:between(2)))
    assert.same(spans(profile), spans(profile:between()))
    local part = profile:between(1, 1.25)
    assert.same({ { 6000 * MS, 250 * MS, 250 * MS } }, spans(part))
    assert.same({ 250 * MS, profile.start_time + 1000 * MS }, { part.duration, part.start_time })
    assert.same({ sleep = 50 * MS }, by_leaf(part:between(0.2, 7)))
  end)

  it("is in parts that add up, wherever it is cut and whatever its weight", function()
    math.randomseed(5)
    local random = prof.profile()
    for _ = 1, 200 do
      local duration = math.random(0, 1) * math.random(1000 * MS)
      random:add_sample(math.random(1000 * MS), { "f" }, math.random(1000), nil, nil, duration)
    end
    for _ = 1, 20 do
      local cut, sum = math.random() * 2, 0
      assert.equal(random:total(), random:between(nil, cut):total() + random:between(cut):total())
      for sums in by_leaf:windows(random, cut / 4 + 0.01) do
        sum = sum + (sums.f or 0)
      end
      assert.equal(random:total(), sum)
    end
  end)

  it("gives each window its overlap, and the whole that it is a part of", function()
    local seen, longest = {}, {}
    for sums, start in by_leaf:windows(profile, 0.8) do
      seen[#seen + 1] = { start, (sums.sleep or 0) // MS, (sums.read or 0) // MS }
    end
    assert.same({ { 0, 700, 0 }, { 0.8, 800, 0 }, { 1.6, 500, 0 }, { 3 * 0.8, 0, 300 } }, seen)
    local whole = prof.aggregate {
      step = function(most, _, sample)
        return math.max(most, (sample.whole or sample).duration // MS)
      end,
    }
    for results in whole:windows(profile, 0.8) do
      longest[#longest + 1] = results.all
    end
    assert.same({ 2000, 2000, 2000, 300 }, longest)
  end)

  it("is not made by a label of that name", function()
    local labelled, count = prof.profile(), 0
    labelled:add_sample(0, { "f" }, 1, { duration = 5000 * MS })
    for _ in by_leaf:windows(labelled, 1) do
      count = count + 1
    end
    assert.equal(1, count)
  end)

  it("keeps its span through each transform, a merge, naming and a file", function()
    for name, made in pairs {
      filter = profile:filter(function(sample)
        return sample.duration >= 300 * MS
      end),
      focus = profile:focus "main",
      drop = profile:drop "main",
      rename = profile:rename("main", "start"),
      fold_recursion = profile:fold_recursion(),
      label = profile:label { run = 1 },
      merge = prof.profile({ unit = "nanoseconds" }):merge(profile),
      symbolize = prof.symbolize(profile),
      pprof = profiles.load(profiles.render(profile, "pprof")),
    } do
      assert.same(spans(profile), spans(made), name)
      assert.same({ 5000 * MS, 9000 * MS }, { made:time_range() }, name)
    end
    assert.same({ sleep = 250 }, by_leaf(profile:scale(1e-6, "ms"):between(1, 1.25)))
  end)

  it("is narrowed by --between", function()
    local dir <close> = support.folder()
    assert(profile:write(dir / "p.pb.gz") and profile:write(dir / "p.folded"))
    local function convert(words)
      return support.run_in(dir, "$prof convert -o - " .. words)
    end
    assert.equal("app;main;sleep 250000000\n", (convert "p.pb.gz --between 1..1.25"))
    assert.equal("app;main;sleep 20000000\n", (convert "p.pb.gz --between ..0.12"))
    assert.matches("needs a timeline", (select(2, convert "p.folded --between 1..")))
    assert.matches("'2..1' is not a range", (select(2, convert "p.pb.gz --between 2..1")))
  end)

  it("raises on misuse", function()
    local untimed = prof.profile()
    untimed:add({ "f" }, 1)
    for message, misuse in pairs {
      ["has no timeline"] = { untimed.between, untimed, 1 },
      ["'to' must not be before"] = { profile.between, profile, 2, 1 },
      ["'from' must be a number"] = { profile.between, profile, -1 },
      ["'duration' must be"] = { untimed.add_sample, untimed, 0, { "f" }, 1, {}, 0, -1 },
    } do
      assert.matches(message, select(2, pcall(table.unpack(misuse))), 1, true)
    end
  end)

  it("has its duration in JSON Lines", function()
    local first = cjson.decode(profiles.render(profile, "jsonl"):match "[^\n]+")
    assert.same({ 5100 * MS, 2000 * MS }, { first.time, first.duration })
  end)

  it("lies between idle times in speedscope's format, which are not read as weight", function()
    local text = profiles.render(profile, "speedscope")
    local thread = cjson.decode(text).profiles[1]
    assert.same({ {}, { 0, 1 }, {}, { 0, 2 }, {} }, thread.samples)
    assert.same({ 100 * MS, 2000 * MS, 400 * MS, 300 * MS, 1200 * MS }, thread.weights)
    assert.equal(4000 * MS, thread.endValue)
    assert.equal(profiles.render(profile, "folded"), profiles.folded(text))
  end)

  it("fills its span in Gecko's format, even if it is alone or inside another", function()
    local function milliseconds(source, from, to)
      local file, count, last = cjson.decode(profiles.render(source, "gecko")), 0, 0
      for _, row in ipairs(file.threads[1].samples.data) do
        assert(row[2] >= last)
        count, last = count + (row[2] >= from and row[2] < to and 1 or 0), row[2]
      end
      return count * file.meta.interval
    end
    assert.near(20, milliseconds(profile, 0, 120), 0.5)
    assert.near(0, milliseconds(profile, 2100, 2500), 0.5)
    assert.near(300, milliseconds(profile, 2500, 2800), 0.5)
    assert.near(250, milliseconds(profile:focus "sleep", 1000, 1250), 0.5)
    local nested = profiles.waits()
    nested:add_sample(
      6000 * MS,
      { "main", "sleep", "sleep" },
      100 * MS,
      select(3, nested:stacks()()),
      0,
      100 * MS
    )
    assert.near(350, milliseconds(nested, 1000, 1250), 0.5)
  end)
end)

-- Each was recorded around one sleep of 0.4 s, by a version of prof whose timelines had no durations.
describe("a stored file with no durations", function()
  for name, samples in pairs { offcpu = 2, wall = 19, latency = 1 } do
    it("gets those of its waits or calls: " .. name, function()
      local profile = assert(prof.load(("%s/spec/fixtures/stored/%s.pb.gz"):format(support.root, name)))
      assert.equal(samples, #spans(profile))
      for _, _, weight, labels, _, duration in profile:samples() do
        assert.equal((labels.state or labels.probe) and weight, duration)
      end
      assert.equal(100 * MS, profile:between(0.2, 0.3):total())
    end)
  end

  it("is told from a new one whose samples are instants", function()
    local profile = prof.profile { unit = "nanoseconds", event = "latency" }
    profile:add_sample(7, { "f" }, 50)
    assert.same({ { 7, 50 } }, spans(profiles.load(profiles.render(profile, "pprof"))))
  end)
end)

describe("a range of an agent's folder", function()
  it("takes the overlap of the intervals at its ends", function()
    local dir <close> = support.folder()
    for i, start in ipairs { 0, 10, 20, 50 } do -- seconds after 2024-02-29 12:00 UTC
      local interval = prof.profile { duration = 10e9 }
      interval:add({ "f" .. i }, 1000)
      assert(interval:write(dir / archive.name((1709208000 + start) * 1000000000)))
    end
    local function read(from, to)
      return support.run_in(
        dir,
        ("$prof convert -o - .@2024-02-29T12:00:%sZ..2024-02-29T12:00:%sZ"):format(from, to)
      )
    end
    assert.equal("f1 300\nf2 1000\nf3 500\n", (read("07", "25")))
    assert.equal("f2 1000\n", (read("10", "20")))
    local out, err = read("52", "54")
    assert.equal("f4 200\n", out)
    assert.matches("20.0%% of the time", err)
    assert.matches("has nothing in that range", (select(2, read("35", "45"))))
  end)
end)
