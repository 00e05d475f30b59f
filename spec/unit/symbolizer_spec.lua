local core = require "prof.core"
local prof = require "prof"
local support = require "spec.support"
local symbols = require "spec.support.symbols"

describe("prof.symbolizer", function()
  local library, at, inlined = symbols.library()

  it("describes each frame of an address, outermost first", function()
    local outer, inner = table.unpack(symbols.frames(library, inlined))
    assert.same({ "hidden", 16, 14 }, { outer.name, outer.line, outer.start_line })
    assert.same({ "twice", 11, 9 }, { inner.name, inner.line, inner.start_line })
    assert.same({ false, true }, { outer.inlined or false, inner.inlined })
    assert.equal(support.root .. "/spec/fixtures/symbols/library.c", inner.file)
    assert.same({ "native", "library", inlined }, { inner.kind, inner.module, inner.address })
    assert.equal(support.must({ "readelf", "-n", library }):match "Build ID: (%x+)", inner.build_id)
    assert.equal(outer.mapping, inner.mapping)
    assert.is_true(outer.mapping.start <= inlined and inlined < outer.mapping.limit)
  end)

  it("names functions alone when lines are turned off", function()
    local frames = symbols.frames(library, inlined, { lines = false })
    assert.equal("hidden", symbols.chain(frames))
    assert.is_nil(frames[1].file)
  end)

  it("takes a list of addresses", function()
    local results = symbols.frames(library, { inlined, at.before })
    assert.same({ "hidden>twice", "before" }, { symbols.chain(results[1]), symbols.chain(results[2]) })
  end)

  it("never gives a static function of a stripped library the name of an export", function()
    local dir <close> = support.folder()
    support.must { "strip", library, "-o", dir / "lib.so" }
    local symbolizer <close> = assert(prof.symbolizer(dir / "lib.so"))
    assert.is_true(at.before < at.hidden and at.hidden < at.after)
    for address = at.hidden, at.after - 1 do
      local frame = symbolizer:lookup(address)[1]
      assert.same({ ("lib.so+0x%x"):format(at.hidden), "no symbols" }, { frame.name, frame.unknown })
    end
    assert.equal("before", symbolizer:lookup(at.hidden - 1)[1].name)
    assert.equal("sizeless", symbolizer:lookup(at.follower - 1)[1].name)
    assert.equal("no symbols", symbolizer:lookup(at.follower)[1].unknown)
  end)

  it("prefers the public alias", function()
    assert.equal("after", symbols.chain(symbols.frames(library, at.a)))
    local libc <close> = assert(prof.symbolizer(symbols.libc()))
    for _, name in ipairs { "malloc", "free", "read", "nanosleep", "pthread_mutex_lock", "fopen" } do
      assert.equal(name, libc:lookup(libc:address_of(name))[1].name)
    end
  end)

  it("says why an address has no name", function()
    for _, address in ipairs { 0, 1 << 40, -1 } do
      assert.equal("not code", symbols.frames(library, address)[1].unknown)
    end
  end)

  it("finds the address of a name", function()
    local symbolizer <close> = assert(prof.symbolizer(library))
    assert.same(
      { at.hidden, at.after },
      { symbolizer:address_of "hidden", (symbolizer:address_of "__internal_after") }
    )
    local address, message = symbolizer:address_of "hid"
    assert.is_nil(address)
    assert.matches("no function 'hid'", message)
  end)

  it("names nothing from a file that was overwritten, but bears a touch", function()
    local dir <close> = support.folder()
    support.must { "cp", library, dir / "lib.so" }
    local symbolizer <close> = assert(prof.symbolizer(dir / "lib.so"))
    support.must { "touch", "-d", "2001-01-01", dir / "lib.so" }
    assert.equal("before", symbolizer:lookup(at.before)[1].name)
    support.must { "cp", "/bin/sh", dir / "lib.so" }
    assert.equal("file changed", symbolizer:lookup(at.before)[1].unknown)
  end)

  it("holds a bounded number of files", function()
    local dir <close> = support.folder()
    local bytes, symbolizer <close> = support.read(library), core.symbolizer {}
    local before = #prof.system.list "/proc/self/fd"
    for i = 1, 300 do
      local elf <close> = assert(core.elf(support.write(dir / i, bytes)))
      assert.equal("before", symbolizer:frames(elf, at.before)[1].name)
    end
    assert.equal(128, #prof.system.list "/proc/self/fd" - before)
  end)

  it("returns failures and raises on misuse", function()
    local dir <close> = support.folder()
    support.must { "mkfifo", dir / "fifo" }
    for expected, options in pairs {
      ["No such file"] = { path = dir / "missing" },
      ["not an ELF file"] = { path = support.write(dir / "text", "words") },
      ["not a regular file"] = { path = dir / "fifo" },
      ["no process"] = { pid = (1 << 31) - 1 },
      ["nowhere"] = { path = library, debug_dirs = { dir / "nowhere" } },
      ["cannot read"] = { kernel = dir / "missing" },
    } do
      local symbolizer, message, errno = prof.symbolizer(options)
      assert.is_nil(symbolizer)
      assert.matches(expected, message)
      assert.is_number(errno)
    end
    local symbolizer = assert(prof.symbolizer(library))
    assert.matches("library", tostring(symbolizer))
    assert.matches("must be an integer", select(2, pcall(symbolizer.lookup, symbolizer, "12")))
    symbolizer:close()
    symbolizer:close()
    assert.matches("closed", select(2, pcall(symbolizer.lookup, symbolizer, 1)))
    assert.matches("exactly one", select(2, pcall(prof.symbolizer, { path = library, kernel = true })))
    assert.matches("did you mean 'lines'", select(2, pcall(prof.symbolizer, { path = library, line = true })))
  end)
end)

describe("demangling", function()
  -- The frame of each symbol, in a file that is assembled for them.
  local function frames_of(names)
    local dir <close> = support.folder()
    local source = {}
    for i, name in ipairs(names) do
      source[i] = ('.type "N", %function\n"N": nop\n.size "N", .-"N"\n'):gsub("N", name)
    end
    support.write(dir / "names.s", table.concat(source))
    symbols.shell(dir, "gcc -shared -nostdlib names.s -o names")
    local at, frames = symbols.addresses(dir / "names"), {}
    for i, name in ipairs(names) do
      frames[i] = symbols.frames(dir / "names", at[name])[1]
    end
    return frames
  end

  it("gives a full name and a short one", function()
    local cases = {
      {
        "_ZNSt6vectorIiSaIiEE9push_backERKi",
        "std::vector<int, std::allocator<int> >::push_back(int const&)",
        "std::vector::push_back",
      },
      { "_Z3maxIiET_S0_S0_", "int max<int>(int, int)", "max" },
      { "_ZlsIiEvR1AT_", "void operator<< <int>(A&, int)", "operator<<" },
      { "_ZNK1AIiEptEv", "A<int>::operator->() const", "A::operator->" },
      { "_Z4nameB5cxx11v", "name[abi:cxx11]()", "name" },
      {
        "_ZN12_GLOBAL__N_14workEv.isra.0.cold",
        "(anonymous namespace)::work()",
        "(anonymous namespace)::work",
      },
      {
        "_ZN4core3ptr28drop_in_place$LT$a..cold$GT$17h0123456789abcdefE.llvm.42",
        "core::ptr::drop_in_place<a::cold>",
        "core::ptr::drop_in_place",
      },
      { "_RINvCs1234_4demo4sortjEB2_", "demo::sort::<usize>", "demo::sort" },
      { "_RNvCsaFGbcdefghi_4demo4main", "demo::main" },
      { "_Z1f" .. ("5Point"):rep(200), "f(" .. ("Point"):rep(200, ", ") .. ")", "f" },
      { "_Znot_mangled", "_Znot_mangled" },
      { "parse.part.0", "parse" },
    }
    local names = {}
    for i, case in ipairs(cases) do
      names[i] = case[1]
    end
    for i, frame in ipairs(frames_of(names)) do
      assert.same(cases[i], { names[i], frame.name, frame.short_name })
    end
  end)

  it("gives up on symbols that would expand or loop for ever", function()
    local type = "1AI"
      .. ("S_I"):rep(35)
      .. "iiE"
      .. ("0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"):gsub(".", "S%0_E")
    local looping, deep = "_RNvMINvC1a1bFGzzzzzzzzzz_EuEu1c", "_Z1f" .. ("P"):rep(5000) .. "i"
    local frames = frames_of { "_Z1f" .. type, looping, deep, "_Z1fDp" .. type }
    assert.same(
      { "f", looping, deep, "f" },
      { frames[1].name, frames[2].name, frames[3].name, frames[4].name }
    )
  end)
end)

describe("a saved kallsyms", function()
  local function kernel_of(text)
    local dir <close> = support.folder()
    return assert(prof.symbolizer { kernel = support.write(dir / "kallsyms", text) })
  end

  it("need not be sorted, and names nothing beyond its functions", function()
    local kernel <close> = kernel_of(table.concat({
      "ffffffffc0002000 t ext4_read\t[ext4]",
      "ffffffff81000100 T second",
      "ffffffff81000000 T _stext",
      "ffffffff81000000 t first",
      "ffffffff81000200 T _etext",
      "ffffffff81000300 D table",
      "not a line",
      "ffffffffc0020000 t bpf_prog_0123456789abcdef_filter\t[bpf]",
      "",
    }, "\r\n"))
    for _, expected in ipairs {
      { 0xffffffff81000010, "first", "[kernel]" },
      { 0xffffffff810001ff, "second", "[kernel]" },
      { 0xffffffffc0002040, "ext4_read", "[ext4]" },
      { 0xffffffffc0020040, "bpf_prog_0123456789abcdef_filter", "[bpf]" },
    } do
      local frame = kernel:lookup(expected[1])[1]
      assert.same(expected, { frame.address, frame.name, frame.module })
      assert.equal("kernel", frame.kind)
    end
    for _, address in ipairs {
      0xffffffff80ffffff,
      0xffffffff81000200,
      0xffffffff81000310,
      0xffffffffc0010000,
      -1,
    } do
      assert.equal("outside every symbol", kernel:lookup(address)[1].unknown)
    end
    assert.equal(0xffffffff81000100, kernel:address_of "second")
  end)

  it("says when its addresses are hidden", function()
    local kernel <close> = kernel_of "0000000000000000 T first\n0000000000000000 T second\n"
    assert.equal("kernel symbols hidden", kernel:lookup(0xffffffff81000010)[1].unknown)
  end)
end)
