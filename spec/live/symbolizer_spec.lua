local prof = require "prof"
local support = require "spec.support"
local symbols = require "spec.support.symbols"

local is_root = prof.system.identity().uid == 0

-- Starts the generator, waiting, and returns its pid as we see it and the addresses that it printed.
local function start(dir, command)
  local line = "cd %s && exec %s > said"
  local pipe = assert(io.popen(line:format(dir.path, command), "w"))
  local said
  for _ = 1, 3000 do
    said = prof.system.read(dir / "said") or ""
    if said ~= "" then
      break
    end
    prof.system.wait(0.01)
  end
  local pid, code, main, getpid = said:match "(%d+) 0x(%x+) 0x(%x+) 0x(%x+)"
  local process = {
    pid = tonumber(pid),
    code = tonumber(code, 16),
    main = tonumber(main, 16),
    getpid = tonumber(getpid, 16),
  }
  function process.stop()
    if io.type(pipe) == "file" then
      pipe:close()
    end
  end
  return setmetatable(process, { __close = process.stop })
end

local function generator()
  return support.fixture("symbols/generator.c", "gcc -O1 -g -w")
end

describe("a symbolizer for a process", function()
  for _, kind in ipairs { "map", "dump" } do
    it(
      "names its program, its libraries and the code in its JIT " .. kind .. ", also after it exits",
      function()
        local dir <close> = support.folder()
        support.must { "cp", generator(), dir / "program" }
        local process <close> = start(dir, "./program " .. kind .. " 0")
        finally(function()
          os.remove(("/tmp/perf-%d.map"):format(process.pid))
        end)
        local symbolizer <close> = assert(prof.symbolizer { pid = process.pid })
        local addresses = { process.main, process.getpid, process.code, 16 }
        for _ = 1, 2 do
          local main, getpid, code, nothing = table.unpack(symbolizer:lookup(addresses))
          assert.same({ "main", "program" }, { main[1].name, main[1].module })
          assert.same({ "getpid", "libc.so.6" }, { getpid[1].name, getpid[1].module })
          assert.same({ "second_code", "jit" }, { code[1].name, code[1].kind })
          assert.same({ "0x10", "no mapping" }, { nothing[1].name, nothing[1].unknown })
          assert.equal(process.main, symbolizer:address_of "main")
          assert.matches(
            "^0x%x+  main at .*getpid.*second_code\n0x10  0x10 %(no mapping%)\n$",
            symbolizer:listing(addresses)
          )
          process.stop()
        end
      end
    )
  end

  it("names the vDSO", function()
    local symbolizer <close> = assert(prof.symbolizer { pid = prof.system.identity().pid })
    local address = symbolizer:address_of "__vdso_clock_gettime"
      or symbolizer:address_of "__kernel_clock_gettime"
    local frame = symbolizer:lookup(address)[1]
    assert.equal("[vdso]", frame.module)
    assert.matches("clock_gettime$", frame.name)
  end)

  -- A stripped static program in a root of its own, whose debug link is a symbolic link to `target`.
  local function name_in_root(dir, target)
    local program = support.fixture("symbols/generator.c", "gcc -O1 -g -w -static")
    local script = [[
      mkdir -p root/tmp root/inside
      objcopy --only-keep-debug %s outside.debug
      objcopy -S --add-gnu-debuglink=outside.debug %s root/program
      cp outside.debug root/inside/file
      ln -sfn %s root/outside.debug]]
    symbols.shell(dir, script, program, program, target)
    local process <close> = start(dir, "chroot root /program map 0")
    local symbolizer <close> = assert(prof.symbolizer { pid = process.pid })
    local main = symbolizer:lookup(process.main)[1]
    return main.unknown or main.name, symbolizer:lookup(process.code)[1].name
  end

  it("finds debug files and JIT maps in its root, and follows no link out of it #host", function()
    if not is_root then
      return pending "chroot needs root"
    end
    local inside <close> = support.folder()
    local outside <close> = support.folder()
    assert.same({ "main", "second_code" }, { name_in_root(inside, "/inside/file") })
    assert.equal("no symbols", (name_in_root(outside, outside / "outside.debug")))
  end)
end)

describe("PLT stubs have the names that objdump gives them", function()
  local protected = prof.system.identity().machine == "x86_64" and "-fcf-protection -Wl,-z,ibtplt"
    or "-mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt"
  for _, flags in ipairs { "", "-Wl,-z,now", protected } do
    it("when linked with '" .. flags .. "'", function()
      local path = support.fixture("symbols/generator.c", "gcc -O1 -w -s " .. flags)
      local symbolizer <close> = assert(prof.symbolizer(path))
      local stubs = 0
      for name, body in support.must({ "objdump", "-d", path }):gmatch "<([%w_]+@plt)>:(.-)\n\n" do
        for address in body:gmatch "\n +(%x+):" do
          assert.equal(name, symbolizer:lookup(tonumber(address, 16))[1].name)
        end
        stubs = stubs + 1
      end
      assert.is_true(stubs > 10)
    end)
  end
end)

describe("a symbolizer for the kernel", function()
  it("agrees with /proc/kallsyms, wherever the kernel was placed #host", function()
    local listing = support.must "grep -E ' [tT] (vfs_read|do_exit|schedule|handle_mm_fault)$' /proc/kallsyms"
    if listing:find "^0+ " then
      return pending "this user may not see kernel addresses"
    end
    for _, kernel in ipairs { true, "/proc/kallsyms" } do
      local symbolizer <close> = assert(prof.symbolizer { kernel = kernel })
      for address, name in listing:gmatch "(%x+) . (%S+)" do
        local frame = symbolizer:lookup(tonumber(address, 16) + 4)[1]
        assert.same({ name, "[kernel]", "kernel" }, { frame.name, frame.module, frame.kind })
        assert.equal(tonumber(address, 16), symbolizer:address_of(name))
      end
      assert.equal("outside every symbol", symbolizer:lookup(-4096)[1].unknown)
    end
  end)

  it("names a BPF program that was loaded after its first answer", function()
    if not is_root then
      return pending "loading a BPF program needs root"
    end
    local first <close> = assert(prof.symbolizer { kernel = true })
    first:lookup(-4096)
    -- A symbolizer loads a program of its own.
    local second <close> = assert(prof.symbolizer { kernel = true })
    second:lookup(-4096)
    local named = 0
    for address, name in support.must("grep _prof_name /proc/kallsyms"):gmatch "(%x+) . (%S+)" do
      local frame = first:lookup(tonumber(address, 16) + 4)[1]
      named = named + (frame.name == name and frame.module == "[bpf]" and 1 or 0)
    end
    assert.is_true(named >= 2)
  end)
end)
