-- What a session has recorded, on its way to the script: samples as they come, and profiles. The C side adds
-- samples up, until a filter in Lua has to see each of them first; from then on that is done here.

local Reader = require "prof.sampler.reader"
local profile = require "prof.profile"

-- Without totals to keep, stacks are released whenever there are this many.
local ROWS_OF_A_STREAM = 20000

---@class prof.Harvest
---@field session any
---@field namer any
---@field contexts prof.Contexts
---@field keep boolean
---@field timeline boolean?
---@field queue integer
---@field rejected { samples: integer, weight: integer, status: table<string, integer> }
---@field private reader prof.Reader
---@field private test (fun(sample: prof.Sample): any)?
---@field private kept table<string|false, prof.Profile>? by probe
---@field private waiting prof.Sample[][] batches that the script has yet to take
---@field private waiting_count integer
---@field private is_read boolean? the script has asked for samples
local Harvest = {}
Harvest.__index = Harvest

---@param fields table session, namer, contexts, keep, timeline, queue
---@return prof.Harvest
function Harvest.new(fields)
  local self = setmetatable(fields --[[@as prof.Harvest]], Harvest)
  self.reader = Reader.new(self.session:ledger(), self.namer, self.contexts)
  self.rejected, self.waiting, self.waiting_count = { samples = 0, weight = 0, status = {} }, {}, 0
  return self
end

---@private
---@param probe string?
---@return prof.Profile
function Harvest:kept_for(probe)
  self.kept[probe or false] = self.kept[probe or false] or profile.new()
  return self.kept[probe or false]
end

---@private
---@param batch prof.Sample[]
---@return prof.Sample[]
function Harvest:sift(batch)
  local passed, rejected, test = {}, self.rejected, self.test
  local ok, verdict = true, true
  for _, sample in ipairs(batch) do
    if test and ok then
      ok, verdict = pcall(test, sample)
    end
    if not (ok and verdict) then
      rejected.samples, rejected.weight =
        rejected.samples + 1, rejected.weight + (sample.probe and 0 or sample.weight)
      rejected.status[sample.status] = (rejected.status[sample.status] or 0) + 1
    else
      passed[#passed + 1] = sample
      if self.timeline then
        self:kept_for(sample.probe):add_sample(
          sample.time,
          sample.stack,
          sample.weight,
          sample.labels,
          sample.cpu,
          rawget(sample, "duration")
        )
      elseif self.keep then
        self:kept_for(sample.probe):add(sample.stack, sample.weight, sample.labels, 1)
      end
    end
  end
  if not ok then
    -- What the filter never sees is left out, since it may not have wanted it.
    self.test = function()
      return false
    end
    error(verdict, 0)
  end
  return passed
end

---Takes what a reader has queued, and holds it for the script if the script may want it.
---@private
---@param reader prof.Reader
function Harvest:gather(reader)
  if not (self.kept or self.is_read) then
    return
  end
  -- Bounded, since samples may come faster than a filter runs.
  for _ = 1, 1 << 10 do
    local batch = reader:take()
    if #batch == 0 then
      return
    end
    batch = self.kept and self:sift(batch) or batch
    if #batch > 0 and (self.is_read or self.waiting_count < self.queue) then
      self.waiting[#self.waiting + 1], self.waiting_count = batch, self.waiting_count + #batch
    end
  end
end

---Starts a new ledger, and returns the reader of the old one, for the caller to close.
---@private
---@return prof.Reader reader, table counts
function Harvest:turn()
  local old, counts = self.reader, self.session:cut()
  self.reader = Reader.new(self.session:ledger(), self.namer, self.contexts)
  self:gather(old)
  return old, counts
end

---@param test (fun(sample: prof.Sample): any)?
---@param queue integer
function Harvest:set_test(test, queue)
  if test and not self.kept then
    self.session:hand_over(queue)
    local old <close> = self:turn()
    self.kept = {}
    old:add_to(function(probe)
      return self:kept_for(probe)
    end)
  elseif self.kept then
    self.session:flush()
    self:gather(self.reader)
  end
  self.test = test
end

---Does what is due while the script only waits.
function Harvest:idle()
  if self.kept then
    self:gather(self.reader)
  else
    self.reader:name_ahead()
  end
end

---The next batch of samples that pass the filter; empty if there is none now.
---@return prof.Sample[]
function Harvest:take()
  self.is_read = true
  if not self.keep and self.reader:has_rows(ROWS_OF_A_STREAM) then
    self:turn():close()
    self.contexts:forget()
  end
  local batch = table.remove(self.waiting, 1)
  if batch then
    self.waiting_count = self.waiting_count - #batch
    return batch
  end
  repeat
    batch = self.reader:take()
    local passed = self.kept and self:sift(batch) or batch
    if #passed > 0 then
      return passed
    end
  until #batch == 0
  return batch
end

---Gives back samples that were taken but not used.
---@param batch prof.Sample[]
function Harvest:put_back(batch)
  table.insert(self.waiting, 1, batch)
  self.waiting_count = self.waiting_count + #batch
end

---Fills a profile with everything kept, and returns the counts as of then.
---@param into prof.Profile
---@param is_wanted fun(probe: string?): boolean
---@param release boolean start afresh afterwards
---@return table counts
function Harvest:collect(into, is_wanted, release)
  local reader = self.reader
  local counts
  if release then
    reader, counts = self:turn()
  else
    self.session:flush()
    counts = self.session:counts()
    if self.kept then
      self:gather(reader)
    end
  end
  local _ <close> = release and reader or nil
  for probe, kept in pairs(self.kept or {}) do
    if is_wanted(probe or nil) then
      for stack, weight, labels, count, time, cpu, duration in kept:entries() do
        into:add_entry(stack, weight, labels, count, time, cpu, duration)
      end
    end
  end
  if not self.kept then
    reader:add_to(function(probe)
      return is_wanted(probe) and into or nil
    end)
  end
  if release then
    self.kept = self.kept and {}
    self.contexts:forget()
  end
  return counts
end

function Harvest:close()
  self.reader:close()
end

return Harvest
