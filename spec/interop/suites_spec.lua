local sampling = require "spec.support.sampling"
local support = require "spec.support"

local GTEST = "/usr/src/googletest/googletest"
local GREENLET =
  "contextvars cpp extension_interface gc generator generator_nested stack_saved throw tracing weakref"

local suites = {
  {
    name = "greenlet's, in Python, which copies stacks in and out",
    command = "/usr/bin/python3 -m unittest -v " .. GREENLET:gsub("%S+", "greenlet.tests.test_%0"),
    hot = "_PyEval_EvalFrameDefault",
    verdict = "\n(test_[^\n]* %.%.%. %a+)",
  },
  {
    name = "GoogleTest's, in C++, which throws and forks",
    build = ("g++ -I$G/include -I$G $G/src/gtest-all.cc $G/src/gtest_main.cc $G/test/gtest_unittest.cc -o suite"):gsub(
      "%$G",
      GTEST
    ),
    command = "./suite",
    hot = "'operator new(unsigned long)'",
    verdict = "\n(%[ +%u+ +%] %S+%.%S+)",
  },
  {
    name = "encoding/gob's, in Go, which panics and moves stacks",
    build = "CGO_ENABLED=1 go test -c -ldflags=-linkmode=external -o suite encoding/gob",
    command = "./suite -test.v -test.short",
    hot = "'encoding/gob.(*Decoder).decodeValue'",
    verdict = "\n%s*(%-%-%- %u+: %S+)",
  },
}

for _, suite in ipairs(suites) do
  describe("the test suite of " .. suite.name .. ",", function()
    it("passes unchanged under prof latency and prof alloc", function()
      sampling.need "bpf"
      local dir <close> = support.folder()
      local function run(prefix)
        local out, said, status = support.run_in(dir, ("%s sh -c '%s 2>&1'"):format(prefix, suite.command))
        assert(status == 0, out:sub(-2000) .. said)
        local verdicts = {}
        for verdict in out:gmatch(suite.verdict) do
          verdicts[#verdicts + 1] = verdict
        end
        table.sort(verdicts)
        return verdicts, tonumber(((said:match "([%d,]+) samples" or "0"):gsub(",", "")))
      end
      support.must(("cd %s && %s"):format(dir.path, suite.build or "true"))
      local plain = run ""
      assert.is_true(#plain >= 40)
      for prefix, fewest in pairs { ["latency " .. suite.hot] = 500, ["alloc -o out.folded"] = 1 } do
        local verdicts, calls = run(("$prof %s --"):format(prefix))
        assert.same(plain, verdicts)
        assert(calls >= fewest, calls .. " calls under " .. prefix)
      end
    end)
  end)
end
