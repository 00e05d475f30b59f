local prof = require "prof"
local profiles = require "spec.support.profiles"

local aggregate = prof.aggregate
local MS = 1000000

local function leaf(stack)
  return stack[#stack].name
end

describe("an aggregation", function()
  local profile = profiles.example()

  it("sums weights by a key, and leaves out those without one", function()
    assert.same(
      { app = 70 * MS, ["worker 1"] = 20 * MS, java = 10 * MS },
      aggregate { key = "comm" }(profile)
    )
    local of_workers = aggregate {
      key = function(stack, labels)
        return labels.tid == 11 and leaf(stack) or nil
      end,
    }
    assert.same({ handler = 15 * MS, ["app+0x2000"] = 5 * MS }, of_workers(profile))
  end)

  it("takes its own init, step, merge and finish", function()
    local threads = aggregate {
      key = "pid",
      init = function()
        return {}
      end,
      step = function(seen, _, sample)
        seen[sample.tid] = sample.comm
      end,
      merge = function(seen, more)
        for tid, comm in pairs(more) do
          seen[tid] = comm
        end
      end,
      finish = function(seen, pid)
        return seen[pid] .. "+" .. (seen[pid + 1] or "")
      end,
    }
    local expected = { [10] = "app+worker 1", [20] = "java+" }
    assert.same(expected, threads(profile))
    local main = threads:tally():feed(profile:filter(prof.filter.tid(10)))
    local others = threads:tally():feed(profile:filter(~prof.filter.tid(10)))
    assert.same(expected, others:merge(main):result())
    assert.same({ [10] = "app+" }, main:result())
  end)

  it("keeps to its limit of keys, and loses no weight", function()
    local result = aggregate { key = leaf, limit = 2 }(profile)
    assert.same({ peek = 40 * MS, ["parse(char const*)"] = 10 * MS, ["[other]"] = 50 * MS }, result)
  end)

  it("goes through a timeline by windows, empty ones too", function()
    local timed, seen = prof.profile(), {}
    for _, time in ipairs { 7.25, 7, 7.5, 8.75 } do
      timed:add_sample(math.floor(time * 1e9), { "main" }, 1)
    end
    for sums, start in aggregate({}):windows(timed, 0.5) do
      seen[#seen + 1] = { start, sums.all or 0 }
    end
    assert.same({ { 0, 2 }, { 0.5, 1 }, { 1, 0 }, { 1.5, 1 } }, seen)
  end)

  it("gives the top of its results", function()
    local top = {}
    for name, weight in aggregate.top(aggregate { key = leaf }(profile), 2) do
      top[#top + 1] = { name, weight }
    end
    assert.same({ { "peek", 40 * MS }, { "vfs_read", 20 * MS } }, top)
  end)

  it("gives call trees, callers and callees", function()
    local root = aggregate.tree(profile)
    assert.same({ 100 * MS, "main", "[incomplete: truncated]" }, { root.total, root[1].name, root[2].name })
    assert.same({ 50 * MS, 10 * MS }, { root[1][1].total, root[1][1].self })
    assert.equal(40 * MS, root[1][1].children.peek.self)
    local handler = "handler (site.lua:7)"
    assert.same({ main = 35 * MS, [handler] = 15 * MS }, aggregate.callers(profile, "handler"))
    assert.same({ peek = 40 * MS }, aggregate.callees(profile, "parse"))
  end)

  it("raises on misuse", function()
    local totals, untimed = aggregate { step = math.max }, prof.profile()
    untimed:add({ "main" }, 1)
    for message, misuse in pairs {
      ["did you mean 'key'"] = { aggregate, { keys = leaf } },
      ["must be a profile or a sampler"] = { totals, {} },
      ["has no timeline"] = { totals.windows, totals, untimed, 1 },
      ["needs its own 'merge'"] = { totals:tally().merge, totals:tally(), totals:tally() },
    } do
      assert.matches(message, select(2, pcall(table.unpack(misuse))), 1, true)
    end
  end)
end)

describe("a histogram", function()
  it("has percentiles within 1% of the sorted values, merged or not", function()
    math.randomseed(3)
    local values, parts = {}, { aggregate.histogram(), aggregate.histogram() }
    for i = 1, 5000 do
      values[i] = 2 ^ (math.random() * 50 - 10)
      parts[i % 2 + 1]:add(values[i])
    end
    table.sort(values)
    local all = parts[1]:merge(parts[2])
    for _, percent in ipairs { 0, 1, 25, 50, 90, 99, 99.9, 100 } do
      local exact = values[math.max(math.ceil(50 * percent), 1)]
      assert.near(exact, all:percentile(percent), exact * 0.01)
    end
    assert.same({ 5000, values[1], values[5000] }, { all.count, all.min, all.max })
  end)

  it("is exact for small whole numbers, and draws itself", function()
    local sizes = aggregate.histogram("bytes"):add(0):add(3, 4):add(9, 2)
    assert.same({ 0, 3, 9 }, { sizes:percentile(10), sizes:percentile(50), sizes:percentile(80) })
    assert.near(30 / 7, sizes:mean(), 1e-9)
    assert.matches("2 B +4 B +4  " .. ("#"):rep(40) .. "\n +4 B +8 B +0\n +8 B +16 B +2  #", tostring(sizes))
  end)

  it("may be empty, but takes no negative value", function()
    local empty = aggregate.histogram()
    assert.same({ "no values" }, { tostring(empty), empty:percentile(50), empty:mean() })
    assert.error_matches(function()
      empty:add(-1)
    end, "'value' must be a number from 0")
  end)
end)
