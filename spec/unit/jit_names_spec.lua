local core = require "prof.core"
local prof = require "prof"
local support = require "spec.support"

describe("names of generated code", function()
  local pid, now = prof.system.identity().pid, prof.system.now
  local map = ("/tmp/perf-%d.map"):format(pid)

  -- A source for this very process, which the spec writes the files of.
  local function open()
    local jit = { source = core.jit(pid), symbolizer = core.symbolizer {} }
    function jit.version(address, time)
      return jit.source:version(address, time or now())
    end
    function jit.name(address, version)
      local frame = jit.symbolizer:jit(jit.source, address, version or 0)[1]
      return frame.unknown or frame.name
    end
    return setmetatable(jit, {
      __close = function()
        jit.source:close()
        jit.symbolizer:close()
        os.remove(map)
      end,
    })
  end

  local function append(path, text)
    local file <close> = assert(io.open(path, "ab"))
    file:write(text)
  end

  describe("in a perf map", function()
    it("are read in each runtime's spelling, and cover only their own bytes", function()
      local jit <close> = open()
      assert.equal("no JIT map", jit.name(0x1000))
      append(map, "1000 20 JS:*f a b.js:1:2\nbroken\n0x0000000000002000 0x0000000000003000 int A.b(int)\r\n")
      assert.equal("JS:*f a b.js:1:2", jit.name(0x101f))
      assert.equal("int A.b(int)", jit.name(0x4fff))
      assert.equal("not in the JIT map", jit.name(0x1020))
    end)

    it("wait for the end of a line that is being written", function()
      local jit <close> = open()
      append(map, "1000 20 hal")
      assert.equal("not in the JIT map", jit.name(0x1000))
      append(map, "f\n")
      assert.equal("half", jit.name(0x1000))
    end)

    it("keep apart the code that lived at one address, even once the file is gone", function()
      local jit <close> = open()
      local before_any = jit.version(0x1010)
      append(map, "1000 20 old\n")
      assert.equal("old", jit.name(0x1010))
      local old = jit.version(0x1010)
      append(map, "1010 8 new\n")
      local new = jit.version(0x1010)
      os.remove(map)
      assert.same(
        { "old", "old", "new" },
        { jit.name(0x1010, before_any), jit.name(0x1010, old), jit.name(0x1010, new) }
      )
    end)

    it("follow a map that is written anew", function()
      local jit <close> = open()
      support.write(map, "1000 20 one\n")
      assert.equal("one", jit.name(0x1000))
      support.write(map, "1000 20 two\n")
      assert.equal("two", jit.name(0x1000))
    end)

    it("are all found in a large one", function()
      local jit <close> = open()
      local lines = {}
      for i = 1, 200000 do
        lines[i] = ("%x 40 function number %d\n"):format(i * 64, i)
      end
      append(map, table.concat(lines))
      assert.equal("function number 200000", jit.name(200000 * 64, jit.version(200000 * 64)))
      assert.equal("function number 1", jit.name(64))
    end)

    it("are refused if an earlier process left them", function()
      local jit <close> = open()
      append(map, "1000 20 stale\n")
      support.must { "touch", "-d", "2001-01-01", map }
      assert.equal("JIT map of another process", jit.name(0x1000))
    end)

    it("are not read through a FIFO or a link out of /tmp", function()
      local jit <close> = open()
      support.must { "mkfifo", map }
      assert.equal("no JIT map", jit.name(0x1000))
      local dir <close> = support.folder()
      support.must { "ln", "-sf", support.write(dir / "other", "1000 20 secret\n"), map }
      assert.equal("no JIT map", jit.name(0x1000))
    end)
  end)

  describe("in a jitdump", function()
    local HEADER = string.pack("<I4I4I4I4I4I4I8I8", 0x4a695444, 1, 40, 62, 0, pid, 0, 0)

    local function record(kind, time, body)
      return string.pack("<I4I4I8", kind, 16 + #body, time) .. body
    end
    local function load(time, address, name)
      return record(
        0,
        time,
        string.pack("<I8I8I8I8I8z", 0, address, address, 32, 0, name) .. ("\x90"):rep(32)
      )
    end
    local function move(time, from, to)
      return record(1, time, string.pack("<I8I8I8I8I8I8", 0, to, from, to, 32, 0))
    end

    it("follow the times of loads and moves", function()
      local dir <close> = support.folder()
      local jit <close> = open()
      local records = {
        HEADER,
        load(100, 0x1000, "a"),
        record(2, 150, "lines"),
        move(200, 0x1000, 0x2000),
        load(300, 0x1000, "b"),
      }
      jit.source:add_dump(support.write(dir / "jit.dump", table.concat(records)))
      os.remove(dir / "jit.dump")
      assert.equal("a", jit.name(0x1004, jit.version(0x1004, 150)))
      assert.equal("a", jit.name(0x2004, jit.version(0x2004, 250)))
      assert.equal("b", jit.name(0x1004, jit.version(0x1004, 350)))
    end)

    it("are right when the writer buffers", function()
      local dir <close> = support.folder()
      local jit <close> = open()
      jit.source:add_dump(support.write(dir / "jit.dump", ""))
      local start, second = now(), 1000000000
      local early, late = jit.version(0x1000, start + second), jit.version(0x1000, start + 3 * second)
      append(dir / "jit.dump", HEADER .. load(start, 0x1000, "a") .. load(start + 2 * second, 0x1000, "b"))
      assert.same({ "a", "b" }, { jit.name(0x1000, early), jit.name(0x1000, late) })
    end)

    it("stop at a damaged record", function()
      local dir <close> = support.folder()
      local jit <close> = open()
      jit.source:add_dump(support.write(dir / "jit.dump", HEADER .. load(1, 0x1000, "a") .. ("\0"):rep(100)))
      assert.same({ "a", "not in the JIT map" }, { jit.name(0x1000), jit.name(0x2000) })
    end)
  end)
end)
