-- The examples of the release's manual, against this build. spec/unit/release_spec.lua has its names and files.
local examples = require "spec.support.examples"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

describe("the released manual", function()
  local text, count = support.read "spec/fixtures/released/examples.md" .. "<!--", 0
  for page, body in text:gmatch " (%S+%.md) %-%->(.-)<!%-%-" do
    local blocks = examples.of(body)
    count = count + #blocks
    it("has examples that still run, with BPF, in " .. page, function()
      sampling.need "bpf"
      examples.run(blocks)
    end)
  end

  it("has no example that is left out", function()
    assert.equal(select(2, text:gsub("\n```%a", "")), count)
  end)
end)
