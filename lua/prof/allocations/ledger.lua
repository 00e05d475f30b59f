-- One process's blocks that are not yet freed, and those that there were when their bytes were most.

---@class prof.Block
---@field address integer? nil if it is not known
---@field base integer? the address that an inner allocator gave it, by which it may be freed too
---@field asked integer its own bytes
---@field size integer the bytes that it stands for: more for a sample, and 0 if it does not count
---@field stack prof.Stack
---@field labels prof.Labels
---@field began integer when its call did
---@field ended integer
---@field number integer? in the order of the process's blocks
---@field heap table? that it can be destroyed with
---@field is_mapping boolean?
---@field is_collected boolean? a VM's collector decides when it is freed

---@class prof.Ledger
---@field blocks table<integer, prof.Block> by each of their addresses
---@field bytes integer
---@field private mappings table<prof.Block, true>
---@field private count integer
---@field private most integer
---@field private count_at_peak integer
---@field private freed_since_peak prof.Block[]
local Ledger = {}
Ledger.__index = Ledger

---@return prof.Ledger
function Ledger.new()
  local self =
    { blocks = {}, mappings = {}, bytes = 0, count = 0, most = 0, count_at_peak = 0, freed_since_peak = {} }
  return setmetatable(self, Ledger)
end

---Takes a block out, as though it had never been.
---@param block prof.Block
function Ledger:withdraw(block)
  if self.blocks[block.address] == block then
    self.bytes, self.mappings[block], self.blocks[block.address] = self.bytes - block.size, nil, nil
    if self.blocks[block.base] == block then
      self.blocks[block.base] = nil
    end
  end
end

---@param address integer?
---@return prof.Block? freed
function Ledger:free(address)
  local block = self.blocks[address]
  if block then
    self:withdraw(block)
    self.freed_since_peak[#self.freed_since_peak + 1] = block.number <= self.count_at_peak and block or nil
  end
  return block
end

---@param block prof.Block
function Ledger:add(block)
  if not block.address or block.size == 0 then
    return
  end
  self:free(block.address) -- its free was lost
  self.count = self.count + 1
  block.number, self.bytes = self.count, self.bytes + block.size
  self.blocks[block.address], self.blocks[block.base or block.address] = block, block
  self.mappings[block] = block.is_mapping
end

---To be called before anything is freed, and at the end.
function Ledger:note_peak()
  if self.bytes > self.most then
    self.most, self.count_at_peak = self.bytes, self.count
    self.freed_since_peak = self.freed_since_peak[1] and {} or self.freed_since_peak
  end
end

---Frees pages, which may be a part of a mapping, or several.
---@param start integer
---@param limit integer
function Ledger:unmap(start, limit)
  local touched, whole = {}, self.blocks[start]
  for block in
    pairs(
      whole and self.mappings[whole] and whole.asked == limit - start and { [whole] = true } or self.mappings
    )
  do
    touched[#touched + 1] = block.address < limit and start < block.address + block.asked and block or nil
  end
  for _, block in ipairs(touched) do
    self:free(block.address)
    for _, rest in ipairs { { block.address, start }, { limit, block.address + block.asked } } do
      local bytes = rest[2] - rest[1]
      if bytes > 0 then
        local part =
          { address = rest[1], asked = bytes, size = math.floor(block.size * (bytes / block.asked) + 0.5) }
        self:add(setmetatable(part, { __index = block }))
      end
    end
  end
end

---The blocks that there are now, or that there were at the peak.
---@param at_peak boolean?
---@return prof.Block[]
function Ledger:list(at_peak)
  local all = at_peak and table.move(self.freed_since_peak, 1, #self.freed_since_peak, 1, {}) or {}
  for address, block in pairs(self.blocks) do
    all[#all + 1] = address == block.address and (not at_peak or block.number <= self.count_at_peak) and block
      or nil
  end
  return all
end

return Ledger
