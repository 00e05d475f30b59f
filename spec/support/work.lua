-- Work of a known size for the counters' specs: spec/fixtures/counted_work.c, and ways to run it elsewhere.

local support = require "spec.support"
local system = require "prof.system"

local path = support.fixture("counted_work.c", "gcc -O2 -shared -fPIC -pthread")
local work = assert(package.loadlib(path, "luaopen_counted_work"))()

-- Lua source that loads the module as `work`.
work.prelude = ("local work = package.loadlib(%q, 'luaopen_counted_work')() "):format(path)

-- A command that runs Lua code with the module.
function work.command(code)
  return { "lua5.4", "-e", work.prelude .. code }
end

-- Uses that much of the thread's CPU time.
function work.burn(seconds)
  local stop = system.now "thread" + seconds * 1e9
  while system.now "thread" < stop do
    work.loop(100000)
  end
end

-- task-clock also runs while a hypervisor has the CPU, which the scheduler's clocks leave out. So it lies between
-- the CPU time and the real time, and on a machine of its own it is the former. It misses a part of each
-- context switch, which is slow under emulation.
function work.clock_agrees(task_clock, cpu_time, real_time)
  local agrees = task_clock >= (support.guest and 0.75 or 0.95) * cpu_time and task_clock <= 1.01 * real_time
  return agrees,
    ("task-clock %d, CPU time %d, real time %d"):format(task_clock, cpu_time // 1, real_time // 1)
end

-- After a fork every page of the heap faults once more, so a collection in the middle of a count would add hundreds.
function work.without_collections()
  local busted = require "busted"
  busted.before_each(function()
    collectgarbage()
    collectgarbage "stop"
  end)
  busted.after_each(function()
    collectgarbage "restart"
  end)
end

function work.needs_root()
  if system.identity().uid ~= 0 then
    support.skip "needs root"
  end
end

return work
