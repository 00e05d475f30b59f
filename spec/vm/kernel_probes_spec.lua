-- A host may allow neither fentry nor kprobes. Linux 6.1 has the first on x86-64, and only the second on arm64.
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

describe("a BPF probe of a kernel function", function()
  it("has its arguments, its result and the whole stack, with Lua frames", function()
    sampling.need "bpf"
    local folder <close> = support.folder()
    local code = [[
      local function load_it(path) local file = io.open(path); file:setvbuf "no"; return file:read(5), file:close() end
      while true do load_it(arg[1]); os.execute "sleep 0.1" end]]
    local capture = { text = "str(arg2, result)", wanted = "arg3", place = "at(arg4)" }
    local session <close> = assert(prof.sampler {
      backend = "bpf",
      lines = false,
      command = {
        "lua5.4",
        support.write(folder / "s.lua", code),
        support.write(folder / "data", "hello, world"),
      },
      probes = {
        { kernel = "vfs_read", returns = true, capture = capture },
        { kernel = "no_such_function", optional = true },
      },
      where = prof.filter.value("text", "hello"),
    })
    assert(session:start())
    local next_call = session:samples()
    local _, _, call = next_call(), next_call(), next_call()
    assert.same({ text = "hello", wanted = 5, place = 0 }, call.values)
    assert.same({ "vfs_read", 5, "complete", "kernel" }, { call.probe, call.result, call.status, call.mode })
    assert.matches(";main chunk;load_it;read;", sampling.path(call.stack))
    assert.same(
      { "ksys_read", "vfs_read" },
      { call.stack[#call.stack - 1].name, call.stack[#call.stack].name }
    )
  end)

  it("is listed, and one that is not there is refused #x86_64", function()
    assert.same(
      { { name = "kernel:vfs_read", kind = "kernel" } },
      prof.probes { kernel = true, match = "vfs_read" }
    )
    assert.matches(
      "no such function",
      select(2, prof.sampler { self = true, probes = { "kernel:no_such_function" } })
    )
  end)
end)
