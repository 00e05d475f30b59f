local prof = require "prof"

local function entries(profile)
  local list = {}
  for stack, weight, labels, count in profile:stacks() do
    list[#list + 1] = { stack[#stack] and stack[#stack].name, weight, labels.comm, count }
  end
  return list
end

describe("a profile", function()
  it("adds up equal stacks of names, even from a table that is reused", function()
    local p, stack = prof.profile { unit = "bytes" }, { "main", "grow" }
    p:add(stack, 4096)
    p:add({ "main", "grow" }, 4096)
    stack[2] = "shrink"
    p:add(stack, 1, nil, 3)
    assert.same({ { "grow", 8192, nil, 0 }, { "shrink", 1, nil, 3 } }, entries(p))
    assert.equal(8193, p:total())
    assert.equal("prof.profile: 2 stacks, 8193 bytes", tostring(p))
  end)

  it("keeps shared stacks as they are, apart by labels", function()
    local p, stack, a, b = prof.profile(), { { name = "f" } }, { comm = "a" }, { comm = "b" }
    p:add(stack, 1, a, 1)
    p:add(stack, 2, b, 1)
    p:add(stack, 4, a, 2)
    assert.same({ { "f", 5, "a", 3 }, { "f", 2, "b", 1 } }, entries(p))
    assert.equal(stack, (p:stacks()()))
  end)

  it("has a timeline only while every sample has a time", function()
    local p = prof.profile()
    p:add_sample(10, { "f" }, 2, nil, 1)
    p:add_sample(20, { "f" }, 3)
    local seen = {}
    for time, stack, weight, _, cpu in p:samples() do
      seen[#seen + 1] = { time, stack[1].name, weight, cpu }
    end
    assert.same({ { 10, "f", 2, 1 }, { 20, "f", 3 } }, seen)
    assert.same({ { "f", 5, nil, 2 } }, entries(p))
    assert.is_true(p:has_timeline())
    p:add({ "g" }, 1)
    assert.is_false(p:has_timeline())
  end)

  it("derives statistics from its entries", function()
    local p = prof.profile()
    p:add({ "f" }, 1, { status = "truncated" }, 2)
    p:add({}, 1, nil, 5)
    assert.same({ samples = 7, lost = 0, lost_by = {}, status = { complete = 5, truncated = 2 } }, p:stats())
  end)

  it("merges weights, spans and losses", function()
    local a = prof.profile {
      start_time = 100,
      duration = 10,
      stats = { samples = 1, lost = 2, lost_by = { ring = 2 } },
    }
    local b = prof.profile {
      start_time = 120,
      duration = 5,
      stats = { samples = 3, lost = 1, lost_by = { ring = 1 } },
    }
    a:add({ "f" }, 1)
    b:add({ "f" }, 2)
    assert.equal(a, a:merge(b))
    assert.same({ 3, 100, 25 }, { a:total(), a.start_time, a.duration })
    assert.same({ samples = 4, lost = 3, lost_by = { ring = 3 }, status = {} }, a:stats())
    assert.equal(6, a:merge(a):total())
  end)

  it("keeps through a merge what warns of a misleading recording", function()
    local function recorded(weight, coverage, throttles)
      local stats =
        { backend = "perf", samples = 1, weight = weight, coverage = coverage, throttles = throttles }
      local p = prof.profile { stats = stats }
      p:add({ "f" }, weight)
      return p
    end
    local stats = recorded(100, 1, 2):merge(recorded(100, 1 / 3, 5)):stats()
    assert.same({ "perf", 200, 7 }, { stats.backend, stats.weight, stats.throttles })
    assert.near(0.5, stats.coverage, 1e-9)
  end)

  it("copies entry by entry, with its timeline if it has one", function()
    local p, copy = prof.profile(), prof.profile()
    p:add_sample(10, { "f" }, 2, nil, 1)
    p:add_sample(20, { "f" }, 3)
    for stack, weight, labels, count, time, cpu in p:entries() do
      copy:add_entry(stack, weight, labels, count, time, cpu)
    end
    assert.same({ true, 5, 1 }, { copy:has_timeline(), copy:total(), (select(6, copy:entries()())) })
    p:add({ "f" }, 4)
    assert.same({ 9, {}, 2 }, { select(2, p:entries()()) })
  end)

  it("refuses to merge what measures something else", function()
    local _, message = prof.profile({ unit = "bytes" }):merge(prof.profile { unit = "nanoseconds" })
    assert.equal("the units differ: bytes and nanoseconds", message)
    _, message = prof.profile({ event = "cycles" }):merge(prof.profile { event = "page-faults" })
    assert.matches("the events differ", message)
  end)

  it("raises on misuse", function()
    local p = prof.profile()
    for message, arguments in pairs {
      ["'stack' must be a table"] = { "f", 1 },
      ["'weight' must be a finite number"] = { { "f" }, 0 / 0 },
      ["frame 2 must be a string"] = { { "f", 7 }, 1 },
    } do
      assert.error_matches(function()
        p:add(table.unpack(arguments))
      end, message)
    end
    assert.equal(0, p:size())
  end)
end)
