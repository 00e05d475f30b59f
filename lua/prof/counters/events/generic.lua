-- The events that the kernel numbers alike on every machine (linux/perf_event.h), under perf's names.

local generic = {}

local HARDWARE, SOFTWARE, CACHE = 0, 1, 3

---Each line is one event, from config 0 up: its name, then its other spellings.
local software = {
  "cpu-clock",
  "task-clock",
  "page-faults faults",
  "context-switches cs",
  "cpu-migrations migrations",
  "minor-faults",
  "major-faults",
  "alignment-faults",
  "emulation-faults",
  "dummy",
  "bpf-output",
  "cgroup-switches",
}
local hardware = {
  "cycles cpu-cycles",
  "instructions",
  "cache-references",
  "cache-misses",
  "branches branch-instructions",
  "branch-misses",
  "bus-cycles",
  "stalled-cycles-frontend idle-cycles-frontend",
  "stalled-cycles-backend idle-cycles-backend",
  "ref-cycles",
}
local caches = { "L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node" }
local operations = { { "load", "loads" }, { "store", "stores" }, { "prefetch", "prefetches" } }
local scheduler = { ["context-switches"] = true, ["cpu-migrations"] = true, ["cgroup-switches"] = true }

---@type table<string, prof.Event> by every spelling
generic.events = {}
---@type { name: string, kind: string }[] by the first spelling
generic.listed = {}

---@param kind string
---@param spellings string
---@param event prof.Event
local function define(kind, spellings, event)
  table.insert(generic.listed, { name = spellings:match "%S+", kind = kind })
  for name in spellings:gmatch "%S+" do
    generic.events[name] = event
  end
end

for index, names in ipairs(software) do
  local unit = names:find "clock" and "nanoseconds" or nil
  define(
    "software",
    names,
    { type = SOFTWARE, config = index - 1, unit = unit, in_kernel = scheduler[names:match "%S+"] }
  )
end
for index, names in ipairs(hardware) do
  define("hardware", names, { type = HARDWARE, config = index - 1, core = true })
end
for cache, name in ipairs(caches) do
  for operation, words in ipairs(operations) do
    local config = (cache - 1) | (operation - 1) << 8
    define("cache", name .. "-" .. words[2], { type = CACHE, config = config, core = true })
    define(
      "cache",
      name .. "-" .. words[1] .. "-misses",
      { type = CACHE, config = config | 1 << 16, core = true }
    )
  end
end

---Arm's own names for these events, by type << 32 | config, as the kernel's driver pairs them. Before Linux 6.6 that
---driver does not let a generic event say which type of core it is for.
---@type table<integer, string>
generic.architected = {}
for name, alias in pairs {
  cycles = "cpu_cycles",
  instructions = "inst_retired",
  ["cache-references"] = "l1d_cache",
  ["cache-misses"] = "l1d_cache_refill",
  branches = "br_retired",
  ["branch-misses"] = "br_mis_pred",
  ["bus-cycles"] = "bus_cycles",
  ["stalled-cycles-frontend"] = "stall_frontend",
  ["stalled-cycles-backend"] = "stall_backend",
  ["L1-dcache-loads"] = "l1d_cache",
  ["L1-dcache-load-misses"] = "l1d_cache_refill",
  ["L1-icache-loads"] = "l1i_cache",
  ["L1-icache-load-misses"] = "l1i_cache_refill",
  ["dTLB-loads"] = "l1d_tlb",
  ["dTLB-load-misses"] = "l1d_tlb_refill",
  ["iTLB-loads"] = "l1i_tlb",
  ["iTLB-load-misses"] = "l1i_tlb_refill",
  ["LLC-loads"] = "ll_cache_rd",
  ["LLC-load-misses"] = "ll_cache_miss_rd",
  ["branch-loads"] = "br_pred",
  ["branch-load-misses"] = "br_mis_pred",
} do
  generic.architected[generic.events[name].type << 32 | generic.events[name].config] = alias
end

return generic
