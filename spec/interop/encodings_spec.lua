-- Events are encoded as perf encodes them, on the sysfs of processors that the tests never run on.

local events = require "prof.counters.events"
local names = require "prof.names"
local pmu = require "prof.counters.events.pmu"
local processors = require "spec.support.processors"
local support = require "spec.support"
local sysfs = require "spec.support.sysfs"

local FIELDS = { "type", "config", "config1", "exclude_user", "exclude_kernel", "precise_ip" }

local function describe_attr(attr)
  local words = {}
  for i, field in ipairs(FIELDS) do
    words[i] = ("%s=%x"):format(field, attr[field] == true and 1 or attr[field] or 0)
  end
  return table.concat(words, " ")
end

local function by_prof(name)
  local event, found = assert(events.resolve(name)), {}
  for _, instance in ipairs(event.instances or { event }) do
    found[describe_attr(instance)] = true
  end
  return names.sorted_keys(found)
end

-- perf prints what it is about to open. It goes on to simpler attributes if that fails, so the first of each counts.
local function by_perf(name, environment)
  local root <close>, found, seen = support.folder(), {}, {}
  support.must(
    (
      "cd %s && mkdir -p bus/event_source && cp -r %s devices && ln -s ../../devices bus/event_source && "
      .. "ln -s /sys/devices/system devices"
    ):format(root.path, pmu.folder)
  )
  local _, err = support.run(
    ("SYSFS_PATH=%s %s perf stat -vv -e %s true"):format(root.path, environment or "", support.quote(name))
  )
  for block in err:gmatch "perf_event_attr:\n(.-)\n%-%-%-" do
    local attr = {}
    for field, value in block:gsub("{ bp_addr, config1 }", "config1"):gmatch "  ([%w_]+) +(%w+)" do
      attr[field] = tonumber(value)
    end
    local key = ("%s %s"):format(attr.type, attr.config)
    found[describe_attr(attr)], seen[key] = not seen[key] or found[describe_attr(attr)], true
  end
  assert(next(found), err)
  return names.sorted_keys(found)
end

local COMMON =
  "cycles instructions:u branch-misses:k ref-cycles L1-dcache-load-misses LLC-stores dTLB-loads r1a8 "

describe("perf agrees on the events of", function()
  for processor, list in pairs {
    skylake = COMMON .. [[
      cycles:pp cpu/event=0xa8,umask=1,cmask=2,inv,edge/u cpu/mem-loads/pp topdown-total-slots
      topdown-recovery-bubbles cpu/event=0xb7,umask=1,offcore_rsp=0x3fbc000001/ power/energy-pkg/
      uncore_imc/cas_count_read/ uncore_imc_1/cas_count_write/
    ]],
    alder_lake = COMMON
      .. "cycles:pp cpu_core/slots/ cpu_atom/topdown-retiring/ cpu_atom/event=0x3c/u power/energy-pkg/",
    zen = COMMON
      .. "cpu/event=0x1a0,umask=0x1e/ cpu/event=0xfff,cmask=3/k amd_df/event=0x3fc7,umask=0x38/ power/energy-pkg/",
    graviton = COMMON .. "armv8_pmuv3_0/stall_backend/ br_retired armv8_pmuv3_0/event=0x4005,long/u",
  } do
    it(processor, function()
      local _ <close> = sysfs(processors[processor])
      for name in list:gmatch "%S+" do
        assert.same(by_perf(name), by_prof(name), name)
      end
    end)
  end

  -- perf has the vendors' tables by CPUID, and libpfm4 its own.
  for _, case in ipairs {
    {
      "skylake",
      "GenuineIntel-6-55-4",
      "skx",
      "BR_MISP_RETIRED.CONDITIONAL",
      "MEM_LOAD_RETIRED.L3_MISS",
      "CYCLE_ACTIVITY.STALLS_TOTAL",
    },
    {
      "zen",
      "AuthenticAMD-25-1-1",
      "amd64_fam19h_zen3",
      "ex_ret_brn_misp=RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED",
    },
  } do
    it(case[1] .. ", by the vendor's names", function()
      if require("prof.system").identity().machine ~= "x86_64" then
        support.skip "perf has only its own architecture's tables"
      end
      local _ <close> = sysfs(processors[case[1]])
      local dir <close> = support.folder()
      local script = support.write(
        dir / "config.lua",
        'io.write(("%x"):format(require("prof").events.resolve(arg[1]).config))'
      )
      for at = 4, #case do
        local config = support.must {
          "env",
          "LIBPFM_FORCE_PMU=" .. case[3],
          support.prof,
          script,
          case[at]:match "[^=]*$",
        }
        -- libpfm4 also sets the bits that enable a counter and its interrupt, which the kernel masks.
        local expected = by_perf(case[at]:match "^[^=]*", "PERF_CPUID=" .. case[2])[1]:match " config=(%x+)"
        assert.equal(tonumber(expected, 16), tonumber(config, 16) & ~0x530000, case[at])
      end
    end)
  end
end)
