local support = require "spec.support"
local symbols = require "spec.support.symbols"

describe("a debug file", function()
  local library, at, inlined = symbols.library()
  local other = symbols.library(symbols.LIBRARY .. " -fstack-protector-all")
  local id = support.must({ "readelf", "-n", library }):match "Build ID: (%x+)"

  -- Splits a library into lib.so and lib.debug, and runs a script beside them.
  local function split(dir, script, original)
    local prelude = "objcopy --only-keep-debug $ORIGINAL lib.debug; strip $ORIGINAL -o lib.so"
    local variables = "ORIGINAL=%s OTHER=%s ID=%s; %s\n%s"
    symbols.shell(
      dir,
      variables,
      support.quote(original or library),
      support.quote(other),
      id,
      prelude,
      script
    )
  end
  local LINK = "objcopy --add-gnu-debuglink=lib.debug lib.so\n"

  local function outcome(dir, options)
    local frames = symbols.frames(dir / "lib.so", inlined, options)
    return frames[1].unknown or symbols.chain(frames)
  end

  it("is found by its link, beside the file or in .debug", function()
    local dir <close> = support.folder()
    split(dir, LINK)
    assert.equal("hidden>twice", outcome(dir))
    symbols.shell(dir, "mkdir .debug; mv lib.debug .debug")
    assert.equal("hidden>twice", outcome(dir))
  end)

  it("is found by build id in a folder, whatever its name", function()
    local dir <close> = support.folder()
    split(
      dir,
      "mkdir -p any/deep; cp lib.so any/a; cp lib.so any/z; cp lib.debug any/deep/renamed; mkfifo any/fifo"
    )
    local by_id = ("ids/.build-id/%s"):format(id:sub(1, 2))
    symbols.shell(dir, "mkdir -p %s; mv lib.debug %s/%s.debug", by_id, by_id, id:sub(3))
    assert.equal("no symbols", outcome(dir))
    assert.equal("hidden>twice", outcome(dir, { debug_dirs = { dir / "ids" } }))
    assert.equal("hidden>twice", outcome(dir, { debug_dirs = { dir / "any" } }))
  end)

  it("is refused if it is of another build", function()
    local dir <close> = support.folder()
    split(dir, "objcopy --only-keep-debug $OTHER lib.debug\n" .. LINK)
    assert.equal("debug file of another build", outcome(dir))
  end)

  it("is checked by its checksum when there is no build id", function()
    local dir <close> = support.folder()
    local plain, _, address = symbols.library(symbols.LIBRARY .. "=none")
    split(dir, LINK, plain)
    assert.equal("hidden>twice", symbols.chain(symbols.frames(dir / "lib.so", address)))
    symbols.shell(dir, "echo >> lib.debug")
    assert.equal("debug file of another build", symbols.frames(dir / "lib.so", address)[1].unknown)
  end)

  it("is not waited for when the link leads to a FIFO, nor looked for in another folder", function()
    local dir <close> = support.folder()
    split(dir, LINK .. "mkdir sub; mv lib.debug sub; mkfifo lib.debug")
    assert.equal("no symbols", outcome(dir))
    support.write(dir / "link", "sub/lib.debug\0\0\0\0\0\0\0")
    symbols.shell(dir, "objcopy --update-section .gnu_debuglink=link lib.so")
    assert.equal("no symbols", outcome(dir))
  end)

  it("may be inside the file, as MiniDebugInfo", function()
    local dir <close> = support.folder()
    split(
      dir,
      "objcopy -S -K hidden -K a lib.debug mini; xz mini; objcopy --add-section .gnu_debugdata=mini.xz lib.so"
    )
    assert.equal("hidden", outcome(dir))
    assert.equal("after", symbols.chain(symbols.frames(dir / "lib.so", at.after)))
  end)

  describe("on a debuginfod server", function()
    -- Serves the folder on loopback while a Lua script names the address, and returns the name and the requests.
    local function serve(dir, behaviour, options)
      local script = [[
        local s = require("prof").symbolizer { path = "lib.so", %s }
        local frames = s:lookup(%d)
        print(frames[1].unknown or frames[#frames].name)]]
      support.write(dir / "name.lua", script:format(options or "", inlined))
      local server = support.quote(support.root .. "/spec/fixtures/symbols/debuginfod.py")
      return symbols.shell(dir, "python3 %s %s %s name.lua", server, behaviour, support.quote(support.prof))
    end

    it("is fetched, and kept #unsanitized", function()
      local dir <close> = support.folder()
      split(dir, "")
      assert.equal(("twice\n/buildid/%s/debuginfo\n"):format(id), serve(dir, "lib.debug"))
      assert.equal("twice\n", serve(dir, "lib.debug"))
    end)

    it("is refused if it is of another build #unsanitized", function()
      local dir <close> = support.folder()
      split(dir, "cp $OTHER other")
      assert.matches("^debug file of another build\n", serve(dir, "other"))
    end)

    it("is given up after the time-out #unsanitized", function()
      local dir <close> = support.folder()
      split(dir, "")
      assert.matches("^no symbols\n/buildid", serve(dir, "stall", "debuginfod = 1"))
    end)

    it("is not asked for when that is turned off", function()
      local dir <close> = support.folder()
      split(dir, "")
      assert.equal("no symbols\n", serve(dir, "lib.debug", "debuginfod = false"))
    end)
  end)
end)
