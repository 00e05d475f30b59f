local allocating = require "spec.support.allocating"
local layouts = require "spec.layouts"
local prof = require "prof"
local python = require "spec.support.python"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

-- 3.15 stands for the versions to come: nothing in prof knows of it.
for version in ("3.8 3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15"):gmatch "%S+" do
  local home = ("%s/%s"):format(os.getenv "PROF_PYTHONS", version)
  local program = home .. "/bin/python"

  describe("Python " .. version, function()
    describe("on the BPF back end", function()
      python.specs("bpf", program)
    end)
    python.dump_spec(program)

    it("has its frames in each allocation", function()
      if version:find "t$" then -- whose objects are in a heap of its own
        local _, said = allocating.run("", program .. " -Sc pass")
        return assert.matches("heap of Python's own", said)
      end
      allocating.expect_counted(program, "python/counted.py", 100)
    end)

    it("is read as its headers have it", function()
      local expected, found = {}, {}
      for name, value in
        layouts.printouts(home .. "/include/python" .. version)[1].text:gmatch "\n(%S+ %S+) ([^\n]+)"
      do
        expected[name] = value ~= "0" and value or nil
      end
      for name, value in
        support.must({ support.build .. "/drivers/python_layout", program }):gmatch "(%S+) (%d+)"
      do
        found["python " .. name] = value ~= "0" and value or nil
      end
      assert.same(expected, found)
    end)
  end)
end

describe("Python", function()
  local function home(version)
    return ("%s/%s/bin/python"):format(os.getenv "PROF_PYTHONS", version)
  end

  it("has no line where its JIT does not keep one", function()
    local command = { "env", "PYTHON_JIT=1", home "3.15", python.SCENES, "split", "0.5" }
    local compiled = 0
    for stack, _, labels, count in sampling.record("bpf", { command = command }):stacks() do
      if labels.vm_state == "compiled" then
        compiled = compiled + count
        assert.matches(":0$", (python.chain(stack)))
      end
    end
    assert.is_true(compiled > 100)
  end)

  it("takes no name from a source that was written after it started", function()
    sampling.need "ptrace"
    local folder <close> = support.folder()
    local source = "import time\nclass %s:\n  def run(self): [time.sleep(1000) for _ in 'a']\nOld().run()"
    local process <close> =
      sampling.spawn { home "3.10", support.write(folder / "a.py", source:format "Old") }
    local function chain()
      local next_stack = assert(prof.dump { pid = process.pid }):stacks()
      return python.chain((next_stack())):gsub(":%d+", "")
    end
    sampling.await(function()
      return chain() == "<module>;Old.run;Old.run.<locals>.<listcomp>"
    end, "its sleep")
    prof.system.wait(0.05)
    support.write(folder / "a.py", source:format "New")
    assert.equal("<module>;run;<listcomp>", (chain()))
  end)
end)
