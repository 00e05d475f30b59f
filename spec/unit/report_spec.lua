local archive = require "prof.agent.archive"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local support = require "spec.support"

local function report(profile, ...)
  local dir <close> = support.folder()
  assert(profile:write(dir / "p.pb.gz"))
  return support.run { support.prof, "report", dir / "p.pb.gz", ... }
end

describe("prof report", function()
  it("shows the heaviest functions", function()
    assert.matches("app +peek\n... and 6 more\n$", (report(profiles.example(), "-n", "1")))
    assert.matches("app +main\n... and 6 more\n$", (report(profiles.example(), "-n", "1", "--sort", "total")))
  end)

  it("shows the tree, down to a share", function()
    assert.equal(
      [[
total%    total  function
 70.0%  70.0 ms  └─ app
 70.0%  70.0 ms     main
 50.0%  50.0 ms     └─ parse(char const*)
 40.0%  40.0 ms        └─ peek_[i]
]],
      report(profiles.example(), "--tree", "--least", "30"):match "\n\n(.*)"
    )
  end)

  it("shows callers and callees, by part of a name", function()
    assert.equal(
      [[
35.0%  35.0 ms  handler (site.lua:7)
                called from
35.0%  35.0 ms    main
15.0%  15.0 ms    handler (site.lua:7)
                calls
20.0%  20.0 ms    vfs_read_[k]
15.0%  15.0 ms    [self]
15.0%  15.0 ms    handler (site.lua:7)
]],
      report(profiles.example(), "--callers", "handler"):match "\n\n(.*)"
    )
    assert.matches("did you mean 'main'", (select(2, report(profiles.example(), "--callers", "mian"))))
    assert.matches(
      "3 functions have 'p' in their names",
      (select(2, report(profiles.example(), "--callers", "p")))
    )
  end)

  it("shows that the callers of a cut stack are missing, and a root only above a whole one", function()
    assert.matches(
      "called from\n10.0%%  10.0 ms    %[incomplete: truncated%]\n +calls",
      (report(profiles.example(), "--callers", "Hot.run"))
    )
    assert.matches(
      "called from\n90.0%%  90.0 ms    %[root%]\n",
      (report(profiles.example(), "--callers", "main"))
    )
    assert.matches(
      "called from\n 75.0%%  3    main\n 25.0%%  1    %[incomplete: short_copy%]\n +calls",
      (report(profiles.load "app;main;g 3\napp;[incomplete: short_copy];g 1", "--callers", "g"))
    )
  end)

  it("annotates source lines, and opens nothing but a regular file", function()
    local dir <close> = support.folder()
    support.write(dir / "app.c", ("\n"):rep(9) .. "int parse() {\n\treturn peek();\n}\n")
    local out = report(profiles.example(), "--source", "parse", "--source-dir", dir.path)
    assert.matches("10  int parse%(%) {\n10.0%% +50.0%% +11      return peek%(%);\n", out)
    support.must { "mkfifo", dir / "site.lua" }
    local function with(folder)
      return (report(profiles.example(), "--source", "handler", "--source-dir", folder))
    end
    assert.matches("not found in --source-dir", with(dir.path), 1, true)
    assert.matches("is no folder", with "/dev/null")
  end)

  it("prints no control sequence from a name", function()
    for _, view in ipairs { "--limit=5", "--tree", "--callers=main", "--source=onerror" } do
      local out = report(profiles.hostile(), view)
      assert.matches("\\x1b", out)
      assert.not_matches("\27", out)
    end
  end)
end)

describe("prof convert", function()
  it("merges files and standard input, if their units agree", function()
    local dir <close> = support.folder()
    assert(profiles.example():write(dir / "p.pb.gz"))
    local command = ("echo 'extra 7' | %s convert %s - -o - "):format(support.prof, dir / "p.pb.gz")
    local _, err, status = support.run(command)
    assert.matches("cannot merge %-: the units differ: nanoseconds and count\n.*%-%-unit", err)
    assert.equal(1, status)
    assert.matches("peek_%[i%] 40000000\nextra 7000\n", (support.must(command .. "--unit us")))
  end)

  it("keeps what is equal in many files once", function()
    local dir <close> = support.folder()
    local input = support.write(dir / "in", "a;b 1\na;c 2\n")
    support.must { support.prof, "convert", input, input, input, "-o", dir / "all.pb.gz" }
    local all = prof.load(dir / "all.pb.gz")
    assert.same({ 2, 9 }, { all:size(), all:total() })
  end)

  it("filters, and says when nothing is left", function()
    local dir <close> = support.folder()
    assert(profiles.example():write(dir / "p.pb.gz"))
    local function convert(where)
      return support.must { support.prof, "convert", dir / "p.pb.gz", "--where", where, "-o", "-" }
    end
    assert.equal("java;[incomplete: truncated];Hot.run_[j] 10000000\n", (convert 'comm "j*"'))
    assert.same({ "", "prof: nothing matches the filter\n" }, { convert 'comm "none"' })
  end)

  it("writes nothing if any output is impossible", function()
    local dir <close> = support.folder()
    local input = support.write(dir / "in", "a 1\n")
    assert.equal(
      1,
      select(3, support.run { support.prof, "convert", input, "-o", dir / "a.svg", "-o", dir / "a.png" })
    )
    assert.same({ "in" }, prof.system.list(dir.path))
  end)
end)

describe("an agent's folder", function()
  local function fill(dir, times)
    for i, time in ipairs(times) do
      local profile = prof.profile()
      profile:add({ "f" .. i }, 1)
      assert(profile:write(dir / archive.name(time * 1000000000)))
    end
  end

  it("is read by time range", function()
    local dir <close> = support.folder()
    fill(dir, { 1709208000, 1709208060, 1709208120, os.time() - 30 }) -- from 2024-02-29 12:00 UTC
    local function read(range)
      return support.run { "env", "TZ=EET-2", support.prof, "convert", dir.path .. range, "-o", "-" }
    end
    assert.equal("f1 1\nf2 1\nf3 1\nf4 1\n", (read ""))
    assert.equal("f2 1\n", (read "@2024-02-29T12:01Z..2024-02-29T12:02:00Z"))
    assert.equal("f1 1\n", (read "@..2024-02-29T14:01"))
    assert.equal("f4 1\n", (read "@-5m"))
    assert.matches("has nothing in that range", (select(2, read "@-2h..-1h")))
    assert.matches("'noon' is not a time", (select(2, read "@noon..")))
  end)

  it("gives back the time in each name, on any day", function()
    local dir <close> = support.folder()
    local times = { 0, 951782399.5, 951782400, 1735689599.875, 2147483648, 4107542400.25 }
    for _, time in ipairs(times) do
      support.write(dir / archive.name(math.tointeger(time * 1000) * 1000000), "")
    end
    for i, time in ipairs(times) do
      assert.equal(time, archive.list(dir.path)[i].time)
    end
  end)

  it("is pruned by age and by size, sparing other files", function()
    local dir <close> = support.folder()
    local now = os.time()
    fill(dir, { now - 500, now - 30, now - 20, now - 10 })
    support.write(dir / "notes.pb.gz", "mine")
    local bytes = archive.prune(dir.path, math.huge, 100)
    assert.equal(3, #archive.list(dir.path))
    archive.prune(dir.path, bytes - 1, 100)
    local kept =
      { archive.name((now - 20) * 1000000000), archive.name((now - 10) * 1000000000), "notes.pb.gz" }
    assert.same(kept, prof.system.list(dir.path))
  end)
end)
