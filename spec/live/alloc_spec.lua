local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

-- Bytes by the function that main called, what prof said, and what the program printed.
local function alloc(flags, command)
  sampling.need "bpf"
  local dir <close> = support.folder()
  local out, said =
    support.must(("%s alloc %s -o %s -- %s"):format(support.prof, flags, dir / "a.pb.gz", command))
  local profile, steps, blocks = assert(prof.load(dir / "a.pb.gz")), {}, 0
  for stack, weight, _, count in profile:stacks() do
    local step = sampling.path(stack):match ";main;(by_%w+);" or sampling.path(stack):match ";(churn);"
    blocks = blocks + count
    if step then
      steps[step] = (steps[step] or 0) + weight
    end
  end
  assert.equal(blocks, tonumber((said:match "([%d,]+) samples?, [^\n]*\n$":gsub(",", ""))))
  return steps, said, out
end

local function program(flags)
  return support.fixture(
    "probes/allocators.cc",
    'g++ -O2 -fno-optimize-sibling-calls "$IN" -o "$OUT" ' .. flags
  )
end

describe("prof alloc #host", function()
  for name, flags in pairs {
    glibc = "",
    ["static glibc"] = "-static",
    jemalloc = "-DJEMALLOC -l:libjemalloc.so.2",
    tcmalloc = "-DTCMALLOC -l:libtcmalloc_minimal.so.4",
    mimalloc = "-DMIMALLOC -l:libmimalloc.so.2",
    ["a prefixed jemalloc"] = "-DPREFIXED",
  } do
    it("counts each way to take and give back memory once, with " .. name, function()
      local has_own = flags:find "-D"
      local steps, said = alloc("", program(flags))
      assert.same({ by_new = 8000, by_delete = 12 * 96, by_c = 5100, by_own = has_own and 1300 }, steps)
      assert.not_matches("missing", said)
      assert.same(
        { by_new = 8000, by_c = 5000, by_own = has_own and 1000 },
        (alloc("--unfreed", program(flags)))
      )
    end)
  end

  it("lets a preloaded new throw, and does not blame the buffer", function()
    local library = support.must("gcc -print-file-name=libjemalloc.so.2"):gsub("\n", "")
    local steps, said, out = alloc("--unfreed", ("env LD_PRELOAD=%s %s throw"):format(library, program ""))
    assert.same({ { by_new = 8000, by_c = 5000 }, "caught\n" }, { steps, out })
    assert.matches("not seen to return", said)
    assert.not_matches("buffer", said)
  end)

  it("follows a program to musl, which is its loader", function()
    local bare = support.fixture("probes/bare.c", "musl-gcc -O2 -fno-builtin")
    assert.same({ churn = 111000 }, (alloc("", bare)))
    assert.same({ churn = 1000 }, (alloc("--unfreed --module libc", bare)))
  end)

  it("says which allocations it cannot see", function()
    local stripped, static = program "-DPREFIXED -s", program "-static -s"
    assert.matches(stripped .. " has a jemalloc of its own", select(2, alloc("", stripped)), 1, true)
    local _, said = alloc("", static .. " ls")
    assert.matches(static .. " is linked statically and has no symbol for malloc", said, 1, true)
    assert.matches("the function is in no file that the target loaded", said)
    local copier = program "-DMIMALLOC -l:libmimalloc.so.2" .. " copy"
    assert.matches("the blocks of mi_strdup and its like are missing", select(2, alloc("", copier)))
    assert.matches("unless PYTHONMALLOC=malloc", select(2, alloc("", "/usr/bin/python3 -Sc pass")))
  end)
end)
