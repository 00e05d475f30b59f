-- Stacks that no unwind table leads to the root of.

local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local expect = sampling.expect
local MAIN = "^;_start;[^;]*;[^;]*;main;"
local FOR_EVER = "60000"

local function fixture(name, flags)
  return support.fixture(
    "stacks/" .. name .. ".c",
    'gcc -O2 -fomit-frame-pointer "$IN" -o "$OUT" ' .. (flags or "")
  )
end

local function orphan()
  return support.fixture("lua/orphan.c", 'gcc -O2 -pthread -I/usr/include/lua5.4 "$IN" -o "$OUT" -llua5.4')
end

local function count(profile, pattern, labels)
  return (select(2, sampling.weight(profile, pattern, labels)))
end

local function remove_map(profile)
  for _, _, labels in profile:stacks() do
    os.remove(("/tmp/perf-%d.map"):format(labels.pid))
  end
  return profile
end

local function names_of(profile, wanted)
  local seen, names = {}, {}
  for stack in profile:stacks() do
    for _, frame in ipairs(stack) do
      if wanted(frame) and not seen[frame.name] then
        seen[frame.name], names[#names + 1] = true, frame.name
      end
    end
  end
  return names
end

for _, backend in ipairs { "bpf", "perf", "ptrace" } do
  local ways = {}

  -- It runs until prof has caught up, since what is not in a file can be read only while it does.
  function ways.launched(...)
    local command = { ... }
    command[#command + 1] = FOR_EVER
    local session <close> = assert(prof.sampler(sampling.options(backend, { command = command })))
    assert(session:start())
    sampling.await_running(session.pids[1])
    local enough = session:stats().samples + 200
    sampling.await(function()
      return session:stats().samples >= enough
    end, "samples")
    assert.equal(0, session:finish())
    return session:profile()
  end

  function ways.attached(...)
    local command = { ... }
    command[#command + 1] = FOR_EVER
    local process <close> = sampling.running(command)
    return sampling.take(backend, { pid = process.pid }, 200)
  end

  local title = "stacks on the " .. backend:gsub("bpf", "BPF") .. " back end"
  for way, record in pairs(ways) do
    describe(("%s, %s, #unsanitized"):format(title, way), function()
      local THROUGH_STUBS = MAIN .. "run;py::outer;evaluate;py::inner;"

      for _, kind in ipairs { "packed", "framed", "guarded" } do
        it("cross CPython's trampolines at each instruction: " .. kind, function()
          local profile = remove_map(record(fixture "trampolines", kind))
          expect(profile, ";py::inner;", THROUGH_STUBS, 0)
          expect(profile, ";py::inner;$", THROUGH_STUBS .. "$", 0)
        end)
      end

      it("show generated code that has no name as one function for each region", function()
        local profile = record("env", "UNNAMED=1", fixture "trampolines", "packed")
        local names = names_of(profile, function(frame)
          return frame.kind == "jit"
        end)
        assert.equal(1, #names)
        assert.matches("^%[jit%]%+0x%x+000$", names[1])
      end)

      for name, flags in pairs {
        ["position-independent"] = "",
        ["at a fixed address"] = "-no-pie",
        ["in one segment with its headers"] = "-Wl,-z,noseparate-code",
        ["aligned to huge pages"] = "-Wl,-z,max-page-size=0x200000",
      } do
        it("are whole in code that was moved to anonymous memory, " .. name, function()
          for _, how in ipairs { "silent", "announced" } do
            expect(record(fixture("huge_text", flags), how), ";spin;", MAIN .. "moved;burn;spin;", 0.1)
          end
        end)
      end

      it("take no names or rules from a file for other code at its address", function()
        local profile = record(fixture "huge_text", "altered")
        assert.equal(0, count(profile, ";spin;", { status = "complete" }))
        assert.is_true(count(profile, ";%[jit%]") > profile:stats().samples / 2)
      end)

      for name, flags in pairs { dynamic = "", static = "-static" } do
        it("are whole in a program with musl, " .. name .. " #host", function()
          local compiler = "musl-gcc -O2 -fno-builtin " .. flags
          local shapes = support.fixture("stacks/shapes.c", compiler)
          expect(record(shapes, "plain"), ";spin;", "^;_start;[^;]*;main;plain;inner;burn;spin;", 0)
          expect(
            record(shapes, "signalled"),
            ";spin;",
            "^;_start;[^;]*;main;signalled;interrupted;kill;[^;]*;handler;"
          )
          local threaded = record(support.fixture("stacks/library_work.c", compiler))
          local whole, example = sampling.whole(threaded)
          assert(whole > 0.98, example)
          expect(threaded, ";compare;", "^;[^;]*;[^;]*;work;.*qsort.*;compare;", 0)
        end)
      end

      for kind, entry in pairs { makecontext = "returning", zero = "endless", planted = "returning" } do
        it("end at the entry of a fiber: " .. kind, function()
          expect(record(fixture "fibers", kind), ";spin;", "^;" .. entry .. ";burn;spin;", 0)
        end)
      end

      it("end at the entry of a fiber in a static program", function()
        expect(record(fixture("fibers", "-static"), "makecontext"), ";spin;", "^;returning;burn;spin;", 0)
      end)

      for _, library in ipairs { "-lboost_context", "-l:libboost_context.a" } do
        it("end at the entry of a fiber of " .. library .. " #host", function()
          expect(
            record(fixture("fibers", "-DWITH_BOOST " .. library), "boost"),
            ";spin;",
            "^;boosted;burn;spin;",
            0
          )
        end)
      end

      for _, kind in ipairs { "stray_zero", "stray_pointer" } do
        it("are not whole for a return address that is merely wrong: " .. kind, function()
          local profile = record(fixture "fibers", kind)
          assert.is_true(count(profile, ";may_return;burn;spin;") > 10)
          assert.equal(0, count(profile, ";spin;", { status = "complete" }))
        end)
      end
    end)
  end

  describe(title .. " #unsanitized", function()
    it("follow new trampolines at the address of old ones", function()
      local profile = remove_map(ways.launched(fixture "trampolines", "packed,wider"))
      expect(profile, ";py::inner;", MAIN .. "run;py::outer;evaluate;py::inner;", 0.1)
    end)

    it("show a stripped function that has no unwind entry as one #host", function()
      local profile = ways.launched(support.fixture("stacks/library_work.c", "musl-gcc -O2 -static -s"))
      local frames = {}
      for stack in profile:stacks() do
        local leaf = stack[#stack]
        if leaf and leaf.kind == "native" then
          frames[leaf.address] = leaf.name
        end
      end
      local addresses, functions, seen = 0, 0, {}
      for _, name in pairs(frames) do
        addresses, functions, seen[name] = addresses + 1, functions + (seen[name] and 0 or 1), true
      end
      assert(functions < addresses / 2, ("%d functions for %d addresses"):format(functions, addresses))
    end)

    local BUSY = "local function busy(seconds) repeat for _ = 1, 20000 do end until os.clock() > seconds end "

    -- The perf back end reads callers after the sample, and says so where it has missed them.
    local IN_BUSY = backend == "perf" and ";main chunk;busy;" or ";busy;"

    it("have Lua names in a host that was launched and whose main thread has exited", function()
      local profile = ways.launched(orphan(), BUSY .. "busy(60)")
      expect(profile, IN_BUSY, ";serve;.*main chunk;busy;")
    end)

    it("have Lua names, and those of a deleted program, when attached to such a host", function()
      local folder <close> = support.folder()
      support.must { "cp", orphan(), folder / "host" }
      local process <close> = sampling.running { folder / "host", BUSY .. "busy(60)" }
      os.remove(folder / "host")
      expect(sampling.take(backend, { pid = process.pid }, 300), IN_BUSY, ";serve;.*main chunk;busy;")
    end)

    it("have Lua names when such a host profiles itself", function()
      sampling.need(backend)
      local script = BUSY
        .. [[
        package.path, package.cpath = %q, %q
        local session = assert(require("prof").sampler { self = true, backend = %q, hz = %d })
        assert(session:start())
        busy(os.clock() + 0.5)
        assert(session:stop())
        assert(session:profile():write(%q))]]
      local folder <close> = support.folder()
      support.must {
        orphan(),
        script:format(package.path, package.cpath, backend, sampling.hz, folder / "own.folded"),
      }
      assert.matches(";serve;[^\n]*;busy ", support.read(folder / "own.folded"))
    end)
  end)
end

describe("a probe #unsanitized", function()
  it("is hit in a process whose main thread has exited", function()
    local process <close> =
      sampling.running { orphan(), "while true do for _ = 1, 100000 do end os.clock() end" }
    local given = { pid = process.pid, probes = { { name = "lua_pushnumber" } } }
    local session <close> = assert(prof.sampler(sampling.options("bpf", given)))
    assert(session:start())
    sampling.await(function()
      return count(session:profile { probe = "lua_pushnumber" }, ";serve;main chunk;os.clock;") >= 10
    end, "calls")
  end)
end)

describe("a symbolizer for a process", function()
  it("names code that was moved to anonymous memory, and no other code there", function()
    for how, name in pairs { announced = "^moved$", altered = "^%[jit%]" } do
      local folder <close> = support.folder()
      local process <close> = sampling.running { fixture "huge_text", how, FOR_EVER, folder / "said" }
      local symbolizer <close> = assert(prof.symbolizer { pid = process.pid })
      local address = math.tointeger(tonumber(support.read(folder / "said")))
      assert.matches(name, symbolizer:lookup(address)[1].name)
      assert.equal(how == "announced" and address or nil, (symbolizer:address_of "moved"))
    end
  end)

  it("reads one whose main thread has exited", function()
    local process <close> = sampling.running { orphan(), "while true do end" }
    local symbolizer <close> = assert(prof.symbolizer { pid = process.pid })
    assert.equal("serve", symbolizer:lookup(assert(symbolizer:address_of "serve"))[1].name)
  end)
end)
