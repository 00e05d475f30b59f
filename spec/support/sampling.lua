-- What the sampler's specs share: recording on each back end, and asking a profile about its stacks.

local busted = require "busted"
local core = require "prof.core"
local prof = require "prof"
local support = require "spec.support"

local sampling = {}

local ERRNO = prof.system.errno

-- Emulated guests cannot keep up with the default rate, so there workloads run longer at a lower one.
sampling.hz = support.guest and 199 or 999

function sampling.ms(samples)
  return tostring(samples * 1000 // sampling.hz)
end

-- How many samples to insist on. In a guest the ptrace back end's turns are slow, which lowers its rate.
function sampling.fewest(profile, count)
  return support.guest and profile:stats().backend == "ptrace" and count // 5 or count
end

function sampling.shapes(flags, compiler)
  local command = ("%s -O2 -fno-builtin %s"):format(compiler or "gcc", flags or "-fomit-frame-pointer")
  return support.fixture("stacks/shapes.c", command)
end

function sampling.lives()
  return support.fixture("stacks/lives.c", "gcc -O2 -fomit-frame-pointer -pthread")
end

local reasons = {}

-- Skips the spec, with the reason, if this machine does not allow the back end.
function sampling.need(backend)
  if reasons[backend] == nil then
    local is_own = backend ~= "ptrace" -- a script samples itself without it
    local session <close>, message, errno =
      prof.sampler { self = is_own, command = not is_own and { "true" } or nil, backend = backend }
    local is_lack = errno == ERRNO.EPERM or errno == ERRNO.EACCES or errno == ERRNO.ENOSYS
    assert(session or is_lack and not message:find "PROF_DEBUG", message) -- a verifier's refusal is a fault
    reasons[backend] = not session and message
  end
  if reasons[backend] then
    support.skip(("no %s back end: %s"):format(backend == "bpf" and "BPF" or backend, reasons[backend]))
  end
end

function sampling.need_root(what)
  if prof.system.identity().uid ~= 0 then
    support.skip(what .. " needs root")
  end
end

function sampling.need_namespaces()
  local _, err, status = support.run "unshare --mount --pid --fork --mount-proc true"
  if status ~= 0 then
    support.skip("cannot make namespaces: " .. err)
  end
end

-- Options for a sampler on a back end. Names come from symbols alone, whatever debug files are installed.
function sampling.options(backend, given)
  sampling.need(backend)
  given.backend, given.lines = backend, false
  given.hz = given.hz or not given.period and sampling.hz or nil
  -- By default a ring holds few copies of stacks, and a busy machine can keep the drain thread from it for too long.
  -- Only root may lock more.
  if prof.system.identity().uid == 0 then
    given.buffer = given.buffer or 1 << 24
  end
  return given
end

function sampling.record(backend, given, ...)
  return assert(prof.record(sampling.options(backend, given), ...))
end

-- Starts a command of our own, which is ended when the result is closed.
function sampling.spawn(command)
  local child = assert(core.spawn(command))
  assert(child:release())
  return setmetatable({ pid = child:pid(), child = child }, {
    __close = function()
      child:kill(9)
      child:wait(true)
      child:close()
    end,
  })
end

function sampling.await(condition, what)
  for _ = 1, 6000 do
    local result = condition()
    if result then
      return result
    end
    prof.system.wait(0.01)
  end
  error("gave up waiting for " .. what)
end

-- Waits until a workload has burnt more CPU time than its set-up takes.
function sampling.await_running(pid)
  sampling.await(function()
    local ticks = prof.system.read(("/proc/%d/stat"):format(pid)):match("%)" .. (" %S+"):rep(11) .. " (%d+)")
    return tonumber(ticks) >= (support.guest and 50 or 5)
  end, "the workload to start")
end

function sampling.running(command)
  local process = sampling.spawn(command)
  sampling.await_running(process.pid)
  return process
end

-- Records a target that does not end by itself, until there are that many samples. With a `marker`, they count from
-- when one has shown that.
function sampling.take(backend, given, count, marker)
  local session <close> = assert(prof.sampler(sampling.options(backend, given)))
  assert(session:start())
  if marker then
    sampling.await(function()
      assert(not session:wait { duration = 0.2 }, "the target has ended")
      return sampling.weight(session:cut(), marker) > 0
    end, marker)
    count = count + session:stats().samples
  end
  sampling.await(function()
    return session:stats().samples >= count
  end, "samples")
  session:finish()
  return session:profile()
end

-- Records a command that leads to the lives fixture, and keeps that from exiting until the drain thread has caught
-- up. A file that has no path can be opened only while its process lives.
function sampling.record_lingering(backend, command)
  local folder <close> = support.folder()
  local given = { command = { "env", "EXIT_GATE=" .. folder / "gate", table.unpack(command) } }
  local session <close> = assert(prof.sampler(sampling.options(backend, given)))
  assert(session:start())
  sampling.await(function()
    return core.inode(folder / "gate") or session:wait { duration = 0 }
  end, "the workload to end")
  assert(session:stop() and session:start())
  os.remove(folder / "gate")
  session:wait()
  session:finish()
  return session:profile()
end

-- Starts the lives fixture, or a command that leads to it, held at the top of main until `:go()`.
function sampling.held(folder, command)
  local gate = folder / ("gate" .. prof.system.now())
  local process = sampling.spawn { "env", "GATE=" .. gate, table.unpack(command) }
  sampling.await(function()
    return core.inode(gate)
  end, "the workload to start")
  function process.go()
    os.remove(gate)
  end
  return process
end

-- The user frames' names, as ";root;...;leaf;".
function sampling.path(stack)
  local names = { "" }
  for _, frame in ipairs(stack) do
    names[#names + 1] = frame.kind ~= "kernel" and not frame.inlined and frame.name or nil
  end
  return table.concat(names, ";") .. ";"
end

-- The weight and the number of the samples whose path matches a pattern and whose labels have these values.
function sampling.weight(profile, pattern, wanted)
  local weight, samples = 0, 0
  for stack, own, labels, count in profile:stacks() do
    local matches = sampling.path(stack):find(pattern)
    for name, value in pairs(wanted or {}) do
      matches = matches and labels[name] == value
    end
    if matches then
      weight, samples = weight + own, samples + count
    end
  end
  return weight, samples
end

-- Asserts that samples which show `marker` are there, that none calls itself complete unless its path matches
-- `pattern`, and that all but `may_miss` of them (2% by default) are complete.
function sampling.expect(profile, marker, pattern, may_miss)
  local seen, missed, example = 0, 0, nil
  for stack, _, labels, count in profile:stacks() do
    local path = sampling.path(stack)
    if path:find(marker) then
      seen = seen + count
      if labels.status == "complete" then
        busted.assert.matches(pattern, path)
      else
        missed, example = missed + count, labels.status .. " " .. path:sub(-300)
      end
    end
  end
  local stats = profile:stats()
  assert(
    seen >= sampling.fewest(profile, 10),
    ("only %d of %d samples show %s; %d were lost"):format(seen, stats.samples, marker, stats.lost)
  )
  assert(
    missed <= (may_miss or 0.02) * seen + 1,
    ("%d of %d are not whole: %s"):format(missed, seen, example)
  )
end

-- The shares of the functions half, threeTenths and fifth, in percent.
function sampling.split(profile)
  local half, three_tenths, fifth =
    sampling.weight(profile, "[.;]half;"),
    sampling.weight(profile, "[.;]threeTenths;"),
    sampling.weight(profile, "[.;]fifth;")
  local total = (half + three_tenths + fifth) / 100
  return half / total, three_tenths / total, fifth / total
end

-- Those of a profile's samples that show `marker` are there, and all but a few match `pattern`.
function sampling.expect_most(profile, marker, pattern, wanted)
  local _, all = sampling.weight(profile, marker)
  local _, good = sampling.weight(profile, pattern, wanted)
  local example
  for stack in profile:stacks() do
    local path = sampling.path(stack)
    example = path:find(marker) and not path:find(pattern) and path or example
  end
  assert(
    all >= sampling.fewest(profile, 10) and good >= 0.95 * all - 1,
    ("%d of %d: %s"):format(good, all, example)
  )
end

-- Of all the CPUs, in hundredths of a second: the busy time that the kernel's tick has counted, and that which
-- clocks have measured.
local function busy_times()
  local stat, columns = support.read "/proc/stat", {}
  for number in stat:match("^cpu ([^\n]*)"):gmatch "%d+" do
    columns[#columns + 1] = tonumber(number)
  end
  local user, nice, system, idle, waiting, interrupts, soft = table.unpack(columns)
  local cpus = select(2, stat:gsub("\ncpu%d", ""))
  return user + nice + system + interrupts + soft, cpus * prof.system.now() / 1e7 - idle - waiting
end

-- Call it before a workload. It returns a function that asserts that a weight is so much CPU time. An emulated CPU
-- drops ticks whenever its host is busy, so in a guest the weight may fall short by as much as the kernel's own count.
-- That count is of all CPUs, and the workload's may have dropped all of them.
function sampling.time_check()
  local counted_before, measured_before = busy_times()
  return function(weight, milliseconds, tolerance)
    local counted, measured = busy_times()
    local dropped = support.guest and math.max((measured - measured_before) - (counted - counted_before), 0)
      or 0
    local delivered = math.max(1 - 10 * dropped / milliseconds, 0.25)
    local ratio = weight / (milliseconds * 1e6)
    assert(
      ratio < 1 + tolerance and ratio > (1 - tolerance) * delivered,
      ("the weight is %.3f of it, where %.3f of the ticks came"):format(ratio, delivered)
    )
  end
end

-- The share of samples that are complete, and an example of the rest.
function sampling.whole(profile)
  local stats, example = profile:stats(), "none"
  for stack, _, labels in profile:stacks() do
    example = labels.status == "complete" and example
      or labels.status .. " " .. sampling.path(stack):sub(-300)
  end
  return stats.status.complete / stats.samples,
    ("of %d samples, not whole: %s"):format(stats.samples, example)
end

return sampling
