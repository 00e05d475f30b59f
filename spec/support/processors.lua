-- For spec.support.sysfs: the PMUs of some real processors, as Linux's drivers define them.

local INTEL = {
  event = "config:0-7",
  umask = "config:8-15",
  edge = "config:18",
  any = "config:21",
  inv = "config:23",
  cmask = "config:24-31",
  ldlat = "config1:0-15",
  offcore_rsp = "config1:0-63",
}

local function tree(pmus)
  local files = { ["software/type"] = "1" }
  for name, pmu in pairs(pmus) do
    for key, value in pairs(pmu) do
      for file, text in pairs(type(value) == "table" and value or {}) do
        files[("%s/%s/%s"):format(name, key, file)] = text
      end
      files[name .. "/" .. key] = type(value) == "string" and value or nil
    end
  end
  return files
end

local function power(mask)
  local events = { ["energy-pkg"] = "event=0x02", ["energy-pkg.unit"] = "Joules" }
  events["energy-pkg.scale"] = "2.3283064365386962890625e-10"
  return { type = "12", cpumask = mask, format = { event = "config:0-7" }, events = events }
end

local function memory_controller(type)
  local events = { cas_count_read = "event=0x04,umask=0x03", cas_count_write = "event=0x04,umask=0x0c" }
  for _, name in ipairs { "cas_count_read", "cas_count_write" } do
    events[name .. ".scale"], events[name .. ".unit"] = "6.103515625e-5", "MiB"
  end
  return { type = type, cpumask = "0", format = INTEL, events = events }
end

local function arm(type, cpus)
  local events =
    { cpu_cycles = "event=0x0011", inst_retired = "event=0x0008", l1d_cache_refill = "event=0x0003" }
  events.br_retired, events.stall_backend = "event=0x0021", "event=0x0024"
  return { type = type, cpus = cpus, format = { event = "config:0-15", long = "config1:0" }, events = events }
end

return {
  -- With SMT on.
  skylake = tree {
    cpu = {
      type = "4",
      format = INTEL,
      events = {
        ["mem-loads"] = "event=0xcd,umask=0x1,ldlat=3",
        ["topdown-total-slots"] = "event=0x3c,umask=0x0,any=1",
        ["topdown-total-slots.scale"] = "2",
        ["topdown-slots-issued"] = "event=0xe,umask=0x1",
        ["topdown-slots-retired"] = "event=0xc2,umask=0x2",
        ["topdown-fetch-bubbles"] = "event=0x9c,umask=0x1",
        ["topdown-recovery-bubbles"] = "event=0xd,umask=0x3,cmask=1,any=1",
        ["topdown-recovery-bubbles.scale"] = "2",
      },
    },
    power = power "0",
    uncore_imc_0 = memory_controller "13",
    uncore_imc_1 = memory_controller "14",
  },
  alder_lake = tree {
    cpu_core = {
      type = "4",
      cpus = "0",
      format = INTEL,
      events = { slots = "event=0x00,umask=0x4", ["topdown-retiring"] = "event=0x00,umask=0x80" },
    },
    cpu_atom = {
      type = "8",
      cpus = "1",
      format = INTEL,
      events = { ["topdown-retiring"] = "event=0xc2,umask=0x0" },
    },
    power = power "0",
  },
  zen = tree {
    cpu = {
      type = "4",
      format = {
        event = "config:0-7,32-35",
        umask = "config:8-15",
        inv = "config:23",
        cmask = "config:24-31",
      },
    },
    amd_df = {
      type = "13",
      cpumask = "0",
      format = { event = "config:0-7,32-35,59-60", umask = "config:8-15" },
    },
    power = power "0",
  },
  graviton = tree { armv8_pmuv3_0 = arm("8", "0-1") },
  big_little = tree { armv8_cortex_a55 = arm("8", "0"), armv8_cortex_a76 = arm("9", "1") },
}
