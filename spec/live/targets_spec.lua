local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local expect, weight = sampling.expect, sampling.weight
local MAIN = "^;_start;[^;]*;[^;]*;main;"

local function ids(profile, label, pattern)
  local seen, count = {}, 0
  for stack, _, labels in profile:stacks() do
    if sampling.path(stack):find(pattern or ";worker;") and not seen[labels[label]] then
      seen[labels[label]], count = true, count + 1
    end
  end
  return count, seen
end

for _, backend in ipairs { "bpf", "perf", "ptrace" } do
  describe("targets on the " .. backend:gsub("bpf", "BPF") .. " back end", function()
    -- On a busy machine the ptrace back end can be kept from a CPU for tens of milliseconds.
    local function ms(samples)
      return sampling.ms(backend == "ptrace" and 4 * samples or samples)
    end

    local function launch(...)
      return sampling.record(backend, { command = { sampling.lives(), ... } })
    end

    -- Attaches to a held workload, lets it go, and records until it has exited.
    local function attach(process, given)
      local session <close> = assert(prof.sampler(sampling.options(backend, given or { pid = process.pid })))
      assert(session:start())
      process.go()
      assert.is_true(session:wait { duration = 120 })
      assert(session:stop())
      return session:profile()
    end

    it("new threads are followed, and keep their names when they have exited", function()
      local profile = launch("threads", ms(30), "4")
      expect(profile, ";worker;", "^;[^;]*;[^;]*;worker;")
      assert.equal(4, (ids(profile, "tid")))
      assert.same({ first = true, second = true }, select(2, ids(profile, "comm", ";spin;")))
    end)

    it("follow = false leaves out threads and children", function()
      for _, life in ipairs { "threads", "children" } do
        local profile =
          sampling.record(backend, { command = { sampling.lives(), life, ms(20), "2" }, follow = false })
        assert.equal(0, (weight(profile, ";worker;")))
      end
    end)

    it("a running process is sampled with the children that it starts later", function()
      local folder <close> = support.folder()
      local process <close> = sampling.held(folder, { sampling.lives(), "children", ms(25), "3" })
      local profile = attach(process)
      expect(profile, ";worker;", MAIN .. "worker;")
      assert.equal(3, (ids(profile, "pid")))
    end)

    it("a process that is no target is left out", function()
      local _ <close> = sampling.spawn { sampling.shapes(), "plain", "60000" }
      local profile = launch("work", ms(50))
      assert.equal(1, (ids(profile, "pid", "")))
    end)

    it("one thread is sampled alone, until it exits", function()
      local process <close> = sampling.spawn { sampling.lives(), "threads", "600000", "2" }
      local tid = sampling.await(function()
        local tids = prof.system.list(("/proc/%d/task"):format(process.pid))
        return #tids == 3 and tonumber(tids[1] == tostring(process.pid) and tids[2] or tids[1])
      end, "the threads")
      local session <close> = assert(prof.sampler(sampling.options(backend, { tid = tid })))
      assert(session:start())
      sampling.await(function()
        return session:stats().samples > 30
      end, "samples")
      assert.is_false(session:wait { duration = 0 })
      process.child:kill(9)
      assert.is_true(session:wait { duration = 120 })
      assert.same({ [tid] = true }, select(2, ids(session:profile(), "tid", "")))
    end)

    it("a target can be added while sampling, and one added twice counts once", function()
      local folder <close> = support.folder()
      local first <close> = sampling.held(folder, { sampling.lives(), "work", ms(100) })
      local second <close> = sampling.held(folder, { sampling.lives(), "work", ms(100) })
      local session <close> = assert(prof.sampler(sampling.options(backend, { pid = first.pid })))
      assert(session:start())
      assert(session:add { pid = { second.pid, first.pid } })
      local expect_time = sampling.time_check()
      first.go()
      second.go()
      assert.is_true(session:wait { duration = 120 })
      for _, process in ipairs { first, second } do
        expect_time(weight(session:profile(), ";worker;", { pid = process.pid }), ms(100), 0.35)
      end
    end)

    it("exec changes the code under one pid", function()
      local profile = launch("exec", ms(40), sampling.shapes "-no-pie", "plain", ms(40))
      expect(profile, ";worker;", MAIN .. "worker;")
      expect(profile, ";inner;", MAIN .. "plain;inner;")
      assert.equal(1, (ids(profile, "pid", ";burn;")))
      assert.same({ lives = true, shapes = true }, select(2, ids(profile, "comm", ";burn;")))
    end)

    it("a renamed thread has each name in its time", function()
      local profile = launch("renamed", ms(50))
      assert.near(0.5, weight(profile, ";spin;", { comm = "before" }) / weight(profile, ";spin;"), 0.3)
      assert.same({ before = true, after = true }, select(2, ids(profile, "comm", ";spin;")))
    end)

    it("a process goes on after its main thread has exited", function()
      expect(launch("orphan", ms(50)), ";worker;", ";orphan;worker;")
      local process <close> = sampling.spawn { sampling.lives(), "orphan", "60000" }
      sampling.await(function()
        return prof.system.read(("/proc/%d/stat"):format(process.pid)):find "%) Z "
      end, "the main thread to exit")
      expect(sampling.take(backend, { pid = process.pid }, 50), ";worker;", ";orphan;worker;")
    end)

    it("a library that takes another's address has its own names and rules #unsanitized", function()
      local function plugin(name, size)
        return support.fixture(
          "stacks/plugin.c",
          ("gcc -O2 -shared -fPIC -DNAME=%s -DSIZE=%d"):format(name, size)
        )
      end
      local profile = launch("plugins", ms(30), "4", plugin("small", 200), plugin("large", 2000))
      for _, name in ipairs { "small", "large" } do
        expect(profile, ";" .. name .. ";", MAIN .. "plugins;enter;" .. name .. ";", 0)
      end
      -- Until the kernel hears of the change its rules are stale, and those samples say so.
      local _, named = weight(profile, ";spin;", { status = "complete" })
      local _, stale = weight(profile, ";spin;", { status = "stale_mapping" })
      assert.is_true(named > stale and named + stale >= 0.95 * select(2, weight(profile, ";spin;")))
    end)

    it("a program that keeps swapping libraries has few stale samples #unsanitized #host", function()
      local function plugin(name)
        return support.fixture("stacks/plugin.c", "gcc -O2 -shared -fPIC -DSIZE=200 -DNAME=" .. name)
      end
      local stats = launch("plugins", "10", "100", plugin "small", plugin "other"):stats()
      assert.is_true(stats.status.complete > 0.75 * stats.samples, stats.status.stale_mapping)
    end)

    it("a program that is overwritten, with its size and time kept, lends no names #host", function()
      local folder <close> = support.folder()
      local source =
        '#include "burn.h"\nFRAME void NAME(void) { burn(100); KEEP_FRAME; }\nint main(void) { NAME(); return 0; }'
      support.write(folder / "p.c", source)
      local build = "gcc -O2 -Wl,--build-id=none -I%s/spec/fixtures/stacks -DNAME=of_$x p.c -o $x"
      local script = "for x in a b; do %s; touch -r p.c $x; ln -s p run_$x; done"
      assert.equal(0, select(3, support.run_in(folder, script:format(build:format(support.root)))))
      local command =
        { "env", "-C", folder.path, "sh", "-c", "for x in a b; do cp -p $x p; ./run_$x; sleep 0.3; done" }
      local profile = sampling.record(backend, { command = command })
      assert.is_true(weight(profile, ";of_b;", { comm = "run_b" }) > 0)
      assert.equal(
        0,
        weight(profile, ";of_a;", { comm = "run_b" }) + weight(profile, ";of_b;", { comm = "run_a" })
      )
    end)

    it("a binary that is deleted while it runs keeps its names", function()
      local folder <close> = support.folder()
      support.must { "cp", sampling.lives(), folder / "doomed" }
      expect(
        sampling.record_lingering(backend, { folder / "doomed", "vanish", ms(50) }),
        ";burn;",
        MAIN .. "worker;"
      )
    end)

    it("a binary that was replaced before the recording keeps its own", function()
      local folder <close> = support.folder()
      support.must { "cp", sampling.lives(), folder / "program" }
      local process <close> = sampling.held(folder, { folder / "program", "work", ms(50) })
      support.must { "cp", "--remove-destination", sampling.shapes(), folder / "program" }
      expect(attach(process), ";burn;", MAIN .. "worker;")
    end)

    it("a path that holds one program and then another names each", function()
      local folder <close> = support.folder()
      local script = ("cd %s; cp %s p; ./p work %s; rm p; cp %s p; ./p plain %s"):format(
        folder.path,
        sampling.lives(),
        ms(50),
        sampling.shapes(),
        ms(50)
      )
      local profile = sampling.record_lingering(backend, { "sh", "-c", script })
      expect(profile, ";worker;", MAIN .. "worker;")
      expect(profile, ";inner;", MAIN .. "plain;inner;")
    end)

    for name, mount in pairs {
      ["other mount and PID namespaces"] = "mount -t tmpfs none $1/root && cp $2 $1/root/program",
      ["an overlay file system"] = "mount -t tmpfs none $1/low && mkdir $1/low/a $1/low/b && cp $2 $1/low/a/program && "
        .. "mount -t overlay none -o lowerdir=$1/low/a:$1/low/b $1/root",
    } do
      it("a program is found in " .. name .. (name:find "overlay" and " #host" or ""), function()
        sampling.need_namespaces()
        local folder <close> = support.folder()
        support.must { "mkdir", folder / "root", folder / "low" }
        local script = mount .. " && exec $1/root/program children " .. ms(25) .. " 2"
        local command =
          { "unshare", "--mount", "--pid", "--fork", "sh", "-c", script, "sh", folder.path, sampling.lives() }
        local profile = sampling.record_lingering(backend, command)
        if name:find "overlay" and profile.exit_status == 32 then
          return pending "this kernel has no overlay file system"
        end
        expect(profile, ";burn;", MAIN .. "worker;")
      end)
    end

    -- Runs a script in a PID namespace of its own, where "the whole machine" is only what it starts.
    local function in_namespace(script)
      sampling.need(backend)
      sampling.need_namespaces()
      local folder <close> = support.folder()
      local prelude = ("local prof, backend, hz, lives, shapes, ms = require 'prof', %q, %d, %q, %q, %q\n"):format(
        backend,
        sampling.hz,
        sampling.lives(),
        sampling.shapes "-no-pie",
        ms(50)
      )
      local file = support.write(
        folder / "script.lua",
        prelude .. script .. ("\nassert(p:write %q)"):format(folder / "p.pb.gz")
      )
      support.must { "unshare", "--pid", "--fork", "--mount-proc", support.prof, file }
      return assert(prof.load(folder / "p.pb.gz"))
    end

    if backend ~= "ptrace" then
      it(
        "the whole machine, from inside a PID namespace, is that namespace alone"
          .. (backend == "perf" and " #host" or ""),
        function()
          local _ <close> = sampling.spawn { sampling.shapes(), "deep", "60000", "3" }
          local profile = in_namespace [[
        local p = assert(prof.record({ all = true, backend = backend, hz = hz, lines = false, buffer = 1 << 24 },
          os.execute, lives .. " work " .. ms))]]
          expect(profile, ";worker;", MAIN .. "worker;")
          assert.equal(0, (weight(profile, ";recurse;")))
          for pid in pairs(select(2, ids(profile, "pid", ""))) do
            assert.is_true(pid < 20)
          end
        end
      )
    end

    it("a pid that is used again is a new process", function()
      local profile = in_namespace [[
        local again = "echo 99 > /proc/sys/kernel/ns_last_pid; "
        local script = ("%s%s work %s; sleep 0.1; %s%s plain %s; true"):format(again, lives, ms, again, shapes, ms)
        local p = assert(prof.record { command = { "sh", "-c", script }, backend = backend, hz = hz, lines = false,
          buffer = 1 << 24 })]]
      expect(profile, ";worker;", MAIN .. "worker;")
      expect(profile, ";inner;", MAIN .. "plain;inner;")
      assert.same({ [100] = true }, select(2, ids(profile, "pid", ";burn;")))
    end)

    it("the script itself is sampled, without the drain thread", function()
      local length = ms(support.guest and 100 or 500) -- under a sanitizer, starting and stopping can add 40 ms
      local function work(word)
        local stop = prof.system.now "thread" + length * 1e6
        repeat
          string.rep("x", 1000):upper()
        until prof.system.now "thread" > stop
        return word, nil, 3
      end
      local expect_time = sampling.time_check()
      local profile, word, none, three = sampling.record(backend, {}, work, "done")
      assert.same({ "done", nil, 3 }, { word, none, three })
      assert.equal(0, (weight(profile, "", { comm = "prof-drain" })))
      expect_time(weight(profile, "", { tid = prof.system.identity().tid }), length, 0.35)
      assert.error(function()
        sampling.record(backend, {}, error, { code = 7 })
      end, { code = 7 })
    end)
  end)
end

describe("the BPF back end", function()
  it("adds up processes that are each shorter than its period #host #unsanitized", function()
    local folder <close> = support.folder()
    local command = { sampling.lives(), "children", "4", "600", folder / "used" }
    local profile = sampling.record("bpf", { command = command, hz = 99 })
    -- Over 250 samples: 30% is about five standard deviations, even if they fall at random.
    assert.near(1, profile:total() / tonumber(support.read(folder / "used")), 0.3)
  end)
end)
