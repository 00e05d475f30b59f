-- What a session has recorded, on its way to the script: samples as they come, and profiles. The C side adds
-- samples up, until a filter in Lua has to see each of them first; from then on that is done here.

local KnownNames = require "prof.sampler.known_names"
local Reader = require "prof.sampler.reader"
local measures = require "prof.profile.measures"
local names = require "prof.names"
local profile = require "prof.profile"
local runtime_stats = require "prof.profile.runtime_stats"
local system = require "prof.system"

-- Without totals to keep, stacks are released whenever there are this many.
local ROWS_OF_A_STREAM = 20000
-- A filter runs this long before deadlines and signals are looked at.
local SLICE, PATIENCE_AFTER_SIGNAL = 2e7, 25e7

---What the C side counted as kept, and Lua did not keep or did not hand over.
---@class prof.Rejected
---@field samples integer
---@field weight integer
---@field status table<string, integer>
---@field runtime prof.RuntimeStats
---@field lost integer those of `samples` that were skipped, not filtered
---@field unseen integer others, skipped but in the totals

---@class prof.Delivery
---@field session any
---@field symbolizer any
---@field contexts prof.Contexts
---@field keep boolean
---@field timeline boolean?
---@field queue integer
---@field rejected prof.Rejected
---@field runtime_mode "mixed"|"full"|"only"|"off"
---@field private known prof.KnownNames
---@field private earlier prof.RuntimeStats? of the totals before these
---@field private reader prof.Reader
---@field private test (fun(sample: prof.Sample): any)?
---@field private kept table<string, prof.Profile>? by measure
---@field private waiting prof.Sample[][] batches that the script has yet to take
---@field private unsifted prof.Sample[]? the rest of a batch that the filter had no time for
---@field private waiting_count integer
---@field private is_read boolean? the script has asked for samples
local Delivery = {}
Delivery.__index = Delivery

---@param fields table session, symbolizer, contexts, keep, timeline, queue, runtime_mode
---@return prof.Delivery
function Delivery.new(fields)
  local self = setmetatable(fields --[[@as prof.Delivery]], Delivery)
  self.known = KnownNames.new()
  self.reader = Reader.new(self.session:totals(), self.symbolizer, self.contexts, self.known)
  self.rejected =
    { samples = 0, weight = 0, status = {}, lost = 0, unseen = 0, runtime = runtime_stats.new() }
  self.waiting, self.waiting_count = {}, 0
  return self
end

---@return table<string, prof.Profile>
local function nothing_kept()
  return names.memo(function()
    return profile.new()
  end)
end

---@private
---@param fields table a sample, or what several share
---@param count integer
---@param weight integer
---@param verdict prof.Verdict|false
function Delivery:reject(fields, count, weight, verdict)
  local rejected = self.rejected
  runtime_stats.count(rejected.runtime, verdict, count)
  rejected.samples, rejected.weight =
    rejected.samples + count, rejected.weight + (self.contexts:is_first(fields) and weight or 0)
  rejected.status[fields.status] = (rejected.status[fields.status] or 0) + count
end

---Counts samples that the script will not be given.
---@private
---@param is_in_totals boolean
---@return fun(fields: table, count: integer, weight: integer, verdict: prof.Verdict|false)
function Delivery:skipper(is_in_totals)
  return function(fields, count, weight, verdict)
    if is_in_totals then
      self.rejected.unseen = self.rejected.unseen + count
    else
      self.rejected.lost = self.rejected.lost + count
      self:reject(fields, count, weight, verdict)
    end
  end
end

---@private
---@param batch prof.Sample[]
---@param is_in_totals boolean
function Delivery:skip_batch(batch, is_in_totals)
  local skip = self:skipper(is_in_totals)
  for _, sample in ipairs(batch) do
    skip(sample, 1, sample.weight, getmetatable(sample).verdict)
  end
end

---@private
---@param reader prof.Reader
function Delivery:skip_unsifted(reader)
  self:skip_batch(self.unsifted or {}, false)
  self.unsifted = nil
  reader:skip(self:skipper(self.keep and not self.kept))
end

---Gives up the samples that the script or its filter has had no time for, and counts them.
function Delivery:skip()
  self.session:flush()
  self:skip_unsifted(self.reader)
  for _, batch in ipairs(self.is_read and self.waiting or {}) do
    self:skip_batch(batch, self.keep)
  end
  if self.is_read then
    self.waiting, self.waiting_count = {}, 0
  end
end

