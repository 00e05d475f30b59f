local inspecting = require "spec.support.inspecting"
local lua_frames = require "spec.support.lua_frames"
local ordinary = require "spec.support.ordinary"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

inspecting.describe("Lua 5.1", "lua5.1", "#host")
inspecting.describe("Lua 5.2", "lua5.2", "#host")
inspecting.describe("Lua 5.3", "lua5.3", "#host")
inspecting.describe("Lua 5.4", "lua5.4", "#host")
inspecting.describe("LuaJIT", "luajit", "#arm64")

local function deadlocked()
  sampling.need "ptrace"
  local program = support.fixture("inspect/deadlock.c", "gcc -O2 -g -pthread")
  local process = sampling.spawn(lua_frames.command(ordinary.powerless, program))
  inspecting.await_asleep(process.pid, 6)
  return process
end

describe("prof dump", function()
  it("groups a deadlock's threads, with no privileges, and interrupts none #host", function()
    local process <close> = deadlocked()
    local out, said =
      support.must(("%s %s dump -p %d"):format(ordinary.contained(), support.prof, process.pid))
    assert.matches("^3 threads, sleeping: %d+ deadlock, %d+ deadlock, %d+ deadlock\n    epoll_wait ", out)
    assert.matches("\n    take +%S*deadlock.c:15\n    deposit ", out)
    assert.matches("\n    take +%S*deadlock.c:15\n    withdraw ", out)
    assert.matches("^prof: 6 threads; the target was [^\n]*\n$", said)
    inspecting.await_asleep(process.pid, 6)
  end)

  it("has the stacks that gdb has #host", function()
    local process <close> = deadlocked()
    local found, wanted = {}, {}
    for stack, weight, labels in assert(prof.dump { pid = process.pid }):stacks() do
      assert.same({ 1, "S", "complete" }, { weight, labels.state, labels.status })
      local returns = {}
      for at = #stack, 1, -1 do
        returns[#returns + 1] = not stack[at].inlined and stack[at].address or nil
      end
      found[labels.tid] = returns
    end
    local script = "python [print('\\nthread', t.switch() or t.ptid[1], *[f.pc() for f in gdb.FrameIterator."
      .. "FrameIterator(gdb.newest_frame()) if f.type() == gdb.NORMAL_FRAME]) "
      .. "for t in gdb.selected_inferior().threads()]"
    local out = support.must {
      "gdb",
      "-q",
      "-nx",
      "-batch",
      "-iex",
      "set debuginfod enabled off",
      "-p",
      tostring(process.pid),
      "-ex",
      "set backtrace past-main",
      "-ex",
      "python import gdb.FrameIterator",
      "-ex",
      script,
      "-ex",
      "kill",
    }
    -- A frame has its address in its file, and a caller's is that of the call.
    for tid, addresses in out:gmatch "\nthread (%d+) ([%d ]+)" do
      local list = {}
      for address in addresses:gmatch "%d+" do
        list[#list + 1] = (tonumber(address) - (list[1] and 1 or 0)) & 0xfff
      end
      wanted[tonumber(tid)] = list
    end
    for _, list in pairs(found) do
      for at, address in ipairs(list) do
        list[at] = address & 0xfff
      end
    end
    assert.same(wanted, found)
  end)

  it("has a running thread's mixed stack, and writes a profile that prints the same #host", function()
    sampling.need "ptrace"
    local folder <close> = support.folder()
    local process <close> =
      sampling.running { "lua5.4", "-e", "local function spin() while true do end end spin()" }
    local line = ("$prof dump -p %d -o d.pb.gz && $prof report --stacks d.pb.gz"):format(process.pid)
    local out, said = support.run_in(folder, line)
    assert.matches("\n1 thread, running: %d+ lua5.4\n    spin [^\n]*\n    main chunk ", out)
    assert.matches(
      "1 thread, 0 suspended coroutines; the target was stopped for [^;]*; wrote d.pb.gz\n$",
      said
    )
  end)

  it("has a coroutine either running or suspended #host", function()
    sampling.need "ptrace"
    local code = [[
      local function work() for _ = 1, 200 do os.clock() end end
      local all = {}
      for i = 1, 4 do all[i] = coroutine.wrap(function() while true do work() coroutine.yield() end end) end
      while true do for i = 1, 4 do all[i]() work() end end]]
    local process <close> = sampling.running { "lua5.4", "-e", code }
    for _ = 1, 10 do
      local profile = assert(prof.dump { pid = process.pid })
      local suspended = sampling.weight(profile, "", { coroutine = true })
      local is_inside = sampling.weight(profile, ";main chunk;[^;]*;[^;]*;work;") > 0
      local is_outside = sampling.weight(profile, ";main chunk;work;") > 0
      assert.is_true(suspended == 3 and not is_outside or suspended == 4 and not is_inside)
    end
  end)

  it("prints recursion once #host", function()
    local profile = prof.profile { event = "stacks" }
    profile:add({ "main", ("a b "):rep(6):match(("(%a) "):rep(12)) }, 1)
    local text = require("prof.report").stacks(profile)
    assert.equal("1 thread\n    b\n    a\n    [the 2 frames above, 5 more times]\n    main\n", text)
  end)

  it("takes a server's workers with --children, and leaves a stopped one stopped #host", function()
    sampling.need "ptrace"
    local process <close> = sampling.spawn { "sh", "-c", "sh -c 'kill -STOP $$' & exec sleep 600" }
    local child = sampling.await(function()
      return support.run({ "pgrep", "-r", "T", "-P", process.pid }):match "%d+"
    end, "the child")
    finally(function()
      support.run { "kill", "-9", child }
    end)
    inspecting.await_asleep(process.pid)
    local states = {}
    for _, _, labels in assert(prof.dump { pid = process.pid, children = true }):stacks() do
      states[labels.pid] = labels.state
    end
    assert.same({ [process.pid] = "S", [tonumber(child)] = "T" }, states)
    assert.matches("%) T ", support.read("/proc/" .. child .. "/stat"))
  end)
end)

describe("prof heap #host", function()
  it("prints paths, does not stop a sleeper, and its files go to prof diff", function()
    local folder <close> = support.folder()
    local process <close> = inspecting.start(folder, ordinary.powerless .. " lua5.4", "holdings")
    local function run(words)
      local out, said, status = support.run_in(folder, ("%s $prof %s"):format(ordinary.contained(), words))
      assert.equal(0, status, said)
      return out, said
    end
    local out, said = run("heap -p " .. process.pid)
    assert.matches("retaining path\n[^\n]* _G;cache;%[values%];body\n", out)
    assert.matches(
      "^prof: [%d.]+ MiB live and [%d.]+ KiB of garbage in 1 heap; the target was not stopped\n$",
      said
    )
    run(("heap -p %d -o a.pb.gz -o a.svg -o a.html"):format(process.pid))
    assert.matches("0 of %d+ paths changed", (run "diff a.pb.gz a.pb.gz"))
    assert.matches(" userdata", (run "report --by type a.pb.gz"))
  end)

  it("walks a stopped target's heap where it cannot make a copy", function()
    sampling.need "ptrace"
    local folder <close> = support.folder()
    local process <close> = sampling.spawn { "lua5.4", inspecting.script "leaking", folder.path }
    inspecting.leak(folder)
    sampling.await(function()
      local out, said =
        support.must(("TMPDIR=/none %s heap -p %d --format folded"):format(support.prof, process.pid))
      return not said:find "could only be stopped"
        and assert.matches("upvalue sessions;%[values%] 600000\n", out)
    end, "a snapshot")
  end)

  it("does not rank what comes and goes with the garbage above a smaller leak", function()
    local function heap(size)
      local profile = prof.profile { unit = "bytes", event = "heap" }
      for path, weight in pairs { ["[garbage]"] = 900, ["[table of strings]"] = 500, _G = 100 } do
        profile:add({ path }, weight * size)
      end
      return profile
    end
    local diff = assert(prof.diff(heap(1), heap(2)))
    assert.same({ "_G", 1 }, { diff.rows[1].name, #diff:regressions() })
  end)

  it("reads the script's own", function()
    sampling.need "ptrace"
    _G.kept = { ("x"):rep(1 << 20) }
    finally(function()
      _G.kept = nil
    end)
    local most = 0
    for stack, weight in assert(prof.heap { pid = prof.system.identity().pid }):stacks() do
      most = sampling.path(stack):find ";kept;%[values%];$" and weight or most
    end
    assert.near(1 << 20, most, 100)
  end)

  it("says so of a process with no VM", function()
    local process <close> = deadlocked()
    assert.matches("(deadlock) runs no VM", select(2, prof.heap { pid = process.pid }), 1, true)
    assert.matches("give a running process", select(2, support.run { support.prof, "heap" }))
    assert.has_error(function()
      prof.heap {}
    end)
  end)

  it("comes through a heap that is being damaged, as its target does", function()
    sampling.need "ptrace"
    local seed = support.seed()
    local program =
      support.fixture("inspect/damaged.c", 'gcc -O2 -I/usr/include/lua5.4 "$IN" -o "$OUT" -llua5.4')
    local process <close> = sampling.spawn { program, seed:match "%d+" }
    local function stats()
      return assert(prof.heap { pid = process.pid }, seed):stats()
    end
    inspecting.await_asleep(process.pid)
    assert.same({ 1, 0 }, { stats().heaps, stats().faults })
    support.must { "kill", "-USR1", process.pid }
    sampling.await(function()
      return inspecting.sums(assert(prof.heap { pid = process.pid }, seed))["[unknown]"]
    end, "damage")
    for _ = 1, 5 do
      local found = stats()
      assert.is_true(found.heaps >= 1, seed) -- nonsense can pass for another
      -- One stop cannot tell damage from a value that is half written.
      assert.is_true(found.faults == 0 or found.is_cut or found.stops ~= 1, seed)
      assert(prof.dump { pid = process.pid }, seed)
      assert(prof.record { pid = process.pid, wall = true, coroutines = true, duration = 0.05, quiet = true })
    end
    assert.is_nil(process.child:wait())
  end)
end)

-- Three coroutines are nearly always suspended at one place, and one at another.
local WAITS = [[
local function long() coroutine.yield() end
local function short() coroutine.yield() end
local all = {}
for i = 1, 4 do
  all[i] = coroutine.wrap(function() while true do if i < 4 then long() else short() end end end)
  all[i]()
end
while true do
  for i = 1, 4 do all[i]() end
  for _ = 1, 1e5 do local _ = {} end
end]]

for _, backend in ipairs { "bpf", "ptrace" } do
  describe("suspended time on the " .. backend:gsub("bpf", "BPF") .. " back end #host", function()
    for _, interpreter in ipairs { "lua5.4", "luajit" } do
      it("is booked to where each coroutine has yielded, in " .. interpreter, function()
        local given = { command = { interpreter, "-e", WAITS }, wall = true, coroutines = true }
        local session <close> = assert(prof.sampler(sampling.options(backend, given)))
        local function looks(count)
          count = count + session:stats().looks
          sampling.await(function()
            return session:stats().looks >= count
          end, "looks")
        end
        assert(session:start())
        looks(5)
        session:cut()
        looks(100)
        assert(session:stop())
        local profile, wanted = session:profile(), { state = "suspended", coroutine = true }
        local long, short =
          sampling.weight(profile, ";long;", wanted), sampling.weight(profile, ";short;", wanted)
        assert.near(0.75, long / (long + short), 0.03)
        assert.near(4, (long + short) / profile.duration, 0.8)
        assert.is_true(sampling.weight(profile, ";main chunk;") > 0)
      end)
    end
  end)
end

describe("the option coroutines", function()
  it("books the time since the last look too, and a command says when there were few #host", function()
    sampling.need "ptrace"
    local folder <close> = support.folder()
    local code = "all = {} for i = 1, 1e6 do all[i] = {} end held = coroutine.wrap(coroutine.yield) held() "
      .. ("io.open('%s', 'w'):close() while true do end"):format(folder / "ready")
    local process <close> = sampling.spawn { "lua5.4", "-e", code }
    sampling.await(function()
      return prof.system.read(folder / "ready")
    end, "the heap")
    local session <close> =
      assert(prof.sampler { pid = process.pid, wall = true, coroutines = true, quiet = true })
    assert(session:start())
    sampling.await(function()
      return session:stats().looks >= 1
    end, "a look")
    session:wait { duration = 0.4 }
    assert(session:stop())
    local profile = session:profile()
    assert.near(1, sampling.weight(profile, "", { coroutine = true }) / profile.duration, 0.3)
    local _, said = support.run_in(folder, ("$prof wall --coroutines -d 0.05 -p %d"):format(process.pid))
    assert.is_truthy(said:find "coroutines are missing" or said:find "times are rough", said)
  end)

  it("goes with blocked time and a VM's frames #host", function()
    assert.matches(
      "goes with 'offcpu' or 'wall'",
      select(2, pcall(prof.sampler, { self = true, coroutines = true }))
    )
    local given = { self = true, wall = true, coroutines = true, runtime = false }
    assert.matches("needs the frames of the VM", select(2, pcall(prof.sampler, given)))
  end)
end)
