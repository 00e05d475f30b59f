-- Which of a Lua VM's blocks have survived a collection, told from the frees alone. A sweep frees many blocks in a
-- row, goes from the newest to the oldest, and frees none that was made after it began.

local SWEEP_RUN = 12 -- frees with no allocation between them; growing a table takes two
local LUA_GCCOLLECT = 2
local MOST_GROWTH = 5 -- a collector begins when the heap has doubled, and ends before it does again

---One process's.
---@class prof.Collections
---@field closed prof.Block[]? what its last state had when that was closed
---@field private began integer? the latest sweep
---@field private earlier integer? the one before
---@field private reached integer? the time of the oldest block that the latest has freed
---@field private held integer? its bytes, if it is seen from its start
---@field private held_at_sweep integer?
---@field private closing integer? the thread that is closing a state
local Collections = {}
Collections.__index = Collections

---@param is_launched boolean
---@return prof.Collections
function Collections.new(is_launched)
  return setmetatable({ held = is_launched and 0 or nil }, Collections)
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
---@param block prof.Block
function Collections:note_allocation(block)
  if self.closed and not self.closing then
    self.closed, self.held = nil, nil
  end
  self.held = self.held and self.held + block.size
end

---A collection that frees nothing shows in no other way.
---@param call prof.Sample of lua_gc, which has returned
function Collections:note_request(call)
  if (call.args or {})[2] & 0xffffffff == LUA_GCCOLLECT then
    self.began, self.reached, self.held_at_sweep = call.time + call.weight, 0, self.held
  end
end

---@param block prof.Block
---@param sample prof.Sample
---@param run integer the frees before it, and itself
function Collections:note_free(block, sample, run)
  if self.closing == sample.tid then
    return table.insert(self.closed, block)
  end
  self.held = self.held and self.held - block.size
  if run >= SWEEP_RUN then
    if not self.began or block.ended > self.began then
      self.began, self.earlier, self.reached, self.held_at_sweep = sample.time, self.began, nil, self.held
    end
    self.reached = math.min(self.reached or block.ended, block.ended)
  end
end

---Whether a block may be garbage that no sweep has come to. None is taken to be with no sweep at all, or if
---the heap has grown so far that collections must have found nothing.
---@param block prof.Block
---@return boolean
function Collections:has_yet_to_judge(block)
  return self.began ~= nil
    and not (self.held and self.held > MOST_GROWTH * self.held_at_sweep)
    and (block.ended > self.began or block.ended < self.reached and block.ended > (self.earlier or math.huge))
end

return Collections
