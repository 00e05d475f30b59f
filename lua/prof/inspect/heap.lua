-- prof.heap: what holds a VM's memory.

local inspect = require "prof.inspect"
local names = require "prof.names"
local options = require "prof.util.options"
local profile = require "prof.profile"
local system = require "prof.system"

---@param bytes prof.Profile
---@param objects prof.Profile
---@param found prof.Inspection
---@param heap table
local function add_heap(bytes, objects, found, heap)
  local labels = names.memo(function(type)
    return { pid = found.pid, comm = found.comm, type = type, [heap.label] = heap.instance }
  end)
  for _, sum in ipairs(heap) do
    local backwards, stack = {}, {}
    local path = sum.path
    while path ~= 0 do
      backwards[#backwards + 1], path = heap.names[path], heap.parents[path]
    end
    for at, name in ipairs(backwards) do
      stack[#backwards + 1 - at] = name
    end
    if sum.bytes > 0 then
      bytes:add(stack, sum.bytes, labels[sum.type])
    end
    if sum.objects > 0 then
      objects:add(stack, sum.objects, labels[sum.type])
    end
  end
end

---@param found prof.Inspection
---@return string
local function why_none(found)
  local process = ("process %d (%s)"):format(found.pid, found.comm)
  return found.problem and ("cannot read the heap of %s: %s"):format(process, found.problem)
    or found.vms > 0 and ("%s has a VM's code, but no open state of a known layout"):format(process)
    or ("%s runs no VM whose heap prof can read; 'prof alloc --unfreed' finds leaks in native code"):format(
      process
    )
end

---A [snapshot of the heaps](inspecting.md#the-heap) of a running process: bytes by the path that retains them, and
---`objects` as a second measure. The label `type` is that of the objects. What nothing retains is under `[garbage]`.
---Its statistics have the fields of a SnapshotStats. It needs only the right to ptrace.
---@param given { pid: integer|integer[], children: boolean? }
---@return prof.Profile? profile, string? message, integer? errno
return function(given)
  given = options.check("prof.heap", given, inspect.schema)
  local now = system.now "realtime"
  local all, message, errno = inspect.run("prof.heap", given, { paths = true })
  if not all then
    return nil, message, errno
  end
  local stats = inspect.add_stats(all, { samples = 0, lost = 0, lost_by = {}, status = {} })
  if stats.heaps == 0 then
    return nil, why_none(all[1]), system.errno.ENOENT
  end
  local bytes =
    profile.new { name = "bytes", unit = "bytes", event = "heap", start_time = now, stats = stats }
  local objects = profile.new { name = "objects", event = "heap objects" }
  stats.heap_bytes, stats.garbage_bytes = 0, 0
  for _, found in ipairs(all) do
    for _, heap in ipairs(found) do
      add_heap(bytes, objects, found, heap)
      stats.heap_bytes, stats.garbage_bytes =
        stats.heap_bytes + heap.counted, stats.garbage_bytes + heap.garbage
    end
  end
  return bytes:add_measure(objects)
end
