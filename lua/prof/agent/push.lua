-- Where intervals go with --push: through the spool to a server, an interval at a time and never waiting long.

local core = require "prof.core"
local credentials = require "prof.agent.credentials"
local new_pass = require "prof.agent.pass"
local open_spool = require "prof.agent.spool"
local overflow = require "prof.agent.overflow"
local printable = require "prof.printable"
local prof = require "prof"
local series = require "prof.agent.series"
local system = require "prof.system"

local FIRST_PAUSE, LONGEST_PAUSE, LONGEST_RETRY_AFTER = 0.5, 60, 3600

---A spool that grows past so many intervals, with no failure, means a slow server.
local BACKLOG = 3

---@class prof.PushSink: prof.AgentSink
---@field settings prof.AgentSettings
---@field say fun(message: string, gist: string?)
---@field http table
---@field spool prof.Spool
---@field pass prof.Pass?
---@field flights table<integer, { place: integer, credentials: prof.Credentials }> by slot
---@field window integer how many requests may be under way: one after a failure, and one more with each success
---@field largest integer the size of the largest request that the server has taken
---@field backlog integer the intervals that waited when the last one came
---@field failures integer passes in a row
---@field next_try number monotonic seconds
---@field not_before number the same, when it was the server that asked
local Push = {}
Push.__index = Push

---@return number
local function now()
  return system.now() / 1e9
end

---Ids, sizes and times differ from one request to the next.
---@param complaint string
function Push:complain(complaint)
  self.say(complaint, (complaint:gsub("%S*%d%S*", "")):sub(1, 150))
end

---The oldest of the intervals that the server has put off least. Those for another kind of server are left alone.
---@return prof.Spooled?
function Push:due()
  local due
  for _, item in ipairs(self.spool.queue) do
    if item.exporter == self.settings.push and not (due and (due.passes or 0) <= (item.passes or 0)) then
      due = item
    end
  end
  return due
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
  if self.pass and self.failures == 0 and #spool.queue > math.max(self.backlog, BACKLOG) then
    local text = "%s takes series more slowly than they are made, %d in an interval: "
      .. "have fewer labels, or a longer interval"
    self:complain(text:format(settings.url, #bodies))
  end
  self.backlog = #spool.queue
  if spool:trim(settings.max_size, settings.max_age) > 0 then
    self.say "dropping the oldest intervals, to keep the spool within its bounds"
  end
end

---@param problem string
---@param retry_after number
function Push:back_off(problem, retry_after)
  self:complain(("cannot send to %s, and will try again: %s"):format(self.settings.url, problem))
  local pause = math.min(FIRST_PAUSE * 2.0 ^ self.failures, LONGEST_PAUSE)
  self.failures = self.failures + 1
  self.not_before = now() + math.min(retry_after, LONGEST_RETRY_AFTER)
  self.next_try = math.max(now() + pause * (0.5 + math.random() / 2), self.not_before) -- so a fleet spreads out
end

---@param item prof.Spooled
function Push:begin(item)
  self.pass = new_pass(self.spool, item, self.settings.exporter)
  if not self.pass then
    self.say(("dropped %s: it is damaged"):format(self.spool:path(item)))
    self.spool:settle("unreadable", item)
  end
end

---@param pass prof.Pass
---@param slot integer
---@param place integer
function Push:send(pass, slot, place)
  local settings = self.settings
  local secret, problem = credentials.read(settings)
  if secret then
    local headers = { "User-Agent: prof/" .. prof.version, "Expect:", table.unpack(pass.exporter.headers) }
    headers[#headers + 1] = secret.header
    headers[#headers + 1] = settings.tenant and "X-Scope-OrgID: " .. settings.tenant
    local started
    started, problem = self.http:post(
      slot,
      settings.url,
      pass.bodies[place],
      settings.timeout,
      settings.ca_file,
      table.unpack(headers)
    )
    self.flights[slot] = started and { place = place, credentials = secret } or nil
  end
  if not self.flights[slot] then
    pass:conclude(place, { status = 0, retry_after = 0 }, tostring(problem), self.largest)
  end
end

---@param pass prof.Pass
---@param response { slot: integer, status: integer, retry_after: integer, body: string, failure: string? }
function Push:receive(pass, response)
  local flight, status, exporter = self.flights[response.slot], response.status, pass.exporter
  self.flights[response.slot] = nil
  local accepted = status >= 200 and status < 300
  local objection = not accepted and response.body or exporter.objection and exporter.objection(response.body)
  local problem = objection and (response.failure or ("HTTP %d %s"):format(status, objection))
  problem = problem and printable(credentials.hide(problem, flight.credentials):sub(1, 300):gsub("%s+", " "))
  response.status = exporter.status and exporter.status(status, response.body) or status
  self.window = accepted and math.min(self.window + 1, core.http_slots) or 1
  self.largest = math.max(self.largest, accepted and #pass.bodies[flight.place] or 0)
  if pass:conclude(flight.place, response, problem, self.largest) then
    self:complain(("%s refused a request, which is dropped: %s"):format(self.settings.url, problem))
  end
end

---@param pass prof.Pass
function Push:finish(pass)
  self.pass = nil
  pass:finish()
  if pass.problem then
    self.failures = pass.accepted > 0 and 0 or self.failures
    return self:back_off(pass.problem, pass.retry_after)
  elseif self.failures > 0 and pass.accepted > 0 then
    self.say("sending to " .. self.settings.url .. " again")
  end
  self.failures = 0
end

---Sends for at most about this long, and returns the seconds until there is more to do.
---@param seconds number
---@return number
function Push:work(seconds)
  if self.pass and self.pass.item.is_settled then -- it was pushed out of the spool
    self.pass, self.flights = nil, {}
  end
  local due = not self.pass and now() >= self.next_try and self:due()
  if due then
    self:begin(due)
  end
  local pass = self.pass
  if pass then
    for slot = 1, self.window do
      local place = not self.flights[slot] and pass:next()
      if place then
        self:send(pass, slot, place)
      end
    end
    local response = next(self.flights) and self.http:wait(math.ceil(math.max(seconds, 0) * 1000))
    if response and self.flights[response.slot] then
      self:receive(pass, response)
    end
    if not next(self.flights) and pass:is_over() then
      self:finish(pass)
    end
  end
  return self.pass and 0 or self:due() and math.max(self.next_try - now(), 0) or math.huge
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
  if settings.push ~= self.settings.push then
    self.pass, self.flights = nil, {}
  end
  self.settings, self.next_try = settings, self.not_before
  self:tell_of_others()
end

function Push:tell_of_others()
  for _, item in ipairs(self.spool.queue) do
    if item.exporter ~= self.settings.push then
      local text = "some intervals in %s are for another kind of server, and wait for a run with --push %s"
      return self.say(text:format(self.spool.folder, item.exporter))
    end
  end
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
  sink.flights, sink.window, sink.largest, sink.backlog = {}, 1, 0, #spool.queue + 1
  sink.failures, sink.next_try, sink.not_before = 0, 0, 0
  setmetatable(sink, Push):tell_of_others()
  return sink
end
