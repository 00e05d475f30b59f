-- Follows a program's allocators: what each stack allocated, held at the peak, or never freed.

local allocators = require "prof.allocations.allocators"
local calls = require "prof.allocations.calls"
local core = require "prof.core"
local hidden_heaps = require "prof.allocations.hidden_heaps"
local names = require "prof.names"
local options = require "prof.util.options"
local preload = require "prof.allocations.preload"
local profile = require "prof.profile"
local runtime_stats = require "prof.profile.runtime_stats"

local allocations = {}

local LUA_GCCOLLECT = 2
-- What the loaders of glibc and musl call before a new program can allocate; dlmopen calls the first with false.
local EARLIEST = { "__libc_early_init", "__dls3" }

---Bytes by stack, from the calls of malloc and its kin.
---@class prof.Allocations
---@field probes prof.Probe[] for the session, which must keep its totals, and be neither filtered nor cut
---@field command string[]? the one to launch, which may differ from the one that was given
---@field warnings string[] comes to have a line for each kind of allocation that the probes cannot see
---@field untracked integer the bytes whose address is not known, so that their fate is not either
---@field unjudged integer after `profile`, the bytes of a Lua's that are left out since they may be garbage
---@field package given prof.AllocationOptions
---@field package has_unsized boolean?
---@field package bytes prof.Profile
---@field package objects prof.Profile
---@field package threads table<integer, { latest: prof.Block[], frees: integer }>
---@field package ledgers table<integer, any>? by pid
---@field package sites { stack: prof.Stack, labels: prof.Labels }[] of the ledgers' blocks
---@field package site_of table<prof.Stack, table<prof.Labels, integer>>
---@field package library prof.Preloaded?
---@field package settle fun(block: prof.Block)
local Allocations = {}
Allocations.__index = Allocations

