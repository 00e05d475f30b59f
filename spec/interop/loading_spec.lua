-- The verifier takes each BPF program, with each VM's walker. `make test-clang` runs this with other compilers.

local prof = require "prof"
local sampling = require "spec.support.sampling"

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
end)
