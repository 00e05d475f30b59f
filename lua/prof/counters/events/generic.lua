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

return generic
