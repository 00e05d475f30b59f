-- The verifier takes each BPF program, with each VM's walker. `make test-clang` runs this with other compilers.

local java = require "spec.support.java"
local javascript = require "spec.support.javascript"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local LUA = "local stop = os.clock() + 0.4 while os.clock() < stop do io.open('/dev/null'):close() end"
local PYTHON =
  "import time\nstop = time.process_time() + 0.4\nwhile time.process_time() < stop: open('/dev/null').close()"

local SESSIONS = {
  ticks = { event = { "cpu-clock:p", "page-faults" }, where = prof.filter.comm "*" },
  waits = { wall = true, wakers = true },
  tracepoints = {
    event = "syscalls:sys_enter_openat",
    period = 1,
    capture = { path = "str(filename)" },
    where = prof.filter.value("path", "/dev/*"),
  },
  probes = {
    probes = { { name = "open64", capture = { path = "str(arg1)", fd = "i32(result)" }, returns = true } },
    scopes = { { label = "fd", probe = "close", value = "i32(arg1)" } },
  },
}

describe("BPF programs load, and name the frames of", function()
  for vm, command in pairs {
    lua = { "lua5.4", "-e", LUA },
    luajit = { "luajit", "-e", LUA },
    python = { "/usr/bin/python3", "-c", PYTHON },
  } do
    for kind, options in pairs(SESSIONS) do
      it(("%s, with %s"):format(vm, kind), function()
        local given = { command = command }
        for name, value in pairs(options) do
          given[name] = value
        end
        assert.is_true(sampling.record("bpf", given):stats().runtime.named > 0)
      end)
    end
  end

  -- A guest sees them where they lie by default, in the checkout.
  local jits = os.getenv "PROF_JITS" or support.root .. "/build/cache/jits"

  -- With no walker, user space would walk a copy of each of those stacks. Start-up has many copies either way.
  it("java", function()
    local command = java.command(jits .. "/openjdk-21/lib/jvm", "split", 1000)
    local session <close> = assert(prof.sampler(sampling.options("bpf", { command = command })))
    assert(session:start())
    for _ = 1, 100 do
      session:wait { duration = 1 }
      local profile = session:profile()
      if select(2, sampling.weight(profile, "Scenes%.main;Scenes%.split;")) > session:stats().copied then
        return
      end
    end
    error "user space did the walking"
  end)

  it("node", function()
    local command = javascript.command(jits .. "/nodejs-22/bin/node", "split", 1000)
    local session <close> = assert(prof.sampler(sampling.options("bpf", { command = command })))
    assert(session:start())
    for _ = 1, 100 do
      session:wait { duration = 1 }
      if sampling.weight(session:profile(), ";play;.*half;") > 0 then
        return
      end
    end
    error "no sample had its functions"
  end)
end)
