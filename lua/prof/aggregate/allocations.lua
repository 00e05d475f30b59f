-- Follows the C library's allocator from probes: what each stack allocated, and what is not yet freed.

local options = require "prof.util.options"
local profile = require "prof.profile"

local heap = {}

---For each function, from a call's arguments: the bytes asked for, and the block that they replace.
---@type table<string, fun(args: integer[]): integer, integer?>
local ALLOCATORS = {
  malloc = function(args)
    return args[1]
  end,
  calloc = function(args)
    return args[1] * args[2]
  end,
  realloc = function(args)
    return args[2], args[1]
  end,
  aligned_alloc = function(args)
    return args[2]
  end,
  posix_memalign = function(args)
    return args[3]
  end,
}
ALLOCATORS.memalign, ALLOCATORS.valloc = ALLOCATORS.aligned_alloc, ALLOCATORS.malloc

---The probes whose samples a heap takes.
---@param module string? that has the allocator
---@param with_frees boolean
---@return prof.Probe[]
local function probes_for(module, with_frees)
  local probes = { with_frees and { name = "free", module = module, stack = false } or nil }
  for _, name in ipairs(require("prof.names").sorted_keys(ALLOCATORS)) do
    probes[#probes + 1] = { name = name, module = module, returns = true, optional = name ~= "malloc" }
  end
  return probes
end

---Bytes by stack, from the calls of malloc and its kin.
---@class prof.Allocations
---@field probes prof.Probe[] for the session, which must have no filter of its own that hides frees
---@field untracked integer the bytes whose address is not known, so that their fate is not either
---@field package where prof.Filter?
---@field package allocated prof.Profile
---@field package blocks table<integer, table<integer, table>>? those not freed, by process and address
---@field package last table<integer, table> each thread's latest allocation
local Heap = {}
Heap.__index = Heap

---Follows an allocator: open a session with its `probes`, and `add` each sample. With `unfreed` it counts only what is
---never freed. `module` has the allocator, and `where` sees each allocation with its size as the weight.
---@param given { unfreed: boolean?, module: string?, where: prof.Filter|prof.Test|nil }?
---@return prof.Allocations
function heap.new(given)
  given =
    options.check("prof.allocations", given, { unfreed = "boolean", module = "string", where = "callable" })
  return setmetatable({
    probes = probes_for(given.module, given.unfreed),
    allocated = profile.new { unit = "bytes", event = "allocations" },
    where = given.where,
    blocks = given.unfreed and {} or nil,
    last = {},
    untracked = 0,
  }, Heap)
end

---@param self prof.Allocations
---@param block table?
local function settle(self, block)
  if block and block.size > 0 then
    self.allocated:add(block.stack, block.size, block.labels, 1)
    self.untracked = self.untracked + (block.address and 0 or block.size)
  end
end

---Takes the next sample. Those that are not of its probes are ignored.
---@param sample prof.Sample
function Heap:add(sample)
  if sample.probe ~= "free" and not ALLOCATORS[sample.probe] then
    return
  end
  local blocks = self.blocks and self.blocks[sample.pid] or {}
  if self.blocks then
    self.blocks[sample.pid] = blocks
  end
  local args, result = sample.args or {}, sample.result
  if sample.probe == "free" then
    blocks[args[1]] = nil
    return
  end
  local size, replaced = ALLOCATORS[sample.probe](args)
  local by_pointer = sample.probe == "posix_memalign" -- which returns an int, and the address in memory
  local has_failed = by_pointer and result & 0xffffffff ~= 0 or not by_pointer and result == 0
  -- Another thread may have been given the old address before this call returned.
  if blocks[replaced] and blocks[replaced].ended <= sample.time and (size == 0 or not has_failed) then
    blocks[replaced] = nil
  end
  local is_counted = not has_failed
    and (not self.where or self.where(setmetatable({ weight = size }, { __index = sample })))
  local block = { size = is_counted and size or 0, stack = sample.stack, labels = sample.labels }
  block.ended, block.address = sample.time + sample.weight, not by_pointer and result or nil
  -- One allocator may call another, or be another's alias. The outer call returns last, and is the one to count.
  local last = self.last[sample.tid]
  if last and sample.time < last.ended then
    block.address = block.address or last.address
  else
    settle(self, last)
  end
  self.last[sample.tid] = block
  if block.address then
    blocks[block.address] = block.size > 0 and block or nil
  end
end

---Bytes by stack, and `objects` as a second measure: all, or those not freed, with the session's statistics. Call it
---once, at the end.
---@param session prof.Sampler
---@return prof.Profile
function Heap:profile(session)
  for _, block in pairs(self.last) do
    settle(self, block)
  end
  local result = self.blocks and profile.new { unit = "bytes", event = "unfreed allocations" }
    or self.allocated
  for _, blocks in pairs(self.blocks or {}) do
    for _, block in pairs(blocks) do
      result:add(block.stack, block.size, block.labels, 1)
    end
  end
  result:set_stats(session:stats())
  result.duration = result:stats().elapsed
  local objects = profile.new { name = "objects", event = result.event, stats = session:stats() }
  for stack, _, labels, count in result:stacks() do
    objects:add(stack, count, labels, count)
  end
  return result:add_measure(objects)
end

return heap
