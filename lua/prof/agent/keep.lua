-- Where intervals go without --push: into a folder of pprof files.

local archive = require "prof.agent.archive"
local core = require "prof.core"
local encode = require "prof.codec.pprof.encode"
local files = require "prof.util.files"
local measures = require "prof.profile.measures"
local names = require "prof.names"
local overflow = require "prof.agent.overflow"

---@class prof.KeepSink: prof.AgentSink
---@field settings prof.AgentSettings
---@field say fun(message: string)
---@field lock { close: function }
---@field outcomes table<string, integer>
---@field bytes integer
---@field pruned_at integer
---@field held { name: string, content: string }[] not yet on the disk, the oldest first
---@field held_bytes integer
local Keep = {}
Keep.__index = Keep

---Pruning looks at every file, so while there is room it is done only this often, in seconds.
local PRUNE_EVERY = 600

---@param profile prof.Profile
---@param labels_of table<prof.Labels, table<string, string>|false>
---@return prof.Profile
local function labelled(profile, labels_of)
  local joined = names.memo(function(sampled)
    local all = { pid = sampled.pid, tid = sampled.tid, comm = sampled.comm, status = sampled.status }
    for name, sort in pairs(core.runtime_labels) do
      all[name] = sort == "activity" and sampled[name] or nil
    end
    for name, value in pairs(labels_of[sampled]) do
      all[name] = value
    end
    return all
  end)
  return measures.copy(profile, {
    untimed = true,
    entry = function(_, stack, weight, sampled, count)
      if labels_of[sampled] then
        return stack, weight, joined[sampled], count
      end
    end,
  })
end

---@param outcome string
---@param count integer
function Keep:count(outcome, count)
  self.outcomes[outcome] = (self.outcomes[outcome] or 0) + count
end

---Writes the intervals that are held, for as long as the disk takes them.
---@return string? message
function Keep:save()
  while self.held[1] do
    local file = self.held[1]
    local ok, message = files.write(self.settings.folder .. "/" .. file.name, file.content)
    if not ok then
      return message
    end
    table.remove(self.held, 1)
    self.bytes, self.held_bytes = self.bytes + #file.content, self.held_bytes - #file.content
    self:count("saved", 1)
  end
end

---@param profile prof.Profile
---@param labels_of table
function Keep:put(profile, labels_of)
  local settings = self.settings
  local content = files.gzip(encode(labelled(profile, labels_of)))
  table.insert(self.held, { name = archive.name(profile.start_time), content = content })
  self.held_bytes = self.held_bytes + #content
  local failure = self:save()
  if failure then
    local fits = self.held_bytes <= overflow.ROOM
    self.say(overflow.complaint(settings.folder, failure, fits))
    if not fits then
      self.held[#self.held], self.held_bytes = nil, self.held_bytes - #content
      self:count("disk", 1)
    end
  end
  if
    self.bytes > settings.max_size
    or os.time() - self.pruned_at >= math.min(PRUNE_EVERY, settings.max_age / 10)
  then
    local room = self.bytes > settings.max_size and 0.95 or 1
    self.bytes, self.pruned_at =
      archive.prune(settings.folder, settings.max_size * room, settings.max_age), os.time()
  end
end

---@return number
function Keep.work()
  return math.huge
end

function Keep.flush() end

---@return integer
function Keep:rescue()
  if self:save() then
    self.say(overflow.rescue(self.settings.folder, self.held, "'prof report %s' reads them"))
    self:count("disk", #self.held)
    self.held, self.held_bytes = {}, 0
  end
  return self.outcomes.disk or 0
end

---@return prof.SinkHealth
function Keep:health()
  return { outcomes = self.outcomes, waiting = #self.held, bytes = self.bytes }
end

---@param settings prof.AgentSettings
function Keep:reconfigure(settings)
  self.settings, self.pruned_at = settings, 0
end

function Keep:close()
  self.lock:close()
end

---@param settings prof.AgentSettings
---@param say fun(message: string)
---@return prof.AgentSink? sink, string? message, integer? errno
return function(settings, say)
  local lock, message, errno = files.claim_folder(settings.folder, tonumber("755", 8))
  if not lock then
    return nil, message .. "; choose another folder with --folder", errno
  end
  local writable, why, code = files.writable(settings.folder .. "/" .. archive.name(0))
  if not writable then
    lock:close()
    return nil, why, code
  end
  local sink = { settings = settings, say = say, lock = lock, outcomes = {}, bytes = 0, pruned_at = 0 }
  sink.held, sink.held_bytes = {}, 0
  return (setmetatable(sink, Keep))
end