---@private
---@param batch prof.Sample[]
---@param limit number when to leave the rest for later
---@return prof.Sample[]
function Delivery:sift(batch, limit)
  local passed, test, now = {}, self.test, system.now
  local ok, verdict = true, true
  for at, sample in ipairs(batch) do
    if test and ok then
      if at > 1 and now() > limit then
        self.unsifted = table.move(batch, at, #batch, 1, {})
        break
      end
      ok, verdict = pcall(test, sample)
    end
    if not (ok and verdict) then
      self:reject(sample, 1, sample.weight, getmetatable(sample).verdict)
    else
      passed[#passed + 1] = sample
      local stack = getmetatable(sample).with_waker or sample.stack
      if self.timeline then
        self.kept[getmetatable(sample).measure]:add_sample(
          sample.time,
          stack,
          sample.weight,
          sample.labels,
          sample.cpu,
          rawget(sample, "duration")
        )
      elseif self.keep then
        self.kept[getmetatable(sample).measure]:add(stack, sample.weight, sample.labels, 1)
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

---The samples of the next batch that pass the filter; nil if there is no batch.
---@private
---@param reader prof.Reader
---@param limit number
---@return prof.Sample[]?
function Delivery:next_batch(reader, limit)
  local batch = self.unsifted or reader:take()
  self.unsifted = nil
  return batch[1] and (self.kept and self:sift(batch, limit) or batch)
end

---Takes what a reader has queued, for a while, and holds it for the script if there is room.
---@private
---@param reader prof.Reader
---@return boolean is_behind
function Delivery:gather_some(reader)
  local limit = system.now() + SLICE
  repeat
    local batch = self:next_batch(reader, limit)
    if not batch then
      return false
    elseif batch[1] and self.waiting_count < self.queue * (self.is_read and 2 or 1) then
      self.waiting[#self.waiting + 1], self.waiting_count = batch, self.waiting_count + #batch
    elseif self.is_read then
      self:skip_batch(batch, self.keep)
    end
  until system.now() > limit
  return true
end

---Takes all that a reader has queued, unless prof is asked to end.
---@private
---@param reader prof.Reader
function Delivery:gather(reader)
  local limit, began = math.huge, system.now()
  while (self.kept or self.is_read or not self.keep) and self:gather_some(reader) do
    limit = system.signal() and math.min(limit, system.now() + PATIENCE_AFTER_SIGNAL) or limit
    if system.now() > limit then
      return self:skip_unsifted(reader)
    elseif self.unsifted and self.unsifted[1].time > began then -- samples may come faster than the filter runs
      return
    end
  end
end

---@private
---@return prof.RuntimeStats?
function Delivery:count_vm_samples()
  return self.runtime_mode ~= "off" and runtime_stats.sum(self.earlier, self.reader.vm_tally:count()) or nil
end

---The C side's counts, and how many of its samples were in a VM.
---@return table
function Delivery:counts()
  self.session:fd() -- which raises in a forked child, where the totals may be locked for good
  local runtime = self:count_vm_samples() -- first, so that it is never ahead
  local counts = self.session:counts()
  counts.runtime = runtime
  return counts
end

---Starts new totals, and returns the reader of the old ones, for the caller to close.
---@private
---@return prof.Reader reader, table counts
function Delivery:turn()
  local old, counts = self.reader, self.session:cut()
  counts.runtime = self:count_vm_samples()
  self.earlier = counts.runtime
  self.reader = Reader.new(self.session:totals(), self.symbolizer, self.contexts, self.known)
  self:gather(old)
  return old, counts
end

---@param test (fun(sample: prof.Sample): any)?
---@param queue integer
function Delivery:set_test(test, queue)
  if test and not self.kept then
    self.session:hand_over(queue)
    local old <close> = self:turn()
    self.kept = nothing_kept()
    old:add_to(self.keep and self.kept or {})
  elseif self.kept then
    self.session:flush()
    self:gather(self.reader)
  end
  self.test = test
end

---@private
function Delivery:release_stacks()
  if not self.keep and self.reader:has_rows(ROWS_OF_A_STREAM) then
    self:turn():close()
    self.contexts:forget()
  end
end

---Does what is due while the script only waits.
---@return nil, boolean? is_behind the filter has more to see
function Delivery:idle()
  self:release_stacks()
  if self.kept then
    return nil, self:gather_some(self.reader)
  end
  self.reader:name_ahead(self.keep)
end

---@return prof.Store
function Delivery:take_store()
  return self.reader:take_store()
end

---The next batch of samples that pass the filter; empty if there is none now.
---@return prof.Sample[] batch, boolean? is_behind the filter has more to see
function Delivery:take()
  self.is_read = true
  self:release_stacks()
  local batch = table.remove(self.waiting, 1)
  if batch then
    self.waiting_count = self.waiting_count - #batch
    return batch
  end
  local limit = system.now() + SLICE
  repeat
    batch = self:next_batch(self.reader, limit)
  until not batch or batch[1] or system.now() > limit
  return batch or {}, batch ~= nil
end

---The label scopes of all the samples so far that may yet be described.
---@return table<integer, true>
function Delivery:scopes()
  self.session:flush()
  return self.reader:scopes()
end

---Gives back samples that were taken but not used.
---@param batch prof.Sample[]
function Delivery:put_back(batch)
  table.insert(self.waiting, 1, batch)
  self.waiting_count = self.waiting_count + #batch
end

---Fills profiles with everything kept, and returns the counts as of then.
---@param into table<string, prof.Profile> by measure; one that is missing is not wanted
---@param release boolean start afresh afterwards
---@return table counts
function Delivery:collect(into, release)
  local reader = self.reader
  local counts
  if release then
    reader, counts = self:turn()
  else
    self.session:flush()
    counts = self:counts()
    if self.kept then
      self:gather(reader)
    end
  end
  local _ <close> = release and reader or nil
  for _, measure in ipairs(self.kept and self.contexts.measures() or {}) do
    if into[measure.name] then
      measures.add(into[measure.name], self.kept[measure.name])
    end
  end
  if self.keep and not self.kept then
    reader:add_to(into)
  end
  if release then
    self.kept = self.kept and nothing_kept()
    self.contexts:forget()
  end
  return counts
end

function Delivery:close()
  self.reader:close()
end

return Delivery
