-- Follows a program's allocators from probes: what each stack allocated, held at the peak, or never freed.

local Collections = require "prof.allocations.collections"
local Ledger = require "prof.allocations.ledger"
local allocators = require "prof.allocations.allocators"
local calls = require "prof.allocations.calls"
local hidden_heaps = require "prof.allocations.hidden_heaps"
local names = require "prof.names"
local options = require "prof.util.options"
local preload = require "prof.allocations.preload"
local profile = require "prof.profile"
local runtime_stats = require "prof.profile.runtime_stats"

local allocations = {}

---Bytes by stack, from the calls of malloc and its kin.
---@class prof.Allocations
---@field probes prof.Probe[] for the session, which must have no filter of its own that hides frees
---@field command string[]? the one to launch, which may differ from the one that was given
---@field warnings string[] comes to have a line for each kind of allocation that the probes cannot see
---@field untracked integer the bytes whose address is not known, so that their fate is not either
---@field unjudged integer after `profile`, the bytes of a Lua's that are left out since they may be garbage
---@field package given prof.AllocationOptions
---@field package has_unsized boolean?
---@field package bytes prof.Profile
---@field package objects prof.Profile
---@field package threads table<integer, { latest: prof.Block[], frees: integer }>
---@field package processes table<integer, { ledger: prof.Ledger, collections: prof.Collections, heaps: table }>?
---@field package settle fun(block: prof.Block)
---@field package roll_call fun(sample: prof.Sample)
local Allocations = {}
Allocations.__index = Allocations

