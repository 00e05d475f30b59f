-- What this process holds of the kernel's: descriptors (BPF objects among them), threads, perf and BPF mappings.

local files = require "prof.util.files"
local system = require "prof.system"

local resources = {}

-- ThreadSanitizer starts a thread of its own, and reports leaked ones itself.
local watch_threads = os.getenv "PROF_SANITIZER" ~= "thread"

function resources.held()
  local held = {}
  for _, fd in ipairs(system.list "/proc/self/fd") do
    -- The listing's own descriptor is among them, and is closed by now.
    held["descriptor " .. fd] = files.status("/proc/self/fdinfo/" .. fd) and true
  end
  for _, tid in ipairs(watch_threads and system.list "/proc/self/task" or {}) do
    held["thread " .. tid] = true
  end
  for line in io.lines "/proc/self/maps" do
    local name = line:find("anon_inode:", 1, true) and line:match "anon_inode:.*"
    if name then
      held[("mapping %s at %s"):format(name, line:match "^%x+")] = true
    end
  end
  return held
end

function resources.new_since(before)
  local new = {}
  for name in pairs(resources.held()) do
    new[#new + 1] = not before[name] and name or nil
  end
  table.sort(new)
  return new
end

-- What a collection frees is no leak, and a joined thread takes a moment to leave /proc.
function resources.leaked_since(before)
  local new = resources.new_since(before)
  for _ = 1, 100 do
    if #new == 0 then
      break
    end
    collectgarbage()
    system.wait(0.02)
    new = resources.new_since(before)
  end
  return new
end

return resources
