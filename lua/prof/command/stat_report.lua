-- Readings as `prof stat` shows them: a table, JSON, CSV or perf's fields, of one run or of the mean of several.

local columns = require "prof.view.columns"
local json = require "prof.json"
local printable = require "prof.printable"
local reading = require "prof.counters.reading"

local report = {}

---An event or a metric. It has the fields of a CounterDetail too; a metric, only `value` and `unit`.
---@class prof.StatLine: prof.CounterDetail
---@field name string
---@field metric boolean?
---@field deviation number? the standard deviation between runs

---The counts of an interval or a run, or the means of several runs.
---@class prof.StatSummary
---@field lines prof.StatLine[]
---@field instances { id: any, comm: string?, lines: prof.StatLine[] }[]? one for each of `per`
---@field per string?
---@field runs integer
---@field elapsed number nanoseconds
---@field elapsed_deviation number? between runs
---@field time number? nanoseconds from the start to the end of an interval
---@field exit_status integer?
---@field coverage number? as `counters:coverage()` gives it

---One line for the same thing in each run: their mean, which is missing if any of them is.
---@param runs table[]
---@return prof.StatLine
function report.mean_of(runs)
  local line, sum, squares = runs[1], 0, 0
  for _, run in ipairs(runs) do
    if not run.value then
      return run
    end
    sum, line = sum + run.value, (run.share or 1) < (line.share or 1) and run or line
  end
  if #runs > 1 then
    for _, run in ipairs(runs) do
      squares = squares + (run.value - sum / #runs) ^ 2
    end
    line.value, line.deviation = sum / #runs, math.sqrt(squares / (#runs - 1))
  end
  return line
end

---@param readings prof.Reading[]
---@return prof.StatLine[]
local function lines_of(readings)
  local across, lines = {}, {}
  for _, taken in ipairs(readings) do
    local own = {}
    for index, name in ipairs(taken:events()) do
      own[index] = taken:detail(name)
      own[index].name = name
    end
    for _, metric in ipairs(taken:metrics()) do
      own[#own + 1] = { name = metric.name, value = metric.value, unit = metric.unit, metric = true }
    end
    for index, line in ipairs(own) do
      across[index] = across[index] or {}
      table.insert(across[index], line)
    end
  end
  for index, runs in ipairs(across) do
    lines[index] = report.mean_of(runs)
  end
  return lines
end

---@param readings prof.Reading[] one for each run
---@param per? "thread"|"process"|"cpu"|"pmu"
---@return prof.StatSummary
function report.summary(readings, per)
  local summary =
    { lines = lines_of(readings), runs = #readings, per = per, instances = per and {}, elapsed = 0 }
  local runs = {}
  for _, taken in ipairs(per and readings or {}) do
    for _, instance in ipairs(taken:by(per or "cpu")) do
      if not runs[instance.id] then
        runs[instance.id] = {}
        table.insert(summary.instances, { id = instance.id, comm = instance.comm })
      end
      table.insert(runs[instance.id], instance.reading)
    end
  end
  for _, instance in ipairs(summary.instances or {}) do
    instance.lines = lines_of(runs[instance.id])
  end
  return summary
end

---Visits the lines of each instance, then those of the whole.
---@param summary prof.StatSummary
---@param visit fun(line: prof.StatLine, instance: string)
local function each_line(summary, visit)
  for _, instance in ipairs(summary.instances or {}) do
    local label = summary.per == "cpu" and "CPU" .. instance.id
      or (instance.comm and instance.comm .. "-" or "") .. instance.id
    for _, line in ipairs(instance.lines) do
      if line.value or line.status == "not counted" then
        visit(line, label)
      end
    end
  end
  for _, line in ipairs(summary.lines) do
    visit(line, summary.per and "total" or "")
  end
end

---@param value number?
---@param deviation number?
---@return string
local function spread(value, deviation)
  return value and deviation and value ~= 0 and ("± %.1f%%"):format(100 * deviation / math.abs(value)) or ""
end

---@param summary prof.StatSummary
---@return string
function report.table(summary)
  local rows, time = {}, summary.time and ("%.3f s"):format(summary.time / 1e9) or ""
  each_line(summary, function(line, instance)
    local value = line.value
    if value and math.abs(value) >= 1000 then
      value = math.floor(value + 0.5)
    end
    local amount = reading.amount { value = value, unit = line.unit, status = line.status }
    rows[#rows + 1] =
      { time, instance, amount, spread(line.value, line.deviation), line.name, reading.remark(line) }
  end)
  if not summary.time then
    local elapsed = reading.amount { value = summary.elapsed, unit = "nanoseconds" }
    rows[#rows + 1] = {
      "",
      "",
      elapsed,
      spread(summary.elapsed, summary.elapsed_deviation),
      "elapsed",
      summary.runs > 1 and ("means of %d runs, ± one standard deviation"):format(summary.runs) or "",
    }
  end
  return (columns("rlrrll", rows):gsub(" +\n", "\n"))
end

---@param lines prof.StatLine[]
---@return table
local function json_fields(lines)
  local fields = { counters = {}, metrics = {}, details = {} }
  for _, line in ipairs(lines) do
    fields[line.metric and "metrics" or "counters"][line.name] = line.value or json.null
    fields.details[line.name] = {
      status = line.status,
      unit = line.unit,
      scaled = line.scaled,
      share = line.share,
      note = line.note,
      deviation = line.deviation,
    }
  end
  return fields
end

---@param summary prof.StatSummary
---@return string
function report.json(summary)
  local object = json_fields(summary.lines)
  object.runs, object.elapsed, object.time = summary.runs, summary.elapsed, summary.time
  object.coverage, object.elapsed_deviation = summary.coverage, summary.elapsed_deviation
  object.exit_status, object.instances = summary.exit_status, summary.instances and json.array {}
  for index, instance in ipairs(summary.instances or {}) do
    local fields = json_fields(instance.lines)
    fields[summary.per], fields.comm, object.instances[index] = instance.id, instance.comm, fields
  end
  return json.encode(object) .. "\n"
end

---A thread's name is the program's to choose, and a spreadsheet would run one that starts like a formula.
---@param value any
---@return string
local function csv_cell(value)
  if type(value) ~= "string" then
    return value and json.encode(value) or ""
  end
  local text = printable(value):gsub("^[=+@-]", "'%0")
  return text:find '[",]' and '"' .. text:gsub('"', '""') .. '"' or text
end

---@param summary prof.StatSummary
---@param continued boolean? leaves out the heading
---@return string
function report.csv(summary, continued)
  local rows = { not continued and "time,instance,name,value,unit,status,share,deviation\n" or "" }
  each_line(summary, function(line, instance)
    local cells =
      { summary.time, instance, line.name, line.value, line.unit, line.status, line.share, line.deviation }
    for index = 1, 8 do
      rows[#rows + 1] = csv_cell(cells[index]) .. (index < 8 and "," or "\n")
    end
  end)
  return table.concat(rows)
end

---As `perf stat -x` has them: any time and instance, then value, unit, event, any error of the mean, time counted,
---its share, and a metric's value and name.
---@param summary prof.StatSummary
---@param _ any
---@param separator string?
---@return string
function report.fields(summary, _, separator)
  local rows = {}
  each_line(summary, function(line, instance)
    local is_clock, value = line.unit == "nanoseconds" and line.name:find "%-clock", line.value
    local cells = { summary.time and ("%16.9f"):format(summary.time / 1e9) }
    local function add(...)
      table.move({ ... }, 1, select("#", ...), #cells + 1, cells)
    end
    add(summary.per and printable(instance) or nil)
    if line.metric then
      add("", "", "", table.unpack({ "", "", "" }, summary.runs > 1 and 1 or 2))
      add(value and ("%.3f"):format(value) or "", line.name)
    else
      local missing = line.status == "not counted" and "<not counted>" or "<not supported>"
      add(not value and missing or is_clock and ("%.2f"):format(value / 1e6) or ("%.0f"):format(value))
      add(
        is_clock and "msec" or line.unit == "nanoseconds" and "ns" or line.unit ~= "count" and line.unit or "",
        line.name
      )
      add(
        summary.runs > 1
            and ("%.2f%%"):format(
              line.deviation and value ~= 0 and 100 * line.deviation / value / summary.runs ^ 0.5 or 0
            )
          or nil
      )
      add(("%.0f"):format(line.running or 0), ("%.2f"):format(100 * (line.share or 1)), "", "")
    end
    rows[#rows + 1] = instance ~= "total" and table.concat(cells, separator or ",") .. "\n" or nil
  end)
  return table.concat(rows)
end

return report
