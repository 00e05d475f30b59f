-- What prof's speed rests on, as counts. V=1 prints them; docs/performance.md has what they come to.

local cjson = require "cjson"
local lua_frames = require "spec.support.lua_frames"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local function at_most(limit, count, what)
  if os.getenv "V" == "1" then
    print(("%s: %.3f"):format(what, count))
  end
  assert(count > 0 and count <= limit, ("%s: %.2f, and the limit is %s"):format(what, count, limit))
end

local function shell(line)
  return { "sh", "-c", line }
end

describe("a sample in the kernel", function()
  -- It reads the counts while its session still has the map.
  local SCRIPT = [[
    local prof = require "prof"
    local session <close> = assert(prof.sampler { command = arg, backend = "bpf", lines = false, stream = false })
    local function counts()
      local own
      for _, fd in ipairs(prof.system.list "/proc/self/fdinfo") do
        local info = prof.system.read("/proc/self/fdinfo/" .. fd) or ""
        own = own or info:match "map_type:%s*2\n.*value_size:%s*8\nmax_entries:%s*2\n.*map_id:%s*(%d+)"
      end
      assert(session:stop())
      local found = { session:stats().samples }
      for i, entry in ipairs(require("cjson").decode(io.popen("bpftool -j map dump id " .. own):read "a")) do
        found[i + 1] = string.unpack("<i8", string.char(table.unpack(entry.value)))
      end
      return found
    end
    local function take(count)
      assert(session:start())
      while session:stats().samples < count do
        assert(not session:wait { duration = 0.05 })
      end
      return counts()
    end
    local warm, all = take(1000), take(3000)
    session:finish()
    print((all[2] - warm[2]) / (all[1] - warm[1]), (all[3] - warm[3]) / (all[1] - warm[1]))]]

  local function helpers(program, ...)
    sampling.need "bpf"
    local dir <close> = support.folder()
    support.must { "chmod", "755", dir.path }
    support.must { "cp", program, lua_frames.script "mixed", dir.path }
    local out = support.must {
      support.build .. "/counting/bin/prof",
      support.write(dir / "count.lua", SCRIPT),
      "env",
      "-i", -- where the stack and the heap lie moves these counts by two fifths
      "-C",
      dir.path,
      "setpriv",
      "--reuid=54321",
      "setarch",
      "-R",
      dir / program:match "[^/]*$",
      ...,
    }
    local reads, others = out:match "(%S+)\t(%S+)"
    return tonumber(reads), tonumber(others)
  end

  it("reads 30 native frames at once", function()
    local reads, others = helpers(sampling.shapes(), "deep", "60000", "23")
    at_most(3.1, reads, "reads of a native target")
    at_most(46, others, "other helpers")
  end)

  it("reads little for ten Lua frames in three coroutines", function()
    local reads, others = helpers("/usr/bin/lua5.4", "mixed.lua", "60")
    at_most(44, reads, "reads of a Lua target")
    at_most(66, others, "other helpers, with Lua")
  end)
end)

describe("the verifier", function()
  it("has little to check before a recording starts", function()
    local _ <close> = assert(prof.sampler(sampling.options("bpf", { command = { "true" } })))
    local total = 0
    for _, fd in ipairs(prof.system.list "/proc/self/fdinfo") do
      total = total
        + ((prof.system.read("/proc/self/fdinfo/" .. fd) or ""):match "verified_insns:%s*(%d+)" or 0)
    end
    -- Earlier verifiers follow each path by itself.
    local is_early = tonumber(support.read("/proc/sys/kernel/osrelease"):match "^%d+") < 7
    at_most(is_early and 30000 or 4000, total, "verified instructions")
  end)
end)

describe("a recording", function()
  local counter = support.fixture("bench/count_allocations.c", "gcc -O2 -shared -fPIC")

  -- Attached, so that the counts are of prof alone.
  local function cost(line)
    sampling.need "bpf"
    local dir <close> = support.folder()
    local target <close> =
      sampling.spawn(shell(("until [ -e %s ]; do sleep 0.2; done; %s"):format(dir / "go", line)))
    support.write(
      dir / "record.lua",
      [[local prof = require "prof"
      local session <close> = assert(prof.sampler { pid = tonumber(arg[1]), lines = false, stream = false })
      assert(session:start() and io.open("go", "w")):close()
      session:wait()
      assert(session:stop() and session:profile():write "out.folded")
      print(require("prof.json").encode(session:stats()))]]
    )
    local command = "$prof stat -x, -e raw_syscalls:sys_enter -- env LD_PRELOAD=%s $prof record.lua %d"
    local out, err, status = support.run_in(dir, command:format(counter, target.pid))
    assert(status == 0, err)
    local stats = cjson.decode(out:match "%b{}")
    stats.calls = tonumber((out .. err):match "(%d+),[^\n]*raw_syscalls")
    stats.allocations = tonumber(err:match "allocations: (%d+)")
    return stats
  end

  -- What more of a workload adds to a count, for each sample that it adds.
  local function growth(line, little, much)
    local first, second = cost(line:format(little)), cost(line:format(much))
    return function(field, units)
      return math.max(second[field] - first[field], 1) / (units or second.samples - first.samples)
    end
  end

  it("of a steady program makes hardly a system call, an allocation or a stack copy for a sample", function()
    local added = growth("exec " .. sampling.shapes() .. " deep %d 23", 1000, 4000)
    at_most(0.25, added "calls", "system calls a sample")
    at_most(0.6, added "allocations", "allocations a sample")
    at_most(0.02, added "copied", "stack copies a sample")
  end)

  it("teaches the kernel a program's rules once, however many processes run it", function()
    local added = growth("for i in $(seq %d); do ls -l /usr/bin >/dev/null; done", 100, 300)
    at_most(6, added("copied", 200), "stack copies a short process")
    at_most(50, added("calls", 200), "system calls a short process")
  end)
end)
