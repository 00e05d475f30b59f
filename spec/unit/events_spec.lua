local events = require "prof.counters.events"
local support = require "spec.support"
local sysfs = require "spec.support.sysfs"

local server = {
  ["cpu/type"] = "4",
  ["cpu/format/event"] = "config:0-7,32-35",
  ["cpu/format/umask"] = "config:8-15",
  ["cpu/format/inv"] = "config:23",
  ["cpu/format/ldlat"] = "config1:0-15",
  ["cpu/events/mem-loads"] = "event=0xcd,umask=0x1,ldlat=3",
  ["cpu/events/open-ended"] = "event=0x1,umask=?",
}
for unit = 0, 1 do
  for file, text in pairs {
    type = tostring(20 + unit),
    cpumask = "0,8-9",
    ["format/event"] = "config:0-7",
    ["events/cas_count_read"] = "event=0x04",
    ["events/cas_count_read.scale"] = "6.103515625e-5",
    ["events/cas_count_read.unit"] = "MiB",
  } do
    server[("uncore_imc_%d/%s"):format(unit, file)] = text
  end
end

local function fields(name, ...)
  local event, values = assert(events.resolve(name)), {}
  for index, field in ipairs { ... } do
    values[index] = event[field]
  end
  return values
end

local function refusal(name)
  local event, message, errno = events.resolve(name)
  assert.is_nil(event)
  assert.is_number(errno)
  return message
end

