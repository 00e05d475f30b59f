-- Turns the totals' numbers into stacks, samples and profiles. Each frame is built once, and a stack becomes a list
-- only for a sample that a script is given.

local Naming = require "prof.profile.naming"
local Store = require "prof.profile.store"
local VmTally = require "prof.sampler.vm_tally"
local lazy = require("prof.names").memo

---One sample, safe to keep. Its labels are fields too. What samples share lies behind their metatable, which
---`pairs` sees and `next` does not.
---@class prof.Sample
---@field time integer nanoseconds, CLOCK_MONOTONIC
---@field weight integer in the event's unit
---@field duration integer? of a wait or a timed call, which starts at `time`
---@field whole prof.Sample? of a part that was cut to fit a window, what it was cut from
---@field cpu integer
---@field sequence integer its number on its CPU
---@field gap integer? how many were lost just before it
---@field pid integer
---@field tid integer
---@field comm string the thread's name
---@field status string "complete", or [why the stack is not whole](sampling.md#statuses)
---@field mode "user"|"kernel"
---@field uid integer?
---@field cgroup string?
---@field state string? of a blocked thread, as ps shows it
---@field event string? its measure's name, in a session of several events; for a glob, the tracepoint's
---@field probe string? its name
---@field args integer[]? a probed call's six integer registers
---@field result integer? of a probe with `returns`
---@field values table<string, integer|string>? what was [captured](values.md); one that could not be read is nil
---@field address integer? of a page fault or a precise event
---@field mapping string? [what that lies in](values.md#addresses): a path, or a word in brackets
---@field waker prof.Waker? of a wait, with `wakers`
---@field stack prof.Stack
---@field labels prof.Labels

---@class prof.Reader
---@field vm_tally prof.VmTally
---@field private known prof.KnownNames
---@field private naming prof.Naming of the samples that the script is given
---@field private shown table<integer, prof.Frame[]> the frames of each address, as those samples have them
---@field private totals any
---@field private symbolizer any
---@field private contexts table<integer, prof.Context>
---@field package frames table<integer, prof.Frame[]> those of each address
---@field private stacks table<integer, prof.Stack>
---@field private metatables table<integer, table> of the samples of each row
---@field package unsure table<integer, true> generated code that may yet get a name
---@field package has_durations boolean?
---@field package wakers table<integer, prof.WakerFrames> by row
---@field private value_names table<integer, string>?
---@field private named integer how far name_ahead has come
---@field private store prof.Store? has the frames that were named ahead, for the next profile
---@field private used_scopes table<integer, true>
---@field private labels_seen integer
local Reader = {}
Reader.__index = Reader

---@param sample prof.Sample
local function sample_pairs(sample)
  local all, shared = {}, getmetatable(sample).__index
  for _, part in ipairs { getmetatable(shared).__index, shared, sample } do
    for name, value in next, part do
      all[name] = value
    end
  end
  return next, all
end

---@param totals any
---@param symbolizer any
---@param contexts prof.Contexts
---@param known prof.KnownNames
---@return prof.Reader
function Reader.new(totals, symbolizer, contexts, known)
  local self =
    setmetatable({ totals = totals, symbolizer = symbolizer, stacks = {}, unsure = {}, named = 0 }, Reader)
  self.used_scopes, self.labels_seen = {}, 0
  self.known, self.naming, self.vm_tally = known, Naming.new(), VmTally.new(totals)
  self.shown = lazy(function(id)
    return self:show(self.frames[id])
  end)
  self.contexts = lazy(function(id)
    local raw = totals:labels(id)
    return contexts:describe(raw, raw.waker and self.wakers[raw.waker])
  end)
  self.wakers = lazy(function(row)
    local stack, context = self:row(row)
    return require "prof.sampler.wakers"(stack, context.labels, contexts.kernel_stacks)
  end)
  self.value_names = contexts.captures and contexts.captures.names
  self.frames = lazy(function(id)
    local frames = totals:name(id, symbolizer)
    self.unsure[id] = frames[1].kind == "jit" and frames[1].unknown ~= nil or nil
    return frames
  end)
  self.metatables = lazy(function(row)
    local stack, context, verdict = self:row(row)
    local shared = { stack = stack, pid = context.labels.pid, tid = context.labels.tid }
    self.has_durations = self.has_durations or context.lasts
    return {
      __index = setmetatable(shared, { __index = context.fields }),
      __pairs = sample_pairs,
      verdict = verdict,
      with_waker = context.waker
        and table.move(context.waker.frames, 1, #context.waker.frames, #stack + 1, { table.unpack(stack) }),
      lasts = context.lasts,
      measure = context.measure,
      event = context.event,
    }
  end)
  return self
end

local HOOK_FRAMES = {
  "^bpf_prog_",
  "^bpf_trampoline_",
  "^kprobe_",
  "^bpf_trace_run",
  "^__bpf_trace_",
  "^__traceiter_",
  "^perf_trace_",
  "^perf_syscall_",
  "^trace_call_bpf",
}

local MOST_HOOK_FRAMES = 6

---Whether a frame is one through which the kernel called our program.
---@param frame prof.Frame
---@return boolean
local function is_hook(frame)
  for _, pattern in ipairs(frame.kind == "kernel" and HOOK_FRAMES or {}) do
    if frame.name:find(pattern) then
      return true
    end
  end
  return false
end

---@param stack prof.Stack
local function drop_hook_frames(stack)
  local depth = #stack
  for at = depth, math.max(depth - MOST_HOOK_FRAMES + 1, 1), -1 do
    depth = is_hook(stack[at]) and at - 1 or depth
  end
  table.move({}, 1, #stack - depth, depth + 1, stack)
end

---The same, for a stack of a store.
---@param store prof.Store
---@param stack integer
---@return integer
local function without_hook_frames(store, stack)
  local callers = stack
  for _ = 1, MOST_HOOK_FRAMES do
    local frame
    frame, callers = store:top(callers)
    if not frame then
      break
    end
    stack = is_hook(frame) and callers or stack
  end
  return stack
end

---An address's frames for a sample. A better name for a function outdates the stacks that have been made.
---@package
---@param frames prof.Frame[]
---@return prof.Frame[]
function Reader:show(frames)
  if not frames[1].fingerprint then
    return frames
  end
  local known, is_renamed = self.naming:learn(self.known:best(frames[1]))
  self.naming:settle()
  if is_renamed then
    self.stacks = {}
    for _, made in ipairs { self.shown, self.metatables } do
      for id in pairs(made) do
        made[id] = nil
      end
    end
  end
  return { Naming.apply(frames[1], known) }
end

---@package
---@param id integer
---@return prof.Stack, prof.Context, prof.Verdict|false
function Reader:row(id)
  local stack_id, context_id = self.totals:row(id)
  local stack, context = self.stacks[stack_id], self.contexts[context_id]
  if not stack then
    repeat
      local stacks = self.stacks
      stack = self.totals:stack(stack_id, self.shown)
    until stacks == self.stacks
    if context.by_hook then
      drop_hook_frames(stack)
    end
    self.stacks[stack_id] = stack
  end
  return stack, context, self.vm_tally.verdicts[stack_id]
end

---The next batch of samples; empty if none is waiting.
---@return prof.Sample[]
function Reader:take()
  local batch = self.totals:take(self.metatables, self.value_names)
  for i = 1, self.has_durations and #batch or 0 do
    batch[i].duration = getmetatable(batch[i]).lasts and batch[i].weight or nil
  end
  return batch
end

---Empties the queue without naming anything.
---@param visit fun(fields: table, count: integer, weight: integer, verdict: prof.Verdict|false)
function Reader:skip(visit)
  local counts, weights = self.totals:skip()
  for row, count in pairs(counts) do
    local stack, context = self.totals:row(row)
    visit(self.contexts[context].fields, count, weights[row], self.vm_tally.verdicts[stack])
  end
end

---The label scopes that the totals' samples have.
---@return table<integer, true>
function Reader:scopes()
  for id = self.labels_seen, math.maxinteger do
    local raw = self.totals:labels(id)
    if not raw then
      break
    end
    for _, scope in ipairs(raw.scopes) do
      self.used_scopes[scope] = true
    end
    self.labels_seen = id + 1
  end
  return self.used_scopes
end

---Names the frames that have come so far, while there is nothing else to do. Generated code waits: its names
---may be written last.
---@param is_for_profile boolean
function Reader:name_ahead(is_for_profile)
  for id = self.named, self.named + 2000 do
    local frames = rawget(self.frames, id) or self.totals:name(id, self.symbolizer, true)
    if frames == nil then
      return
    end
    self.frames[id], self.named = frames or nil, id + 1
    if is_for_profile and frames and not frames[1].fingerprint then
      self.store = self.store or Store.new()
      for _, frame in ipairs(frames) do
        local _ = self.store.frame_numbers[frame]
      end
    end
  end
end

---A store for a profile of these totals, which no other has.
---@return prof.Store
function Reader:take_store()
  local store = self.store or Store.new()
  self.store = nil
  return store
end

---Whether the totals have at least that many distinct stacks and labels.
---@param count integer
---@return boolean
function Reader:has_rows(count)
  return self.totals:row(count - 1) ~= nil
end

---Makes a function from a row's stack and context to a measure's rows and their numbers there, if it is wanted.
---@private
---@param into table<string, prof.Profile>
---@param memos table<prof.Store, any>
---@return fun(stack_id: integer, context: prof.Context): prof.Rows?, integer, integer
function Reader:placer(into, memos)
  local frames_in = lazy(function(store)
    local number_of = store.frame_numbers
    return lazy(function(id)
      local frames = self.frames[id]
      local numbers = frames[2] and {}
      for i = 1, numbers and #frames or 0 do
        numbers[i] = number_of[frames[i]]
      end
      return numbers or number_of[self.known:best(frames[1])]
    end)
  end)
  return function(stack_id, context)
    local profile = into[context.measure]
    if not profile then
      return nil, 0, 0
    end
    local store = profile._store
    local stack = self.totals:export(stack_id, frames_in[store], store.stacks, memos[store])
    stack = context.by_hook and without_hook_frames(store, stack) or stack
    stack = context.waker and store:push(stack, context.waker.frames) or stack
    return profile._rows, stack, store.label_numbers[context.labels]
  end
end

---Adds the totals' samples to profiles.
---@param into table<string, prof.Profile> by measure; one that is missing is not wanted
function Reader:add_to(into)
  for id in pairs(self.unsure) do
    self.frames[id], self.shown[id], self.stacks = nil, nil, {}
  end
  local memos = lazy(function(store)
    return self.totals:memo(store.stacks)
  end)
  local place_of = self:placer(into, memos)
  local timed = lazy(function(id)
    local stack_id, context_id = self.totals:row(id)
    local context = self.contexts[context_id]
    local rows, stack, labels = place_of(stack_id, context)
    return { rows = rows, stack = stack, labels = labels, lasts = context.lasts, weight = 0, count = 0 }
  end)
  for index = 0, math.maxinteger do
    local time, id, weight, cpu = self.totals:moment(index)
    if not time then
      break
    end
    local row = timed[id]
    if row.rows then
      row.rows:add(row.stack, weight, row.labels, 1, time, cpu, row.lasts and weight or nil)
    end
    row.weight, row.count = row.weight + weight, row.count + 1
  end
  -- The totals may be ahead of the timeline, by samples that are just arriving or that it had no room for.
  local none = { weight = 0, count = 0 }
  for id = 0, math.maxinteger do
    local stack_id, context_id, weight, count = self.totals:row(id)
    local added = rawget(timed, id) or none
    if not stack_id then
      break
    elseif count > added.count then
      local rows, stack, labels = place_of(stack_id, self.contexts[context_id])
      if rows then
        rows:add(stack, weight - added.weight, labels, count - added.count)
      end
    end
  end
  for _, memo in pairs(memos) do
    memo:close()
  end
end

function Reader:close()
  self.totals:close()
end

Reader.__close = Reader.close

return Reader
