-- Java and JavaScript frames at 999 Hz on the BPF back end, beside async-profiler and `node --cpu-prof`: what they cost
-- a target, and how whole and alike they are in real programs. The runs take the versions of the VM in turn.

local java = require "spec.support.java"
local javascript = require "spec.support.javascript"
local measure = require "spec.support.measure"
local names = require "prof.names"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local SECONDS = 5
local JITS, PROGRAMS = os.getenv "PROF_JITS", os.getenv "PROF_JIT_PROGRAMS"
local FIXTURES = support.root .. "/spec/fixtures/bench/"

local JAVA = {
  homes = {
    JITS .. "/openjdk-11/lib/jvm",
    java.DEBIAN,
    JITS .. "/openjdk-21/lib/jvm",
    JITS .. "/openjdk-25/lib/jvm",
  },
  program = "%s/bin/java",
  peer = "-agentpath:"
    .. PROGRAMS
    .. "/linux-x64/libasyncProfiler.so=start,interval=1ms,collapsed,ann,dot,quiet,file=%s/peer",
  gaps = "-cp "
    .. support.fixture("bench/Gaps.java", java.DEBIAN .. '/bin/javac --release 11 -d "$OUT" "$IN"')
    .. " Gaps 2",
  scene = java.command,
  churned = java.churned,
  key = function(frame)
    local name = frame.kind == "java" and frame.name
      or frame.name:match "^(.*)_%[[01]%]$"
      or (frame.inlined or frame.kind == "jit") and not frame.module and frame.name
    return name and not name:find "^%[" and name:gsub("%$%$Lambda.*", "")
  end,
}
local NODE = {
  homes = {
    JITS .. "/nodejs-18/bin/node",
    "node",
    JITS .. "/nodejs-22/bin/node",
    JITS .. "/nodejs-24/bin/node",
    JITS .. "/nodejs-26/bin/node",
  },
  program = "env NODE_PATH=" .. PROGRAMS .. "/node_modules %s",
  peer = "--cpu-prof --cpu-prof-dir=%s --cpu-prof-name=peer",
  gaps = FIXTURES .. "gaps.js 2",
  scene = javascript.command,
  churned = javascript.churned,
  key = function(frame)
    return frame.kind == "javascript"
      and frame.file
      and ("%s:%s"):format(frame.file:match "[^/]*$", frame.start_line)
  end,
}

local jars = ("%s/tomcat-embed-core-9.0.98.jar:%s/tomcat-annotations-api-9.0.98.jar"):format(
  PROGRAMS,
  PROGRAMS
)
local shop = support.fixture(
  "bench/Shop.java",
  ('%s/bin/javac --release 11 -cp %s -d "$OUT" "$IN"'):format(java.DEBIAN, jars)
)
local TSC = "%s/node_modules/typescript/lib/tsc.js --noEmit --strict --target es2020 "
  .. "--moduleResolution node --lib es2020,dom %s/node_modules/rxjs/src/index.ts"

-- Each has its VM, its arguments with FOLDER for a scratch folder, and whether it is a server.
local WORKLOADS = {
  {
    "javac",
    JAVA,
    ("-m jdk.compiler/com.sun.tools.javac.Main -nowarn -encoding utf8 -d FOLDER $(find %s/math -name '*.java')"):format(
      PROGRAMS
    ),
  },
  { "Tomcat", JAVA, ("-cp %s:%s Shop FOLDER %d"):format(shop, jars, SECONDS), true },
  { "tsc", NODE, TSC:format(PROGRAMS, PROGRAMS) },
  { "Express", NODE, ("%sshop.js FOLDER %d"):format(FIXTURES, SECONDS), true },
}

