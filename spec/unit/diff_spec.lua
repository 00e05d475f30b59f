local cjson = require "cjson"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local support = require "spec.support"

local function counted(counts)
  local profile = prof.profile { unit = "nanoseconds" }
  for name, count in pairs(counts) do
    profile:add({ "main", name }, count * 1000, nil, count)
  end
  return profile
end

-- Independent samples of a program with one heavy function and 70 light ones.
local function sampled(samples, heavy)
  local counts = {}
  for _ = 1, samples do
    local at = math.random() * (70 + heavy)
    local name = at >= 70 and "heavy" or "f" .. math.floor(at)
    counts[name] = (counts[name] or 0) + 1
  end
  return counted(counts)
end

local function regressed(diff, points)
  local list = {}
  for i, row in ipairs(diff:regressions(points)) do
    list[i] = row.name
  end
  return list
end

describe("a diff", function()
  it("rarely takes noise for change, and finds a function that is 10% heavier", function()
    math.randomseed(3)
    local false_alarms = 0
    for _ = 1, 100 do
      false_alarms = false_alarms + math.min(1, #regressed(prof.diff(sampled(2000, 30), sampled(3000, 30))))
    end
    assert.is_true(false_alarms <= 2)
    assert.same({ "heavy" }, regressed(prof.diff(sampled(50000, 30), sampled(50000, 33))))
  end)

  it("compares shares, unless it is to compare weights", function()
    local before, after = counted { a = 1000, b = 3000 }, counted { a = 2000, b = 6000 }
    assert.same({}, regressed(prof.diff(before, after)))
    assert.same({ "b", "a", "main" }, regressed(prof.diff(before, after, { absolute = true })))
    assert.same({ "b", "main" }, regressed(prof.diff(before, after, { absolute = true }), 50))
  end)

  it("trusts a few heavy samples less than many light ones", function()
    local after = counted { a = 1000 }
    after:add({ "main", "stall" }, 300000, nil, 1)
    assert.same({}, regressed(prof.diff(counted { a = 1000 }, after)))
    assert.same({ "stall" }, regressed(prof.diff(counted { a = 1000 }, counted { a = 1000, stall = 300 })))
  end)

  it("refuses what cannot be compared", function()
    local _, message = prof.diff(counted { a = 1 }, prof.profile { unit = "bytes" })
    assert.equal("cannot compare: the units differ: nanoseconds and bytes", message)
    _, message = prof.diff(counted { a = 1 }, counted {})
    assert.equal("cannot compare: the second profile is empty", message)
  end)

  it("draws what vanished and what is new", function()
    local svg =
      profiles.render(prof.diff(counted { a = 500, old = 500 }, counted { a = 500, new = 500 }), "svg")
    assert.matches(
      'data%-at="0.75 0.25 2"><title>old\n50.0%% of the total before, 0.0%% after %(%-50.00 points%), vanished',
      svg
    )
    assert.matches("<title>new\n0.0%% of the total before, 50.0%% after %(%+50.00 points%), new", svg)
    assert.matches("<title>a\n[^<]*within noise", svg)
  end)
end)

describe("prof diff", function()
  local function run(before, after, ...)
    local dir <close> = support.folder()
    assert(before:write(dir / "a.pb.gz"))
    assert(after:write(dir / "b.pb.gz"))
    return support.run { support.prof, "diff", dir / "a.pb.gz", dir / "b.pb.gz", ... }
  end

  it("fails only on a significant growth above the limit", function()
    local before, after = counted { a = 5000, b = 5000 }, counted { a = 6000, b = 4000 }
    local out, err, status = run(before, after, "--fail-above", "5%")
    assert.matches("50.0%% +60.0%% +%+10.00 +grew +a\n", out)
    assert.same({ "prof: a grew by 10.00 points\n", 3 }, { err, status })
    assert.equal(0, select(3, run(before, after, "--fail-above", "10")))
    out, err, status = run(counted { a = 5, b = 5 }, counted { a = 6, b = 4 }, "--fail-above", "0")
    assert.matches("No significant change", out)
    assert.same({ "", 0 }, { err, status })
  end)

  it("writes JSON", function()
    local row = cjson.decode(
      (run(counted { a = 500, b = 500 }, counted { a = 750, b = 250 }, "--format", "json"))
    ).functions[1]
    assert.same(
      { "a", { before = 500000, after = 750000, points = 25, significant = true, confidence = 1 } },
      { row.name, row.self }
    )
  end)

  it("says when it cannot know the noise", function()
    assert.matches(
      "Sample counts are not known",
      (run(profiles.load "a 1\nb 1", profiles.load "a 2\nb 1", "-n", "1"))
    )
  end)
end)

describe("a diff of heaps", function()
  local function heap(fields, more)
    local profile = prof.profile { unit = "bytes", event = "heap" }
    for i = 1, fields do
      profile:add({ "_G", "config", "field" .. i, "body" }, 1000)
    end
    for path, bytes in pairs(more) do
      profile:add({ "_G", path:match "(%S+) (%S+) (%S+)" }, bytes)
    end
    return profile
  end
  local function top(before, after)
    local row = assert(prof.diff(before, after)).rows[1]
    return ("%s %d"):format(row.name, row.self.after - row.self.before)
  end

  it("takes a table that has outgrown its names for the same", function()
    local after = heap(0, { ["config [values] body"] = 3000, ["a b c"] = 50 })
    assert.equal("_G;a;b;c 50", top(heap(3, {}), after))
  end)

  it("adds up many new fields, and names a few", function()
    assert.equal("_G;config;[values];body 40000", top(heap(2, {}), heap(42, { ["a b c"] = 5000 })))
    assert.equal("_G;config;field3;body 1000", top(heap(2, {}), heap(3, {})))
  end)
end)
