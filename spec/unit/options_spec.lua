local options = require "prof.util.options"
local printable = require "prof.printable"

describe("option checks", function()
  local schema = { duration = options.range(0.0, 10), backend = { "bpf", "perf" }, pid = "integer|table" }

  local function complaint(given)
    return select(2, pcall(options.check, "prof.f", given, schema))
  end

  it("name an unknown option and its nearest spelling, at the caller's line", function()
    assert.matches(
      "options_spec.lua:%d+: prof.f: unknown option 'duratoin' %(did you mean 'duration'%?%)$",
      complaint { duratoin = 1 }
    )
    assert.matches("unknown option 'colour'$", complaint { colour = 1 })
  end)

  it("say what a value should have been", function()
    assert.matches("'pid' must be an integer or table, not 1.5", complaint { pid = 1.5 }, 1, true)
    assert.matches("must be a number from 0 to 10, not", complaint { duration = 0 / 0 }, 1, true)
    assert.matches("not 'bfp' (did you mean 'bpf'?)", complaint { backend = "bfp" }, 1, true)
  end)
end)

describe("printable", function()
  it("keeps text and escapes controls and stray bytes", function()
    assert.equal("naïve \\x1b[2J\\xc2\\x9b\\xff\\x0a", printable "naïve \27[2J\u{9b}\xff\n")
  end)
end)