---What to count.
---@class prof.AllocationOptions
---@field unfreed boolean? only what is never freed
---@field peak boolean? only what each process had when it had most
---@field every integer? [sample](inspecting.md#sampling-by-bytes) one block in so many bytes
---@field command string[]? what is to be launched; most calls then [need no probe](inspecting.md#the-preloaded-library)
---@field preload boolean? false probes each call all the same, as a session with scopes or that does not `follow` must
---@field module string? that has the allocator
---@field where prof.Filter|prof.Test|nil sees each allocation, with its size as the weight

local schema = {
  unfreed = "boolean",
  peak = "boolean",
  every = options.range(1, 1 << 40),
  command = "table",
  preload = "boolean",
  module = "string",
  where = "callable",
}

---@param self prof.Allocations
local function choose_probes(self)
  local given, warnings = self.given, self.warnings
  local library, why
  if given.preload ~= false and (given.command or given.every) then
    library, why = preload.new(given, warnings)
  end
  warnings[1] = why and "each call is probed, which slows the target, since " .. why
  self.library, self.command = library, library and library.command or given.command
  self.probes = library and library:probes() or allocators.probes(given.module, self.ledgers ~= nil)
  self.probes[1].on_file = not given.module
      and function(name, file, found)
        local more = library and library:check(name, file) or hidden_heaps(name, file, found, given.command)
        table.move(more, 1, #more, #warnings + 1, warnings)
      end
    or nil
  local is_counted = library and not given.every
  if self.ledgers and not is_counted then
    table.insert(self.probes, { name = "exec", symbols = EARLIEST, stack = false, optional = true })
  end
  for at, name in
    ipairs(given.unfreed and { "lua_gc", "lua_close", not is_counted and "lua_close" or nil } or {})
  do
    local probe = { name = name, symbols = { name }, returns = at < 3, stack = false, optional = true }
    probe.role = is_counted and (at == 1 and "collect" or "close") or nil
    table.insert(self.probes, probe)
  end
end

---@param self prof.Allocations
---@param site { stack: prof.Stack, labels: prof.Labels }
---@param size integer
---@param asked integer
local function count(self, site, size, asked)
  if size > 0 then
    self.bytes:add(site.stack, size, site.labels, 1)
    self.objects:add(site.stack, size == asked and 1 or size / asked, site.labels, 1)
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
  self.ledgers = (given.unfreed or given.peak)
      and names.memo(function()
        return core.ledger(given.peak, given.command ~= nil)
      end)
    or nil
  self.sites = {}
  self.site_of = names.memo(function(stack)
    return names.memo(function(labels)
      table.insert(self.sites, { stack = stack, labels = labels })
      return #self.sites
    end)
  end)
  function self.settle(block)
    self.untracked = self.untracked + (block.address and 0 or block.size)
    local _ = self.ledgers or count(self, block, block.size, block.asked)
  end
  choose_probes(self)
  return self
end

---@param self prof.Allocations
---@param sample prof.Sample
---@param address integer
---@param run integer
local function free(self, sample, address, run)
  local _ = self.ledgers and self.ledgers[sample.pid]:free(address, sample.time, run, sample.tid)
end

---@param self prof.Allocations
---@param sample prof.Sample
---@param block prof.Block
local function take(self, sample, block)
  local where, ledger = self.given.where, self.ledgers and self.ledgers[sample.pid]
  if block.size > 0 and where and not where(setmetatable({ weight = block.asked }, { __index = sample })) then
    block.size = 0
  end
  block.stack, block.labels = block.size > 0 and (block.stack or sample.stack) or {}, sample.labels
  block.stack = block.is_mapping and allocators.pool_of(block.stack) or block.stack
  local latest = self.threads[sample.tid].latest
  local counts = calls.follow(latest, block, function(part)
    local _ = ledger and ledger:find(part.address) == part.ended and ledger:withdraw(part.address)
  end, self.settle)
  if ledger and counts then
    ledger:add(block.size > 0 and self.site_of[block.stack][block.labels] or 0, block)
  elseif ledger then
    ledger:set_base(latest[#latest].address, block.address)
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
  local thread, ledger = self.threads[sample.tid], self.ledgers and self.ledgers[sample.pid]
  local made, was_mapping
  if ledger and replaced then
    made, was_mapping = ledger:find(replaced)
  end
  thread.frees = block and 0 or thread.frees + (replaced and replaced ~= 0 and 1 or 0)
  -- Another thread may have been given the old address before this call returned.
  if made and made <= sample.time and was_mapping == (how.is_mapping or false) then
    free(self, sample, replaced --[[@as integer]], thread.frees)
  elseif ledger and how.is_mapping and replaced then -- of a file, or of an allocator's own pages
    return
  end
  local every = self.given.every
  if block and every and block.size < every then
    block.size = math.random(every) <= block.size and every or 0
  end
  if block and how.heap then
    block.heap = sample.args[how.heap]
  end
  return block and take(self, sample, block)
end

---@param self prof.Allocations
---@param sample prof.Sample
---@param what string
local function add_free(self, sample, what)
  local args, ledger = sample.args or {}, self.ledgers and self.ledgers[sample.pid]
  if what == "block" then
    local thread = self.threads[sample.tid]
    thread.frees = thread.frees + (args[1] ~= 0 and 1 or 0)
    free(self, sample, args[1], thread.frees)
  elseif ledger and what == "pages" then
    ledger:unmap(args[1], args[2])
  elseif ledger then
    ledger:destroy_heap(args[1])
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
  elseif probe == "lua_gc" and self.ledgers and args[2] & 0xffffffff == LUA_GCCOLLECT then
    self.ledgers[sample.pid]:note_collection(sample.time + sample.weight)
  elseif probe == "lua_close" and self.ledgers then
    self.ledgers[sample.pid]:note_closing(not sample.duration and sample.tid or nil)
  elseif probe == EARLIEST[2] or probe == EARLIEST[1] and args[1] & 0xff ~= 0 then
    local _ = self.ledgers and self.ledgers[sample.pid]:note_exec()
  elseif self.library then
    self.library:add(sample)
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
  for _, _, labels, blocks in result:tables():rows() do
    stats.samples, stats.filtered = stats.samples + blocks, stats.filtered - blocks
    local status = labels.status or "complete"
    stats.status[status] = (stats.status[status] or 0) + blocks
  end
  stats.runtime = stats.runtime and (runtime_stats.of(result) or runtime_stats.new())
  return stats
end

---Bytes by stack, and `objects` as a second measure, with the session's statistics, whose samples are the blocks.
---Call it once, when the session has stopped.
---@param session prof.Sampler
---@return prof.Profile
function Allocations:profile(session)
  for _, thread in pairs(self.threads) do
    for _, block in ipairs(thread.latest) do
      self.settle(block)
    end
  end
  for _, ledger in pairs(self.ledgers or {}) do
    self.unjudged = self.unjudged
      + ledger:each(function(site, size, asked)
        count(self, self.sites[site], size, asked)
      end)
  end
  local bytes, objects = self.bytes, self.objects
  self.unjudged = self.unjudged + (self.library and self.library:finish(session) or 0)
  if self.library and not self.given.every then
    bytes, objects = require "prof.allocations.counted"(session, bytes, objects)
  else
    objects = bytes:add_measure(objects)._others[1]
  end
  local stats = stats_of(session, bytes)
  bytes:set_stats(stats)
  objects:set_stats(require("prof.sampler.stats").since(stats))
  bytes.start_time, bytes.duration = session.start_time, stats.elapsed
  return bytes
end

return allocations
