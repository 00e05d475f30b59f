local prof = require "prof"
local support = require "spec.support"
local symbols = require "spec.support.symbols"

local function assert_agrees(path, reference)
  local share, differences, inlined = symbols.agreement(path, 2000, reference)
  assert(
    share >= 0.995,
    ("%.1f%% agree:\n%s"):format(100 * share, table.concat(differences, "\n", 1, math.min(#differences, 3)))
  )
  assert.is_true(inlined > 0.1)
end

describe("functions, lines and inlined calls agree with llvm-symbolizer", function()
  it("in libc", function()
    assert_agrees(symbols.libc())
  end)

  local compile_then = '%s -c "$IN" -o "$OUT.o" && %s "$OUT.o" -o "$OUT"'
  for _, command in ipairs {
    "g++ -O2 -g",
    "g++ -O2 -gdwarf-4 -gz=zlib-gnu -ffunction-sections -Wl,--gc-sections",
    "g++ -O2 -g -gdwarf64 -gz -flto",
    "g++ -O2 -gdwarf-4 -gsplit-dwarf",
    "g++ -O2 -gdwarf-5 -gsplit-dwarf",
    "clang++ -O2 -gdwarf-4",
    "clang++ -O2 -gdwarf-5 -ffunction-sections -fuse-ld=lld -Wl,--gc-sections",
    "clang++ -O2 -g -flto=thin -fuse-ld=lld",
    compile_then:format("clang++ -O2 -gdwarf-5 -gsplit-dwarf", "clang++"),
  } do
    it("from " .. command, function()
      assert_agrees(support.fixture("symbols/shapes.cc", command))
    end)
  end

  for _, command in ipairs { "rustc -O -g", "rustc -O -g -C symbol-mangling-version=v0" } do
    it("from " .. command, function()
      assert_agrees(support.fixture("symbols/words.rs", command))
    end)
  end

  for version = 4, 5 do
    it("from a package of DWARF " .. version, function()
      local dir <close> = support.folder()
      local script = [[
        clang++ -O2 -gdwarf-%d -gsplit-dwarf -c %s/shapes.cc
        clang -O2 -gdwarf-%d -gsplit-dwarf -c %s/library.c
        clang++ library.o shapes.o -o shapes
        llvm-dwp library.dwo shapes.dwo -o shapes.dwp
        rm *.dwo]]
      local sources = support.quote(support.root .. "/spec/fixtures/symbols")
      symbols.shell(dir, script, version, sources, version, sources)
      assert_agrees(dir / "shapes")
    end)
  end

  -- llvm-symbolizer 14 reads none of these, so it is given the file that they were made from.
  for name, script in pairs {
    ["dwz"] = "cp shapes other; dwz -m shared.debug shapes other",
    ["dwz with a standard supplementary file"] = "cp shapes other; dwz -5 -m shared.debug shapes other",
    ["compression by zstd"] = "objcopy --compress-debug-sections=zstd shapes",
  } do
    it("after " .. name, function()
      local dir <close> = support.folder()
      local original = support.fixture("symbols/shapes.cc", "g++ -O2 -g")
      symbols.shell(dir, "cp %s shapes; %s", support.quote(original), script)
      assert.not_equal(#support.read(original), #support.read(dir / "shapes"))
      assert_agrees(dir / "shapes", original)
    end)
  end
end)

describe("DWARF", function()
  it("names a cold part after its function", function()
    local path = support.fixture("symbols/shapes.cc", "g++ -O2 -g")
    local at = symbols.addresses(path)
    local symbolizer <close> = assert(prof.symbolizer(path))
    assert.equal("main", symbolizer:lookup(at["main.cold"])[1].name)
    assert.equal(at.main, symbolizer:address_of "main")
    assert.equal(
      "geometry::largest",
      symbolizer:lookup(symbolizer:address_of "geometry::largest")[1].short_name
    )
  end)

  it("is read only for the units that hold the addresses", function()
    local dir <close> = support.folder()
    local debug_file = symbols.debug_file(symbols.libc())
    support.must { "objcopy", "--decompress-debug-sections", debug_file, dir / "libc" }
    local symbolizer <close> = assert(prof.symbolizer(dir / "libc"))
    local function bytes_read()
      return tonumber(support.read("/proc/thread-self/io"):match "rchar: (%d+)")
    end
    local malloc, before = symbols.addresses(dir / "libc").malloc, bytes_read()
    for i = 0, 99 do
      assert.truthy(symbolizer:lookup(malloc + i)[1].file:find "malloc%.c$")
    end
    local _, size = symbols.section(dir / "libc", ".debug_info")
    assert.is_true(bytes_read() - before < size / 5)
    assert.is_true(symbolizer:memory() < size / 5)
  end)

  it("is not inflated when it is a decompression bomb", function()
    local dir <close> = support.folder()
    local library, at = symbols.library()
    support.write(dir / "bomb", string.pack("<I4", 40 << 20))
    local script = "truncate -s 41M bomb; objcopy --update-section .debug_aranges=bomb %s big\n"
    symbols.shell(dir, script .. "objcopy --compress-debug-sections big lib", library)
    local symbolizer <close> = assert(prof.symbolizer(dir / "lib"))
    assert.equal(4, symbolizer:lookup(at.before)[1].start_line)
    assert.is_true(symbolizer:memory() < 1 << 20)
  end)

  it("is survived when it is damaged or cut short", function()
    local dir <close> = support.folder()
    local path = support.fixture("symbols/shapes.cc", "g++ -O2 -g")
    local sound, addresses, named = support.read(path), symbols.random_addresses(path, 30), 0
    for round = 1, 300 do
      local bytes = round % 10 == 0 and sound:sub(1, math.random(#sound)) or sound
      for _ = 1, 20 do
        local at = round % 3 == 0 and #bytes - math.random(math.min(#bytes, 2500)) + 1 or math.random(#bytes)
        bytes = bytes:sub(1, at - 1) .. string.char(math.random(0, 255)) .. bytes:sub(at + 1)
      end
      local symbolizer <close> = prof.symbolizer(support.write(dir / "damaged", bytes))
      for _, frames in ipairs(symbolizer and symbolizer:lookup(addresses) or {}) do
        assert.is_string(frames[1].name)
        named = named + (frames[1].file and 1 or 0)
      end
    end
    assert.is_true(named > 0)
  end)
end)

describe("Go's table", function()
  for _, flags in ipairs {
    "-ldflags=-s",
    "-buildmode=pie '-ldflags=-s -linkmode=external -extldflags=-fuse-ld=lld'",
  } do
    it("gives the frames that Go's runtime does, when built with " .. flags, function()
      local path = support.fixture("symbols/calls.go", ('go build %s -o "$OUT" "$IN"'):format(flags))
      local symbolizer <close> = assert(prof.symbolizer(path))
      local main, deepest = assert(symbolizer:address_of "main.main"), 0
      for offset, expected in support.must({ path }):gmatch "(%S+) ([^\n]+)" do
        local words = {}
        for _, frame in ipairs(symbolizer:lookup(main + tonumber(offset))) do
          assert.matches("/calls%.go$", frame.file)
          table.insert(words, 1, frame.name .. ":" .. frame.line)
        end
        assert.equal(expected, table.concat(words, " "))
        deepest = math.max(deepest, #words)
      end
      assert.equal(3, deepest)
    end)
  end

  it("gives the stack-pointer deltas that Go's linker puts in .debug_frame", function()
    local path = support.fixture("symbols/calls.go", 'go build -o "$OUT" "$IN"')
    local listing = support.must { support.build .. "/drivers/go_ranges", path }
    local frames = support.must { "readelf", "--debug-dump=frames-interp", path }
    local return_address = prof.system.identity().machine == "x86_64" and 8 or 0
    local ranges = 0
    for start, delta in listing:gmatch "\nmain%.%S+ 0 (%x+) %x+ (%d+)" do
      assert.equal(delta + return_address, tonumber(frames:match("\n0*" .. start .. " r?sp%+(%d+)")))
      ranges = ranges + 1
    end
    assert.is_true(ranges > 5)
    assert.matches("\nruntime%.goexit 5 ", listing)
  end)
end)
