local cjson = require "cjson"
local core = require "prof.core"
local prof = require "prof"
local support = require "spec.support"
local symbols = require "spec.support.symbols"

local advice = require("prof.symbolizer").advice
local library, at, inlined = symbols.library()

describe("prof symbolize", function()
  local function symbolize(input, words, path)
    local dir <close> = support.folder()
    local line = "cat %s | %s symbolize %s %s"
    return support.run(
      line:format(support.write(dir / "in", input), support.prof, words or "", path or library)
    )
  end

  it("prints a line of JSON for each address, in the order given", function()
    local out = symbolize(("0x%x\n0\n%x\n"):format(inlined, at.before), "--json")
    local file, lines = support.root .. "/spec/fixtures/symbols/library.c", out:gmatch "[^\n]+"
    local expected =
      { { name = "hidden", file = file, line = 16 }, { name = "twice", file = file, line = 11 } }
    assert.same(expected, cjson.decode(lines()))
    assert.same({ { name = "library+0x0", unknown = "not code" } }, cjson.decode(lines()))
    assert.equal("before", cjson.decode(lines())[1].name)
  end)

  it("reads addresses however they were saved", function()
    local clean = symbolize(("%x\n%x\n"):format(inlined, at.before))
    assert.matches("^0x%x+  hidden at %S+:16\n +twice at %S+:11 %(inlined%)\n0x%x+  before", clean)
    assert.equal(clean, (symbolize(("\xef\xbb\xbf0X%X\r\n\r\n\t%020x"):format(inlined, at.before))))
    assert.equal(clean:rep(30000), (symbolize(("%x %x "):format(inlined, at.before):rep(30000))))
  end)

  it("answers what comes before a word that is no address, and names the word", function()
    for _, word in ipairs { "12zz", "0x", "10000000000000000" } do
      local out, err, status = symbolize(("%x\n%s\n"):format(at.before, word))
      assert.matches("before", out)
      assert.same({ ("prof: '%s' is not a hexadecimal address\n"):format(word), 1 }, { err, status })
    end
  end)

  it("answers each address as it arrives", function()
    local script =
      'coproc %s symbolize %s; echo %x >&${COPROC[1]}; read -t 20 -r line <&${COPROC[0]}; echo "$line"'
    assert.matches("before", (support.must { "bash", "-c", script:format(support.prof, library, at.before) }))
  end)

  it("keeps a hostile name as text", function()
    local dir <close> = support.folder()
    support.must { "objcopy", "--redefine-sym", 'hidden=a"\\\27[2J\xff', library, dir / "lib" }
    local input = ("%x"):format(inlined)
    assert.matches('a"\\\\x1b[2J\\xff at', symbolize(input, "", dir / "lib"), 1, true)
    local json = symbolize(input, "--json", dir / "lib")
    assert.is_nil(json:find "[^ -~\n]")
    assert.matches('^a"\\', cjson.decode(json)[1].name)
  end)
end)

describe("naming a saved profile", function()
  -- Frames as a recording without symbols has them, of a stripped copy that is gone afterwards.
  local function unnamed(dir, address)
    symbols.shell(
      dir,
      "mkdir -p debug; objcopy --only-keep-debug %s debug/any; strip %s -o lib.so",
      library,
      library
    )
    local symbolizer <close> = core.symbolizer { symbols = false }
    local elf <close> = assert(core.elf(dir / "lib.so"))
    os.remove(dir / "lib.so")
    return symbolizer:frames(elf, address)[1]
  end

  it("needs only build ids, addresses and a folder of debug files", function()
    local dir <close> = support.folder()
    local profile = prof.profile { unit = "nanoseconds" }
    profile:add({ "root", unnamed(dir, at.after + 4), unnamed(dir, inlined) }, 7, { comm = "app" }, 1)
    assert(profile:write(dir / "saved.pb.gz"))
    local _, hint = support.must { support.prof, "symbolize", dir / "saved.pb.gz", "-o", dir / "same.folded" }
    assert.matches("lib.so %(100%%%): no names yet", hint)
    support.must {
      support.prof,
      "symbolize",
      dir / "saved.pb.gz",
      "--debug-dir",
      dir / "debug",
      "-o",
      dir / "a.folded",
    }
    assert.equal("app;root;after;hidden;twice_[i] 7\n", support.read(dir / "a.folded"))
  end)

  it("takes the process addresses of other tools, keeps the timeline, and can be done twice", function()
    local dir <close> = support.folder()
    local frame, bias = unnamed(dir, inlined), 0x7f0000000000
    local mapping = frame.mapping
    frame.address, frame.mapping =
      inlined + bias, {
        path = mapping.path,
        start = (mapping.start & -4096) + bias,
        limit = mapping.limit + bias,
        offset = mapping.offset & -4096,
      }
    local profile = prof.profile()
    profile:add_sample(5, { frame }, 1)
    for _ = 1, 2 do
      profile = assert(prof.symbolize(profile, { debug_dirs = { dir / "debug" } }))
      local time, stack = profile:samples()()
      assert.same({ 5, "hidden>twice", "lib.so" }, { time, symbols.chain(stack), stack[2].module })
    end
  end)
end)

describe("the advice on symbols", function()
  local function unknown(module, why)
    return { name = module .. "+0x1", module = module, unknown = why }
  end

  it("names the modules that matter, largest first, with a remedy", function()
    local profile = prof.profile()
    profile:add({ unknown("small", "no symbols") }, 20)
    profile:add({ unknown("big", "no symbols"), unknown("big", "no symbols") }, 50)
    profile:add({ unknown("speck", "no symbols") }, 1)
    profile:add({ unknown("[jit]", "no JIT map") }, 29)
    local lines = advice(profile)
    assert.equal(2, #lines)
    assert.matches("^%[jit%] %(29%%%).*%-%-perf%-basic%-prof", lines[1])
    assert.matches("^big %(50%%%), small %(20%%%): no symbols; .*DEBUGINFOD_URLS", lines[2])
  end)

  it("is silent when only the start of the stacks lacks names", function()
    local profile = prof.profile()
    profile:add({ unknown("libc.so.6", "no symbols"), "main", "work" }, 1)
    profile:add({}, 1)
    assert.same({}, advice(profile))
  end)
end)
