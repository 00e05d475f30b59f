-- Holds a profile of Java to what the VM says of itself.

local busted = require "busted"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local assert, it, expect = busted.assert, busted.it, sampling.expect_most

local java = {}

java.DEBIAN = "/usr/lib/jvm/default-java"

-- The command that plays a scene on a JDK, with any flags for the VM.
function java.command(home, scene, amount, ...)
  local classes = support.fixture(
    "java/Scenes.java",
    java.DEBIAN .. '/bin/javac --release 11 -d "$OUT" "$IN" && touch "$OUT"'
  )
  local include = ("-I%s/include -I%s/include/linux"):format(java.DEBIAN, java.DEBIAN)
  local library = support.fixture("java/across.c", "gcc -O2 -shared -fPIC " .. include)
  local command = { home .. "/bin/java", ... }
  return table.move(
    { "-cp", classes, "Scenes", scene, tostring(amount), library },
    1,
    6,
    #command + 1,
    command
  )
end

-- The fixture's own frames of a chain, "name:line;...". A native method has no line, and lambdas may be hidden.
local function own_part(chain)
  local parts = {}
  for name, line in chain:gmatch "([^;:]+):(-?%d+)" do
    local is_own = name:find "^Scenes" and not name:find "%$%$Lambda" or name:find "^%[java"
    parts[#parts + 1] = is_own and ("%s:%d"):format(name, math.max(line + 0, 0)) or nil
  end
  return table.concat(parts, ";")
end

local function whole_chain(stack)
  local parts = {}
  for _, frame in ipairs(stack) do
    parts[#parts + 1] = frame.kind == "java" and ("%s:%d;"):format(frame.name, frame.line or 0) or nil
  end
  return table.concat(parts)
end

function java.chain(stack)
  return own_part(whole_chain(stack))
end

-- Of the samples in the scene `mixed`: the share that are whole and have callers and lines that the VM confirms.
function java.confirmed(profile, home)
  local truth, all, good, example = {}, 0, 0, "none"
  for told in support.must(java.command(home, "mixed", 0)):gmatch "[^\n]+" do
    local chain = own_part(told)
    for stop in chain:gmatch "():" do
      truth[chain:sub(1, stop - 1)] = true
    end
  end
  for stack, _, labels, count in profile:stacks() do
    local chain = java.chain(stack)
    if chain:find "Scenes%.mixed" or chain:find "%[java" then
      local is_good = truth[chain:match "(.*):"] and labels.status == "complete"
      all, good, example = all + count, good + (is_good and count or 0), is_good and example or chain
    end
  end
  return good / all, all, ("%d of %d are not confirmed, such as %s"):format(all - good, all, example)
end

-- Of the samples in classes that came and went: how many have a name, and how many of those are another class's.
function java.churned(profile)
  local named, wrong = 0, 0
  for stack, _, labels, count in profile:stacks() do
    local path = sampling.path(stack)
    local class = path:match "Made(%d+)%.applyAsInt"
    local inner, method = path:match "Made(%d+)%.step(%d+)"
    local depth = select(2, path:gsub("Scenes%.nest", "")) - 1
    if class then
      local has_depth = class % 7 == depth or path:find "%[java: " or labels.status ~= "complete"
      local is_right = has_depth and (inner or class) == class and (method or class) == class
      named, wrong = named + count, wrong + (is_right and 0 or count)
    end
  end
  return named, wrong
end

-- Of the samples below the recursion of the scene `virtual`: how many have all of it, and how many silently lack some.
function java.virtual_callers(backend, home, flag)
  local profile = sampling.take(backend, { command = java.command(home, "virtual", 1000, flag) }, 2500)
  local all, right, wrong, example = 0, 0, 0, "none"
  for stack, _, labels, count in profile:stacks() do
    local path = sampling.path(stack)
    local depth = path:match "Scenes%.below(%d+);Scenes%.yielding;"
    if path:find "Scenes%.yielding;" then
      all = all + count
      if
        tostring(select(2, path:gsub("Scenes%.descend;", "")) - 1) == depth
        and select(2, path:gsub("Scenes%.yielding;", "")) == 1
        and path:find "ForkJoinWorkerThread%.run;.*%.enterSpecial;[^;]*Continuation%.enter;.*VirtualThread%.run;"
      then
        right = right + count
      elseif not path:find "%[java: " and labels.status == "complete" then
        wrong, example = wrong + count, path
      end
    end
  end
  local message = ("of %d, %d are right and %d wrong, such as %s"):format(all, right, wrong, example)
  return { all = all, right = right, wrong = wrong, message = message }
end

function java.record(backend, home, scene, samples, ...)
  return sampling.record(backend, { command = java.command(home, scene, samples / sampling.hz, ...) })
end

-- Starts the scene `waits`, and returns it with its threads' stacks.
function java.start_waits(folder, home)
  local words = java.command(home, "waits", 1)
  local process = sampling.spawn { "sh", "-c", 'exec "$@" > ' .. folder / "out", "sh", table.unpack(words) }
  local told = sampling.await(function()
    return (prof.system.read(folder / "out") or ""):match "(.*)ready"
  end, "the threads to wait")
  local truth = {}
  for chain in told:gmatch "[^\n]+" do
    truth[#truth + 1] = chain:gsub(":%-%d", ":0")
  end
  return process, truth
end

-- Asserts that each of those is in a profile, but for the frames that the VM hides.
function java.expect_waits(profile, truth)
  local function shown(chain)
    return (chain:gsub("[^;]*%$%$Lambda[^;]*;", ""):gsub("java%.lang%.Thread%.runWith[^;]*;", ""))
  end
  local seen = {}
  for stack, _, labels in profile:stacks() do
    seen[shown(whole_chain(stack))] = labels.status
  end
  assert.equal(3, #truth)
  for _, chain in ipairs(truth) do
    assert.equal("complete", seen[shown(chain)], chain)
  end
end

local function confirms(profile, home)
  local share, count, message = java.confirmed(profile, home)
  assert(count >= 100 and share >= 0.97 - 2 / count, message)
end

-- Declares what holds of every version.
function java.specs(backend, home)
  it("has the chains and lines that the VM shows", function()
    local profile = sampling.take(backend, { command = java.command(home, "mixed", 1000) }, 1500)
    confirms(profile, home)
    expect(profile, "Scenes%.mixed;", ";JavaMain;.*;Scenes%.main;Scenes%.mixed;")
    expect(
      profile,
      "CompileBroker::invoke",
      ";%[compiler%];CompileBroker::compiler_thread_loop",
      { vm_state = "compiler" }
    )
    assert.is_true(sampling.weight(profile, "Scenes%.mixed;", { vm_state = "compiled" }) > 0)
  end)

  it("goes through JNI in both directions", function()
    local profile = sampling.take(backend, { command = java.command(home, "across", 1000) }, 700)
    expect(
      profile,
      "Scenes%.back;",
      ";Scenes%.main;Scenes%.across;Java_Scenes_across;call_back;.*JavaCalls.*;Scenes%.back;"
    )
  end)

  it("never names a method after one that was unloaded", function()
    local command = java.command(home, "churn", os.getenv "PROF_FUNCTIONS" or 1500)
    local named, wrong = java.churned(sampling.record(backend, { command = command }))
    assert.same({ true, 0 }, { named > 20, wrong })
  end)
end

function java.dump_spec(home)
  it("has the stacks of waiting threads in a dump", function()
    sampling.need "ptrace"
    local folder <close> = support.folder()
    local process <close>, truth = java.start_waits(folder, home)
    java.expect_waits(assert(prof.dump { pid = process.pid }), truth)
  end)
end

java.confirms = confirms

return java
