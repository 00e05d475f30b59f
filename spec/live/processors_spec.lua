-- What only real PMUs do, with the kernel's software events or a fixture standing in for them.

local events = require "prof.counters.events"
local prof = require "prof"
local processors = require "spec.support.processors"
local sampling = require "spec.support.sampling"
local support = require "spec.support"
local sysfs = require "spec.support.sysfs"
local work = require "spec.support.work"

describe("a precise event", function()
  it("is sampled by BPF, with its user and kernel frames", function()
    local command =
      work.command "local stop = os.clock() + 0.5 while os.clock() < stop do work.loop(300000) work.fault(100) end"
    local profile = sampling.record("bpf", { event = "cpu-clock:pp", command = command })
    for stack in profile:stacks() do
      for _, frame in ipairs(stack) do
        assert(frame.kind ~= "kernel" or frame.address < -4095, "a mark, or user code, as a kernel frame")
      end
    end
    local folded = require("spec.support.profiles").render(profile, "folded")
    assert.matches(";__libc_start_main;[^\n]*;loop %d", folded)
    assert.matches(";__libc_start_main;[^\n]*;touch_pages;[^\n]*handle_mm_fault", folded)
  end)

  it("has its own instruction as the leaf, unless the interrupt came in another function #host", function()
    assert.equal("4 8\n", (support.must { support.build .. "/drivers/precise" }))
  end)
end)

describe("on a hybrid processor", function()
  -- The same name is page faults on one CPU, and something that never happens on the other.
  local function hybrid(cpu)
    local files = {}
    for at, name in ipairs { "cpu_atom", "cpu_core" } do
      files[name .. "/type"], files[name .. "/cpus"] = "1", tostring(at - 1)
      files[name .. "/events/misses"] = at - 1 == cpu and "config=2" or "config=8"
    end
    return sysfs(files)
  end

  local function faults_on(cpu)
    if select(3, support.run "taskset -c 0 true && taskset -c 1 true") ~= 0 then
      support.skip "needs CPUs 0 and 1"
    end
    return { "taskset", "-c", tostring(cpu), table.unpack(work.command "work.fault(1000)") }
  end

  for _, backend in ipairs { "bpf", "perf" } do
    it("each type of core is sampled by its own event, on the " .. backend .. " back end", function()
      sampling.need(backend)
      for has = 0, 1 do
        local _ <close> = hybrid(has)
        for cpu = 0, 1 do
          local given = { event = "misses", period = 10, command = faults_on(cpu) }
          assert.near(
            cpu == has and 1000 or 0,
            sampling.weight(sampling.record(backend, given), ";touch_pages;"),
            100
          )
        end
      end
    end)
  end

  it("a ring has each type of core's event", function()
    sampling.need "perf"
    local _ <close>, count = hybrid(1), 0
    local ring <close> = assert(prof.ring { event = "misses", period = 1, command = faults_on(1) })
    assert(ring:start())
    for _ in ring:records() do
      count = count + 1
    end
    assert.is_true(count + ring:stats().lost >= 1000)
  end)

  it("Arm's cores get their own numbers for generic events #host", function()
    local _ <close> = sysfs(processors.big_little)
    local little, big = table.unpack(events.resolve("instructions").instances)
    assert.same({ 8, 0x08, 9, 0x08 }, { little.type, little.config, big.type, big.config })
  end)
end)

describe("top-down before Ice Lake #host", function()
  -- Its events, as the kernel's clock under their names.
  local function skylake(smt)
    local files = { ["cpu/type"] = "1", ["cpu/format/any"] = "config2:0" }
    for path, text in pairs(processors.skylake) do
      if path:find "^cpu/events/topdown[^.]*$" then
        files[path] = smt and text:find "any=1" and "config=1,any=1" or "config=1"
      end
    end
    return sysfs(files)
  end

  it("is refused for a task while SMT is on, and its events say what they count", function()
    sampling.need "perf"
    local _ <close> = skylake(true)
    for _, given in ipairs { {}, { command = { "true" } }, { all = true, cpus = { 0 } } } do
      given.bundle = "topdown"
      assert.matches("needs the whole machine (-a) while SMT is on", select(2, prof.counters(given)), 1, true)
    end
    local c <close> = assert(prof.counters { "topdown-total-slots" })
    assert.equal("with the core's other thread", c:read():detail("topdown-total-slots").note)
  end)

  it("is counted for a task while SMT is off", function()
    sampling.need "perf"
    local _ <close> = skylake(false)
    local c <close> = assert(prof.counters { bundle = "topdown" }):start()
    work.burn(0.05)
    assert.near(100, c:stop():read():metrics()[1].value, 5)
  end)
end)

describe("rdpmc #host", function()
  it("is widened, added to the offset, and read again after a preemption", function()
    local rdpmc = prof.system.read "/sys/bus/event_source/devices/cpu/rdpmc"
    if prof.system.identity().machine ~= "x86_64" or rdpmc == "2" then
      support.skip "needs an x86-64 where rdpmc traps"
    end
    assert.equal("7000\n8000\nno\n8000\nno\n", (support.must { support.build .. "/drivers/user_read" }))
  end)
end)

describe("prof doctor --self-test #host #unsanitized", function()
  it("confirms counters and stacks, and skips what the machine lacks", function()
    sampling.need "bpf"
    local out = support.run { support.prof, "doctor", "--self-test" }
    assert.matches("\nok +task%-clock.*\nok +page%-faults +4%d%d%d, expected 4000", out)
    -- Its verdict on the stacks also rests on their total, which a busy hypervisor can upset.
    local whole, heavy = out:match "stacks, bpf back end +([%d.]+)%% whole; split (%d+)/"
    assert(tonumber(whole) >= 98 and math.abs(heavy - 75) <= 8, out)
    assert.matches((events.probe "instructions:u" and "\nok" or "\nskipped") .. " +instructions ", out)
  end)

  it("says so when a count is wrong", function()
    sampling.need "perf"
    local dir <close> = support.folder()
    local script = [[
      require("prof.core").known_faults = function() end
      require("prof").record = function() return nil, "not now" end
      return dofile(package.searchpath("prof.recipe.doctor", package.path))
    ]]
    local out, _, status =
      support.run { support.prof, support.write(dir / "idle.lua", script), "--self-test" }
    assert.matches("\nwrong +page%-faults", out)
    assert.equal(1, status)
  end)
end)
