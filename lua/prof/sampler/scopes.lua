-- The labels that a script gives to stretches of its own work. The C side knows each set by a number, and gives a
-- sample that of its thread and those of the coroutines that it was in.

local Contexts = require "prof.sampler.context"

local FEWEST_TO_SWEEP = 512

---The scopes that are open in a coroutine or in the main thread, oldest first. It keeps its coroutine from being
---freed until the C side has been told, since the next one may get the same address.
---@class prof.ScopeOwner
---@field [integer] prof.OpenScope
---@field coroutine thread?
---@field number integer

---@alias prof.OpenScope { labels: prof.Labels, owner: prof.ScopeOwner? }

---@class prof.Scopes
---@field private session any nil once closed
---@field private labels table<integer, prof.Labels> shared with the contexts
---@field private numbers table<string, integer> by the labels' key
---@field private recent table<integer, true> those that have been current since the last sweep
---@field private main prof.ScopeOwner
---@field private owners table<thread, prof.ScopeOwner>
---@field private owner_count integer
---@field private owner_meta table
---@field private active prof.ScopeOwner[] those that were running, or had resumed another, at the last change
---@field private presumed integer
---@field private count integer of numbers
---@field private last integer
---@field private limit integer
local Scopes = {}
Scopes.__index = Scopes

---@param labels table<integer, prof.Labels>
---@param session any
---@return prof.Scopes
function Scopes.new(labels, session)
  local self = { labels = labels, numbers = {}, recent = {}, count = 0, last = 0, limit = FEWEST_TO_SWEEP }
  self.session, self.main, self.active, self.presumed = session, { number = 0 }, {}, 0
  self.owners, self.owner_count = setmetatable({}, { __mode = "k" }), 0
  self.owner_meta = {
    __gc = function(owner)
      if owner.coroutine and self.session then
        self.session:scope(0, owner.coroutine, 0)
        self.owners[owner.coroutine], self.owner_count, owner.coroutine = nil, self.owner_count - 1, nil
      end
    end,
  }
  return setmetatable(self, Scopes)
end

---The number of some owners' open scopes, where a later one's label hides an earlier one's; 0 for none.
---@private
---@param owners prof.ScopeOwner[]
---@return integer number, string key
function Scopes:number(owners)
  local all = {}
  for _, owner in ipairs(owners) do
    for _, scope in ipairs(owner) do
      for name, value in pairs(scope.labels) do
        all[name] = value
      end
    end
  end
  local key = Contexts.key(all)
  if key == "" then
    return 0, key
  elseif not self.numbers[key] then
    self.last, self.count = self.last % 0xffffffff + 1, self.count + 1
    self.numbers[key], self.labels[self.last] = self.last, all
  end
  self.recent[self.numbers[key]] = true
  return self.numbers[key], key
end

---The scope of samples that do not tell their coroutines: that of the active ones, unless another has labels too.
---@private
---@return integer
function Scopes:presume()
  local active, running = {}, self.owners[coroutine.running()]
  for _, owner in ipairs(self.active) do
    active[#active + 1] = owner.coroutine and coroutine.status(owner.coroutine) == "normal" and owner or nil
  end
  active[#active + 1] = running
  self.active = active
  return #active ~= self.owner_count and 0
    or active[2] and self:number(active)
    or active[1] and active[1].number
    or 0
end

---@private
---@param owner prof.ScopeOwner
---@return string key
function Scopes:tell(owner)
  local number, key = self:number { owner }
  local thread = owner.coroutine
  owner.number = number
  if owner == self.main then
    self.session:scope(number)
  elseif thread then
    if not owner[1] then
      self.owners[thread], self.owner_count, owner.coroutine = nil, self.owner_count - 1, nil
    end
    self.presumed = self:presume()
    self.session:scope(number, thread, self.presumed)
  end
  return key
end

---Opens a scope in the running coroutine, and returns all of that one's labels as text.
---@param scope prof.OpenScope
---@return string
function Scopes:enter(scope)
  local thread, is_main = coroutine.running()
  local owner = is_main and self.main or self.owners[thread]
  if not owner then
    owner = setmetatable({ coroutine = thread, number = 0 }, self.owner_meta)
    self.owners[thread], self.owner_count = owner, self.owner_count + 1
  end
  owner[#owner + 1], scope.owner = scope, owner
  return self:tell(owner)
end

---@param scope prof.OpenScope
function Scopes:leave(scope)
  local owner = scope.owner
  if not (owner and self.session) then
    return
  end
  scope.owner = nil
  for at = #owner, 1, -1 do
    if owner[at] == scope then
      table.remove(owner, at)
      self:tell(owner)
      return
    end
  end
end

---Now and then forgets the numbers that no sample has. Recent ones stay, as their samples may be on the way.
---@param delivery prof.Delivery
function Scopes:sweep(delivery)
  if self.count < self.limit then
    return
  end
  local held = { [self.main.number] = true, [self.presumed] = true }
  for _, owner in pairs(self.owners) do
    held[owner.number] = true
  end
  local used, numbers, old = delivery:scopes(), {}, 0
  self.count = 0
  for key, number in pairs(self.numbers) do
    local is_old = used[number] or held[number]
    if is_old or self.recent[number] then
      numbers[key], self.count, old = number, self.count + 1, old + (is_old and 1 or 0)
    else
      self.labels[number] = nil
    end
  end
  self.numbers, self.recent = numbers, held
  self.limit = self.count + math.max(old, self.owner_count, FEWEST_TO_SWEEP)
end

function Scopes:close()
  self.session = nil
end

return Scopes
