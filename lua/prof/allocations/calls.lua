-- From the calls of allocators to blocks. An allocator may call another, or map pages, and that is one block.

local allocators = require "prof.allocations.allocators"

local calls = {}

---@class prof.Block
---@field address integer? nil if it is not known
---@field base integer? the address that an inner allocator gave it, by which it may be freed too
---@field asked integer its own bytes
---@field size integer the bytes that it stands for: more for a sample, and 0 if it does not count
---@field stack prof.Stack
---@field labels prof.Labels
---@field began integer when its call did
---@field ended integer
---@field heap integer? that it can be destroyed with
---@field is_mapping boolean?
---@field is_collected boolean? a VM's collector decides when it is freed

local PROT_WRITE, MAP_ANONYMOUS = 2, 0x20
local MOST_UNSETTLED = 32

---The block that a call has given, if any, and the address that it has given up.
---@param sample prof.Sample
---@param how prof.Allocator
---@return prof.Block? block, integer? replaced
function calls.read(sample, how)
  local args, result = sample.args or {}, sample.result
  local size, replaced = args[how.size] * (args[how.count] or 1), args[how.old]
  local has_failed = result == 0
  if how.by_pointer then
    has_failed, result = result & 0xffffffff ~= 0, math.tointeger(sample.values and sample.values.block)
  elseif how.in_place then
    has_failed, result = math.ult(result or 0, size), replaced
  elseif how.is_mapping then
    has_failed = result == -1 or not replaced and (args[3] & PROT_WRITE == 0 or args[4] & MAP_ANONYMOUS == 0)
  end
  if has_failed then
    return nil, size == 0 and replaced or nil
  end
  return {
    address = result,
    asked = size,
    size = size,
    began = sample.time,
    ended = sample.time + sample.weight,
    is_mapping = how.is_mapping,
    -- A Lua asks for everything through one function that resizes.
    is_collected = (how == allocators.takes.realloc or sample.probe == "lj_alloc_f")
      and sample.labels.lua_vm ~= nil,
  },
    replaced
end

---Whether one call was made by the other, and gave it its memory.
---@param inner prof.Block
---@param outer prof.Block
---@return boolean
local function serves(inner, outer)
  return inner.began >= outer.began
    and inner.began < outer.ended
    and (
      inner.is_mapping
      or not (inner.address and outer.address and math.ult(inner.asked, outer.address - inner.address))
    )
end

---Adds a block to its thread's latest, which a call that ends later may yet turn out to have made.
---@param latest prof.Block[]
---@param block prof.Block
---@param withdraw fun(block: prof.Block) is told of those that were only parts of another
---@param settle fun(block: prof.Block) and of those that are now sure to count
---@return boolean counts false if it is itself a part of another
function calls.follow(latest, block, withdraw, settle)
  local last = latest[#latest]
  if last and not serves(last, block) and serves(block, last) then -- both ended at one instruction
    last.base = last.base or block.address
    return false
  end
  while last and serves(last, block) do
    withdraw(last)
    if not last.is_mapping then -- a wrapper that puts a header first may have its block freed by either address
      block.address, block.base = block.address or last.address, last.base or last.address
    end
    latest[#latest], last = nil, latest[#latest - 1]
  end
  -- One call may map several times.
  if not block.is_mapping or #latest == MOST_UNSETTLED then
    for at = 1, #latest do
      settle(latest[at])
      latest[at] = nil
    end
  end
  latest[#latest + 1] = block
  return true
end

return calls
