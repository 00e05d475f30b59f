local prof = require "prof"
local sampling = require "spec.support.sampling"
local scripts = require "spec.support.scripts"
local support = require "spec.support"
local values = require "spec.support.values"

local function open(given)
  sampling.need "perf"
  local event, reason = prof.events.resolve(given.event)
  if not event then
    support.skip(reason)
  end
  return assert(prof.ring(given))
end

local function writes(count)
  return { "dd", "if=/dev/zero", "of=/dev/null", "bs=7", "count=" .. count, "status=none" }
end

describe("the ring of a perf event", function()
  it("yields a tracepoint's records in order, with their fields, until its command is gone", function()
    local ring <close> = open { event = "syscalls:sys_*_write", command = writes(100) }
    local seen, last = {}, 0
    assert(ring:start())
    for record in ring:records() do
      local key = ("%s %s"):format(record.event, record.values.count or record.values.ret)
      seen[key], last = (seen[key] or 0) + 1, math.max(last, record.time)
      assert.equal(
        record.values.count or record.values.ret,
        ("i8"):unpack(record.data, record.values.ret and 17 or 33)
      )
    end
    assert.same({ ["syscalls:sys_enter_write 7"] = 100, ["syscalls:sys_exit_write 7"] = 100 }, seen)
    assert.same({ 200, 0, 0 }, { ring:stats().taken, ring:stats().lost, ring.exit_status })
    assert.is_true(last < prof.system.now())
  end)

  it("counts what did not fit #host", function()
    local ring <close> = open { event = "syscalls:sys_enter_write", command = writes(20000), buffer = 65536 }
    assert(ring:start())
    sampling.await(function()
      return ring:stats().lost > 0
    end, "a loss")
    local count = 0
    for _ in ring:records() do
      count = count + 1
    end
    assert.same({ 20000, count }, { ring:stats().taken, ring:stats().records })
  end)

  it("serves an event loop, for a running process's threads, and stops and starts #host", function()
    local process <close> = sampling.running { sampling.lives(), "threads", "600000", "2" }
    local ring <close> = open { event = "cpu-clock", pid = process.pid }
    local threads = {}
    assert.same({ {}, true }, { ring:poll() })
    assert(ring:start())
    repeat
      assert.equal(ring:fd(), prof.system.wait(60, ring:fd()))
      for _, record in ipairs((ring:poll())) do
        assert.same({ process.pid, 1001001 }, { record.pid, record.weight })
        threads[record.tid], threads.count = true, (threads.count or 0) + (threads[record.tid] and 0 or 1)
      end
    until threads.count == 2
    assert(ring:stop())
    ring:poll()
    assert.same({ {}, true }, { ring:poll(0.05) })
    assert(ring:start())
    for _ in ring:records { duration = 0.1 } do -- luacheck: ignore 512
      break
    end
    process.child:kill(9)
    sampling.await(function()
      return select(2, ring:poll(1))
    end, "the end")
    ring:close()
    assert.error_matches(function()
      ring:poll()
    end, "the ring is closed")
  end)

  it("leaves what a slow script has no time for #host", function()
    local ring <close> = open { event = "syscalls:sys_enter_write", command = writes(500) }
    local count = 0
    assert(ring:start())
    for _ in ring:records { duration = 0.1 } do
      count = count + 1
      prof.system.wait(0.02)
    end
    assert.is_true(count < 100)
    for _ in ring:records() do
      count = count + 1
    end
    assert.equal(500, count)
  end)

  it("has the addresses of page faults #host", function()
    local ring <close> = open { event = "page-faults", period = 1, command = scripts.workload "touch=100" }
    local pages = {}
    assert(ring:start())
    for record in ring:records() do
      pages[record.address] = true
    end
    assert.is_true(#require("prof.names").sorted_keys(pages) >= 100)
  end)
end)

describe("a BPF ring of a user's own #host", function()
  it("is read by its descriptor, and says when it was full", function()
    local folder <close> = support.folder()
    support.write(
      folder / "read.lua",
      [[
      local prof = require "prof"
      local ring <close> = assert(prof.ring { map = 9 })
      assert(ring:start())
      assert(prof.system.wait(0, ring:fd()))
      local first = ring:records()()
      local times_full = ring:stats().times_full
      ring:close()
      local ring <close> = assert(prof.ring { map = 9 })
      assert(ring:start())
      local records = ring:poll()
      table.insert(records, 1, first)
      for at, record in ipairs(records) do assert(("I8"):unpack(record.data) == at - 1 and #record.data == 32) end
      print(#records, times_full, prof.system.wait(0, ring:fd()), select(2, prof.ring { map = 1 }))]]
    )
    local out, said = values.with_own_ring(folder, 5000, "$prof read.lua")
    local fitted = out:match "^(%d+) fitted"
    assert.equal(
      ("%s fitted\n%s\t1\tnil\tdescriptor 1 is not a BPF ring buffer (BPF_MAP_TYPE_RINGBUF)\t22\n"):format(
        fitted,
        fitted
      ),
      out,
      said
    )
  end)
end)
