local support = require "spec.support"

describe("frames that are inferred from code", function()
  -- Some of the C library's assembly has tables that leave out its pushes.
  for library, bounds in pairs {
    ["libc.so.6"] = { known = 0.95, wrong = 1e-3 },
    ["libm.so.6"] = { known = 0.98, wrong = 1e-4 },
    ["libstdc++.so.6"] = { known = 0.85, wrong = 1e-4 },
    ["liblua5.4.so.0"] = { known = 0.95, wrong = 1e-4 },
  } do
    it("agree with the unwind tables of " .. library, function()
      local path = support.must("echo /usr/lib/$(uname -m)-linux-gnu/" .. library):gsub("\n", "")
      local out, err = support.must { support.build .. "/drivers/inference", path }
      local right, unknown, wrong = out:match "(%d+) right, (%d+) unknown, (%d+) wrong"
      assert(right / (right + unknown) > bounds.known, out)
      assert(wrong / right < bounds.wrong, out .. err:sub(1, 1000))
    end)
  end
end)
