local prof = require "prof"
local support = require "spec.support"
local work = require "spec.support.work"

describe("prof.usage", function()
  it("tells the thread from the process and its children", function()
    local thread, process, children = prof.usage "thread", prof.usage(), prof.usage "children"
    work.fault_in_thread(3000)
    assert.is_true((prof.usage "thread" - thread).minor_faults < 1000)
    assert.is_true((prof.usage() - process).minor_faults >= 3000)
    assert.equal(0, (prof.usage "children" - children).minor_faults)
    support.must(work.command "work.fault(3000)")
    assert.is_true((prof.usage "children" - children).minor_faults >= 3000)
  end)

  it("adds, keeps the peak a peak, and prints", function()
    local used = prof.usage()
    assert.same({ 2 * used.user, used.max_rss }, { (used + used).user, (used + used).max_rss })
    assert.matches("iB  max_rss\n", tostring(used))
    assert.error_matches(function()
      return used - prof.times()
    end, "only another of its kind")
  end)
end)

describe("prof.timer", function()
  it("reports once as its scope ends, even by an error", function()
    local reports = {}
    pcall(function()
      local timer <close> = prof.timer {
        done = function(passed)
          reports[#reports + 1] = passed
        end,
      }
      work.burn(0.02)
      timer:close()
      error "on the way out"
    end)
    assert.equal(1, #reports)
    assert.is_true(reports[1].thread >= 2e7 and reports[1].process >= 2e7 and reports[1].real >= 1.9e7)
    assert.matches("^real .*, user .*, kernel .*, thread .*, process ", tostring(reports[1]))
  end)

  it("times the kernel alone", function()
    local before = prof.usage()
    local timer = prof.timer { name = "mapping", clock = "kernel", done = function() end }
    repeat
      work.fault(1000)
    until timer:read() > 0
    timer:close()
    local passed = timer:read()
    assert.is_true(passed <= (prof.usage() - before).kernel)
    work.fault(5000)
    assert.equal(passed, timer:read())
    assert.matches("^mapping: kernel %d", tostring(timer))
  end)
end)

describe("prof.callgrind", function()
  it("does nothing outside Callgrind, and says so", function()
    for _, name in ipairs { "active", "start", "stop", "toggle", "zero", "dump" } do
      assert.same(
        { false, "inactive: not running under valgrind --tool=callgrind" },
        { prof.callgrind[name]() }
      )
    end
    local scope <close> = prof.callgrind.enable()
    assert.is_false(scope.active)
  end)

  it("leaves only the enabled regions in a real dump #host #unsanitized", function()
    local folder <close> = support.folder()
    local script = support.write(folder / "script.lua", work.prelude .. [[
      local callgrind = require("prof").callgrind
      assert(callgrind.active())
      callgrind.start()
      work.loop(5000000)
      callgrind.stop()
      callgrind.zero()
      work.loop(7000000)
      do
        local _ <close> = callgrind.enable()
        work.loop(1000000)
        do
          local _ <close> = callgrind.disable()
          work.loop(11000000)
        end
        callgrind.toggle()
        work.loop(13000000)
        callgrind.toggle()
        work.loop(500000)
      end
      work.loop(17000000)
      callgrind.dump "two loops"
    ]])
    local output = "--callgrind-out-file=" .. folder / "out"
    support.must {
      "valgrind",
      "--tool=callgrind",
      "--instr-atstart=no",
      output,
      "lua5.4",
      support.prof,
      script,
    }
    local dump = support.read(folder / "out.1")
    assert.matches("Client Request: two loops", dump)
    assert.near(2 * 1500000, tonumber(dump:match "\ntotals: (%d+)"), 20000)
  end)
end)
