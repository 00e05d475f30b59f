local prof = require "prof"
local sampling = require "spec.support.sampling"
local scripts = require "spec.support.scripts"
local support = require "spec.support"

local function start(given)
  given.command = given.command or scripts.workload "early=600000"
  local session = assert(prof.sampler(sampling.options("bpf", given)))
  assert(session:start())
  return session
end

-- A step takes 5 ms at the least, so a count of steps is a bound on time that no load can break.
local function slow_step()
  local finish = prof.system.now() + 5e6
  repeat
    prof.system.wait(0.005)
  until prof.system.now() >= finish
end

describe("a script that is slower than its samples #host", function()
  for _, keep in ipairs { true, false } do
    it(("ends at its deadline, and the rest is counted (keep = %s)"):format(keep), function()
      local session <close>, seen = start { hz = 10000, keep = keep }, 0
      for _ in session:samples { duration = 1 } do
        seen = seen + 1
        assert(seen <= 260, "past the deadline")
        slow_step()
      end
      assert(session:stop())
      for _ in session:samples() do
        seen = seen + 1
      end
      local stats = session:stats()
      assert.is_true((keep and stats.unqueued or stats.lost_by.queue) > 500)
      assert.same({ stats.taken, 0 }, { seen + stats.unqueued + stats.lost, stats.filtered })
      assert.equal(keep and stats.weight or 0, session:profile():total())
    end)
  end

  it("still runs its policy", function()
    local seen, at_ticks = 0, {}
    local function policy()
      at_ticks[#at_ticks + 1] = seen
    end
    local session <close> = start { hz = 10000, tick = 0.05, policy = policy }
    for _ in session:samples { duration = 1 } do
      seen = seen + 1
      slow_step()
    end
    for i = 2, #at_ticks do
      assert.is_true(at_ticks[i] - at_ticks[i - 1] <= 12)
    end
    assert.is_true(seen - at_ticks[#at_ticks] <= 12)
  end)

  it("ends at its deadline when it is the filter that is slow", function()
    local seen = 0
    local function where()
      seen = seen + 1
      assert(seen <= 600, "past the deadline")
      return slow_step() or true
    end
    local given = { command = scripts.workload "early=600000", hz = 10000, where = where, duration = 1 }
    local stats = sampling.record("bpf", given):stats()
    assert.same({ seen, stats.taken }, { stats.samples, seen + stats.lost })
  end)

  it("is not held up by what came between a deadline that its filter missed and the stop", function()
    local seen = 0
    local function where()
      seen = seen + 1
      assert(seen <= 200, "past the deadline")
      return slow_step() or true
    end
    local session <close> = start { hz = 10000, where = where }
    local function await_backlog()
      local taken = session:stats().taken
      sampling.await(function()
        return session:stats().taken > taken + 1000
      end, "a backlog")
    end
    await_backlog()
    session:wait { duration = 0 }
    await_backlog()
    assert(session:stop())
    session:profile()
    local stats = session:stats()
    assert.equal(stats.taken, seen + stats.lost)
  end)

  it("ends at Ctrl-C", function()
    sampling.need "bpf"
    local dir <close> = support.folder()
    support.write(
      dir / "slow.lua",
      [[
        local prof = require "prof"
        local s <close>, seen = assert(prof.sampler { command = { arg[1], "early=600000" }, hz = 10000 }), 0
        assert(s:start())
        for _ in s:samples() do
          seen = seen + 1
          prof.system.wait(0.005)
          if seen == 100 then io.popen("kill -INT " .. prof.system.identity().pid):close() end
          assert(seen < 160, "past the signal")
        end
        print(s:stats().unqueued > 0)
      ]]
    )
    assert.equal("true\n", (support.must { support.prof, dir / "slow.lua", scripts.workload()[1] }))
  end)
end)

describe("a script that is closed after the terminal's Ctrl-C #host", function()
  it("lets its command clean up", function()
    local dir <close> = support.folder()
    support.write(dir / "target.sh", "trap 'sleep 0.5; : > clean; exit' INT; : > ready; while :; do :; done")
    support.write(
      dir / "script.lua",
      [[local s <close> = assert(require("prof").sampler { command = { "sh", "target.sh" } })
        s:start() for _ in s:samples() do end]]
    )
    local keys =
      "until [ -e ready ]; do sleep 0.05; done; printf '\\003'; until [ -e over ]; do sleep 0.05; done"
    support.run_in(
      dir,
      ('{ %s; } | { script -qc "exec $prof script.lua" /dev/null; : > over; }'):format(keys)
    )
    assert.equal("", support.read(dir / "clean"))
  end)
end)

describe("a command whose reader goes #host", function()
  for _, command in ipairs { "trace", "trace -d 1", "top -i 0.05", "latency hot" } do
    it("still writes its file: " .. command, function()
      sampling.need "bpf"
      local dir <close> = support.folder()
      local line = "{ $prof %s -o out.pb.gz -- %s hot=1 early=500; echo $? > status; } | head -c 0"
      support.run_in(dir, line:format(command, scripts.workload()[1]))
      assert.equal("0\n", support.read(dir / "status"))
      assert.is_true(assert(prof.load(dir / "out.pb.gz")):total() > 0)
    end)
  end

  for _, command in ipairs { "trace", "top -i 0.05" } do
    it("lets the command that it launched finish: " .. command, function()
      sampling.need "bpf"
      local dir <close> = support.folder()
      local code = "while os.clock() < 0.5 do end io.open('finished', 'w'):close()"
      support.run_in(dir, ('$prof %s -o out.pb.gz -- lua5.4 -e "%s" | head -c 0'):format(command, code))
      assert.equal("", support.read(dir / "finished"))
    end)
  end

  it("writes its file when standard output is full, and fails", function()
    sampling.need "bpf"
    local dir <close> = support.folder()
    local line = ("$prof trace -o out.pb.gz -- %s early=200 > /dev/full"):format(scripts.workload()[1])
    local _, said, status = support.run_in(dir, line)
    assert.same({ 1, true }, { status, said:find "No space left" ~= nil })
    assert.is_true(assert(prof.load(dir / "out.pb.gz")):total() > 0)
  end)
end)

describe("a launched command", function()
  it("keeps the limit on descriptors that prof raises for itself", function()
    sampling.need "perf"
    local dir <close> = support.folder()
    assert.equal(
      "200\n",
      (support.run_in(dir, "ulimit -Sn 200; $prof record -o x.folded -- sh -c 'ulimit -n'"))
    )
  end)
end)

describe("an option that is given twice", function()
  local function run(words)
    sampling.need "perf"
    local dir <close> = support.folder()
    return support.run_in(
      dir,
      ("$prof record --format folded %s -- %s early=100"):format(words, scripts.workload()[1])
    )
  end

  it("narrows further if it is a filter", function()
    assert.equal("", (run [[--where 'comm "nobody"' --where 'func "early"']]))
    assert.matches(";early;", (run [[--where 'comm "work*"' --where 'func "early"']]))
  end)

  it("is otherwise pointed out", function()
    assert.matches("%-%-hz is given more than once", (select(2, run "-F 99 -F 199")))
  end)
end)
