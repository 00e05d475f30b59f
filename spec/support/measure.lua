-- What the sampler's benchmarks share.

local core = require "prof.core"
local prof = require "prof"

local measure = {}

measure.runs = tonumber(os.getenv "RUNS") or 3

-- The median of some numbers, or of one field of some tables; then the least and the greatest.
function measure.median(runs, field)
  local values = {}
  for _, run in ipairs(runs) do
    values[#values + 1] = field and run[field] or run
  end
  table.sort(values)
  return values[(#values + 1) // 2], values[1], values[#values]
end

-- Starts a shell line whose last command replaces the shell.
function measure.start(line)
  local child = assert(core.spawn { "sh", "-c", line })
  assert(child:release())
  return child
end

-- Waits, and returns seconds of CPU time.
function measure.finish(child)
  local _, user, kernel = child:wait(true)
  child:close()
  return (user + kernel) / 1e9
end

function measure.seconds(since)
  return prof.system.now() / 1e9 - (since or 0)
end

-- A process's BPF maps in MB, and its sampling programs' nanoseconds if the kernel is keeping those.
function measure.bpf(pid)
  local maps, time, seen = 0, 0, {}
  for _, fd in ipairs(prof.system.list(("/proc/%d/fdinfo"):format(pid)) or {}) do
    local info = prof.system.read(("/proc/%d/fdinfo/%s"):format(pid, fd)) or ""
    local id = info:match "map_id:%s*%d+" or info:match "prog_id:%s*%d+"
    if id and not seen[id] and info:find "memlock" then
      seen[id] = true
      maps = maps + (id:find "map" and tonumber(info:match "memlock:%s*(%d+)") or 0)
      if info:find "\nprog_type:%s*7\n" then
        time = time + info:match "run_time_ns:%s*(%d+)"
      end
    end
  end
  return maps / 1e6, time
end

return measure
