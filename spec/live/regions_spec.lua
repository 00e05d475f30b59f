local prof = require "prof"
local work = require "spec.support.work"

-- Page faults measure work exactly, where time would not. A sanitizer adds faults of its own.
local SLACK = 60

local function assert_region(regions, name, calls, own, total)
  local row = regions:report()[name]
  assert.equal(calls, row.calls)
  assert.near(own, row.events["page-faults"].self, SLACK, name .. ": self")
  assert.near(total or own, row.events["page-faults"].total, SLACK, name .. ": total")
end

describe("prof.regions #host #unsanitized", function()
  work.without_collections()
  local regions
  before_each(function()
    regions = assert(prof.regions { "page-faults" })
  end)
  after_each(function()
    regions:close()
  end)

  it("leaves its wrappers working once it has been collected", function()
    local double = assert(prof.regions { "page-faults" }):wrap("double", function(n)
      return 2 * n
    end)
    collectgarbage()
    assert.equal(4, double(2))
  end)

  it("gives nested regions their self, total, per call and per item", function()
    for _ = 1, 2 do
      local outer <close> = regions:enter("outer", 10)
      work.fault(300)
      do
        local _ <close> = regions:enter "inner"
        work.fault(500)
      end
      outer:add(30)
    end
    work.fault(400)
    regions:close()
    assert_region(regions, "outer", 2, 600, 1600)
    assert_region(regions, "inner", 2, 1000)
    local report = regions:report()
    local faults = report.outer.events["page-faults"]
    assert.same({ "inner", 80 }, { report[1].name, report.outer.items })
    assert.near(faults.total / 2, faults.per_call, 1)
    assert.near(faults.total / 80, faults.per_item, 1)
    assert.matches(
      "^page%-faults +calls +items +self +total +per call +per item\ninner +2 +%- ",
      tostring(regions)
    )
  end)

  it("wraps a table of functions, keeping results and counting recursion once", function()
    local nodes
    nodes = regions:wrap("node", {
      kind = "plain",
      descend = function(depth)
        work.fault(200)
        return depth > 1 and nodes.descend(depth - 1) or "bottom", nil, depth
      end,
    }, math.abs)
    assert.same({ "bottom", nil, 4, n = 3 }, table.pack(nodes.descend(4)))
    assert.equal("plain", nodes.kind)
    assert_region(regions, "node.descend", 4, 800)
    assert.equal(4 + 3 + 2 + 1, regions:report()["node.descend"].items)
  end)

  it("ends a region at an error, even one that kills its coroutine", function()
    local failing = regions:wrap("failing", function()
      work.fault(300)
      error(regions)
    end)
    local _ <close> = regions:enter "caller"
    assert.equal(regions, select(2, pcall(failing)))
    work.fault(500)
    assert.is_false((coroutine.resume(coroutine.create(failing))))
    work.fault(500)
    assert_region(regions, "failing", 2, 600)
    assert_region(regions, "caller", 1, 1000, 1600)
  end)

  it("charges a region nothing while its coroutine is suspended", function()
    local yield = coroutine.yield
    local function task(name, pages)
      return coroutine.wrap(regions:wrap(name, function()
        for _ = 1, 3 do
          work.fault(pages)
          yield()
        end
      end))
    end
    local function schedule()
      local small, large = task("small", 100), task("large", 300)
      for _ = 1, 4 do
        small()
        work.fault(200)
        large()
      end
    end
    schedule()
    coroutine.wrap(regions:wrap("scheduler", schedule))()
    assert_region(regions, "small", 2, 600)
    assert_region(regions, "large", 2, 1800)
    assert_region(regions, "scheduler", 1, 800, 2000)
    assert.is_nil((debug.gethook()))
  end)

  it("bears a coroutine that is abandoned or closed, and keeps a hook that was set", function()
    local function suspended(name)
      local thread = coroutine.create(regions:wrap(name, function()
        work.fault(200)
        coroutine.yield()
      end))
      coroutine.resume(thread)
      return thread
    end
    local function hook() end
    debug.sethook(hook, "", 1000000)
    suspended "abandoned"
    local closed, kept = suspended "closed", debug.gethook()
    debug.sethook()
    work.fault(500)
    assert(coroutine.close(closed))
    work.fault(500)
    assert.equal(hook, kept)
    assert_region(regions, "abandoned", 1, 200)
    assert_region(regions, "closed", 1, 200)
  end)

  it("takes off the cost of measuring", function()
    work.needs_root()
    -- Each measurement is itself a read(2), so this event is nothing but the cost.
    local reads <close> = assert(prof.regions { "syscalls:sys_enter_read" })
    local inner = reads:wrap("inner", function() end)
    reads:wrap("outer", function()
      for _ = 1, 100 do
        inner()
      end
    end)()
    assert.same({ 1 }, reads.cost.wrap.inside)
    assert.equal(0, reads:report().outer.events["syscalls:sys_enter_read"].total)
  end)

  it("raises on misuse, but lets wrappers outlive it", function()
    local double = regions:wrap("double", function(number)
      return 2 * number
    end)
    assert.matches("'name' must be a string", select(2, pcall(regions.enter, regions)))
    assert.matches("calling thread", select(2, pcall(prof.regions, { "cs", pid = 1 })))
    regions:close()
    assert.matches("closed", select(2, pcall(regions.enter, regions, "late")))
    assert.equal(4, double(2))
  end)
end)
