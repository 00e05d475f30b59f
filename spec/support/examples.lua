-- Runs a page's examples: the blocks marked exactly lua or sh, in order, in one empty folder.

local support = require "spec.support"

local examples = {}

function examples.of(text)
  local blocks = {}
  for language, code in ("\n" .. text):gmatch "\n```([^\n]*)\n(.-)\n```" do
    blocks[#blocks + 1] = (language == "lua" or language == "sh") and { language = language, code = code }
      or nil
  end
  return blocks
end

function examples.run(blocks)
  local folder <close> = support.folder()
  for _, block in ipairs(blocks) do
    support.write(folder / ("block." .. block.language), block.code .. "\n")
    local line = "cd %s && PATH=%s/bin:$PATH HOME=$PWD XDG_CONFIG_HOME=$PWD/.config timeout 120 %s"
    local runner = block.language == "lua" and "prof block.lua" or "bash -e block.sh"
    local _, err, status = support.run(line:format(folder.path, support.build, runner))
    assert(status == 0, ("%s\nended with status %d:\n%s"):format(block.code, status, err))
  end
end

return examples
