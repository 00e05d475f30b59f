-- Checks counters and stacks against work whose size is known, on the user's own machine.

local core = require "prof.core"
local pmu = require "prof.counters.events.pmu"
local prof = require "prof"
local system = require "prof.system"

---One thing that was measured against a known truth.
---@class prof.Check
---@field name string
---@field outcome "ok"|"wrong"|"skipped"
---@field detail string what was measured and expected, or why it could not be

local TURNS, PAGES = 100000000, 4000

---Three quarters of its CPU time are in `heavy`, under ten calls that pass through C.
local PROGRAM = [[
local function burn(seconds)
  local stop = os.clock() + seconds
  repeat for _ = 1, 20000 do end until os.clock() > stop
end
local function light() burn(0.025) end
local function heavy() burn(0.075) end
local function nest(depth)
  if depth > 0 then assert(pcall(nest, depth - 1)) else light() heavy() end
end
for _ = 1, 15 do nest(10) end
]]

---@param count number?
---@param least number
---@param most number
---@return boolean, string
local function within(count, least, most)
  local found = count and ("%.0f"):format(count) or "nothing"
  return count ~= nil and count >= least and count <= most,
    ("%s, expected %.0f to %.0f"):format(found, least, most)
end

---@param given prof.CounterOptions
---@param work fun()
---@param judge fun(used: prof.Reading, passed: table, counters: prof.Counters): boolean?, string
---@return boolean? is_right, string detail
local function count(given, work, judge)
  local counters <close>, message = prof.counters(given)
  if not (counters and counters:start()) then
    return nil, message or "it cannot be started"
  end
  local times, before = prof.times(), counters:read()
  work()
  local used = counters:read() - before
  return judge(used, prof.times() - times, counters)
end

local function loop()
  core.known_loop(TURNS)
end

---@param event string
---@param each_turn integer
---@param fast boolean
---@return boolean? is_right, string detail
local function count_loop(event, each_turn, fast)
  return count({ event, fast = fast }, loop, function(used, _, counters)
    if fast and (counters:page(event) or { index = 0 }).index == 0 then
      return nil, "the kernel does not let a thread read its counters here"
    end
    return within(used[event], 0.98 * each_turn * TURNS, 1.02 * each_turn * TURNS)
  end)
end

---With no truth to hand, a bundle's metric must at least be possible.
---@param bundle string
---@param least number
---@param most number
---@return boolean? is_right, string detail
local function count_bundle(bundle, least, most)
  return count({ bundle = bundle }, loop, function(used)
    local metric = used:metrics()[1]
    local is_right, detail = within(metric.value, least, most)
    return is_right, ("%s (%s) %s"):format(metric.name, metric.unit, detail)
  end)
end

---@param given prof.SamplerOptions
---@param cpu integer? to keep the program on
---@return boolean? is_right, string detail
local function sample(given, cpu)
  local interpreter = ("/proc/%d/exe"):format(system.identity().pid)
  given.command = cpu and { "taskset", "-c", tostring(cpu), interpreter } or { interpreter }
  table.move({ "-E", "-e", PROGRAM }, 1, 3, #given.command + 1, given.command)
  given.quiet, given.lines = true, false
  local profile, message = prof.record(given)
  if not profile then
    return nil, tostring(message)
  end
  local weights, whole, total = { light = 0, heavy = 0 }, 0, math.max(profile:total(), 1)
  for stack, weight, labels in profile:stacks() do
    local calls = 0
    whole = whole + (labels.status == "complete" and weight or 0)
    for _, frame in ipairs(stack) do
      calls = calls + (frame.name == "pcall" and 1 or 0)
      if weights[frame.name] and calls == 10 then
        weights[frame.name] = weights[frame.name] + weight
      end
    end
  end
  local heavy, light = 100 * weights.heavy / total, 100 * weights.light / total
  local is_right = whole >= 0.98 * total and math.abs(heavy - 75) <= 8 and math.abs(light - 25) <= 8
  local detail = ("%.1f%% whole; split %.0f/%.0f, expected 75/25"):format(100 * whole / total, heavy, light)
  if profile.unit ~= "nanoseconds" then
    return is_right, detail
  end
  local has_total, found = within(total / 1e6, 1350, 1750)
  return is_right and has_total, ("%s; ms %s"):format(detail, found)
end

---Measures known work in each way that this machine allows. It takes a few seconds, and runs the calling program as
---a Lua interpreter.
---@return prof.Check[] checks, boolean all_right
return function()
  local checks, all_right = {}, true
  local function check(name, is_right, detail)
    local outcome = is_right and "ok" or is_right == nil and "skipped" or "wrong"
    checks[#checks + 1], all_right =
      { name = name, outcome = outcome, detail = detail }, all_right and is_right ~= false
  end
  check(
    "task-clock",
    count({ "task-clock" }, loop, function(used, passed)
      -- It goes on while a hypervisor has the CPU, and the thread's own clock does not.
      return within(used["task-clock"], 0.9 * passed.thread, 1.02 * passed.real)
    end)
  )
  check(
    "page-faults",
    count({ "page-faults" }, function()
      core.known_faults(PAGES)
    end, function(used)
      return within(used["page-faults"], PAGES, 1.1 * PAGES)
    end)
  )
  check("instructions", count_loop("instructions:u", 2, false))
  check("instructions, read directly", count_loop("instructions:u", 2, true))
  check("branches", count_loop("branches:u", 1, false))
  check(
    "cycles",
    count({ "cycles:u" }, loop, function(used)
      return within(used["cycles:u"], 0.2 * TURNS, 8 * TURNS)
    end)
  )
  check("topdown", count_bundle("topdown", 5, 100))
  check("power", count_bundle("power", 0.1, 5000))
  for _, backend in ipairs { "bpf", "perf", "ptrace" } do
    check("stacks, " .. backend .. " back end", sample { backend = backend })
  end
  for _, cores in ipairs(pmu.cores()) do
    local cpu = pmu.cores()[2] and cores.cpus and cores.cpus[1]
    check("stacks by cycles, " .. cores.pmu, sample({ event = "cycles" }, cpu))
    check("stacks by cycles:p, " .. cores.pmu, sample({ event = "cycles:p" }, cpu))
  end
  return checks, all_right
end
