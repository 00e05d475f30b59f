-- Time in BPF for a sample of 30 frames, by the kernel's own statistics. Those are a switch for the whole
-- machine, so this runs in a guest, where times are emulated and only their ratio means much.

local contest = require "spec.support.contest"
local measure = require "spec.support.measure"
local prof = require "prof"
local support = require "spec.support"

local HZ, WARM_UP, SECONDS = 97, 20, 5

if not support.guest then
  -- The guest sees only the checkout, and has the build's bin folder on its path.
  local peer = support.build .. "/bin/lightswitch"
  support.run(("cp $(command -v lightswitch) %s"):format(peer))
  local line = "spec/vm/run $(uname -m | sed s/aarch64/arm64/) env LUA_PATH_5_4=%s prof %s"
  local _, _, status = os.execute(line:format(support.quote(package.path), arg[0]))
  os.remove(peer)
  return status
end

local function cpu_seconds(pid)
  return support.read(("/proc/%d/schedstat"):format(pid)):match "^%d+" / 1e9
end

-- A program also runs for the other tasks' ticks, and that counts towards what the target's samples cost.
local function measure_tool(tool)
  local dir <close> = support.folder()
  local target = measure.start(("exec %s deep 1000000 23"):format(contest.shapes))
  prof.system.wait(1)
  local line = 'PID=%d HZ=%d; TARGET="-p $PID"; exec 2>out.err; exec %s %s'
  local recorder = contest.start(dir, line:format(target:pid(), HZ, tool.program, tool.record))
  local costs, run = {}, {}
  prof.system.wait(WARM_UP)
  for i = 1, measure.runs do
    local _, spent = measure.bpf(recorder:pid())
    local used = cpu_seconds(target:pid())
    prof.system.wait(SECONDS)
    costs[i] = (select(2, measure.bpf(recorder:pid())) - spent)
      / 1e3
      / ((cpu_seconds(target:pid()) - used) * HZ)
  end
  assert(not recorder:wait(), tool.name .. " ended early: " .. support.read(dir / "out.err"))
  recorder:kill(2)
  measure.finish(recorder)
  target:kill(9)
  measure.finish(target)
  tool.inspect(dir, run)
  print(
    ("%-12s %5.1f%% whole, %6.1f us a sample (%.1f to %.1f)"):format(
      tool.name,
      100 * run.whole,
      measure.median(costs)
    )
  )
  return (measure.median(costs))
end

support.write("/proc/sys/kernel/bpf_stats_enabled", "1")
support.must(contest.MOUNT_TRACEFS)
print(("In an emulated guest, at %d Hz:"):format(HZ))
local ours = measure_tool(contest.find(contest.tools, "prof"))
if support.has "lightswitch" then
  print(
    ("prof / lightswitch: %.2f (target 0.33)"):format(
      ours / measure_tool(contest.find(contest.tools, "lightswitch"))
    )
  )
else
  print "lightswitch cannot run: it is not installed"
end
