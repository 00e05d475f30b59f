local allocating = require "spec.support.allocating"
local lua_frames = require "spec.support.lua_frames"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

-- Bytes by the function that main, or the main chunk, called; and the number of blocks.
local function by_step(profile)
  local steps, blocks = {}, 0
  for stack, weight, _, count in profile:stacks() do
    local step = sampling.path(stack):match ";main;(by_%w+);" or sampling.path(stack):match ";(churn);"
    step = step or sampling.path(stack):match ";main chunk;(l%a+);"
    blocks = blocks + count
    if step then
      steps[step] = (steps[step] or 0) + weight
    end
  end
  return steps, blocks
end

-- The bytes by step, what prof said, and what the program printed.
local function alloc(flags, command)
  local profile, said, out = allocating.run(flags, command)
  local steps, blocks = by_step(profile)
  assert.equal(blocks, tonumber((said:match "([%d,]+) samples?, [^\n]*\n$":gsub(",", ""))))
  return steps, said, out
end

-- What a script never frees. Names are read from the live process, so it stays until its last calls have come.
local function unfreed(every, interpreter, script, ...)
  sampling.need "bpf"
  local dir <close> = support.folder()
  local gate = support.write(dir / "gate", "")
  local command = lua_frames.command(interpreter, lua_frames.script(script), gate, ...)
  local blocks = prof.allocations { unfreed = true, every = every, command = command }
  local probes = { "rename", table.unpack(blocks.probes) }
  local session <close> =
    assert(prof.sampler { command = blocks.command, probes = probes, buffer = 1 << 25, queue = 1 << 21 })
  assert(session:start())
  for sample in session:samples() do
    blocks:add(sample)
    local _ = sample.probe == "rename" and os.remove(gate)
  end
  session:finish()
  return (by_step(blocks:profile(session)))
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
    local steps, said = alloc("", bare)
    assert.same({ churn = 111000 }, steps)
    assert.not_matches("probed", said)
    assert.not_matches("missing", said)
    assert.same({ churn = 1000 }, (alloc("--unfreed --module libc", bare)))
  end)

  local MIB, PART = 1 << 20, 64 << 10
  local function phases(words, flags)
    local compiler = 'gcc -O2 -fno-builtin -fno-optimize-sibling-calls "$IN" -o "$OUT" '
    return support.fixture("probes/phases.c", compiler .. (flags or "")) .. " " .. words
  end

  for how, flag in pairs { preloaded = "", probed = "--no-preload " } do
    it("counts mapped pages once, and what there was at the peak, " .. how, function()
      local all = { by_leak = MIB, by_peak = 30000000, by_pages = 6 * MIB, by_part = 3 * PART }
      all.by_small, all.by_growing, all.by_aligned = 5 * PART, 3 * PART, 2 * PART
      assert.same(all, (alloc(flag, phases "1")))
      assert.same(
        { by_leak = MIB, by_pages = 3 * MIB, by_part = 2 * PART },
        (alloc(flag .. "--unfreed", phases "1"))
      )
      assert.same({ by_leak = MIB, by_peak = 30000000 }, (alloc(flag .. "--peak", phases "1")))
    end)
  end

  it("lists the callers, and not the allocators", function()
    sampling.need "bpf"
    local dir <close> = support.folder()
    assert.matches("function\n[^\n]* by_peak\n", (support.run_in(dir, "$prof alloc -- " .. phases "1")))
  end)

  for name, flags in pairs { glibc = "", jemalloc = "-Wl,--no-as-needed -l:libjemalloc.so.2" } do
    it("samples by bytes with no probe on the other calls, in a child too, with " .. name, function()
      local steps, said = alloc("--every 256k", "sh -c " .. support.quote(phases("4000 fork", flags)))
      assert.not_matches("each call", said)
      for step, parts in pairs { by_small = 5, by_growing = 3, by_aligned = 2 } do
        assert.near(1, steps[step] / (4000 * parts * PART), 0.1)
      end
      assert.same({ MIB, 30000000, 6 * MIB }, { steps.by_leak, steps.by_peak, steps.by_pages })
    end)
  end

  it("follows the frees of the blocks that it has sampled", function()
    local steps = alloc("--every 256k --unfreed", phases "500")
    steps.by_part = nil
    assert.same({ by_leak = MIB, by_pages = 3 * MIB }, steps)
    assert.same({ by_leak = MIB, by_peak = 30000000 }, (alloc("--every 256k --peak", phases "500")))
  end)

  it("samples by probing each call where it cannot preload, and says why", function()
    local steps, said = alloc("--every 4k", phases("40", "-static"))
    assert.matches("each call is probed, which slows the target, since %S+ is linked statically", said)
    assert.near(1, steps.by_small / (40 * 5 * PART), 0.1)
    assert.matches(
      "calls its allocator's",
      select(2, alloc("--every 4k", program "-DJEMALLOC -l:libjemalloc.so.2"))
    )
    assert.matches(
      "not a number of bytes",
      select(2, support.run { support.prof, "alloc", "--every", "5x", "true" })
    )
  end)

  for _, case in ipairs {
    { "lua5.4" },
    { "lua5.1" },
    { "luajit -joff" },
    { "lua5.4", 512 },
    { "luajit -joff", 512 },
  } do
    local how = case[2] and ", from samples" or ""
    it(("blames a leak and not the garbage of %s, whose state is closed%s"):format(case[1], how), function()
      local steps = unfreed(case[2], case[1], "garbage", "2000")
      assert.is_true(
        steps.leak > 50000 and (steps.litter or 0) < 0.1 * steps.leak,
        require("prof.json").encode(steps)
      )
    end)
  end

  for _, interpreter in ipairs { "lua5.1", "luajit -joff" } do
    for how, words in pairs {
      ["a collection that frees nothing"] = { "100", "collect" },
      ["much growth"] = { "3000" },
    } do
      it(("takes %s for a sign that all has survived, in %s"):format(how, interpreter), function()
        assert.is_true(
          unfreed(nil, interpreter, "hoard", table.unpack(words)).leak > 256 * tonumber(words[1])
        )
      end)
    end
  end

  it("says how much of a Lua's may be garbage", function()
    local _, said = alloc("--unfreed", "lua5.4 spec/fixtures/lua/garbage.lua /none 2000")
    assert.matches("B of Lua's is left out", said)
    assert.not_matches("lua_close", said)
  end)

  it("names a child that has lost the preloaded library, and no other", function()
    local script = support.write(os.tmpname(), ("cat /dev/null; env -i %s"):format(phases "1"))
    finally(function()
      os.remove(script)
    end)
    local _, said = alloc("--every 64k", "sh " .. script)
    assert.equal(1, select(2, said:gsub("ran with another LD_PRELOAD", "")))
    assert.matches("phases%S* ran with another LD_PRELOAD, so its allocations are missing", said)
  end)

  it("leaves a child with AddressSanitizer to run, and to find its leak #unsanitized", function()
    local line = ("ASAN_OPTIONS=exitcode=9 %s 2>&1; echo status $?"):format(phases("1", "-fsanitize=address"))
    local _, _, out =
      alloc("--every 4k", ("sh -c 'eval \"$0\"' %s"):format(support.quote(line:gsub("/", "\\/"))))
    assert.matches("Direct leak of 1048576 byte.*status 9\n$", out)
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
