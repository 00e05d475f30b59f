-- Follows a program's allocators from probes: what each stack allocated, and what is not yet freed.

local allocators = require "prof.aggregate.allocators"
local hidden_heaps = require "prof.aggregate.hidden_heaps"
local options = require "prof.util.options"
local profile = require "prof.profile"
local runtime_stats = require "prof.profile.runtime_stats"

local heap = {}

---The probes whose samples a heap takes.
---@param module string? that has the allocator
---@param with_frees boolean
---@return prof.Probe[] probes, string[] warnings
local function probes_for(module, with_frees)
  local probes, warnings = allocators.probes(module, with_frees), {}
  probes[1].on_file = not module
      and function(...)
        local more = hidden_heaps(...)
        table.move(more, 1, #more, #warnings + 1, warnings)
      end
    or nil
  return probes, warnings
end

---Bytes by stack, from the calls of malloc and its kin.
---@class prof.Allocations
---@field probes prof.Probe[] for the session, which must have no filter of its own that hides frees
---@field warnings string[] comes to have a line for each kind of allocation that the probes cannot see
---@field untracked integer the bytes whose address is not known, so that their fate is not either
---@field package has_unsized boolean?
---@field package where prof.Filter?
---@field package allocated prof.Profile
---@field package blocks table<integer, table<integer, table>>? those not freed, by process and address
---@field package last table<integer, table> each thread's latest allocation
---@field package heaps table<string, { is_destroyed: boolean? }> by process and address
local Heap = {}
Heap.__index = Heap

---Follows an allocator: open a session with its `probes`, and `add` each sample. With `unfreed` it counts only what is
---never freed. `module` has the allocator, and `where` sees each allocation with its size as the weight.
---@param given { unfreed: boolean?, module: string?, where: prof.Filter|prof.Test|nil }?
---@return prof.Allocations
function heap.new(given)
  given =
    options.check("prof.allocations", given, { unfreed = "boolean", module = "string", where = "callable" })
  local probes, warnings = probes_for(given.module, given.unfreed)
  return setmetatable({
    probes = probes,
    warnings = warnings,
    allocated = profile.new { unit = "bytes", event = "allocations" },
    where = given.where,
    blocks = given.unfreed and {} or nil,
    last = {},
    heaps = {},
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

---@param blocks table<integer, table>
---@param address integer
local function release(blocks, address)
  local block = blocks[address]
  blocks[address] = nil
  if block and block.base and blocks[block.base + block.address - address] == block then
    blocks[block.base + block.address - address] = nil -- the other of its two addresses
  end
end

---Whether one call was made by the other, and gave it its memory. An allocator may call another in this way.
---@param inner table
---@param outer table
---@return boolean
local function serves(inner, outer)
  return inner.began >= outer.began
    and inner.began < outer.ended
    and not (inner.address and outer.address and math.ult(inner.asked, outer.address - inner.address))
end

---Makes a block its thread's latest. Of two that are the same memory, the outer call's is the one to count.
---@param self prof.Allocations
---@param blocks table<integer, table>
---@param tid integer
---@param block table
local function follow(self, blocks, tid, block)
  local last, inner = self.last[tid], nil
  if last and serves(last, block) then
    inner = last
  elseif last and serves(block, last) then -- both ended at one instruction
    inner, block = block, last
  else
    settle(self, last)
  end
  self.last[tid] = block
  if inner and inner.address then
    blocks[inner.address] = nil
    block.address, block.base = block.address or inner.address, inner.base or inner.address
  end
  -- A wrapper that puts a header first may have its block freed by either address.
  for _, address in pairs { block.address, block.base } do
    blocks[address] = block.size > 0 and block or nil
  end
end

---Such a call is counted only if it has made one that tells the size.
---@param self prof.Allocations
---@param sample prof.Sample
local function note_unsized(self, sample)
  local last = self.last[sample.tid]
  if not (self.has_unsized or last and last.began >= sample.time) then
    self.has_unsized = true
    table.insert(
      self.warnings,
      ("the blocks of %s and its like are missing: no argument tells their size"):format(sample.probe)
    )
  end
end

---Takes the next sample. Those that are not of its probes are ignored.
---@param sample prof.Sample
function Heap:add(sample)
  if not (allocators.takes[sample.probe] or allocators.frees[sample.probe]) then
    return
  end
  local blocks = self.blocks and self.blocks[sample.pid] or {}
  if self.blocks then
    self.blocks[sample.pid] = blocks
  end
  local args, result, how = sample.args or {}, sample.result, allocators.takes[sample.probe]
  if allocators.frees[sample.probe] == "heap" then
    local key = sample.pid .. " " .. args[1];
    (self.heaps[key] or {}).is_destroyed, self.heaps[key] = true, nil
    return
  elseif not how then
    return release(blocks, args[1])
  elseif not how.size then
    return note_unsized(self, sample)
  end
  local size, replaced = args[how.size] * (args[how.count] or 1), args[how.old]
  local has_failed = result == 0
  if how.by_pointer then
    has_failed, result = result & 0xffffffff ~= 0, nil
  elseif how.in_place then
    has_failed, result = math.ult(result or 0, size), replaced
  end
  -- Another thread may have been given the old address before this call returned.
  if blocks[replaced] and blocks[replaced].ended <= sample.time and (size == 0 or not has_failed) then
    release(blocks, replaced)
  end
  if has_failed then
    return
  end
  local is_counted = not self.where or self.where(setmetatable({ weight = size }, { __index = sample }))
  local block =
    { size = is_counted and size or 0, asked = size, stack = sample.stack, labels = sample.labels }
  block.began, block.ended, block.address = sample.time, sample.time + sample.weight, result
  if how.heap and self.blocks then
    local key = sample.pid .. " " .. args[how.heap]
    self.heaps[key] = self.heaps[key] or {}
    block.heap = self.heaps[key]
  end
  follow(self, blocks, sample.tid, block)
end

---The session's, with the profile's blocks as the samples. Frees and the other calls count as filtered.
---@param session prof.Sampler
---@param result prof.Profile
---@return prof.Stats
local function stats_of(session, result)
  local stats = session:stats()
  stats.filtered, stats.samples, stats.status =
    (stats.filtered or 0) + (stats.samples or 0), 0, { complete = 0 }
  for _, _, labels, count in result:stacks() do
    stats.samples, stats.filtered = stats.samples + count, stats.filtered - count
    local status = labels.status or "complete"
    stats.status[status] = (stats.status[status] or 0) + count
  end
  stats.runtime = stats.runtime and (runtime_stats.of(result) or runtime_stats.new())
  return stats
end

---Bytes by stack, and `objects` as a second measure: all, or those not freed, with the session's statistics, whose
---samples are the blocks. Call it once, at the end.
---@param session prof.Sampler
---@return prof.Profile
function Heap:profile(session)
  for _, block in pairs(self.last) do
    settle(self, block)
  end
  local result = self.blocks and profile.new { unit = "bytes", event = "unfreed allocations" }
    or self.allocated
  for _, blocks in pairs(self.blocks or {}) do
    for address, block in pairs(blocks) do
      if address == block.address and not (block.heap and block.heap.is_destroyed) then
        result:add(block.stack, block.size, block.labels, 1)
      end
    end
  end
  result:set_stats(stats_of(session, result))
  result.duration = result:stats().elapsed
  local objects = profile.new { name = "objects", event = result.event, stats = stats_of(session, result) }
  for stack, _, labels, count in result:stacks() do
    objects:add(stack, count, labels, count)
  end
  return result:add_measure(objects)
end

return heap
