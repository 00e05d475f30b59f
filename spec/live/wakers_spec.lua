local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"
local values = require "spec.support.values"

describe("a wait's waker, with BPF,", function()
  it("is the thread that wrote, with its stack, or the timer's interrupt", function()
    local samples, stats, profile =
      values.samples { command = values.command("pipe", 10), offcpu = true, wakers = true }
    local by_thread, by_timer = 0, 0
    for _, wait in ipairs(samples) do
      local path, waker = sampling.path(wait.stack), wait.waker
      if path:find ";consumer;" and wait.state == "S" then
        assert.same({ "producer", wait.pid }, { waker.comm, waker.pid })
        assert.matches(";producer;[^;]*write;", sampling.path(waker.stack))
        by_thread = by_thread + 1
      elseif path:find ";producer;usleep;" and wait.state == "S" then
        assert.same({ "[interrupt]", ";" }, { waker.comm, sampling.path(waker.stack), waker.pid })
        by_timer = by_timer + 1
      end
    end
    assert.is_true(by_thread >= 3 and by_timer >= 8, by_thread .. " " .. by_timer)
    assert.equal(
      profile:filter(prof.filter.func "producer"):total(),
      sampling.weight(profile:without_wakers(), ";producer;")
    )
    assert.equal(stats.taken, stats.samples + stats.lost)
    assert.equal(
      by_thread,
      select(
        2,
        sampling.weight(
          profile,
          ";consumer;.*;%[woken by producer%];.*;producer;",
          { waker = "producer", state = "S" }
        )
      )
    )
  end)

  it("that is no target shows none of its own frames #host", function()
    sampling.need "bpf"
    local folder <close> = support.folder()
    support.must { "mkfifo", folder / "pipe" }
    local reader <close> = sampling.spawn { "cat", folder / "pipe" }
    sampling.await(function()
      return support.read(("/proc/%d/stat"):format(reader.pid)):find "%(cat%) S"
    end, "the reader")
    local session <close> = assert(
      prof.sampler { pid = reader.pid, wall = true, wakers = true, where = prof.filter.label("waker", "tee") }
    )
    assert(session:start())
    support.must { "tee", folder / "pipe" }
    local waker = session:samples { duration = 60 }().waker
    assert.same({ ";", true }, { sampling.path(waker.stack), #waker.stack > 2 })
  end)

  it("is in the table of `prof offcpu`, which names the program's own functions #host", function()
    sampling.need "bpf"
    local folder <close> = support.folder()
    local target = table.concat(values.command("pipe", 10), " ")
    local out = support.run_in(folder, "$prof offcpu --wakers -- " .. target)
    assert.matches("\n *[3-6]%d%.%d%% [^\n]* values +consumer\n", out)
    assert.matches("values +consumer +producer +producer\n", out)
    assert.matches("producer +producer +%[interrupt%]", out)
    for _, backend in ipairs { "bpf", "ptrace" } do
      out = support.run_in(folder, ("$prof wall --backend %s -- %s"):format(backend, target))
      assert.matches("function\n[^\n]* values +%l+er\n[^\n]* values +%l+er\n", out)
    end
    out = support.run_in(
      folder,
      ("$prof offcpu --wakers -o p.pb.gz -- %s; $prof report --wakers p.pb.gz"):format(target)
    )
    assert.matches("values +consumer +producer +producer\n", out)
    assert.not_matches(
      "try_to_wake_up",
      (support.run_in(folder, "$prof report p.pb.gz; $prof report --by waker p.pb.gz"))
    )
    out = support.run_in(folder, "$prof convert -o p.folded p.pb.gz; $prof report --wakers p.folded")
    assert.matches(" consumer +producer +producer\n", out)
  end)
end)
