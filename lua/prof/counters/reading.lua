-- Readings. One keeps raw counts and times, instance by instance, and scales only when a value is asked for:
-- so a difference is scaled by the times of its own interval, and a sum by those of each instance.

local columns = require "prof.view.columns"
local core = require "prof.core"
local options = require "prof.util.options"
local units = require "prof.units"

local reading = {}

---What is known of an event apart from its counts.
---@class prof.CounterAbout
---@field unit string
---@field scale number
---@field exact boolean? never shares a counter, so never needs scaling
---@field machine_wide boolean? counted by an uncore PMU, whatever the target
---@field has_idle boolean? a clock of whole CPUs, which runs while they are idle too
---@field status string? why it is not counted at all
---@field note string?

---One event in one place.
---@class prof.CounterSource
---@field event string
---@field id string
---@field pool string sources of one pool take turns: one task on each CPU, or on each type of core
---@field where table<string, any> by thread, process, cpu and pmu; and comm

---@alias prof.CounterPart { source: prof.CounterSource, count: integer, enabled: integer, running: integer }

---@class prof.CounterLayout
---@field names string[]
---@field about table<string, prof.CounterAbout>
---@field groups prof.CounterSource[][] in the order of a snapshot
---@field metrics prof.Metric[]

---One event's value, and how far to trust it.
---@class prof.CounterDetail
---@field value number? scaled; nil unless the status is "counted"
---@field status "counted"|"not counted"|"not supported"|"not permitted"
---@field scaled boolean it shared a counter, so the value is an estimate
---@field share number of the time that it was counting
---@field raw integer as counted
---@field enabled integer nanoseconds
---@field running integer nanoseconds
---@field unit string
---@field note string?

---Counts at one moment. Readings add and subtract, and a difference is scaled by the times of its own interval.
---`pairs` yields the events that were counted.
---@class prof.Reading
---@field [string] number? an event's value, scaled for multiplexing; nil if it is unsupported or never got a counter
---@operator add(prof.Reading): prof.Reading
---@operator sub(prof.Reading): prof.Reading
local Reading = {}

---The parts of each reading by event, and for an instance the parts of the whole that it was taken from.
---@type table<any, { parts: table<string, prof.CounterPart[]>, whole: table<string, prof.CounterPart[]>? }>
local contents = setmetatable({}, { __mode = "k" })

---@param value any
---@return prof.CounterLayout
local function layout_of(value)
  local meta = getmetatable(value)
  if type(meta) ~= "table" or meta.__name ~= "prof.reading" then
    options.misuse("prof.counters: a reading was expected, not %s", type(value))
  end
  return meta.layout
end

---@param lists table<any, table>
---@param key any
---@param item any
local function append(lists, key, item)
  lists[key] = lists[key] or {}
  table.insert(lists[key], item)
end

---@param meta table
---@param parts table<string, prof.CounterPart[]>
---@param whole table<string, prof.CounterPart[]>?
---@return prof.Reading
function reading.new(meta, parts, whole)
  local made = setmetatable({}, meta)
  contents[made] = { parts = parts, whole = whole }
  return made
end

---A reading's parts by event. One from the kernel is decoded on first use.
---@param self prof.Reading
---@return table<string, prof.CounterPart[]>
function reading.parts(self)
  local layout = layout_of(self)
  if not contents[self] then
    local bytes, at, parts = core.snapshot_bytes(self), 1, {}
    for _, group in ipairs(layout.groups) do
      local _, enabled, running, count
      _, enabled, running, at = string.unpack("jjj", bytes, at)
      for _, source in ipairs(group) do
        count, at = string.unpack("j", bytes, at)
        append(parts, source.event, { source = source, count = count, enabled = enabled, running = running })
      end
    end
    contents[self] = { parts = parts }
  end
  return contents[self].parts
end

---The times of each pool. Every instance of a reading needs them, so they are worked out once.
local pooled = setmetatable({}, { __mode = "k" })

