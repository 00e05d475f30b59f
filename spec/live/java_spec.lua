local java = require "spec.support.java"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local DEBIAN, expect = java.DEBIAN, sampling.expect_most

describe("Java's frames #host #x86_64", function()
  for _, backend in ipairs { "bpf", "perf", "ptrace" } do
    describe("on the " .. backend .. " back end", function()
      java.specs(backend, DEBIAN)
    end)
  end
  java.dump_spec(DEBIAN)

  it("are there in the interpreter, when attached", function()
    sampling.need "bpf"
    local process <close> = sampling.running(java.command(DEBIAN, "mixed", 1000, "-Xint"))
    sampling.await(function()
      return sampling.weight(sampling.take("bpf", { pid = process.pid }, 5), "Scenes%.mixed;") > 0
    end, "the scene")
    local profile = sampling.take("bpf", { pid = process.pid }, 400)
    java.confirms(profile, DEBIAN)
    assert.is_true(sampling.weight(profile, "Scenes%.burn;$", { vm_state = "interpreted" }) > 0)
    for stack in profile:stacks() do
      for _, frame in ipairs(stack) do
        assert(
          frame.name ~= "java.util.stream.IntPipeline.sum"
            or frame.file == "java/util/stream/IntPipeline.java"
        )
      end
    end
  end)

  it("split time among inlined methods as they use it", function()
    local half, three_tenths, fifth =
      sampling.split(java.record("bpf", DEBIAN, "split", 2000, "-XX:+UseG1GC"))
    assert.near(50, half, 5)
    assert.near(30, three_tenths, 5)
    assert.near(20, fifth, 5)
  end)

  it("go on through a frame that awaits its deoptimization", function()
    local profile = java.record("bpf", DEBIAN, "deoptimized", 800)
    expect(
      profile,
      "afterwards;",
      ";Scenes%.main;Scenes%.deoptimized;Scenes%.ruledOut;[^;]*;[^;]*;Scenes%.afterwards;"
    )
  end)

  it("mark the collector", function()
    local profile = java.record("bpf", DEBIAN, "garbage", 300, "-XX:+UseG1GC", "-Xmx16m")
    expect(profile, "GangWorker::run", ";%[garbage collector%];GangWorker::run", { vm_state = "collector" })
  end)

  it("say where a stack is too deep", function()
    local profile = java.record("bpf", DEBIAN, "deep", 200, "-Xint")
    assert.is_true(sampling.weight(profile, "^;Scenes%.recurse;", { status = "truncated" }) > 0)
    assert.equal(0, (sampling.weight(profile, "^;Scenes%.recurse;", { status = "complete" })))
  end)

  for _, backend in ipairs { "bpf", "ptrace" } do
    it("are there in threads that were already waiting, on the " .. backend .. " back end", function()
      sampling.need(backend)
      local folder <close> = support.folder()
      local process <close>, truth = java.start_waits(folder, DEBIAN)
      java.expect_waits(sampling.record(backend, { pid = process.pid, offcpu = true, duration = 0.2 }), truth)
    end)
  end

  it("are a probe's callers", function()
    local words = java.command(DEBIAN, "writes", 1000)
    local command = { "sh", "-c", 'exec "$@" > /dev/null', "sh", table.unpack(words) }
    local calls =
      sampling.take("bpf", { command = command, event = "syscalls:sys_enter_write", period = 1 }, 5000)
    assert.is_true(sampling.weight(calls, ";Scenes%.main;Scenes%.tell;.*writeBytes;.*write;$") > 0)
  end)

  it("are left out with runtime = false", function()
    local profile = sampling.record("bpf", { command = java.command(DEBIAN, "split", 0.2), runtime = false })
    assert.equal(0, (sampling.weight(profile, "Scenes")))
  end)
end)
