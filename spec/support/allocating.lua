-- What the specs of `prof alloc` share.

local busted = require "busted"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local allocating = {}

-- The profile of a command, what prof said, and what the program printed.
function allocating.run(flags, command)
  sampling.need "bpf"
  local dir <close> = support.folder()
  local out, said =
    support.must(("%s alloc %s -o %s -- %s"):format(support.prof, flags, dir / "a.pb.gz", command))
  return assert(prof.load(dir / "a.pb.gz")), said, out
end

-- The bytes of a script's. With `--every` the target does not wait for its VM to be found, and on a busy machine
-- the first blocks have a note in place of their frames.
function allocating.in_lua(profile)
  local bytes = 0
  for stack, weight in profile:stacks() do
    local path = sampling.path(stack)
    bytes = bytes + ((path:find ";main chunk;" or path:find ";%[lua: ") and weight or 0)
  end
  return bytes
end

-- For the fixtures called `counted`: each function has as many blocks as its name tells.
function allocating.expect_counted(interpreter, script, count)
  local profile, said =
    allocating.run("", ("%s %s/spec/fixtures/%s %d"):format(interpreter, support.root, script, count))
  busted.assert.not_matches("each call is probed", said)
  local found, expected = {}, {}
  for number = 1, count do
    expected[number] = number
    found[number] = 0
  end
  for stack, _, _, blocks in profile:stacks() do
    local number = tonumber(sampling.path(stack):match ";f(%d%d%d%d);")
    if number then
      found[number] = found[number] + blocks
    end
  end
  for number, blocks in ipairs(found) do
    found[number] = blocks // 10 -- a VM takes a few for itself
  end
  busted.assert.same(expected, found)
end

return allocating
