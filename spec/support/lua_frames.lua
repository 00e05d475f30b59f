-- What the specs of Lua frames share.

local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local lua_frames = {}

function lua_frames.script(name)
  return ("%s/spec/fixtures/lua/%s.lua"):format(support.root, name)
end

-- A command from an interpreter with its flags, and more words.
function lua_frames.command(interpreter, ...)
  local words = {}
  for word in interpreter:gmatch "%S+" do
    words[#words + 1] = word
  end
  return table.move({ ... }, 1, select("#", ...), #words + 1, words)
end

-- The chains of spec/fixtures/lua/mixed.lua, as that interpreter's debug library reports them. A function is
-- its first line.
function lua_frames.true_chains(interpreter)
  local chains = {}
  for chain in support.must(lua_frames.command(interpreter, lua_frames.script "mixed", "0")):gmatch "[^\n]+" do
    chains[chain:gsub("^[C;]*", ""):gsub("[^;]*:(%d+);", "%1;")] = true
  end
  return chains
end

-- A stack in the same form, from the script's main chunk on.
function lua_frames.chain(stack)
  local chain = ""
  for _, frame in ipairs(stack) do
    if frame.kind == "lua" and frame.file then
      local is_first = frame.file:find "mixed%.lua$" and frame.start_line == 0
      chain = is_first and "0;" or ("%s%d;"):format(chain, frame.start_line)
    elseif frame.kind == "lua" and frame.name ~= "[garbage collector]" then
      chain = chain .. (frame.name:find "^%[" and frame.name or "C") .. ";"
    end
  end
  return chain
end

-- The share of a profile whose chain is a true one, the heaviest of the rest, and the share whose chain is
-- not true and does not say so.
function lua_frames.share_true(profile, chains)
  local right, believable, wrong, worst = 0, 0, {}, "none"
  for stack, weight in profile:stacks() do
    local chain = lua_frames.chain(stack)
    if chains[chain] then
      right = right + weight
    else
      -- The main chunk does a little by itself, and no hook sees it called.
      believable = believable + ((chain == "" or chain == "0;" or chain:find "%[lua: ") and 0 or weight)
      wrong[chain] = (wrong[chain] or 0) + weight
      worst = wrong[chain] > (wrong[worst] or 0) and chain or worst
    end
  end
  return right / profile:total(), worst, believable / profile:total()
end

-- Asserts that so much of what a VM ran is whole and named.
function lua_frames.expect_named(profile, least)
  local runtime, whole, example = profile:stats().runtime, sampling.whole(profile)
  assert(whole >= least, example)
  local reason, count = next(runtime.missing_by)
  assert(
    runtime.named >= least * runtime.samples,
    ("%d of %d are named; %s: %s"):format(runtime.named, runtime.samples, reason, count)
  )
end

-- All on one line, so that the code keeps its line numbers. Each spins while a file of its name exists.
local GATES = "local function pass(gate) repeat for _ = 1, 20000 do end "
  .. "until not os.rename(gate, gate) or os.clock() > 60 end "
  .. "local function warming() pass %q end local function cooling() pass %q end "

-- Records the command that `launch` makes of some Lua code. How soon the VM is found, and names are read, depends on
-- the machine's load. So the code starts only when a sample has had Lua frames, and the process ends only when
-- the code's samples have come.
function lua_frames.record(backend, given, code, launch)
  local folder <close> = support.folder()
  local gates = { warming = folder / "warming", cooling = folder / "cooling" }
  for _, path in pairs(gates) do
    support.write(path, "")
  end
  given.command = launch(GATES:format(gates.warming, gates.cooling) .. "warming() " .. code .. " cooling()")
  local session <close> = assert(prof.sampler(sampling.options(backend, given)))
  assert(session:start())
  for sample in session:samples() do
    for _, frame in ipairs(sample.stack) do
      if gates[frame.name] then
        os.remove(gates[frame.name])
      end
    end
  end
  assert(session:stop())
  return session:profile { probe = given.probes and given.probes[1].name }
end

-- Records the mixed workload, attached to it in mid-run. How soon the VM is found depends on the machine's
-- load, so the first samples are left out.
function lua_frames.attach(interpreter, backend, samples)
  local folder <close> = support.folder()
  local process <close> =
    sampling.spawn(lua_frames.command(interpreter, lua_frames.script "mixed", "1000", folder / "gate"))
  sampling.await(function()
    return os.remove(folder / "gate")
  end, "the workload to start")
  local session <close> = assert(prof.sampler(sampling.options(backend, { pid = process.pid })))
  assert(session:start())
  local function await(count)
    for _ in session:samples() do
      count = count - 1
      if count == 0 then
        break
      end
    end
  end
  await(200)
  session:cut()
  await(samples)
  assert(session:stop())
  return session:profile()
end

return lua_frames
