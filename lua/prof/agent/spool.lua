-- The intervals that wait to be sent, on disk, and the ledger of those that no longer do. An interval is written
-- before it is sent and entered in the ledger before it is removed, so a kill at any point loses none uncounted.
--
-- A file holds the number of its requests, each with its length, and then a mark for each request that is done with:
-- its place, negated if the server refused it. A mark past the last place stands for a refusal before the file was
-- written anew.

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
---@field is_settled boolean?
---@field inherited boolean? it is of an earlier run, and perhaps of an earlier release
---@field passes integer? how often the server has put off some of it
---@field internal_errors integer? how many of those in a row had a 500
---@field resume_at integer? the place of the request that has waited longest for its turn

---@class prof.Ledger
---@field settled integer all intervals up to this number have left
---@field early integer? the last to leave before an older one
---@field outcomes table<string, integer> how they left

---@class prof.Spool
---@field folder string
---@field lock { close: function }
---@field queue prof.Spooled[] the oldest first
---@field ledger prof.Ledger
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
  parts[#parts + 1] = item.spoiled and ("<i4"):pack(-#bodies - 1) or nil
  return self:write(item, table.concat(parts))
end

---@private
---@param item prof.Spooled
---@param content string
---@return true? ok, string? message
function Spool:write(item, content)
  local ok, message = files.write(self:path(item), content, PRIVATE)
  item.size, item.unsaved = #content, not ok and content or nil
  return ok, message
end

---An interval's requests, with false for those that are done with; nothing if its file is damaged.
---@param item prof.Spooled
---@return (string|false)[]?
function Spool:read(item)
  local ok, bodies = pcall(function()
    local content = item.unsaved or assert(files.read(self:path(item)))
    local list, count, at = {}, ("<I4"):unpack(content)
    for i = 1, count do
      list[i], at = ("<s4"):unpack(content, at)
    end
    while at + 3 <= #content do
      local mark = ("<i4"):unpack(content, at)
      item.spoiled, at = item.spoiled or mark < 0, at + 4
      list[math.abs(mark)] = false
    end
    item.size = at - 1
    return table.move(list, 1, count, 1, {})
  end)
  return ok and bodies[1] ~= nil and bodies or nil
end

---Notes that a request is never to be sent again.
---@param item prof.Spooled
---@param place integer
---@param is_refused boolean
function Spool:mark(item, place, is_refused)
  local mark = ("<i4"):pack(is_refused and -place or place)
  item.spoiled = item.spoiled or is_refused
  local file <close> = not item.unsaved and io.open(self:path(item), "r+b") or nil
  if file and file:seek("set", item.size) and file:write(mark) and file:flush() then
    item.size = item.size + #mark
  else
    self:write(item, (item.unsaved or files.read(self:path(item)) or ""):sub(1, item.size) .. mark)
  end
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

---Removes an interval.
---@param outcome string
---@param item prof.Spooled? by default the oldest
function Spool:settle(outcome, item)
  item = item or self.queue[1]
  local at = 1
  while self.queue[at] ~= item do
    at = at + 1
  end
  table.remove(self.queue, at)
  item.is_settled = true
  self.ledger[at == 1 and "settled" or "early"] = item.number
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
---@return prof.Ledger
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
    if file and (tonumber(number) <= ledger.settled or tonumber(number) == ledger.early) then
      os.remove(folder .. "/" .. name)
    elseif file then
      spool.last = math.tointeger(tonumber(number)) or 0
      table.insert(spool.queue, {
        number = spool.last,
        time = tonumber(time),
        exporter = exporter,
        size = file.size,
        inherited = true,
      })
    end
  end
  spool.last = math.max(spool.last, math.tointeger(ledger.early) or 0)
  return spool
end
