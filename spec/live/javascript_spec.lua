local javascript = require "spec.support.javascript"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local NODE, expect = os.getenv "PROF_NODE" or "node", sampling.expect_most

describe("JavaScript's frames #host #x86_64", function()
  for _, backend in ipairs { "bpf", "ptrace" } do
    describe("on the " .. backend .. " back end", function()
      javascript.specs(backend, NODE)
    end)
  end
  javascript.lines_spec(NODE)
  javascript.dump_spec(NODE)

  it("are borne out by their frames on the perf back end, or left out", function()
    local profile = javascript.record("perf", NODE, "split", 500)
    expect(profile, ";half;", ";play;.*split;half;")
    local command = javascript.command(NODE, "churn", os.getenv "PROF_FUNCTIONS" or 1500)
    assert.equal(0, select(2, javascript.churned(sampling.record("perf", { command = command }))))
  end)

  for tier, flags in pairs {
    interpreted = { "--max-optimized-bytecode-size=0", "--no-maglev", "--no-sparkplug" },
    compiled = { "--max-optimized-bytecode-size=0", "--no-maglev", "--always-sparkplug" },
  } do
    it("are there when attached, with no optimizer, and " .. tier, function()
      sampling.need "bpf"
      local process <close> = sampling.running(javascript.command(NODE, "mixed", 1000, table.unpack(flags)))
      sampling.await(function()
        return sampling.weight(sampling.take("bpf", { pid = process.pid }, 5), ";mixed;") > 0
      end, "the scene")
      local profile = sampling.take("bpf", { pid = process.pid }, 400)
      javascript.confirms(profile, NODE)
      assert.is_true(sampling.weight(profile, ";burn;$", { vm_state = tier }) > 0)
    end)
  end

  it("split time among inlined functions as they use it", function()
    local half, three_tenths, fifth = sampling.split(javascript.record("bpf", NODE, "split", 2000))
    assert.near(50, half, 5)
    assert.near(30, three_tenths, 5)
    assert.near(20, fifth, 5)
  end)

  it("are there in a worker", function()
    javascript.confirms(javascript.record("bpf", NODE, "worker", 600), NODE)
  end)

  it("mark the collector, and compiled patterns", function()
    local profile = javascript.record("bpf", NODE, "garbage", 400)
    expect(
      profile,
      ";play;.*PerformGarbageCollection",
      ";play;.*;%[garbage collector%];",
      { vm_state = "collector" }
    )
    expect(
      javascript.record("bpf", NODE, "pattern", 200),
      "%[regular expression%]",
      ";play;pattern;.*%[regular expression%];"
    )
  end)

  it("say where a stack is too deep", function()
    local profile = javascript.record("bpf", NODE, "deep", 200, "--no-opt")
    assert.is_true(sampling.weight(profile, ";%[javascript: too deep%];recurse;") > 0)
  end)

  for _, backend in ipairs { "bpf", "ptrace" } do
    it("are there in a thread that was already waiting, on the " .. backend .. " back end", function()
      sampling.need(backend)
      local folder <close> = support.folder()
      local process <close> = javascript.start_waits(folder, NODE)
      javascript.expect_waits(sampling.record(backend, { pid = process.pid, offcpu = true, duration = 0.2 }))
    end)
  end

  it("are a probe's callers", function()
    sampling.need "bpf"
    local source = "function ask() { return process.ppid; }\n"
      .. "setTimeout(function later() { for (let i = 0; i < 10; i++) ask(); }, 300);"
      .. "setTimeout(() => {}, 900)"
    local calls = assert(prof.record { command = { NODE, "-e", source }, probes = { "getppid" } })
    assert.equal(10, select(2, sampling.weight(calls, ";later;ask;.*getppid;$")))
  end)
end)
