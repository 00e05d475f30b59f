local profiles = require "spec.support.profiles"

describe("a pprof file whose start has no zero byte", function()
  it("is not taken for text, whatever its bytes spell", function()
    local function number(value)
      return value < 128 and string.char(value) or string.char(value & 127 | 128, value >> 7)
    end
    local function field(tag, body)
      return tag .. number(#body) .. body
    end
    local sample = field("\x12", "\x08\x01\x10\x01")
    local parts = { field("\x0a", "\x08\x01\x10\x02"), field("\x32", "\n@x[\n"), sample:rep(12000) }
    table.insert(parts, 2, field("\x22", "\x08\x01"))
    local bytes = table.concat(parts)
    local _, message = profiles.load(bytes)
    local _, as_pprof = profiles.load(bytes, { format = "pprof" })
    assert.equal(as_pprof, message)
    assert.not_matches("COUNT", message or "")
  end)
end)
