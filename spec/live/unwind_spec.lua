local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local expect, ms = sampling.expect, sampling.ms
local MAIN = "^;_start;[^;]*;[^;]*;main;"

for _, backend in ipairs { "bpf", "perf", "ptrace" } do
  describe("stacks on the " .. backend:gsub("bpf", "BPF") .. " back end #unsanitized", function()
    local function record(shape, program, given)
      given = given or {}
      local slowness = backend == "ptrace" and support.guest and 8 or 1 -- slow turns lower its rate
      local lasting = ms(slowness * (given.samples or 100))
      given.command = { program or sampling.shapes(), shape, lasting, tostring(given.calls or 0) }
      given.samples, given.calls = nil, nil
      local profile = sampling.record(backend, given)
      assert.equal(0, profile.exit_status)
      return profile
    end

    it("reach the root without frame pointers, from the first sample on #pages", function()
      expect(record "plain", ";burn;", MAIN .. "plain;inner;burn;", 0)
    end)

    for shape, callers in pairs {
      signalled = "signalled;interrupted;[^;]*kill;[^;]*;handler;",
      last_call = "last_call;never_returns;",
      realigned = "realigned;aligned_frame;",
      vforked = "vforked;",
      forked = "forked;",
    } do
      it("are whole: " .. shape, function()
        expect(record(shape), ";burn;", MAIN .. callers .. "burn;")
      end)
    end

    it("cross generated code by its frame pointer", function()
      local program = sampling.shapes(prof.system.identity().machine == "aarch64" and "" or nil)
      expect(record("generated", program), ";burn;", MAIN .. "generated;run_generated;[^;]*;inner;burn;")
    end)

    -- For stacks that one copy cannot reach across. BPF learns the way in a few samples; perf never can.
    local function expect_learnt(command, marker, pattern, status)
      local session <close> = assert(prof.sampler(sampling.options(backend, { command = command })))
      local in_a_row = 0
      assert(session:start())
      for sample in session:samples { duration = 60 } do
        local path = sampling.path(sample.stack)
        if path:find(marker) and sample.status == (status or "complete") then
          assert.matches(pattern, path)
          in_a_row = in_a_row + 1
        elseif path:find(marker) then
          in_a_row = backend == "perf" and sample.status == "short_copy" and in_a_row + 1 or 0
        end
        if in_a_row == 30 then
          break
        end
      end
      assert.equal(30, in_a_row)
    end

    for shape, callers in pairs { touched = "megabyte;", probed = "probed_frame;probed_frame;" } do
      if backend == "bpf" then
        it("are whole across large frames, from the first sample on: " .. shape, function()
          -- Each sample may bring a copy of 256 KiB, and on a busy machine all may come before the first is read.
          local profile = record(shape, nil, { buffer = 1 << 26 })
          expect(profile, ";burn;", MAIN .. shape .. ";" .. callers .. "burn;", 0)
          assert.is_nil(profile:stats().status.short_copy)
        end)
      end
    end

    for shape, callers in pairs {
      altstack = "altstack;interrupted;[^;]*kill;[^;]*;handler;",
      untouched = "untouched;megabyte;",
      touched = "touched;megabyte;",
    } do
      it("are whole, or say that the copy was short: " .. shape, function()
        expect_learnt({ sampling.shapes(), shape, "60000" }, ";spin;", MAIN .. callers .. "burn;spin;")
      end)
    end

    it("cross the vDSO", function()
      local profile = record "vdso"
      expect(profile, "clock_gettime", MAIN .. "vdso;", 0.05)
      local in_vdso = 0
      for stack, _, labels, count in profile:stacks() do
        in_vdso = in_vdso
          + (
            stack[#stack] and stack[#stack].module == "[vdso]" and labels.status == "complete" and count or 0
          )
      end
      assert.is_true(in_vdso > 0)
    end)

    it("go on from a system call into the kernel", function()
      sampling.need_root "a kernel stack"
      local profile, in_read = record "syscalls", 0
      expect(profile, "[;_]read;$", MAIN .. "syscalls;")
      for stack, _, _, count in profile:stacks() do
        for _, frame in ipairs(stack) do
          in_read = in_read + (frame.kind == "kernel" and frame.name == "vfs_read" and count or 0)
        end
      end
      assert.equal(backend ~= "ptrace", in_read > profile:stats().samples / 4) -- which sees only the call
    end)

    it("are whole 900 calls deep #pages", function()
      local profile = record("deep", nil, { calls = 900 })
      expect(profile, ";burn;", MAIN .. "deep;recurse;", 0)
      assert.equal(
        sampling.weight(profile, ";deep;.*;burn;"),
        (sampling.weight(profile, "deep;" .. ("recurse;"):rep(900) .. "burn;"))
      )
    end)

    it("say so when they are cut at the depth", function()
      local profile = record("deep", nil, { calls = 100, depth = 50 })
      assert.equal(0, sampling.weight(profile, ";burn;", { status = "complete" }))
      assert.is_true(
        sampling.weight(profile, ";burn;", { status = "truncated" })
          > 0.8 * sampling.weight(profile, ";burn;")
      )
    end)

    it("stop, and invent nothing, at generated code with no frame pointer", function()
      local profile = record "frameless"
      local stopped = sampling.weight(profile, "^;[^;]*;inner;burn;spin;", { status = "jit_code" })
      assert(stopped > 0.9 * sampling.weight(profile, ";spin;"), select(2, sampling.whole(profile)))
    end)

    it("stop, and invent nothing, at code without tables whose frame cannot be inferred #x86_64", function()
      local profile =
        record("realigned", sampling.shapes "-fomit-frame-pointer -fno-asynchronous-unwind-tables")
      assert.equal(0, sampling.weight(profile, ";spin;", { status = "complete" }))
      local stopped = sampling.weight(profile, "^;aligned_frame;burn;spin;", { status = "no_unwind_info" })
      assert(stopped > 0.9 * sampling.weight(profile, ";spin;"), select(2, sampling.whole(profile)))
    end)

    for name, flags in pairs {
      ["not position-independent"] = "-no-pie",
      ["static"] = "-static",
      ["static and position-independent"] = "-static-pie",
      ["with only .debug_frame"] = "-g -fno-asynchronous-unwind-tables -fno-unwind-tables",
      ["with only frame pointers"] = "-O0 -fno-asynchronous-unwind-tables -fno-unwind-tables",
      ["with no tables or frame pointers"] = "-fomit-frame-pointer -fno-asynchronous-unwind-tables "
        .. "-fno-unwind-tables",
      ["linked by lld #host"] = "-fuse-ld=lld",
      ["linked by mold #host"] = "-fuse-ld=mold",
      ["with signed return addresses #pauth"] = support.guest
          and support.guest:find "arm64"
          and "-mbranch-protection=pac-ret"
        or nil,
    } do
      it("are whole in a program " .. name, function()
        expect(record("plain", sampling.shapes(flags)), ";spin;", MAIN .. "plain;inner;burn;spin;")
      end)
    end

    for _, linker in ipairs { "bfd", "lld #host", "mold #host" } do
      it("are whole in the PLT of " .. linker, function()
        local program = sampling.shapes("-fuse-ld=" .. linker:match "%a+")
        -- Some CPUs give as little as 1% of the samples to the stub and the function.
        local profile
        local samples = 200
        repeat
          profile, samples = record("plt", program, { samples = samples }), 4 * samples
        until select(2, sampling.weight(profile, ";labs")) >= sampling.fewest(profile, 20) or samples > 12800
        expect(profile, ";labs", MAIN .. "plt;labs", 0)
      end)
    end

    it("are whole in a file with no section headers", function()
      local folder <close> = support.folder()
      local bytes = support.read(sampling.shapes())
      -- e_shoff, then e_shnum and e_shstrndx
      support.write(
        folder / "bald",
        bytes:sub(1, 40) .. ("\0"):rep(8) .. bytes:sub(49, 60) .. "\0\0\0\0" .. bytes:sub(65)
      )
      support.must { "chmod", "+x", folder / "bald" }
      local own = "bald%+0x%x+;"
      expect(record("plain", folder / "bald"), own:rep(5), "^;" .. own .. "[^;]*;[^;]*;" .. own:rep(5))
    end)

    it("follow frame pointers alone when asked to", function()
      local profile = record("plain", sampling.shapes "-O0", { unwind = "fp" })
      local through_main = sampling.weight(profile, ";main;plain;inner;.*spin;")
      assert.is_true(through_main > 0.9 * sampling.weight(profile, ";spin;"))
      -- The C library keeps none, so the walk cannot know that it has reached the root.
      assert.equal(
        0,
        sampling.weight(record("plain", nil, { unwind = "fp" }), ";spin;", { status = "complete" })
      )
    end)

    it("are whole in C++ #host", function()
      local profile =
        sampling.record(backend, { command = { support.fixture("stacks/virtual.cc", "g++ -O2"), ms(100) } })
      expect(profile, ";burn", MAIN .. "Job::run[^;]*;void repeated<3>[^;]*;burn")
    end)

    it("are whole in Rust #host", function()
      local profile = sampling.record(
        backend,
        { command = { support.fixture("stacks/nested.rs", "rustc -O"), "300000000" } }
      )
      expect(profile, "nested::spin", "^;_start;.*;main;.*nested::main[^;]*;nested::outer[^;]*;nested::spin")
    end)

    it("are whole in stripped Go, in frameless leaves and through cgo #host", function()
      local build = 'GOFLAGS= go build -ldflags=-s -o "$OUT" "$IN"'
      local program, root =
        support.fixture("stacks/leaves.go", build), "^;runtime.goexit;runtime.main;main.main;"
      local profile = sampling.take(backend, { command = { program } }, 150)
      expect(profile, ";main.leaf;$", root .. "main.inGo;main.leaf;", 0.05)
      -- C runs on another stack than its goroutine. The runtime calls C too, but never this function.
      local command, minor = { program, "c" }, tonumber(support.must("go env GOVERSION"):match "1%.(%d+)")
      if minor < 21 and prof.system.identity().machine == "x86_64" then -- it switches stacks with no frame
        expect_learnt(command, ";rand_r;", "^;runtime.asmcgocall;", "unsupported_rule")
      else
        expect_learnt(command, ";rand_r;", root .. "main.inC;.*runtime.cgocall;runtime.asmcgocall;")
      end
    end)

    it("give a 32-bit process a status and no callers #x86_64", function()
      local program = support.fixture("stacks/bare.c", "gcc -O2 -m32 -nostdlib -static")
      if select(3, support.run { "timeout", "0.1", program }) ~= 124 then
        return pending "this kernel does not run 32-bit programs"
      end
      local profile = sampling.take(backend, { command = { program } }, 100)
      local unsupported = sampling.weight(profile, "^;_start;$", { status = "unsupported_abi" })
      assert.is_true(unsupported > 0.8 * profile:total())
    end)
  end)
end
