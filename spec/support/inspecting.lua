-- What the specs of prof.dump and prof.heap share, and those that each version of Lua must pass.

local busted = require "busted"
local lua_frames = require "spec.support.lua_frames"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local assert, it = busted.assert, busted.it

local inspecting = {}

function inspecting.script(name)
  return ("%s/spec/fixtures/inspect/%s.lua"):format(support.root, name)
end

-- Until there are at least so many threads, and none has run between two looks.
function inspecting.await_asleep(pid, threads)
  local before
  sampling.await(function()
    local now = support.run(("grep -hE '^State|_switches' /proc/%d/task/*/status"):format(pid))
    local is_same, asleep = now == before, select(2, now:gsub("sleeping", ""))
    before = now
    return is_same and asleep >= (threads or 1) and asleep == select(2, now:gsub("State", ""))
  end, "the target to sleep")
end

-- Starts a fixture that writes FOLDER/truth and then waits to open FOLDER/fifo. Returns it, and the truth.
function inspecting.start(folder, interpreter, name, ...)
  sampling.need "ptrace"
  support.must { "mkfifo", folder / "fifo" }
  local process = sampling.spawn(lua_frames.command(interpreter, inspecting.script(name), folder.path, ...))
  local truth = sampling.await(function()
    return prof.system.read(folder / "truth")
  end, "the target")
  inspecting.await_asleep(process.pid)
  return process, truth
end

-- Bytes, and objects, by "PATH TYPE" and by the path alone.
function inspecting.sums(profile)
  local all = {}
  for _, measure in ipairs { "bytes", "objects" } do
    all[measure] = {}
    for stack, weight, labels in profile:select(measure):stacks() do
      local path = sampling.path(stack):sub(2, -2):gsub("%([^()]*/", "(")
      for _, key in ipairs { path, path .. " " .. labels.type } do
        all[measure][key] = (all[measure][key] or 0) + weight
      end
    end
  end
  return all.bytes, all.objects
end

function inspecting.leak(folder)
  support.write(folder / "leak", "")
  sampling.await(function()
    return not prof.system.read(folder / "leak")
  end, "the leak")
end

local function check_holdings(interpreter)
  local folder <close> = support.folder()
  local process <close>, truth = inspecting.start(folder, interpreter, "holdings")
  local counted, version = truth:match "(%d+) (.*)"
  local profile = assert(prof.heap { pid = process.pid })
  local stats, bytes, objects = profile:stats(), inspecting.sums(profile)
  assert.near(1, profile:total() / counted, 0.02)
  assert.same({ 1, 0 }, { stats.heaps, stats.faults })
  -- All that the walk misses or miscounts would be here.
  assert.is_true((bytes["[the VM's own] other"] or 0) + bytes["[table of strings]"] < 0.06 * counted)
  local main = "[main coroutine];main chunk (holdings.lua:0);"
  for path, count in pairs {
    ["_G;cache;[values] table"] = 3000,
    ["_G;cache;[values];body string"] = 3000,
    ["_G;cache;[keys] string"] = 3000,
    ["package.loaded;store;get;upvalue pool;[values] table"] = 700,
    ["[registry];anchored;[values] table"] = 600,
    [main .. "local waiter;handler (holdings.lua:31);local buffer;[values] table"] = 500,
    ["[registry];[values];[values] table"] = 9,
    ["_G;list;next table"] = 399,
    ["_G;ring;other table"] = 1,
    ["_G;files;[values] userdata"] = 20,
    ["_G;keys;[values] table"] = 30,
  } do
    assert.equal(count, objects[path], path)
  end
  assert.is_nil(objects["_G;weak;[values]"])
  local has_ephemerons = version ~= "jit" and version ~= "Lua 5.1"
  assert.equal(has_ephemerons and 30 or 230, objects["_G;marks;[values] table"])
  assert.near(has_ephemerons and 700 or 300, objects["[garbage] table"], 5)
  if version == "jit" then
    assert.near(50000, bytes["_G;data;varying cdata"], 40)
    assert.near(4000, bytes["_G;data;fixed cdata"], 16)
  end
end

local function check_coroutines(interpreter)
  local folder <close> = support.folder()
  local process <close>, truth =
    inspecting.start(folder, interpreter, "coroutines", support.guest and "100" or "10000")
  local wanted, found, threads = {}, {}, {}
  for chain in truth:gmatch "[^\n]+" do
    wanted[chain] = (wanted[chain] or 0) + 1
  end
  for stack, weight, labels in assert(prof.dump { pid = process.pid, lines = false }):stacks() do
    local chain = ""
    for _, frame in ipairs(stack) do
      chain = (frame.file or ""):find "coroutines%.lua$"
          and ("%d:%s %s"):format(frame.start_line, frame.line, chain)
        or chain
    end
    if labels.coroutine and chain ~= "" then
      assert.equal("suspended", labels.state)
      found[chain] = (found[chain] or 0) + weight
    elseif chain ~= "" then
      threads[#threads + 1] = labels.state .. " " .. chain:gsub(":%d+", "")
    end
  end
  assert.same(wanted, found)
  assert.matches("^S %d+ 0 $", table.concat(threads, ", "))
end

local function check_leak(interpreter)
  sampling.need "ptrace"
  local folder <close> = support.folder()
  local process <close> =
    sampling.spawn(lua_frames.command(interpreter, inspecting.script "leaking", folder.path))
  local function snapshot()
    inspecting.leak(folder)
    -- A busy machine may give no stop between two changes in time.
    return sampling.await(function()
      local profile = assert(prof.heap { pid = process.pid })
      return not profile:stats().is_midway and profile
    end, "a snapshot")
  end
  local before, after = snapshot(), snapshot()
  local path = "package.loaded;server;open;upvalue sessions;[values]"
  assert.equal(path, assert(prof.diff(before, after)).rows[1].name)
  assert.equal(10000, select(2, inspecting.sums(after))[path])
  local stats = after:stats()
  assert.same({ true, nil }, { stats.stopped_time > 0, stats.has_changed })
  assert.near(1, after:total() / stats.heap_bytes, 0.02)
end

function inspecting.describe(name, interpreter, tags)
  busted.describe(name .. " " .. (tags or ""), function()
    it("has its heap weighed by retaining paths", function()
      check_holdings(interpreter)
    end)
    it("has each suspended coroutine dumped as its own traceback has it", function()
      check_coroutines(interpreter)
    end)
    it("has a leak at the top of a diff, while it runs #host", function()
      check_leak(interpreter)
    end)
  end)
end

return inspecting
