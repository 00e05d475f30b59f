-- Holds a profile of Python to what the interpreter says of itself.

local busted = require "busted"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local assert, it, expect = busted.assert, busted.it, sampling.expect_most

local python = {}

python.DEBIAN = "/usr/bin/python3"
python.SCENES = support.root .. "/spec/fixtures/python/scenes.py"

function python.fixture(name)
  return ("%s/spec/fixtures/python/%s.py"):format(support.root, name)
end

local truths = {}

-- The chains that sys._getframe shows in a scene, as "name:defined:line;...". An interpreter is also in each of their
-- beginnings, and in a function before its first line or between two.
local function truth_of(program, scene)
  local key = program .. scene
  if not truths[key] then
    truths[key] = {}
    for chain in support.must({ program, "-X", "utf8", python.SCENES, scene, "0" }):gmatch "[^\n]+" do
      for callers, name, defined, line in (chain .. ";"):gmatch "()([^:;]+):(%d+):(%d+);" do
        for _, place in ipairs { line, defined, 0 } do
          truths[key][("%s%s:%s:%s"):format(chain:sub(1, callers - 1), name, defined, place)] = true
        end
      end
    end
  end
  return truths[key]
end

-- A stack's Python functions and notes in that form, and the first of them.
function python.chain(stack)
  local parts, outermost = {}, nil
  for _, frame in ipairs(stack) do
    if frame.kind == "python" and (frame.file or frame.name:find "^%[python") then
      parts[#parts + 1] = ("%s:%d:%d"):format(frame.name, frame.start_line or 0, frame.line or 0)
      outermost = outermost or frame
    end
  end
  return table.concat(parts, ";"), outermost
end

-- Of the samples in a scene: the share that are whole and confirmed, their number, and the commonest of the rest.
function python.confirmed(profile, program, scene)
  local truth, all, good, wrong, worst = truth_of(program, scene), 0, 0, {}, "none"
  local run = support.read(python.SCENES):match "^(.*)\nrun%("
  local top = ("<module>:1:%d;"):format(select(2, run:gsub("\n", "")) + 2)
  for stack, _, labels, count in profile:stacks() do
    local chain, outermost = python.chain(stack)
    outermost = outermost and outermost.file == python.SCENES and outermost
    -- Starting up and leaving are no part of the scene, but what has a note or lacks its root may be.
    if chain:sub(1, #top) == top or chain:find "%[python" or outermost and outermost.name ~= "<module>" then
      all = all + count
      if truth[chain] and labels.status == "complete" then
        good = good + count
      else
        wrong[chain] = (wrong[chain] or 0) + count
        worst = wrong[chain] > (wrong[worst] or 0) and chain or worst
      end
    end
  end
  return good / all, all, ("%d of %d are not confirmed, such as %s"):format(all - good, all, worst)
end

-- The shares of the scene `split`, in percent, by the samples that are on each function's loop.
function python.split(profile)
  local weights, total = { half = 0, three_tenths = 0, fifth = 0 }, 0
  for stack, weight in profile:stacks() do
    local name, defined, line = python.chain(stack):match "([^;:]+):(%d+):(%d+)$"
    if weights[name] then
      weights[name], total = weights[name] + (tonumber(line) == defined + 1 and weight or 0), total + weight
    end
  end
  return 100 * weights.half / total, 100 * weights.three_tenths / total, 100 * weights.fifth / total
end

-- Launches a scene for so many samples.
function python.record(backend, program, scene, samples, given)
  given = given or {}
  given.command = { program, python.SCENES, scene, tostring(samples / sampling.hz) }
  return sampling.record(backend, given)
end

local function confirms(profile, program, scene)
  local share, count, message = python.confirmed(profile, program, scene)
  assert(count >= sampling.fewest(profile, 100) and share >= 0.98 - 2 / count, message)
end

-- Declares what holds of every version, on a back end that reads it at the sample.
function python.specs(backend, program)
  it("has the chains that sys._getframe shows, with C in between", function()
    -- ptrace looks less often when the CPUs are busy.
    local profile = python.record(backend, program, "mixed", backend == "ptrace" and 1200 or 600)
    confirms(profile, program, "mixed")
    expect(profile, ";key;", ";mixed;[^%u]*sort[^;]*;key;")
    expect(profile, ";compare;", ";mixed;.*ffi.*;qsort.*ffi.*;compare;")
    -- While it is being closed, CPython does not put a coroutine under the one that awaits it.
    expect(profile, ";worker;.*fifth;", ";mixed;[^%u]*boss;[^%u]*worker;")
  end)

  it("has them when attached", function()
    sampling.need(backend)
    local process <close> = sampling.running { program, python.SCENES, "mixed", "1000" }
    sampling.await(function()
      return sampling.weight(sampling.take(backend, { pid = process.pid }, 5), ";mixed;") > 0
    end, "the scene")
    confirms(sampling.take(backend, { pid = process.pid }, 300), program, "mixed")
  end)

  it("keeps threads apart", function()
    local profile, seen = python.record(backend, program, "threads", 300), {}
    for stack, _, labels in profile:stacks() do
      local name = sampling.path(stack):match "Thread%.run;threads%.<locals>%.spin;([%l_]+);"
      assert.equal(seen[labels.tid] or name, name or seen[labels.tid])
      assert.is_false(labels.tid == labels.pid and name ~= nil)
      seen[labels.tid] = seen[labels.tid] or name
    end
    for _, name in ipairs { "half", "three_tenths", "fifth" } do
      expect(profile, ";" .. name .. ";", ";Thread%._bootstrap;.*spin;" .. name .. ";")
    end
  end)

  it("follows forks", function()
    local profile = python.record(backend, program, "forks", 200)
    expect(profile, ";fifth;", ";<module>;run;forks;fifth;")
    for stack, _, labels in profile:stacks() do
      assert(
        sampling.weight(profile, ";fifth;", { pid = labels.pid }) == 0
          or not python.chain(stack):find "not yet"
      )
    end
  end)

  it("marks the collector", function()
    local profile = python.record(backend, program, "garbage", 300)
    expect(
      profile,
      ";gc%.collect;",
      ";garbage;gc%.collect;%[garbage collector%];",
      { vm_state = "collector" }
    )
  end)

  it("puts a second interpreter's frames under the first's", function()
    local profile = sampling.record(
      backend,
      { command = { program, python.fixture "interpreters", 100 / sampling.hz .. "" } }
    )
    expect(profile, ";inner;", ";outer;.*<module>;inner;")
    assert.is_true(sampling.weight(profile, ";inner;", { python_vm = 2 }) > 0)
    assert.is_true(sampling.weight(profile, ";Thread%.run;outer;.*;inner;", { python_vm = 3 }) > 0)
  end)

  it("never names a function after an earlier one at its address", function()
    local folder <close> = support.folder()
    local count = os.getenv "PROF_FUNCTIONS" or support.guest and "1500" or "2000"
    local command = { program, python.fixture "churn", count, 600 / sampling.hz .. "", folder / "log" }
    local session <close> = assert(prof.sampler(sampling.options(backend, { command = command })))
    assert(session:start())
    local seen = {}
    for sample in session:samples() do
      for _, frame in ipairs(sample.stack) do
        if
          frame.kind == "python"
          and frame.name:find "^f[%ds]%w%w%w%w?%w$"
          and frame.file:find "^%w+%.py$"
        then
          seen[#seen + 1] = { time = sample.time, what = frame.name .. " " .. frame.file }
        end
      end
    end
    local runs = {}
    for start, stop, what in support.read(folder / "log"):gmatch "(%d+) (%d+) ([^\n]+)" do
      runs[what] = { tonumber(start), tonumber(stop) }
    end
    assert(#seen >= sampling.fewest(session, 30), "only " .. #seen)
    for _, sight in ipairs(seen) do
      assert(sight.time >= runs[sight.what][1] and sight.time <= runs[sight.what][2], sight.what)
    end
  end)
end

-- Starts the fixture whose threads wait. Returns it, and their chains as the interpreter has them.
function python.start_waits(folder, program)
  local process = sampling.spawn { program, python.fixture "waits", folder / "truth" }
  local truth = {}
  local text = sampling.await(function()
    return prof.system.read(folder / "truth")
  end, "the threads")
  for chain in text:gmatch "[^\n]+" do
    truth[chain] = true
  end
  require("spec.support.inspecting").await_asleep(process.pid, 4)
  return process, truth
end

-- Those chains as a profile has them.
function python.waiting_chains(profile)
  local chains = {}
  for stack, _, labels in profile:stacks() do
    chains[python.chain(stack):gsub("[%w.<>]+%.", "")] = labels.tid ~= labels.pid or nil
  end
  return chains
end

function python.dump_spec(program)
  it("is dumped as sys._current_frames has it", function()
    sampling.need "ptrace"
    local folder <close> = support.folder()
    local process <close>, truth = python.start_waits(folder, program)
    local profile = assert(prof.dump { pid = process.pid })
    assert.same(truth, python.waiting_chains(profile))
    assert.equal(1, (sampling.weight(profile, ";<module>;time%.sleep;")))
  end)
end

return python
