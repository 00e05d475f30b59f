-- The file that `perf record` writes, as samples.

local Frames = require "prof.codec.perf_data.frames"
local binaries = require "prof.codec.perf_data.binaries"
local core = require "prof.core"
local names = require "prof.names"
local printable = require "prof.printable"
local read_header = require "prof.codec.perf_data.header"
local reading = require "prof.reading"
local system = require "prof.system"

local perf_data = {}

local FIELD = { TID = 1 << 1, TIME = 1 << 2, READ = 1 << 4, CHAIN = 1 << 5, CPU = 1 << 7, PERIOD = 1 << 8 }
local COPY_FIELDS, BRANCH_CALL_STACK = 3 << 12, 1 << 11

---An event of a perf.data.
---@class prof.RecordedEvent
---@field name string as perf prints it
---@field is_clock boolean its weights are nanoseconds
---@field period integer? the weight of a sample, if that is fixed
---@field callers "dwarf"|"fp"|"lbr"|nil how they were recorded, if they were

---@param saved prof.SavedEvent
---@return prof.RecordedEvent
local function describe(saved)
  local fields = saved.fields
  local has_weights = saved.period or fields & (FIELD.PERIOD | FIELD.READ) ~= 0
  return {
    name = saved.name,
    is_clock = has_weights and names.common_event(saved.generic or "") == "cpu",
    period = fields & (FIELD.PERIOD | FIELD.READ) == 0 and saved.period or nil,
    callers = fields & COPY_FIELDS == COPY_FIELDS and "dwarf"
      or saved.branch_type & BRANCH_CALL_STACK ~= 0 and "lbr"
      or fields & FIELD.CHAIN ~= 0 and "fp"
      or nil,
  }
end

---@param raw table the totals' labels
---@param fields integer
---@param is_walked boolean whether prof found the callers, and so knows a whole stack from another
---@return prof.Labels
local function labels_of(raw, fields, is_walked)
  local labels = { status = (is_walked or raw.status ~= "complete") and raw.status or nil }
  if fields & FIELD.TID ~= 0 then
    labels.pid, labels.tid = raw.pid, raw.tid
    labels.comm = raw.comm ~= "" and raw.comm or raw.tid == 0 and "swapper" or ":" .. raw.tid
  end
  return labels
end

---A function that adds a sample of one event.
---@param saved prof.SavedEvent
---@param tables prof.Tables
---@param totals any
---@param frames table<integer, prof.Frame[]>
---@return fun(row: integer, weight: integer, time: integer, cpu: integer)
local function adder(saved, tables, totals, frames)
  local has_time, has_cpu = saved.fields & FIELD.TIME ~= 0, saved.fields & FIELD.CPU ~= 0
  local stacks = names.memo(function(id)
    return tables:number(totals:stack(id, frames))
  end)
  local labels = names.memo(function(id)
    return labels_of(totals:labels(id), saved.fields, saved.fields & COPY_FIELDS == COPY_FIELDS)
  end)
  return function(row, weight, time, cpu)
    if weight < 0 or time < 0 then
      reading.reject "it is damaged: a sample's period or time is 2^63 or more"
    end
    local stack, label_set = totals:row(row)
    tables:add(stacks[stack], weight, labels[label_set], 1, has_time and time or nil, has_cpu and cpu or nil)
  end
end

---@param header prof.SavedHeader
local function check_architecture(header)
  local own = system.identity().machine
  for _, event in ipairs(header.arch and header.arch ~= own and header.events or {}) do
    if event.fields & COPY_FIELDS == COPY_FIELDS then
      local message = "its stack copies are of %s, and this prof unwinds %s: convert it on such a machine"
      reading.reject(message, printable(header.arch), own)
    end
  end
end

---Unwinds and names the samples of a perf.data, and adds them in the order of time. `sink` is asked once for each
---event, in the file's order. It raises, as `reading.reject` does, if the file cannot be read.
---@param bytes string
---@param how prof.ReadOptions
---@param path string? of the file: a program that has no build id is taken only if it is no newer
---@param sink fun(event: prof.RecordedEvent): prof.Tables? where the event's samples go, if they are wanted
---@return integer lost records, nearly all of which are samples
---@return integer throttles times that the kernel held an event back
function perf_data.read(bytes, how, path, sink)
  local header, notice = read_header(bytes), how.notice or function() end
  check_architecture(header)
  local playback <close>, opened =
    core.playback(header.events, bytes, header.from, header.to, header.unpacked)
  local totals <close> = playback and opened or reading.reject("%s", opened)
  binaries.open(playback, header, path)
  local frames <close>, adders = Frames.new(playback, totals, header), {}
  for i, saved in ipairs(header.events) do
    local tables = saved.generic ~= "dummy" and sink(describe(saved)) -- that one only carries the mappings
    adders[i] = tables and adder(saved, tables, totals, frames.by_id)
  end
  repeat
    local event, row, weight, time, cpu = playback:next()
    if adders[event] then
      adders[event](row, weight, time, cpu)
    elseif not event and row then
      reading.reject("%s", row)
    end
  until not event
  if header.is_cut then
    notice "it is cut short, or perf did not finish it: reading the records that are whole"
  end
  if header.has_trace then
    notice "its processor trace is left out: `perf inject --itrace` makes samples of that"
  end
  frames:tell(notice)
  local records, samples, throttles = playback:losses()
  return math.max(records, samples, 0), throttles -- two accounts of the same loss
end

return perf_data