---@param parts prof.CounterPart[]
---@return table<string, { enabled: integer, running: integer }>
local function pools_of(parts)
  if not pooled[parts] then
    local pools = {}
    for _, part in ipairs(parts) do
      local pool = pools[part.source.pool] or { enabled = 0, running = 0 }
      pool.enabled = math.max(pool.enabled, math.abs(part.enabled))
      pool.running = pool.running + math.abs(part.running)
      pools[part.source.pool] = pool
    end
    pooled[parts] = pools
  end
  return pooled[parts]
end

---Everything about one event's value.
---@param name string
---@return prof.CounterDetail
function Reading:detail(name)
  local layout = layout_of(self)
  local about = layout.about[name]
  if not about then
    options.misuse("prof.counters: '%s' is not in this reading%s", name, options.hint(name, layout.names))
  end
  local parts = reading.parts(self)[name] or {}
  local pools, seen = pools_of((contents[self].whole or {})[name] or parts), {}
  local raw, added, enabled, running, unseen = 0, 0, 0, 0, 0
  for _, part in ipairs(parts) do
    local pool = pools[part.source.pool]
    local ran = about.exact and pool.enabled or math.min(pool.running, pool.enabled)
    raw = raw + part.count
    added = added + (ran > 0 and part.count * (pool.enabled / ran - 1) or 0)
    if not seen[pool] then
      seen[pool], enabled, running = true, enabled + pool.enabled, running + ran
      unseen = unseen + (ran == 0 and pool.enabled or 0)
    end
  end
  local status = about.status or (enabled > 0 and running == 0) and "not counted" or "counted"
  local value
  if status == "counted" then
    -- Instances that never got a counter are taken to be like those that did.
    value = raw + units.round(added + (unseen > 0 and (raw + added) * unseen / (enabled - unseen) or 0))
    value = about.scale == 1 and value or value * about.scale
  end
  local share = enabled > 0 and running / enabled or value and 1 or 0
  return {
    value = value,
    status = status,
    scaled = value ~= nil and share < 1,
    share = share,
    raw = raw,
    enabled = enabled,
    running = running,
    unit = about.unit,
    note = about.note
      or status == "not counted" and "it never got a counter; count fewer events at once"
      or nil,
  }
end

---The counts of one thread, process, CPU or PMU.
---@alias prof.CounterInstance { id: integer|string, comm: string?, reading: prof.Reading }

