local sampling = require "spec.support.sampling"
local support = require "spec.support"

-- Attaches to a held workload, takes all descriptors but `spare`, and lets the workload load libraries.
local SCRIPT = [[
local prof, sampling = require "prof", require "spec.support.sampling"
local backend, pid, gate, spare = arg[1], tonumber(arg[2]), arg[3], tonumber(arg[4])
local session <close> = assert(prof.sampler { pid = pid, backend = backend, hz = sampling.hz, lines = false })
assert(session:start())
session:stats()
local hoard = {}
repeat
  local file = io.open "/dev/null"
  hoard[#hoard + 1] = file
until not file
local function release(count)
  for _ = 1, count do
    table.remove(hoard):close()
  end
end
local function await(status)
  local before = session:stats().status[status] or 0
  sampling.await(function()
    return (session:stats().status[status] or 0) >= before + 100
  end, status)
end
release(spare)
os.remove(gate)
if spare == 0 then
  await "no_unwind_info"
  release(2)
end
await "complete"
release(#hoard)
assert(session:stop())
local profile = session:profile()
print(select(2, sampling.weight(profile, "^;_start;.*;main;plugins;enter;small;", { status = "complete" })))
print(profile:stats().status.no_unwind_info or 0)
print(profile:stats().unopened)
]]

for _, backend in ipairs { "bpf", "perf", "ptrace" } do
  describe(
    "with few descriptors, the " .. backend:gsub("bpf", "BPF") .. " back end #unsanitized #host",
    function()
      local function run(spare, each_ms)
        sampling.need(backend)
        if tonumber((support.must "nproc --all")) > 32 then
          pending "a session on so many CPUs needs more descriptors than a low limit allows"
        end
        local folder <close> = support.folder()
        local plugin = support.fixture("stacks/plugin.c", "gcc -O2 -shared -fPIC -DNAME=small -DSIZE=200")
        local command = { sampling.lives(), "plugins", each_ms, "1000" }
        for i = 1, 8 do
          command[#command + 1] = support.write(folder / (i .. ".so"), support.read(plugin))
        end
        local process <close> = sampling.held(folder, command)
        local gate = support.must("echo " .. folder / "gate*"):gsub("\n", "")
        local paths = ("package.path, package.cpath = %q, %q "):format(package.path, package.cpath)
        local script = support.write(folder / "script.lua", paths .. SCRIPT)
        local out =
          support.must { "prlimit", "--nofile=256", support.lua, script, backend, process.pid, gate, spare }
        local whole, unread, unopened = out:match "(%d+)\n(%d+)\n(%d+)"
        return tonumber(whole), tonumber(unread), tonumber(unopened)
      end

      it("opens any number of files with two to spare", function()
        local whole, unread = run(2, "10")
        assert.is_true(whole > 50)
        assert.equal(0, unread)
      end)

      if backend ~= "ptrace" then -- which cannot even learn of the file
        it("goes back to a file that it had none for", function()
          local whole, _, unopened = run(0, "60000")
          assert.is_true(whole > 50)
          assert.is_true(unopened > 0)
        end)
      end
    end
  )
end

describe("with a limit of 32 descriptors #unsanitized #host", function()
  local function record(options)
    sampling.need "bpf"
    if tonumber((support.must "nproc --all")) > 4 then
      pending "the perf back end needs more than that on so many CPUs"
    end
    local folder <close> = support.folder()
    local program = "lua5.4 -e 'while os.clock() < 0.3 do end'"
    local _, said, status =
      support.run_in(folder, ("prlimit --nofile=32 $prof record %s -- %s"):format(options, program))
    assert.matches("BPF sampling needs at least 36 file descriptors, and 'ulimit -n' is 32", said, 1, true)
    return said, status
  end

  it("a recording has whole stacks from the perf back end", function()
    assert.is_true(tonumber(record("-o out.folded"):match "([%d.]+)%% complete") > 90)
  end)

  it("BPF is refused", function()
    assert.is_true(select(2, record "--backend bpf") > 0)
  end)
end)
