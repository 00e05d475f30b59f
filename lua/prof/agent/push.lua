-- Where intervals go with --push: through the spool to a server, one request at a time and never waiting long.

local core = require "prof.core"
local credentials = require "prof.agent.credentials"
local open_spool = require "prof.agent.spool"
local overflow = require "prof.agent.overflow"
local printable = require "prof.printable"
local prof = require "prof"
local series = require "prof.agent.series"
local system = require "prof.system"

local FIRST_PAUSE, LONGEST_PAUSE, LONGEST_RETRY_AFTER = 0.5, 60, 3600

---A request that makes the server fail every time must not hold up those behind it for ever.
local MOST_INTERNAL_ERRORS = 10

---@class prof.PushSink: prof.AgentSink
---@field settings prof.AgentSettings
---@field say fun(message: string)
---@field http table
---@field spool prof.Spool
---@field flight { item: prof.Spooled, bodies: string[], credentials: prof.Credentials }?
---@field failures integer in a row
---@field internal_errors integer of the request at the head of the queue
---@field next_try number monotonic seconds
---@field not_before number the same, when it was the server that asked
local Push = {}
Push.__index = Push

---@return number
local function now()
  return system.now() / 1e9
end

---@param profile prof.Profile
---@param labels_of table
function Push:put(profile, labels_of)
  local settings, spool = self.settings, self.spool
  local encoded, bodies = pcall(series.requests, profile, labels_of, settings.exporter)
  if not encoded then
    self.say(("dropped an interval, for the exporter failed: %s"):format(bodies))
    return spool:count "exporter"
  elseif not bodies[1] then
    return spool:count "empty"
  end
  local saved, message = spool:add(settings.push, bodies)
  if not saved then
    self.say(tostring(message))
  end
  if spool:trim(settings.max_size, settings.max_age) > 0 then
    self.say "dropping the oldest intervals, to keep the spool within its bounds"
  end
end

---@param problem string
---@param retry_after number
function Push:back_off(problem, retry_after)
  self.say(("cannot send to %s, and will try again: %s"):format(self.settings.url, problem))
  local pause = math.min(FIRST_PAUSE * 2.0 ^ self.failures, LONGEST_PAUSE)
  self.failures = self.failures + 1
  self.not_before = now() + math.min(retry_after, LONGEST_RETRY_AFTER)
  self.next_try = math.max(now() + pause * (0.5 + math.random() / 2), self.not_before) -- so a fleet spreads out
end

function Push:begin()
  local settings, item = self.settings, self.spool.queue[1]
  local bodies = item.exporter == settings.push and self.spool:read(item)
  if not bodies then
    self.say(("dropped %s: it is damaged, or for another kind of server"):format(self.spool:path(item)))
    return self.spool:settle "unreadable"
  end
  local secret, problem = credentials.read(settings)
  if secret then
    local headers =
      { "User-Agent: prof/" .. prof.version, "Expect:", table.unpack(settings.exporter.headers) }
    headers[#headers + 1] = secret.header
    headers[#headers + 1] = settings.tenant and "X-Scope-OrgID: " .. settings.tenant
    local started
    started, problem =
      self.http:post(settings.url, bodies[1], settings.timeout, settings.ca_file, table.unpack(headers))
    self.flight = started and { item = item, bodies = bodies, credentials = secret } or nil
  end
  if not self.flight then
    self:back_off(tostring(problem), 0)
  end
end

---@param status integer
---@return boolean
function Push:may_retry(status)
  self.internal_errors = status == 500 and self.internal_errors + 1 or 0
  local retried = self.settings.exporter.retried
  if retried then
    return status == 0 or retried[status] or false
  end
  return status == 0
    or status == 408
    or status == 429
    or (status >= 500 and self.internal_errors < MOST_INTERNAL_ERRORS)
end

---@param flight table
---@param response { status: integer, retry_after: integer, body: string, failure: string? }
function Push:conclude(flight, response)
  local status, exporter, item = response.status, self.settings.exporter, flight.item
  local function quoted(text)
    return printable(credentials.hide(text, flight.credentials):sub(1, 300):gsub("%s+", " "))
  end
  local accepted = status >= 200 and status < 300
  local objection = not accepted and response.body or exporter.objection and exporter.objection(response.body)
  local problem = objection and quoted(response.failure or ("HTTP %d %s"):format(status, objection))
  if not accepted and self:may_retry(status) then
    return self:back_off(problem or "", response.retry_after)
  elseif problem then
    self.say(("%s refused an interval, which is dropped: %s"):format(self.settings.url, problem))
  elseif self.failures > 0 then
    self.say("sending to " .. self.settings.url .. " again")
  end
  self.failures, self.internal_errors, item.spoiled = 0, 0, item.spoiled or problem and true
  table.remove(flight.bodies, 1)
  if flight.bodies[1] then
    self.spool:save(item, flight.bodies)
  else
    self.spool:settle(item.spoiled and "rejected" or "sent")
  end
end

---Sends for at most about this long, and returns the seconds until there is more to do.
---@param seconds number
---@return number
function Push:work(seconds)
  local queue = self.spool.queue
  if self.flight and self.flight.item ~= queue[1] then -- it was pushed out of the spool
    self.flight = nil
  end
  if not self.flight and queue[1] and now() >= self.next_try then
    self:begin()
  end
  local flight = self.flight
  local response = flight and self.http:wait(math.ceil(math.max(seconds, 0) * 1000))
  if flight and response then
    self.flight = nil
    self:conclude(flight, response)
  end
  return not queue[1] and math.huge or self.flight and 0 or math.max(self.next_try - now(), 0)
end

---A last try, for as long as one request may take. What is left stays in the spool for the next run.
function Push:flush()
  local deadline = now() + self.settings.timeout
  self.next_try, self.failures = self.not_before, 0
  repeat
    local pause = self:work(deadline - now())
    local hopeless = now() + pause >= deadline or self.failures > 2
    system.wait(hopeless and 0 or pause)
  until hopeless
end

---@return integer
function Push:rescue()
  local held = self.spool:evict()
  if held[1] then
    self.say(overflow.rescue(self.spool.folder, held, "a run with --spool %s sends them"))
  end
  if self.spool.queue[1] then
    self.say(
      ("unsent intervals wait in %s for the next run: %d"):format(self.spool.folder, #self.spool.queue)
    )
  end
  return self.spool.given_up
end

---@return prof.SinkHealth
function Push:health()
  return { outcomes = self.spool.ledger.outcomes, waiting = #self.spool.queue, bytes = self.spool:bytes() }
end

---@param settings prof.AgentSettings
function Push:reconfigure(settings)
  self.settings, self.next_try = settings, self.not_before
end

function Push:close()
  self.http:close()
  self.spool:close()
end

---@param settings prof.AgentSettings
---@param say fun(message: string)
---@return prof.AgentSink? sink, string? message, integer? errno
return function(settings, say)
  local http, message, errno = core.http()
  if not http then
    return nil, message, errno
  end
  local spool, why, code = open_spool(settings.spool)
  if not spool then
    http:close()
    return nil, why, code
  end
  spool:trim(settings.max_size, settings.max_age)
  local sink = { settings = settings, say = say, http = http, spool = spool }
  sink.failures, sink.internal_errors, sink.next_try, sink.not_before = 0, 0, 0, 0
  return (setmetatable(sink, Push))
end
