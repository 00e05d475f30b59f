-- Which of a Lua VM's blocks have survived a collection, told from the frees alone. A sweep frees many blocks in a
-- row, goes from the newest to the oldest, and frees none that was made after it began.

local SWEEP_RUN = 12 -- frees with no allocation between them; growing a table takes two

---One process's.
---@class prof.Collections
---@field closed prof.Block[]? what its last state had when that was closed
---@field private began integer? the latest sweep
---@field private earlier integer? the one before
---@field private reached integer? the time of the oldest block that the latest has freed
---@field private closing integer? the thread that is closing a state
local Collections = {}
Collections.__index = Collections

---@return prof.Collections
function Collections.new()
  return setmetatable({}, Collections)
end

---A state's own way of ending frees everything.
---@param tid integer
---@param has_ended boolean
function Collections:close(tid, has_ended)
  if not has_ended then
    self.closed = {}
  end
  self.closing = not has_ended and tid or nil
end

---A host that goes on with another state has not leaked the last.
function Collections:note_allocation()
  self.closed = self.closing and self.closed or nil
end

---@param block prof.Block
---@param sample prof.Sample
---@param run integer the frees before it, and itself
function Collections:note_free(block, sample, run)
  if self.closing == sample.tid then
    table.insert(self.closed, block)
  elseif run >= SWEEP_RUN then
    if not self.began or block.ended > self.began then
      self.began, self.earlier, self.reached = sample.time, self.began, nil
    end
    self.reached = math.min(self.reached or block.ended, block.ended)
  end
end

---Whether a block may be garbage that no sweep has come to. With no sweep at all, none is taken to be.
---@param block prof.Block
---@return boolean
function Collections:has_yet_to_judge(block)
  return self.began ~= nil
    and (block.ended > self.began or block.ended < self.reached and block.ended > (self.earlier or math.huge))
end

return Collections
