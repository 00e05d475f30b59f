local support = require "spec.support"

local function run_spec(text, environment)
  local folder <close> = support.folder()
  local spec = support.write(folder / "inner_spec.lua", text)
  local out, _, status =
    support.run { "env", "-u", "CI", environment or "A=", support.lua, "/usr/bin/busted", spec }
  return out, status
end

describe("the test harness #host", function()
  it("fails a spec that leaks a descriptor, but not one that drops it", function()
    local out, status = run_spec 'it("keeps", function() _G.kept = io.open "/dev/null" end)'
    assert.matches("leaked descriptor %d", out)
    assert.equal(1, status)
    assert.equal(0, select(2, run_spec 'it("drops", function() io.open "/dev/null" end)'))
  end)

  it("fails a skipped BPF spec in CI alone", function()
    local skipped = 'it("samples", function() pending "no BPF here" end)'
    assert.equal(0, select(2, run_spec(skipped)))
    local out, status = run_spec(skipped, "CI=1")
    assert.matches("may not be skipped", out)
    assert.equal(1, status)
    assert.equal(0, select(2, run_spec('it("counts", function() pending "no PMU" end)', "CI=1")))
  end)
end)
