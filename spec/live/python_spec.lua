local prof = require "prof"
local python = require "spec.support.python"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local DEBIAN, expect = python.DEBIAN, sampling.expect_most

describe("Python's frames", function()
  describe("on the BPF back end", function()
    python.specs("bpf", DEBIAN)
  end)
  describe("on the ptrace back end #host", function()
    python.specs("ptrace", DEBIAN)
  end)
  python.dump_spec(DEBIAN)
end)

describe("Python #host", function()
  local function script(backend, source, given)
    given = given or {}
    given.command = { DEBIAN, "-c", source }
    return sampling.record(backend, given)
  end

  it("splits time among functions as they use it, on the right lines", function()
    local half, three_tenths, fifth = python.split(python.record("bpf", DEBIAN, "split", 2000))
    assert.near(50, half, 5)
    assert.near(30, three_tenths, 5)
    assert.near(20, fifth, 5)
  end)

  it("is read after the sample on the perf back end, and says so", function()
    local profile = python.record("perf", DEBIAN, "threads", 300)
    expect(profile, "%.spin;", ";%[python: read after the sample%];Thread%._bootstrap;")
    for stack in profile:stacks() do
      local chain = python.chain(stack) -- which is empty while the interpreter starts
      assert(chain == "" or chain:find "^%[python: ", chain)
    end
  end)

  for _, backend in ipairs { "bpf", "ptrace" } do
    it("has the stacks of threads that were already waiting, on the " .. backend .. " back end", function()
      sampling.need(backend)
      local folder <close> = support.folder()
      local process <close>, truth = python.start_waits(folder, DEBIAN)
      local profile = sampling.record(backend, { pid = process.pid, offcpu = true, duration = 0.2 })
      assert.same(truth, python.waiting_chains(profile))
    end)

    it("marks waits for the GIL, on the " .. backend .. " back end", function()
      sampling.need(backend)
      local profile = assert(
        prof.record { command = { DEBIAN, python.SCENES, "threads", "0.5" }, offcpu = true, backend = backend }
      )
      local all = sampling.weight(profile, "%.spin;")
      assert.is_true(
        sampling.weight(profile, "%.spin;.*%[waiting for the GIL%];", { vm_state = "GIL" }) > 0.8 * all
      )
      assert.equal(0, (sampling.weight(profile, "acquire;%[waiting for the GIL%];.*sem_")))
    end)
  end

  it("has a probe's callers, and a scope's label", function()
    local source = "import os, zlib\ndef ask(): os.getppid()\ndef pack(): zlib.compress(os.urandom(1 << 20), 7)\n"
      .. "for _ in range(10): ask(), pack()"
    sampling.need "bpf"
    local calls = assert(prof.record { command = { DEBIAN, "-c", source }, probes = { "getppid" } })
    assert.equal(10, select(2, sampling.weight(calls, ";<module>;ask;.*getppid;$")))
    local scoped =
      script("bpf", source, { scopes = { { label = "flush", probe = "deflate", value = "i32(arg2)" } } })
    expect(scoped, ";deflate;", ";<module>;pack;zlib%.compress;deflate;", { flush = 4 })
  end)

  it("has the function that allocates", function()
    sampling.need "bpf"
    local folder <close> = support.folder()
    support.write(folder / "a.py", "def hoard(): return [bytes(1 << 20) for _ in range(50)]\nhoard()")
    local _, err, status = support.run_in(folder, "$prof alloc -o a.pb.gz -- " .. DEBIAN .. " a.py")
    assert.equal(0, status, err)
    assert.near(50 << 20, sampling.weight(assert(prof.load(folder / "a.pb.gz")), ";<module>;hoard;"), 1 << 16)
  end)

  it("books its own heap to no function", function()
    sampling.need "bpf"
    local folder <close> = support.folder()
    support.write(folder / "a.py", "def small(): return [(n,) for n in range(200000)]\nsmall()")
    for _, flags in ipairs { "", "--every 64k" } do
      support.run_in(folder, ("$prof alloc %s -o a.pb.gz -- %s a.py"):format(flags, DEBIAN))
      local profile = assert(prof.load(folder / "a.pb.gz"))
      assert.is_true(sampling.weight(profile, "^;%[Python's own heap%];$") > 10 << 20)
      assert.equal(0, (sampling.weight(profile, ";small;.*mmap")))
    end
  end)

  it("keeps the innermost frames of a stack that is too deep", function()
    local source =
      "import time\ndef down(n):\n  if n: return down(n - 1)\n  while time.process_time() < 0.2: pass\ndown(900)"
    expect(script("bpf", source), ";down;down;", ";%[python: too deep%];down;down;")
  end)

  it("has a process's names when that has ended before they could be read", function()
    local source = "import os\ndef brief():\n  os.getppid()\n  os._exit(0)\nbrief()"
    sampling.need "bpf"
    local calls = assert(prof.record { command = { DEBIAN, "-c", source }, probes = { "getppid" } })
    local chains = {}
    for stack in calls:stacks() do
      chains[#chains + 1] = python.chain(stack)
    end
    assert.same({ "<module>:1:5;brief:2:3" }, chains)
  end)

  it("keeps the interpreter's own frames with runtime = 'full'", function()
    local profile = python.record("bpf", DEBIAN, "split", 100, { runtime = "full" })
    expect(profile, ";half;", ";Py_BytesMain;.*;_PyEval_EvalFrameDefault;<module>;run;split;half;")
  end)

  local FLAGS = "gcc -O2 -I/usr/include/python3.11 -I/usr/include/lua5.4 $IN -o $OUT "
  for name, libraries in pairs {
    shared = "-lpython3.11 -llua5.4",
    static = "-no-pie -rdynamic -l:libpython3.11.a -l:liblua5.4.a -lexpat -lz -lm",
  } do
    for _, backend in ipairs { "bpf", "ptrace" } do
      it(
        ("shares a stack with Lua in a host, with %s libraries, on the %s back end"):format(name, backend),
        function()
          local profile = sampling.record(
            backend,
            { command = { support.fixture("python/host.c", FLAGS .. libraries), "0.8" } }
          )
          expect(
            profile,
            ";inner;",
            ";main;.*<module>;outer;.*run_lua;enter_lua;.*middle;back;back_to_python;inner;",
            { python_vm = 1 }
          )
          expect(profile, ";middle;$", ";outer;.*enter_lua;.*middle;$", { lua_vm = 1 })
        end
      )
    end
  end

  it("says why a version that it does not know has no frames", function()
    local folder <close> = support.folder()
    local program, version =
      support.read(DEBIAN), support.must { DEBIAN, "-c", "import sys; print(sys.hexversion)" }
    local address = tonumber(support.must({ "nm", "-D", DEBIAN }):match "(%x+) R Py_Version", 16) - 0x400000
    assert.equal(tonumber(version), (string.unpack("I8", program, address + 1)))
    support.write(
      folder / "python3",
      program:sub(1, address) .. string.pack("I8", 0x036300f0) .. program:sub(address + 9)
    )
    support.must { "chmod", "+x", folder / "python3" }
    local profile = python.record("bpf", folder / "python3", "split", 100)
    assert.is_true(profile:stats().runtime.missing_by["unknown version of Python"] > 50)
    expect(profile, "python: ", ";_PyEval_EvalFrameDefault;%[python: unknown version of Python%];")
  end)
end)
