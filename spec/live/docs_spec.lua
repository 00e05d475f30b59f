-- Runs the manual's examples.
local examples = require "spec.support.examples"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local pages = support.pages()

describe("the manual #host #unsanitized", function()
  for _, page in ipairs(pages) do
    local blocks = examples.of(support.read(page))
    if #blocks > 0 then
      it("has examples that run, with BPF, in " .. page, function()
        sampling.need "bpf"
        examples.run(blocks)
      end)
    end
  end

  it("comes with completion of commands and options", function()
    local script =
      'source lua/bin/prof.bash; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _prof "$1"; echo "${COMPREPLY[*]}"'
    assert.equal("record report\n", (support.must { "bash", "-c", script, "-", support.prof, "re" }))
    assert.equal(
      "--duration\n",
      (support.must { "bash", "-c", script, "-", support.prof, "record", "--dur" })
    )
  end)
end)