describe("prof.events", function()
  it("numbers generic, raw and breakpoint events as the kernel does", function()
    local _ <close> = sysfs(server)
    assert.same({ 1, 1, "nanoseconds" }, fields("task-clock", "type", "config", "unit"))
    assert.same({ 1, 3, "count" }, fields("cs", "type", "config", "unit"))
    assert.same({ 0, 5 }, fields("branch-misses", "type", "config"))
    assert.same({ 3, 0x10103 }, fields("dTLB-store-misses", "type", "config"))
    assert.same({ 4, 0x1a8 }, fields("r1a8", "type", "config"))
    assert.same(
      { 5, 2, 4096, 8, true },
      fields("mem:0x1000/8:w:u", "type", "bp_type", "config1", "config2", "exclude_kernel")
    )
    assert.same({ 3, 4 }, fields("mem:0x1000", "bp_type", "config2"))
  end)

  it("applies modifiers", function()
    local _ <close> = sysfs(server)
    for name, expected in pairs {
      cycles = { false, false, 0 },
      ["cycles:u"] = { false, true, 0 },
      ["cycles:kpp"] = { true, false, 2 },
      ["cycles:uk"] = { false, false, 0 },
      ["cpu/event=1/u"] = { false, true, 0 },
    } do
      assert.same(expected, fields(name, "exclude_user", "exclude_kernel", "precise_ip"))
    end
  end)

  it("encodes a PMU's terms and aliases", function()
    local _ <close> = sysfs(server)
    assert.same({ 0x1008002c0 }, fields("cpu/event=0x1c0,umask=2,inv/", "config"))
    assert.same({ 0x1cd, 30 }, fields("cpu/mem-loads,ldlat=30/", "config", "config1"))
    assert.same({ 0x1cd, 3 }, fields("mem-loads", "config", "config1"))
    assert.same({ 0x701 }, fields("cpu/open-ended,umask=7/", "config"))
    assert.same({ -1 }, fields("cpu/config=0xffffffffffffffff/", "config"))
  end)

  it("finds every unit of an uncore PMU, with its scale and CPUs", function()
    local _ <close> = sysfs(server)
    for _, name in ipairs {
      "uncore_imc/cas_count_read/",
      "imc/cas_count_read/",
      "*imc*/cas_count_read/",
      "u*c*r*_*m?/cas_count_read/",
    } do
      assert.same({ "MiB", 64 / 2 ^ 20, { 0, 8, 9 }, true }, fields(name, "unit", "scale", "cpus", "uncore"))
      assert.equal(21, events.resolve(name).instances[2].type)
    end
    assert.is_nil(events.resolve("uncore_imc_1/cas_count_read/").instances)
    assert.same(
      { "cpu/mem-loads/", "cpu/open-ended/", "uncore_imc_0/cas_count_read/", "uncore_imc_1/cas_count_read/" },
      events.list "pmu"
    )
  end)

  it("gives a hardware event an instance for each type of core", function()
    local _ <close> = sysfs {
      ["cpu_core/type"] = "4",
      ["cpu_core/cpus"] = "0-1",
      ["cpu_atom/type"] = "8",
      ["cpu_atom/cpus"] = "2",
    }
    local atom, core = table.unpack(events.resolve("instructions").instances)
    assert.same({ 0, 8 << 32 | 1, { 2 } }, { atom.type, atom.config, atom.cpus })
    assert.same({ 0, 4 << 32 | 1, { 0, 1 } }, { core.type, core.config, core.cpus })
    assert.same({ 8, 0xc0 }, fields("rc0", "type", "config"))
  end)

  it("says what is wrong with a name", function()
    local _ <close> = sysfs(server)
    for name, expected in pairs {
      ["page-fualts"] = "did you mean 'page-faults'",
      ["cycles:x"] = "the modifiers are",
      ["cpu/mem-laods/"] = "did you mean 'mem-loads'",
      ["cup/event=1/"] = "no PMU 'cup' (did you mean 'cpu'?)",
      ["cpu/umask=256/"] = "256 does not fit the term 'umask'",
      ["cpu/event=ten/"] = "must be a 64-bit whole number",
      ["cpu/config=0x10000000000000000/"] = "must be a 64-bit whole number",
      ["cpu/open-ended/"] = "'umask' needs a value",
      ["cpu/event=1"] = "PMU/ALIAS/",
      ["mem:here"] = "mem:ADDRESS",
      ["cycles\0"] = "printable",
      [("x"):rep(5000)] = "1 to 1024",
    } do
      assert.matches(expected, refusal(name), 1, true)
    end
  end)

  it("answers any jumble of name parts with an event or a message", function()
    local _ <close> = sysfs(server)
    local parts =
      { "cpu", "/", "/", ":", ",", "=", "event", "0x", "9", "u", "mem:", "r", "*", "%", "..", "{", "}", "cs" }
    math.randomseed(4)
    for _ = 1, 400 do
      local name = ""
      for _ = 1, math.random(7) do
        name = name .. parts[math.random(#parts)]
      end
      local event, message = events.resolve(name)
      assert(event and math.type(event.config) == "integer" or message:find "^event '", name)
      assert.is_table(events.split(name))
    end
  end)

  it("splits lists, keeping terms and groups whole", function()
    assert.same(
      { "cs", "cpu/event=1,umask=2/u", { "cycles:u", "instructions:u" }, "mem:0x10/8:w", "msr/tsc/" },
      events.split "cs, cpu/event=1,umask=2/u,{cycles,instructions}:u,mem:0x10/8:w,msr/tsc/"
    )
  end)

  it("takes vendor names from libpfm4, and loads it for nothing else", function()
    local folder <close> = support.folder()
    local script = support.write(
      folder / "vendor.lua",
      [[
      local prof = require "prof"
      assert(prof.events.resolve "task-clock")
      assert(not prof.system.read("/proc/self/maps"):find "libpfm")
      print(("%x"):format(assert(prof.events.resolve(arg[1])).config & 0xffff), #prof.events.list "vendor" > 20)
    ]]
    )
    -- The codes are those of Intel's and Arm's manuals.
    local model, name, code = "skl", "BR_MISP_RETIRED.CONDITIONAL", "1c5"
    if require("prof.system").identity().machine == "aarch64" then
      model, name, code = "arm_ac57", "L1D_CACHE_REFILL", "3"
    end
    assert.equal(
      code .. "\ttrue\n",
      (support.must { "env", "LIBPFM_FORCE_PMU=" .. model, support.prof, script, name })
    )
  end)
end)
