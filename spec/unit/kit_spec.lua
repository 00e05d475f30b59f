-- The public modules that recipes are made of, as a script of one's own uses them.
local columns = require "prof.columns"
local counting = require "prof.counting"
local inputs = require "prof.inputs"
local names = require "prof.names"
local prof = require "prof"
local report = require "prof.report"
local support = require "spec.support"

describe("the kit for recipes", function()
  it("lines up text and numbers, and leaves the rows as they were", function()
    local rows = { { "caf\u{e9}", 5 }, { "a\27", 1200 }, { "b" } }
    assert.equal("caf\u{e9}      5\na\\x1b  1200\nb\n", columns("lr", rows))
    assert.same({ "a\27", 1200 }, rows[2])
  end)

  it("writes a file whole, and tells what is at a path", function()
    local dir <close> = support.folder()
    assert.is_true(prof.files.writable(dir / "out"))
    assert.equal(prof.system.errno.ENOENT, (select(3, prof.files.status(dir / "out"))))
    assert.is_true(prof.files.write(dir / "out", { "a", "bc" }))
    assert.same({ "abc", 3 }, { support.read(dir / "out"), prof.files.status(dir / "out").size })
    assert.equal("folder", prof.files.status(dir.path).kind)
    assert.equal(prof.system.errno.ENOENT, (select(3, prof.files.write(dir / "no/out", ""))))
  end)

  it("reads the profiles that arguments name, and shows them", function()
    local dir <close> = support.folder()
    local path = support.write(dir / "a.folded", "main;parse 3\nmain;render 1\nidle 9\n")
    local args = inputs.declare(require("prof.cli").parser("mine", "")):parse { "--where", 'func "main"' }
    assert.equal(8, inputs.load({ path, path }, args):total())
    local profile = inputs.load(path, args)
    assert.matches("75.0%% +3 +├─ parse\n", report.tree(profile))
    assert.not_matches("render", report.tree(profile, 30))
    assert.matches("called from\n.* main\n", report.callers(profile, "pars"))
    assert.same(
      { nil, "no function is named 'mian' (did you mean 'main'?)" },
      { report.source(profile, "mian") }
    )
    assert.equal("4 in total", profile:summary().line)
  end)

  it("names a frame with the mark of its kind", function()
    assert.equal("vfs_read_[k]", names.marked { name = "vfs_read", kind = "kernel" })
    assert.equal(
      "f (a.lua:3)",
      names.marked { name = "f", kind = "lua", file = "a.lua", start_line = 3, line = 9 }
    )
  end)

  it("adds up allocations among other samples", function()
    local blocks, time = prof.allocations { unfreed = true }, 0
    for _, call in ipairs {
      { "malloc", 10, 0x100 },
      { "malloc", 7, 0x200 },
      { "open", 1, 3 },
      { "free", 0x100 },
      {},
    } do
      time = time + 10
      local sample = { probe = call[1], args = { call[2] }, result = call[3], stack = { "f" }, labels = {} }
      sample.pid, sample.tid, sample.time, sample.weight = 1, 1, time, 1
      blocks:add(sample)
    end
    local session = {
      stats = function()
        return { elapsed = time }
      end,
    }
    assert.equal(7, blocks:profile(session):total())
  end)

  it(
    "counts a wrapper's block once, whichever call ends first and by whichever address it is freed",
    function()
      local outer, inner =
        { "_Znwm", 10, 0x110, time = 1, weight = 9 }, { "malloc", 26, 0x100, time = 2, weight = 7 }
      local function total(unfreed, calls)
        local blocks = prof.allocations { unfreed = unfreed }
        for _, call in ipairs(calls) do
          local sample =
            { probe = call[1], args = { call[2] }, result = call[3], stack = { "f" }, labels = {} }
          sample.pid, sample.tid, sample.time, sample.weight = 1, 1, call.time, call.weight
          blocks:add(sample)
        end
        return blocks
          :profile({
            stats = function()
              return {}
            end,
          })
          :total()
      end
      for _, calls in ipairs { { inner, outer }, { outer, inner } } do
        assert.same({ 10, 10 }, { total(false, calls), total(true, calls) })
        assert.equal(0, total(true, { calls[1], calls[2], { "free", 0x100 } }))
        assert.equal(0, total(true, { calls[1], calls[2], { "_ZdlPv", 0x110 } }))
      end
    end
  )

  it("fails to run an agent whose settings do not fit together", function()
    local status, message, errno = prof.agent { command = { "true" }, push = "otlp" }
    assert.same({ nil, prof.system.errno.EINVAL }, { status, errno })
    assert.matches("needs %-%-url", message)
  end)

  for message, misuse in pairs {
    ["'alignment' must be a string of the letters l and r"] = { columns, "lc", {} },
    ["row 1 has 2 cells"] = { columns, "l", { { "a", "b" } } },
    ["'cell' must be a string or number, not true"] = { columns, "l", { { true } } },
    ["'content' must be a string, not table"] = { prof.files.write, "-", { {} } },
    ["'words' must be a string, not nil"] = { inputs.load, {}, {} },
    ["report.tree: 'profile' must be"] = { report.tree, {} },
    ["'frame' must be a table"] = { names.marked, "main" },
    ["did you mean 'unfreed'"] = { prof.allocations, { unfred = true } },
    ["did you mean 'interval'"] = { prof.agent, { intervall = 1 } },
    ["did you mean 'duration'"] = { prof.agent, {}, { duraton = 1 } },
    ["'interval' must be a positive number"] = { counting.run, { counters = {}, interval = 0 }, print },
    ["did you mean 'json'"] = { counting.output, "jsno" },
  } do
    it("raises on misuse: " .. message, function()
      local ok, problem = pcall(table.unpack(misuse))
      assert.is_false(ok)
      assert.matches(message, problem, 1, true)
    end)
  end
end)