---The same reading, instance by instance. Each has the events that were counted that way.
---@param kind "thread"|"process"|"cpu"|"pmu"
---@return prof.CounterInstance[]
function Reading:by(kind)
  options.argument("reading:by", "kind", kind, { "thread", "process", "cpu", "pmu" })
  local layout, whole = layout_of(self), reading.parts(self)
  local instances, found = {}, {}
  for name, parts in pairs(whole) do
    for _, part in ipairs(parts) do
      local where = part.source.where
      local id = where[kind]
      if id and not found[id] then
        found[id] = { duration_time = whole.duration_time }
        instances[#instances + 1] = { id = id, comm = kind == "thread" and where.comm or nil }
      end
      if id then
        append(found[id], name, part)
      end
    end
  end
  for _, instance in ipairs(instances) do
    local own = { names = {}, about = {}, groups = {}, metrics = layout.metrics }
    for _, name in ipairs(layout.names) do
      if found[instance.id][name] or layout.about[name].status then
        own.names[#own.names + 1], own.about[name] = name, layout.about[name]
      end
    end
    instance.reading = reading.new(reading.metatable(own), found[instance.id], contents[self].whole or whole)
  end
  table.sort(instances, function(a, b)
    return a.id < b.id
  end)
  return instances
end

---The metrics of the bundles that were asked for; a value is nil where a count that it needs is missing.
---@return { name: string, value: number?, unit: string? }[]
function Reading:metrics()
  local layout, results, missing = layout_of(self), {}, {}
  local counts = setmetatable({}, {
    __index = function(known, name)
      if (layout.about[name] or {}).has_idle then -- a metric takes a clock for the time that was used
        return known.user_time + known.system_time
      end
      return layout.about[name] and self[name] or error(missing)
    end,
  })
  for index, metric in ipairs(layout.metrics) do
    local ok, value = pcall(metric.value, counts)
    if not ok and value ~= missing then
      error(value, 0)
    end
    local finite = type(value) == "number" and value - value == 0
    results[index] = { name = metric.name, unit = metric.unit, value = finite and value or nil }
  end
  return results
end

---The events, as they were typed and in that order.
---@return string[]
function Reading:events()
  return { table.unpack(layout_of(self).names) }
end

---@param a prof.Reading
---@param b prof.Reading
---@param sign integer
---@return prof.Reading
local function combine(a, b, sign)
  local left, right, combined = layout_of(a), layout_of(b), {}
  if left ~= right and table.concat(left.names, "\n") ~= table.concat(right.names, "\n") then
    options.misuse "prof.counters: readings add and subtract only if they are of the same events"
  end
  for _, name in ipairs(left.names) do
    local sums = {}
    for side, operand in ipairs { a, b } do
      local factor = side == 1 and 1 or sign
      for _, part in ipairs(reading.parts(operand)[name] or {}) do
        local sum = sums[part.source.id]
        if not sum then
          sum = { source = part.source, count = 0, enabled = 0, running = 0 }
          sums[part.source.id] = sum
          append(combined, name, sum)
        end
        sum.count = sum.count + factor * part.count
        sum.enabled = sum.enabled + factor * part.enabled
        sum.running = sum.running + factor * part.running
      end
    end
  end
  local function whole(operand)
    return reading.new(getmetatable(operand), contents[operand].whole or contents[operand].parts)
  end
  local of_instances = contents[a].whole and contents[a].whole ~= contents[b].whole
  local around = of_instances and reading.parts(combine(whole(a), whole(b), sign)) or contents[a].whole
  return reading.new(getmetatable(a), combined, around)
end

---A value with its unit, or else its status.
---@param detail table with a value, a unit and a status
---@return string
function reading.amount(detail)
  local value, unit = detail.value, detail.unit or "count"
  if not value then
    return detail.status and "<" .. detail.status .. ">" or "-"
  elseif unit == "nanoseconds" then
    return units.amount(value, unit)
  end
  return units.grouped(value) .. (unit == "count" and "" or unit == "%" and unit or " " .. unit)
end

---What a reader should know about a value, or "".
---@param detail prof.CounterDetail
---@return string
function reading.remark(detail)
  local remarks = {}
  remarks[1] = detail.scaled and "scaled from " .. units.percent(detail.share, 1) .. " of the time" or nil
  remarks[#remarks + 1] = detail.note
  return table.concat(remarks, "; ")
end

---@param self prof.Reading
---@return string
local function describe(self)
  local rows = {}
  for index, name in ipairs(Reading.events(self)) do
    local detail = Reading.detail(self, name)
    rows[index] = { reading.amount(detail), name, reading.remark(detail) }
  end
  for _, metric in ipairs(Reading.metrics(self)) do
    rows[#rows + 1] = { reading.amount(metric), metric.name }
  end
  return (columns("rll", rows):gsub(" +\n", "\n"):gsub("\n$", ""))
end

local shared = {
  __name = "prof.reading",
  __tostring = describe,
  __index = function(self, key)
    if type(key) == "string" then
      return Reading[key] or Reading.detail(self, key).value
    end
  end,
  __add = function(a, b)
    return combine(a, b, 1)
  end,
  __sub = function(a, b)
    return combine(a, b, -1)
  end,
  -- Those that were counted, in order.
  __pairs = function(self)
    local names, index = Reading.events(self), 0
    return function()
      repeat
        index = index + 1
      until not names[index] or self[names[index]]
      return names[index], self[names[index]]
    end
  end,
}

---The metatable of all readings of one set of counters.
---@param layout prof.CounterLayout
---@return table
function reading.metatable(layout)
  local meta = { layout = layout } ---@type table<string, any>
  for key, value in pairs(shared) do
    meta[key] = value
  end
  return meta
end

return reading