---What to count.
---@class prof.AllocationOptions
---@field unfreed boolean? only what is never freed
---@field peak boolean? only what each process had when it had most
---@field every integer? [sample](inspecting.md#sampling-by-bytes) one block in so many bytes
---@field command string[]? what is to be launched; with `every`, most calls then need no probe
---@field module string? that has the allocator
---@field where prof.Filter|prof.Test|nil sees each allocation, with its size as the weight

local schema = {
  unfreed = "boolean",
  peak = "boolean",
  every = options.range(1, 1 << 40),
  command = "table",
  module = "string",
  where = "callable",
}

---@param self prof.Allocations
local function choose_probes(self)
  local given, warnings = self.given, self.warnings
  local command, path
  if given.every and given.command and not given.module then
    command, path = preload.command(given.command, given.every)
  end
  if given.every and not command then
    warnings[1] = "each call is probed, which slows the target, since "
      .. (path or given.module and "a module is named" or "prof has not launched it")
  end
  self.command = command or given.command
  self.probes = command and preload.probes(path, self.processes ~= nil)
    or allocators.probes(given.module, self.processes ~= nil)
  self.probes[1].on_file = not given.module
      and function(name, file, found)
        local obstacle = command and preload.obstacle(name, file)
        local more = obstacle and { obstacle .. ", so its allocations are missing: leave out --every" }
          or hidden_heaps(name, file, command and { malloc = true } or found)
        table.move(more, 1, #more, #warnings + 1, warnings)
      end
    or nil
  for at, name in ipairs(given.unfreed and { "lua_close", "lua_close", "lua_gc" } or {}) do
    table.insert(
      self.probes,
      { name = name, symbols = { name }, returns = at > 1, stack = false, optional = true }
    )
  end
end

---@param self prof.Allocations
---@param block prof.Block
local function count(self, block)
  if block.size > 0 then
    self.bytes:add(block.stack, block.size, block.labels, 1)
    self.objects:add(
      block.stack,
      block.size == block.asked and 1 or block.size / block.asked,
      block.labels,
      1
    )
  end
end

---Follows an allocator: open a session with its `probes`, and `add` each sample.
---@param given prof.AllocationOptions?
---@return prof.Allocations
function allocations.new(given)
  given = options.check("prof.allocations", given, schema)
  if given.unfreed and given.peak then
    options.misuse "prof.allocations: give 'unfreed' or 'peak', not both"
  end
  local event = given.unfreed and "unfreed allocations" or given.peak and "peak allocations" or "allocations"
  local self = setmetatable({ given = given, warnings = {}, untracked = 0, unjudged = 0 }, Allocations)
  self.bytes, self.objects =
    profile.new { unit = "bytes", event = event }, profile.new { name = "objects", event = event }
  self.threads = names.memo(function()
    return { latest = {}, frees = 0 }
  end)
  self.processes = (given.unfreed or given.peak)
      and names.memo(function()
        return { ledger = Ledger.new(), collections = Collections.new(given.command ~= nil), heaps = {} }
      end)
    or nil
  function self.settle(block)
    self.untracked = self.untracked + (block.address and 0 or block.size)
    local _ = self.processes or count(self, block)
  end
  self.roll_call = preload.roll_call(self.warnings)
  choose_probes(self)
  return self
end

---@param self prof.Allocations
---@param sample prof.Sample
---@param address integer
---@param run integer
local function free(self, sample, address, run)
  local process = self.processes and self.processes[sample.pid]
  local _ = process and process.ledger:note_peak()
  local block = process and process.ledger:free(address)
  if process and block and block.is_collected then
    process.collections:note_free(block, sample, run)
  end
end

---@param self prof.Allocations
---@param sample prof.Sample
---@param block prof.Block
local function take(self, sample, block)
  local where, process = self.given.where, self.processes and self.processes[sample.pid]
  if block.size > 0 and where and not where(setmetatable({ weight = block.asked }, { __index = sample })) then
    block.size = 0
  end
  block.stack, block.labels = block.size > 0 and (block.stack or sample.stack) or {}, sample.labels
  block.stack = block.is_mapping and allocators.pool_of(block.stack) or block.stack
  local latest = self.threads[sample.tid].latest
  local counts = calls.follow(latest, block, function(part)
    local _ = process and process.ledger:withdraw(part)
  end, self.settle)
  if process and counts then
    process.ledger:add(block)
  elseif process and process.ledger.blocks[latest[#latest].address] and block.address then
    process.ledger.blocks[block.address] = latest[#latest]
  end
  if process and block.is_collected then
    process.collections:note_allocation(block)
  end
end

---Such a call is counted only if it has made one that tells the size.
---@param self prof.Allocations
---@param sample prof.Sample
local function note_unsized(self, sample)
  local latest = self.threads[sample.tid].latest
  if not (self.has_unsized or latest[1] and latest[#latest].began >= sample.time) then
    self.has_unsized = true
    table.insert(
      self.warnings,
      ("the blocks of %s and its like are missing: no argument tells their size"):format(sample.probe)
    )
  end
end

---@param self prof.Allocations
---@param sample prof.Sample
---@param how prof.Allocator
local function add_call(self, sample, how)
  local block, replaced = calls.read(sample, how)
  local thread, process = self.threads[sample.tid], self.processes and self.processes[sample.pid]
  local old = process and replaced and process.ledger.blocks[replaced] or nil
  thread.frees = block and 0 or thread.frees + (replaced and replaced ~= 0 and 1 or 0)
  -- Another thread may have been given the old address before this call returned.
  if old and old.ended <= sample.time and old.is_mapping == how.is_mapping then
    free(self, sample, replaced --[[@as integer]], thread.frees)
  elseif process and how.is_mapping and replaced then -- of a file, or of an allocator's own pages
    return
  end
  local every = self.given.every
  if block and every and block.size < every then
    block.size = math.random(every) <= block.size and every or 0
  end
  if block and how.heap and process then
    local heap = sample.args[how.heap]
    process.heaps[heap] = process.heaps[heap] or {}
    block.heap = process.heaps[heap]
  end
  return block and take(self, sample, block)
end

---@param self prof.Allocations
---@param sample prof.Sample
---@param what string
local function add_free(self, sample, what)
  local args, process, thread =
    sample.args or {}, self.processes and self.processes[sample.pid], self.threads[sample.tid]
  if what == "block" then
    thread.frees = thread.frees + (args[1] ~= 0 and 1 or 0)
    return free(self, sample, args[1], thread.frees)
  elseif not process then
    return
  end
  process.ledger:note_peak()
  if what == "pages" then
    process.ledger:unmap(args[1], args[1] + args[2])
  elseif process.heaps[args[1]] then
    for _, block in ipairs(process.ledger:list()) do
      local _ = block.heap == process.heaps[args[1]] and process.ledger:free(block.address)
    end
    process.heaps[args[1]] = nil
  end
end

---Takes the next sample. Those that are not of its probes are ignored.
---@param sample prof.Sample
function Allocations:add(sample)
  local probe, args = sample.probe, sample.args or {}
  local how = allocators.takes[probe]
  if how then
    return (how.size and add_call or note_unsized)(self, sample, how)
  elseif allocators.frees[probe] then
    add_free(self, sample, allocators.frees[probe])
  elseif probe == "prof_allocated" then
    local block =
      { address = args[1], asked = args[2], size = args[3], began = sample.time, ended = sample.time }
    block.stack, block.is_collected =
      preload.callers(sample.stack), args[4] & 1 == 1 and sample.labels.lua_vm ~= nil
    block.stack = args[4] & 2 == 2 and allocators.pool_of(block.stack) or block.stack
    take(self, sample, block)
  elseif probe == "prof_freed" then
    free(self, sample, args[1], args[2])
  elseif probe == "prof_loaded" or probe == "__libc_start_main" then
    self.roll_call(sample)
  elseif probe == "lua_gc" and self.processes then
    self.processes[sample.pid].collections:note_request(sample)
  elseif probe == "lua_close" and self.processes then
    self.processes[sample.pid].collections:close(sample.tid, sample.duration ~= nil)
  end
end

---The session's, with the profile's blocks as the samples. Frees and the other calls count as filtered.
---@param session prof.Sampler
---@param result prof.Profile
---@return prof.Stats
local function stats_of(session, result)
  local stats = session:stats()
  stats.filtered, stats.samples, stats.status =
    (stats.filtered or 0) + (stats.samples or 0), 0, { complete = 0 }
  for _, _, labels, blocks in result:stacks() do
    stats.samples, stats.filtered = stats.samples + blocks, stats.filtered - blocks
    local status = labels.status or "complete"
    stats.status[status] = (stats.status[status] or 0) + blocks
  end
  stats.runtime = stats.runtime and (runtime_stats.of(result) or runtime_stats.new())
  return stats
end

---Bytes by stack, and `objects` as a second measure, with the session's statistics, whose samples are the blocks.
---Call it once, at the end.
---@param session prof.Sampler
---@return prof.Profile
function Allocations:profile(session)
  for _, thread in pairs(self.threads) do
    for _, block in ipairs(thread.latest) do
      self.settle(block)
    end
  end
  for _, process in pairs(self.processes or {}) do
    process.ledger:note_peak()
    local collections = process.collections
    for _, list in ipairs { process.ledger:list(self.given.peak), collections.closed } do
      for _, block in ipairs(list) do
        if self.given.unfreed and block.is_collected and collections:has_yet_to_judge(block) then
          self.unjudged = self.unjudged + block.size
        else
          count(self, block)
        end
      end
    end
  end
  self.bytes:set_stats(stats_of(session, self.bytes))
  self.objects:set_stats(stats_of(session, self.bytes))
  self.bytes.start_time, self.bytes.duration = session.start_time, self.bytes:stats().elapsed
  return self.bytes:add_measure(self.objects)
end

return allocations
