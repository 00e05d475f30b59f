local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local LIBRARIES = {
  ["5.1"] = "liblua5.1.so.0",
  ["5.3"] = "liblua5.3.so.0",
  ["5.4"] = "liblua5.4.so.0",
  jit = "libluajit-5.1.so.2",
  same = "-",
}

-- The share of the samples whose Lua frames, and calls of the host's, make that path; and one that does not.
local function share(profile, wanted)
  local right, wrong = 0, nil
  for stack, weight in profile:stacks() do
    local names = {}
    for _, frame in ipairs(stack) do
      names[#names + 1] = (frame.kind == "lua" or frame.name == "enter_next") and frame.name or nil
    end
    local path = table.concat(names, ";")
    right, wrong = right + (path == wanted and weight or 0), path ~= wanted and path or wrong
  end
  return right / profile:total(), wrong
end

local function nested(versions, backend)
  local command = { support.fixture "lua/copies.c" }
  for version in versions:gmatch "%S+" do
    command[#command + 1] = LIBRARIES[version]
  end
  local process <close> = sampling.running(command)
  local session <close> = assert(prof.sampler(sampling.options(backend, { pid = process.pid })))
  assert(session:start())
  for _, count in ipairs { 100, 200 } do -- on a busy machine the first may come before the walkers
    session:cut()
    local before = session:stats().samples
    sampling.await(function()
      return session:stats().samples >= before + count
    end, "samples")
  end
  return session:profile()
end

local function levels(count)
  local path = {}
  for level = 0, count - 1 do
    path[#path + 1] = ("enter_next;main chunk;level%d"):format(level)
  end
  return table.concat(path, ";enter;")
end

describe("VMs that call each other in one process #host #unsanitized", function()
  for _, versions in ipairs {
    "5.4 5.3",
    "5.4 5.4",
    "5.1 5.1 5.1",
    "jit 5.4",
    "5.3 jit",
    "5.4 jit 5.1 5.3",
    "jit jit",
    "jit same",
  } do
    it("make one stack on the BPF back end: " .. versions, function()
      local count = select(2, versions:gsub("%S+", ""))
      local right, wrong = share(nested(versions, "bpf"), levels(count))
      assert.is_true(right > 0.98, wrong)
    end)
  end

  it("make one stack on the perf back end, with the mark of a late reading", function()
    local marked = levels(2):gsub("main chunk", "[lua: callers read after the sample];%0")
    local right, wrong = share(nested("5.1 5.4", "perf"), marked)
    assert.is_true(right > 0.9, wrong)
  end)

  it("are followed up to four, and a fifth says why not", function()
    local _, path = share(nested("5.4 5.4 5.4 5.4 5.4", "bpf"), "")
    assert.equal(4, select(2, path:gsub("level%d", "")), path)
    assert.matches("[lua: too many VMs]", path, 1, true)
  end)
end)

describe("a BPF walker #host", function()
  -- The table of walkers is the one map of its type that the session has.
  local function walkers()
    local count = 0
    for _, fd in ipairs(prof.system.list "/proc/self/fdinfo") do
      local id = (prof.system.read("/proc/self/fdinfo/" .. fd) or ""):match "map_type:%s*3\n.*map_id:%s*(%d+)"
      count = count
        + (id and tonumber(support.must({ "bpftool", "map", "dump", "id", id }):match "Found (%d+)") or 0)
    end
    return count
  end

  it("is loaded only when its runtime is found", function()
    local native <close> = sampling.running { "sha256sum", "/dev/zero" }
    local session <close> = assert(prof.sampler(sampling.options("bpf", { pid = native.pid })))
    assert(session:start())
    sampling.await(function()
      return session:stats().samples > 50
    end, "samples")
    assert.equal(2, walkers()) -- the two programs of a tick
    local lua <close> = sampling.running { "lua5.4", "-e", "while true do end" }
    assert(session:add { pid = lua.pid })
    sampling.await(function()
      return walkers() == 3
    end, "the walker")
  end)
end)

describe("a VM is found with no sample in its interpreter #host", function()
  it("in a LuaJIT that runs one trace, on the BPF back end", function()
    local process <close> = sampling.running { "luajit", "-e", "local s = 0 while true do s = s % 7 + 1 end" }
    local right, wrong = share(sampling.take("bpf", { pid = process.pid }, 1000), "main chunk")
    assert.is_true(right > 0.5, wrong)
  end)

  it("for a thread that blocks as soon as it has started, on the BPF back end", function()
    local folder <close> = support.folder()
    support.must { "mkfifo", folder / "fifo" }
    local code = ("local function stuck() io.open(%q) end stuck()"):format(folder / "fifo")
    local given = { command = { "env", "lua5.3", "-e", code }, offcpu = true }
    local session <close> = assert(prof.sampler(sampling.options("bpf", given)))
    assert(session:start())
    sampling.await(function()
      return sampling.weight(session:cut(), ";main chunk;stuck;io.open;") > 0
    end, "the wait to have its Lua frames")
  end)
end)
