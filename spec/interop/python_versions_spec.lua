local layouts = require "spec.layouts"
local python = require "spec.support.python"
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
