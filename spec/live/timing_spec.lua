local prof = require "prof"
local sampling = require "spec.support.sampling"
local scripts = require "spec.support.scripts"
local support = require "spec.support"

local function program()
  return support.fixture("probes/calls.c", "gcc -O2 -pthread -fexceptions -Wl,-rpath,'$ORIGIN'")
end

-- The calls of a function, from a run whose output and status must be those of a run without prof.
local function time(name, command)
  sampling.need "bpf"
  local dir <close> = support.folder()
  local line =
    { "sh", "-c", 'out=$1; shift; "$@" > "$out" 2>&1; echo "status $?" >> "$out"', "sh", dir / "out" }
  table.move(command, 1, #command, #line + 1, line)
  support.must(line)
  local plain = support.read(dir / "out")
  assert.matches("status 0\n$", plain)
  local all, stats = scripts.samples { command = line, probes = { { name = name, returns = true } } }
  assert.equal(plain, support.read(dir / "out"))
  local calls, results = {}, {}
  for _, call in ipairs(all) do
    calls[#calls + 1] = command[1]:match "[^/]*$" == call.comm and call or nil
    results[#calls] = calls[1] and calls[#calls].result
  end
  return calls, results, stats
end

describe("a timed call", function()
  for step, how in pairs {
    two_stacks = "coroutines switch away inside it",
    one_stack = "they take turns on one stack",
    other_thread = "it ends on another thread",
  } do
    it("is paired with its own end when " .. how, function()
      local calls, results = time("co_read", { program(), step })
      assert.same({ 100, 101 }, results)
      assert.same({ 0, 1 }, { calls[1].args[1], calls[2].args[1] })
      assert.is_true(calls[1].weight >= 20e6 and calls[2].time >= calls[1].time + 20e6)
    end)
  end

  it("leaves dlopen its caller", function()
    local dir <close> = support.folder()
    support.must { "cp", support.fixture("stacks/plugin.c", "gcc -O2 -shared -fPIC"), dir / "libbeside.so" }
    support.must { "cp", program(), dir.path }
    assert.equal("loaded\n", (support.must { dir / "calls", "load" }))
    assert.equal(1, #time("dlopen", { dir / "calls", "load" }))
  end)

  it("can be cancelled, with its clean-up handlers", function()
    assert.equal("cleaned up\n", (support.must { program(), "cancel" }))
    assert.same({ 1 }, (select(2, time("read", { program(), "cancel" }))))
  end)

  it("can return twice, or never", function()
    assert.is_true(#time("_setjmp", { program(), "jump" }) >= 10)
    assert.same({ 0, 2, 4, 6, 8 }, (select(2, time("may_leave", { program(), "jump" }))))
  end)

  for _, name in ipairs { "by_tail", "by_pointer", "by_library" } do
    it("lasts through a tail call: " .. name, function()
      local calls, results = time(name, { program(), "tails" })
      assert.same({ 1, 2, 3 }, results)
      assert.is_true(name == "by_library" or calls[1].weight >= 10e6)
    end)
  end

  it("ends in any case of a switch", function()
    assert.same({ 1, 2, 3, 4, 5, 6, 7 }, (select(2, time("by_case", { program(), "cases" }))))
  end)

  it("is seen to end in a caller that only the running program shows", function()
    local calls = time("by_pointer", { program(), "hidden_caller" })
    assert.equal(100, calls[#calls].result)
    for _, call in ipairs(calls) do
      assert.is_true(call.result == call.args[1] + 1 and call.weight >= 10e6)
    end
  end)

  it("is one call though it loops through its first instruction, timed or not", function()
    local calls, results = time("count_down", { program(), "by_hand" })
    assert.same({ 50, 3, { 9, 9 } }, { calls[1].args[1], calls[2].args[1], results })
    local quiet = { "sh", "-c", program() .. " by_hand > /dev/null" }
    assert.equal(2, #scripts.samples { command = quiet, probes = { "count_down" } })
  end)

  it("puts no breakpoint on data among the code", function()
    assert.equal(1, #time("with_data", { program(), "by_hand" }))
  end)

  describe("in code with neither symbols nor unwind tables #host", function()
    local function bare()
      local flags = "-O2 -fno-builtin -fno-asynchronous-unwind-tables"
      return support.fixture(
        "probes/bare.c",
        ('musl-gcc %s "$IN" -o "$OUT" && strip -x "$OUT"'):format(flags)
      )
    end

    it("ends at a return that the jump leads to", function()
      assert.same({ 1, 2, 3, 4 }, (select(2, time("to_hidden", { bare() }))))
    end)

    it("puts no breakpoint on data that reads as an epilogue", function()
      assert.equal(1, #time("to_data", { bare() }))
    end)

    it("is seen to end in musl", function()
      for name, count in pairs { calloc = 100, realloc = 100, free = 200 } do
        assert.equal(count, #time(name, { bare() }), name)
      end
    end)
  end)

  it("has no breakpoint on an instruction that the kernel would run wrongly #host #x86_64", function()
    if support.must { program(), "vector" } == "" then
      return pending "this CPU has no AVX"
    end
    assert.same({ 0x4004000000000000 }, (select(2, time("by_vector", { program(), "vector" }))))
  end)

  it("nests deeper than the kernel's return probes do", function()
    local calls = time("nested", { program(), "recurse" })
    assert.equal(100, #calls)
    for i, call in ipairs(calls) do
      assert.same({ i - 1, i }, { call.args[1], call.result })
    end
  end)

  it("works in Go, whose stacks move #host", function()
    local calls = time("main.deep", { support.fixture("probes/grow.go", 'go build -o "$OUT" "$IN"') })
    assert.equal(800, #calls)
    for _, call in ipairs(calls) do
      assert.equal(call.args[1], call.result)
    end
  end)
end)

describe("a probe", function()
  it("follows forks and threads, however they come and go", function()
    assert.equal(250, #time("leaf", { program(), "family" }))
  end)

  it("follows a shell to the program that allocates", function()
    sampling.need "bpf"
    for _, leaker in ipairs { program(), support.fixture("probes/calls.c", "gcc -O2 -pthread -static") } do
      local out = support.must {
        support.prof,
        "alloc",
        "--format",
        "folded",
        "--",
        "sh",
        "-c",
        leaker .. " leak; true",
      }
      assert.equal(16 << 20, tonumber(out:match ";leak;[^\n]* (%d+)\n"))
    end
  end)

  it("is placed in a program that nothing foretold, and says that calls are missing", function()
    sampling.need "bpf"
    local other = support.fixture("probes/calls.c", "gcc -O1 -pthread")
    local line = ("%s recurse; $HIDDEN linger"):format(program())
    for _, limit in ipairs { 1024, 128 } do -- under the lower one, a mapping holds the file
      local _, said = support.must(
        ("HIDDEN=%s prlimit --nofile=%d %s latency leaf -- sh -c '%s'"):format(
          other,
          limit,
          support.prof,
          line
        )
      )
      assert.matches("leaf was probed in " .. other .. " only after that was loaded", said, 1, true)
      assert.is_true(tonumber(said:match "(%d+) samples") > 0)
    end
  end)

  it("is taken out of a file that is overwritten", function()
    sampling.need "bpf"
    local dir <close> = support.folder()
    support.must { "cp", program(), dir / "app" }
    local line = ("cp %s app; sleep 1; ./app recurse"):format(
      support.fixture("probes/calls.c", "gcc -O1 -pthread")
    )
    local out, said, status = support.run_in(dir, ("$prof latency nested -- sh -c '%s'"):format(line))
    assert.same({ "100", 0 }, { out:match "^%d+", status })
    assert.matches("a probed file was written to", said)
  end)

  it("stays out of children with follow = false", function()
    sampling.need "bpf"
    assert.same(
      {},
      (scripts.samples { command = { program(), "family" }, probes = { "leaf" }, follow = false })
    )
  end)

  it("shares its events with the others in its file, and a return with those that end there", function()
    sampling.need "bpf"
    local names, probes =
      { "by_tail", "by_pointer", "by_library", "leaf", "nested", "by_case", "co_read" }, {}
    for i, name in ipairs(names) do
      probes[i] = { name = name, returns = true }
    end
    probes[#probes + 1] = { name = "again", path = program(), returns = true }
    probes[#probes].offset =
      require("spec.support.scripts").resolve_probes({ "by_tail" }, { command = { program() } })[1].offset
    local quiet = { "sh", "-c", program() .. " tails > /dev/null" }
    local session <close> = assert(prof.sampler { command = quiet, probes = probes })
    local listing = support.must(("cat /proc/%d/fdinfo/* 2>&1; true"):format(prof.system.identity().pid))
    local _, links = listing:gsub("link_type:%s*perf", "")
    assert.is_true(links >= 2 and links <= 6, links .. " events")
    assert(session:start())
    local results = { by_tail = {}, again = {}, by_pointer = {}, by_library = {} }
    for call in session:samples() do
      table.insert(results[call.probe] or {}, call.result)
    end
    local all = { 1, 2, 3 }
    assert.same({ by_tail = all, again = all, by_pointer = all, by_library = all }, results)
  end)

  it("leaves no definition in the kernel", function()
    sampling.need "bpf"
    local tracefs <close> = require("prof.core").mount_tracefs()
    local function defined()
      return support.read(("/proc/self/fd/%d/uprobe_events"):format(tracefs:fd()))
    end
    local before, gone = defined(), 0
    local session <close> = assert(prof.sampler { command = { program() }, probes = { "leaf" } })
    local during = defined()
    session:close()
    local after = defined()
    -- A suite beside this one may define its own meanwhile, and those stay.
    for name in during:gmatch "prof/at%d+" do
      gone = gone + ((before:find(name) or after:find(name)) and 0 or 1)
    end
    assert.is_true(gone >= 1)
  end)
end)
