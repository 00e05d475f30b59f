-- One try at each request of a spooled interval. What the server has taken is never sent again, and what it puts off
-- holds up nothing else.

---After this many bytes have been put off, a pass ends: the server is probably at its limit.
local MOST_PUT_OFF = 1 << 19

---How often a request that is larger than any the server has taken is put off, before it is taken to be too large.
local PASSES_BEFORE_SPLIT = 2

---A request that makes the server fail every time is given up.
local MOST_INTERNAL_ERRORS = 10

---@class prof.Pass
---@field spool prof.Spool
---@field item prof.Spooled
---@field exporter prof.Exporter
---@field bodies (string|false)[] false once it is done with
---@field turns integer[] the places that are still to be tried, the next one last
---@field pieces table<integer, string[]> what is to replace a request that is too large
---@field put_off_bytes integer
---@field accepted integer requests
---@field problem string? why some are still to be sent
---@field is_outage boolean? the problem is not with these requests
---@field had_internal_error boolean?
---@field retry_after number seconds
local Pass = {}
Pass.__index = Pass

---@param exporter prof.Exporter
---@param body string
---@param by_series boolean?
---@return string[]?
local function split(exporter, body, by_series)
  local ok, pieces = pcall(exporter.split, body, by_series) -- it may have none, and the body may be damaged
  return ok and pieces or nil
end

---Writes the interval anew, with the pieces in place of their requests.
function Pass:rewrite()
  local bodies = {}
  for place, body in ipairs(self.bodies) do
    local pieces = self.pieces[place] or { body or nil }
    table.move(pieces, 1, #pieces, #bodies + 1, bodies)
  end
  self.bodies, self.pieces, self.item.resume_at = bodies, {}, nil
  self.spool:save(self.item, bodies)
end

---@return boolean
function Pass:is_over()
  return not self.turns[1] or self.is_outage or self.retry_after > 0 or self.put_off_bytes >= MOST_PUT_OFF
end

---The place of the next request to send.
---@return integer?
function Pass:next()
  return not self:is_over() and table.remove(self.turns) or nil
end

---@private
---@param status integer 0 for no answer
---@return boolean
function Pass:may_retry(status)
  if self.exporter.retried then
    return status == 0 or self.exporter.retried[status] or false
  elseif status == 500 then
    self.had_internal_error = true
    return (self.item.internal_errors or 0) + 1 < MOST_INTERNAL_ERRORS
  end
  return status == 0 or status == 408 or status == 429 or status > 500
end

---Takes the answer to a request, and returns whether the request is lost.
---@param place integer
---@param response { status: integer, retry_after: integer }
---@param problem string? what the server objects to
---@param largest integer the size of the largest request that the server has taken
---@return boolean
function Pass:conclude(place, response, problem, largest)
  local status, body = response.status, self.bodies[place] --[[@as string]]
  local is_accepted = status >= 200 and status < 300
  if
    status == 413 or status == 429 and #body > largest and (self.item.passes or 0) >= PASSES_BEFORE_SPLIT
  then
    self.pieces[place] = split(self.exporter, body)
  end
  if not is_accepted and (self.pieces[place] or self:may_retry(status)) then
    self.problem, self.put_off_bytes = problem, self.put_off_bytes + #body
    self.retry_after = math.max(self.retry_after, response.retry_after)
    self.is_outage = self.is_outage or not (status == 413 or status == 429 or status == 500)
    return false
  end
  self.bodies[place], self.accepted = false, self.accepted + (is_accepted and 1 or 0)
  self.spool:mark(self.item, place, problem ~= nil)
  return problem ~= nil
end

---Settles the interval, if nothing of it is left.
function Pass:finish()
  local item = self.item
  item.resume_at = self.turns[#self.turns]
  item.internal_errors = self.had_internal_error and (item.internal_errors or 0) + 1 or 0
  if next(self.pieces) then
    self:rewrite()
  end
  for _, body in ipairs(self.bodies) do
    if body then
      item.passes = (item.passes or 0) + (self.is_outage and 0 or 1)
      return
    end
  end
  self.spool:settle(item.spoiled and "rejected" or "sent", item)
end

---Returns nothing if the interval's file is damaged.
---@param spool prof.Spool
---@param item prof.Spooled
---@param exporter prof.Exporter
---@return prof.Pass?
return function(spool, item, exporter)
  local bodies = spool:read(item)
  if not bodies then
    return nil
  end
  local self = setmetatable({ spool = spool, item = item, exporter = exporter, bodies = bodies }, Pass)
  self.turns, self.pieces, self.put_off_bytes, self.accepted, self.retry_after = {}, {}, 0, 0, 0
  for place, body in ipairs(item.inherited and exporter.alone and bodies or {}) do
    self.pieces[place] = body and split(exporter, body, true) or nil
  end
  item.inherited = nil
  if next(self.pieces) then
    self:rewrite()
  end
  for back = #self.bodies - 1, 0, -1 do
    local place = ((item.resume_at or 1) - 1 + back) % #self.bodies + 1
    self.turns[#self.turns + 1] = self.bodies[place] and place or nil
  end
  return self
end
