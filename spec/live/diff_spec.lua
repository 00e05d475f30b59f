local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

describe("a diff of real runs #host #unsanitized", function()
  it("is quiet for the same program, and flags a function that is 10% heavier", function()
    sampling.need "perf"
    local burn = support.fixture "agent/burn.c"
    local function record(heavy)
      local profile = assert(prof.record { command = { burn, "100", "5000", tostring(heavy) }, hz = 19997 })
      -- Only the two functions, whose time the program fixes: what the kernel does meanwhile really does vary.
      local calls = profile:blank()
      for stack, weight, _, count in profile:stacks() do
        for _, frame in ipairs(stack) do
          if frame.name == "light" or frame.name == "heavy" then
            calls:add({ frame.name }, weight, nil, count)
          end
        end
      end
      return calls
    end
    local base = record(5000)
    assert.same({}, prof.diff(base, record(5000)):regressions())
    local regressions = prof.diff(base, record(5500)):regressions()
    assert.same({ 1, "heavy" }, { #regressions, regressions[1] and regressions[1].name })
  end)
end)
