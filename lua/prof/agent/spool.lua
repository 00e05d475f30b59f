-- The intervals that wait to be sent, on disk, and the ledger of those that no longer do. An interval is written
-- before it is sent and entered in the ledger before it is removed, so a kill at any point loses none uncounted.

local files = require "prof.util.files"
local json = require "prof.json"
local overflow = require "prof.agent.overflow"
local system = require "prof.system"

local ERRNO = system.errno
local PRIVATE = { private = true }

---@class prof.Spooled
---@field number integer
---@field time integer seconds since 1970
---@field exporter string
---@field size integer
---@field unsaved string? its contents, if the disk would not take them
---@field spoiled boolean? the server has refused a part of it

---@class prof.Spool
---@field folder string
---@field lock { close: function }
---@field queue prof.Spooled[] the oldest first
---@field ledger { settled: integer, outcomes: table<string, integer> } the last number to leave, and how all left
---@field last integer the highest number given out
---@field given_up integer intervals, in this run, for want of a disk
---@field ledger_is_stale boolean?
local Spool = {}
Spool.__index = Spool

---@param item prof.Spooled
---@return string
function Spool:path(item)
  return ("%s/%012d-%d.%s"):format(self.folder, item.number, item.time, item.exporter)
end

---@param item prof.Spooled
---@param bodies string[]
---@return true? ok, string? message
function Spool:save(item, bodies)
  local parts = { ("<I4"):pack(#bodies) }
  for i, body in ipairs(bodies) do
    parts[i + 1] = ("<s4"):pack(body)
  end
  local content = table.concat(parts)
  local ok, message = files.write(self:path(item), content, PRIVATE)
  item.size, item.unsaved = #content, not ok and content or nil
  return ok, message
end

---The requests of an interval that are still to be sent; nothing if its file is damaged.
---@param item prof.Spooled
---@return string[]?
function Spool:read(item)
  local ok, bodies = pcall(function()
    local content = item.unsaved or assert(files.read(self:path(item)))
    local list, count, at = {}, ("<I4"):unpack(content)
    for i = 1, count do
      list[i], at = ("<s4"):unpack(content, at)
    end
    return list
  end)
  return ok and bodies[1] and bodies or nil
end

function Spool:save_ledger()
  self.ledger_is_stale = not files.write(self.folder .. "/ledger.json", json.encode(self.ledger), PRIVATE)
end

---Enters an interval that is not in the queue in the ledger.
---@param outcome string
function Spool:count(outcome)
  self.ledger.outcomes[outcome] = (self.ledger.outcomes[outcome] or 0) + 1
  self.given_up = self.given_up + (outcome == "disk" and 1 or 0)
  self:save_ledger()
end

---Removes the oldest interval.
---@param outcome string
function Spool:settle(outcome)
  local item = table.remove(self.queue, 1)
  self.ledger.settled = item.number
  self:count(outcome)
  os.remove(self:path(item))
end

---Writes what waits in memory, for as long as the disk takes it.
function Spool:catch_up()
  if self.ledger_is_stale then
    self:save_ledger()
  end
  for _, item in ipairs(self.queue) do
    if item.unsaved and not files.write(self:path(item), item.unsaved, PRIVATE) then
      return
    end
    item.unsaved = nil
  end
end

---If the disk is full intervals wait in memory, for the server may well be up.
---@param exporter string
---@param bodies string[]
---@return true? ok, string? message
function Spool:add(exporter, bodies)
  self:catch_up()
  self.last = self.last + 1
  local item = { number = self.last, time = os.time(), exporter = exporter, size = 0 }
  local ok, message = self:save(item, bodies)
  local fits = ok or self:unsaved() + item.size <= overflow.ROOM
  if fits then
    table.insert(self.queue, item)
  else
    self:count "disk"
  end
  return ok, not ok and overflow.complaint(self.folder, message, fits) or nil
end

---@return integer bytes
function Spool:unsaved()
  local bytes = 0
  for _, item in ipairs(self.queue) do
    bytes = bytes + (item.unsaved and item.size or 0)
  end
  return bytes
end

---Takes the intervals that are only in memory, and that the disk still refuses, out of the queue.
---@return { name: string, content: string }[]
function Spool:evict()
  self:catch_up()
  local queue, held = {}, {}
  for _, item in ipairs(self.queue) do
    if item.unsaved and not files.status(self:path(item)) then -- or else only its progress is unsaved
      held[#held + 1] = { name = self:path(item):match "[^/]*$", content = item.unsaved }
      self:count "disk"
    else
      queue[#queue + 1] = item
    end
  end
  self.queue = queue
  return held
end

---@return integer
function Spool:bytes()
  local bytes = 0
  for _, item in ipairs(self.queue) do
    bytes = bytes + item.size
  end
  return bytes
end

---Drops the oldest intervals until the rest are within bounds, and returns how many.
---@param max_bytes number
---@param max_seconds number
---@return integer
function Spool:trim(max_bytes, max_seconds)
  local bytes, before = self:bytes(), #self.queue
  while self.queue[1] and (bytes > max_bytes or os.time() - self.queue[1].time > max_seconds) do
    local outcome = bytes > max_bytes and "spool_full" or "expired"
    bytes = bytes - self.queue[1].size
    self:settle(outcome)
  end
  return before - #self.queue
end

function Spool:close()
  self:evict()
  self.queue = {}
  self.lock:close()
end
Spool.__close = Spool.close

---@param folder string
---@return { settled: integer, outcomes: table<string, integer> }
local function read_ledger(folder)
  local ledger = json.decode(system.read(folder .. "/ledger.json") or "")
  local sound = type(ledger) == "table" and math.type(ledger.settled) and type(ledger.outcomes) == "table"
  return sound and ledger or { settled = 0, outcomes = {} }
end

---Opens a spool, with whatever an earlier run left in it.
---@param folder string
---@return prof.Spool? spool, string? message, integer? errno
return function(folder)
  local status = files.status(folder)
  -- Whoever can write there chooses what is sent with our credentials.
  if status and (status.owner ~= system.identity().uid or status.mode & tonumber("022", 8) ~= 0) then
    return nil,
      ("the spool %s must belong to this user, and no one else may write to it"):format(folder),
      ERRNO.EACCES
  end
  local lock, message, errno = files.claim_folder(folder, tonumber("700", 8))
  if not lock then
    return nil, message .. "; choose another folder with --spool", errno
  end
  local ledger = read_ledger(folder)
  local spool =
    setmetatable({ folder = folder, lock = lock, queue = {}, ledger = ledger, last = ledger.settled }, Spool)
  spool.given_up = 0
  for _, name in ipairs(system.list(folder) or {}) do
    local number, time, exporter = name:match("^(" .. ("%d"):rep(12) .. ")%-(%d+)%.([%w_-]+)$")
    local file = number and files.status(folder .. "/" .. name)
    if file and tonumber(number) <= ledger.settled then
      os.remove(folder .. "/" .. name)
    elseif file then
      spool.last = math.tointeger(tonumber(number)) or 0
      table.insert(
        spool.queue,
        { number = spool.last, time = tonumber(time), exporter = exporter, size = file.size }
      )
    end
  end
  return spool
end