local function home_of(vm, run)
  return vm.homes[(run - 1) % #vm.homes + 1]
end

-- Runs a workload "launched", "attached", under its "peer" or under "both", and returns the profiles, the peer's first.
local function play(workload, run, how)
  local _, vm, arguments, is_server = table.unpack(workload)
  local folder <close> = support.folder()
  local line = ("exec %s %s %s >/dev/null 2>&1"):format(
    vm.program:format(home_of(vm, run)),
    (how == "peer" or how == "both") and vm.peer:format(folder / "") or "",
    arguments:gsub("FOLDER", folder / "")
  )
  local load =
    "until [ -s %s ]; do sleep 0.05; done; exec wrk -t1 -c8 -d%d http://127.0.0.1:$(cat %s)/40 >/dev/null"
  local _ <close> = is_server
      and sampling.spawn { "sh", "-c", load:format(folder / "port", SECONDS, folder / "port") }
    or nil
  if how == "launched" or how == "both" then
    local profile =
      assert(prof.record { command = { "sh", "-c", line }, hz = 999, backend = "bpf", lines = false })
    return how == "both" and assert(prof.load(folder / "peer")) or profile, profile
  end
  local process <close> = sampling.spawn { "sh", "-c", line }
  if how == "peer" then
    process.child:wait(true)
    return assert(prof.load(folder / "peer"))
  end
  prof.system.wait(1)
  return assert(prof.record { pid = process.pid, hz = 999, backend = "bpf", lines = false })
end

-- By the time of each stack's innermost function of the program's language. Node's profiler has the collector apart.
local function top_ten(vm, profile)
  local weights = {}
  for stack, weight, labels in profile:stacks() do
    for at = labels.vm_state == "collector" and 0 or #stack, 1, -1 do
      local key = vm.key(stack[at])
      if key then
        weights[key] = (weights[key] or 0) + weight
        break
      end
    end
  end
  return { table.unpack(names.ranked(weights), 1, 10) }
end

local function shared(one, other)
  local count = 0
  for _, key in ipairs(one) do
    count = count
      + (("\n" .. table.concat(other, "\n") .. "\n"):find("\n" .. key .. "\n", 1, true) and 1 or 0)
  end
  return count
end

local function span(runs, field)
  return ("%d to %d"):format(select(2, measure.median(runs, field)))
end

print(
  ("%-10s %12s %12s %14s %16s %10s %18s"):format(
    "",
    "worst whole",
    "worst named",
    "BPF a sample",
    "top ten: one run",
    "two runs",
    "peer with itself"
  )
)
for _, workload in ipairs(WORKLOADS) do
  local runs, tens, vm = {}, {}, workload[2]
  for run = 1, measure.runs do
    for _, how in ipairs { "launched", "attached" } do
      local profile = play(workload, run, how)
      local stats = profile:stats()
      runs[#runs + 1] = {
        whole = 100 * stats.status.complete / stats.samples,
        named = 100 * stats.runtime.named / stats.runtime.samples,
        bpf = stats.kernel_time / stats.samples / 1e3,
      }
      if how == "launched" and run <= #vm.homes then
        local alone, beside, ours = top_ten(vm, (play(workload, run, "peer"))), play(workload, run, "both")
        tens[run] = {
          same = shared(top_ten(vm, ours), top_ten(vm, beside)),
          apart = shared(top_ten(vm, profile), alone),
          own = shared(top_ten(vm, beside), alone),
        }
      end
    end
  end
  local whole, named = select(2, measure.median(runs, "whole")), select(2, measure.median(runs, "named"))
  local row = "%-10s %11.1f%% %11.1f%% %11.1f us %16s %10s %18s"
  print(
    row:format(
      workload[1],
      whole,
      named,
      measure.median(runs, "bpf"),
      span(tens, "same"),
      span(tens, "apart"),
      span(tens, "own")
    )
  )
end

local function lost(vm, run, before, flag)
  local folder <close> = support.folder()
  local line = ("%s %s %s %s"):format(
    before,
    vm.program:format(home_of(vm, run)),
    (flag or ""):format(folder / ""),
    vm.gaps
  )
  local out, said = support.run_in(folder, line)
  return 100 * assert(tonumber(out:match "lost (%S+)"), said)
end

local function split_error(vm, run, ...)
  local command = vm.scene(home_of(vm, run), "split", 6, ...)
  local process <close> = run % 2 == 0 and sampling.running(command) or nil
  local given =
    { hz = 999, backend = "bpf", pid = process and process.pid, command = not process and command or nil }
  local half, three_tenths, fifth = sampling.split(assert(prof.record(given)))
  return math.max(math.abs(half - 50), math.abs(three_tenths - 30), math.abs(fifth - 20))
end

print(
  ("\n%-10s %18s %18s %14s %14s %18s"):format(
    "",
    "lost beyond timer",
    "the peer's, all",
    "split, inlined",
    "not inlined",
    "wrong of named"
  )
)
for _, each in ipairs { { "Java", JAVA, "-XX:-Inline" }, { "node", NODE, "--no-turbo-inlining" } } do
  local name, vm, no_inlining = table.unpack(each)
  local runs, named, wrong = {}, 0, 0
  for run = 1, measure.runs do
    local record = "$prof record -F 999 --backend bpf -o p.pb.gz %s --"
    runs[run] = {
      ours = lost(vm, run, record:format "") - lost(vm, run, record:format "--stacks kernel"),
      theirs = lost(vm, run, "", vm.peer) - lost(vm, run, ""),
      inlined = split_error(vm, run),
      apart = split_error(vm, run, no_inlining),
    }
    local seen, mistaken =
      vm.churned(assert(prof.record { hz = 999, command = vm.scene(home_of(vm, run), "churn", 10000) }))
    named, wrong = named + seen, wrong + mistaken
  end
  local function worst(field)
    return (select(3, measure.median(runs, field)))
  end
  local row = "%-10s %8.2f%% (%5.2f%%) %17.2f%% %14.1f %14.1f %8d of %6d"
  print(
    row:format(
      name,
      measure.median(runs, "ours"),
      worst "ours",
      measure.median(runs, "theirs"),
      worst "inlined",
      worst "apart",
      wrong,
      named
    )
  )
end
