-- Runs the manual's examples: the blocks marked exactly lua or sh, in order, in one empty folder for each page.
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local pages = support.pages()

describe("the manual #host #unsanitized", function()
  for _, page in ipairs(pages) do
    local text, blocks = "\n" .. support.read(page), {}
    for language, code in text:gmatch "\n```([^\n]*)\n(.-)\n```" do
      blocks[#blocks + 1] = (language == "lua" or language == "sh") and { language = language, code = code }
        or nil
    end

    if #blocks > 0 then
      it("has examples that run, with BPF, in " .. page, function()
        sampling.need "bpf"
        local folder <close> = support.folder()
        for _, block in ipairs(blocks) do
          support.write(folder / ("block." .. block.language), block.code .. "\n")
          local line = "cd %s && PATH=%s/bin:$PATH HOME=$PWD XDG_CONFIG_HOME=$PWD/.config timeout 120 %s"
          local runner = block.language == "lua" and "prof block.lua" or "bash -e block.sh"
          local _, err, status = support.run(line:format(folder.path, support.build, runner))
          assert(status == 0, ("%s\nended with status %d:\n%s"):format(block.code, status, err))
        end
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
