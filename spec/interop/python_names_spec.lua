local prof = require "prof"

describe("CPython's perf trampoline", function()
  it("names the running Python function", function()
    local source = [[
import time
def inner():
    while time.process_time() < 0.6: sum(range(1000))
def outer(): inner()
outer()]]
    local profile = assert(prof.record {
      command = { os.getenv "PROF_PYTHONS" .. "/3.12/bin/python", "-X", "perf", "-c", source },
      runtime = "full",
    })
    local named = 0
    for stack, weight, labels in profile:stacks() do
      local names = {}
      for _, frame in ipairs(stack) do
        names[#names + 1] = frame.kind == "jit" and frame.name or nil
      end
      named = named + (names[#names] == "py::inner:<string>" and weight or 0)
      os.remove(("/tmp/perf-%d.map"):format(labels.pid))
    end
    assert.is_true(named / profile:total() > 0.7)
  end)
end)
