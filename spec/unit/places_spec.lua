local prof = require "prof"
local profiles = require "spec.support.profiles"
local report = require "prof.report"
local support = require "spec.support"

local function rows(text)
  return (text:gsub("^[^\n]*\n", ""):gsub("  +", " "):gsub("\n ", "\n"):gsub("^ ", ""))
end

describe("a report by place", function()
  it("counts code that has none for a script that called it, and a stack once", function()
    assert.equal(
      "40.0% 40.0 ms 40.0% 40.0 ms app.c:21 peek\n35.0% 35.0 ms 35.0% 35.0 ms site.lua:9 handler\n... and 4 more\n",
      rows(report.places(profiles.example(), "line", { limit = 2 }))
    )
    assert.equal(
      "50.0% 50.0 ms 90.0% 90.0 ms app.c\n35.0% 35.0 ms 35.0% 35.0 ms site.lua\n"
        .. "10.0% 10.0 ms 10.0% 10.0 ms [no file] in jit\n5.0% 5.00 ms 5.0% 5.00 ms [no file] in app\n",
      rows(report.places(profiles.example(), "file"))
    )
    assert.matches(
      "^55.0%% 55.0 ms 90.0%% 90.0 ms app\n15.0%% 15.0 ms 35.0%% 35.0 ms %[Lua%]\n",
      rows(report.places(profiles.example(), "module", { sort = "total" }))
    )
    assert.matches("the profile has no lines", (select(2, report.places(profiles.load "a;b 1", "line"))))
  end)

  it("gives way to a label of that name, and names processes", function()
    local dir <close> = support.folder()
    local profile = profiles.example()
    profile:add({ "main" }, 1e9, { file = "orders.csv" })
    assert(profile:write(dir / "p.pb.gz"))
    assert.matches("1.00 s  orders.csv\n", (support.run_in(dir, "$prof report --by file p.pb.gz")))
    assert.matches("90.0 ms  10 app\n", (support.run_in(dir, "$prof report --by pid p.pb.gz")))
  end)
end)

describe("the views of a function", function()
  local profile = prof.profile { unit = "bytes", event = "allocations" }
  local function at(name, line)
    return { name = name, file = "a.cc", line = line }
  end
  profile:add(
    { at("T sort<int>(T)", 3), { name = "malloc", file = "malloc.c", line = 9 } },
    30,
    { tid = 2, comm = "b" }
  )
  profile:add(
    { { name = "sort_all", kind = "lua", file = "a.lua", line = 7 }, "strdup", "malloc" },
    10,
    { tid = 2, comm = "a" }
  )

  it("agree on a line's self, which for an allocator is its caller's", function()
    assert.matches(
      "^75.0%% [^\n]* a.cc:3 [^\n]*\n25.0%% [^\n]* a.lua:7 ",
      rows(report.places(profile, "line"))
    )
    assert.matches("75.0%% +75.0%% +3", (report.source(profile, "sort")))
    assert.matches("25.0%% +25.0%% +7", (report.source(profile, "sort_all")))
  end)

  it("call a thread by the name that has most of its weight", function()
    assert.matches("  2 b\n", (report.by(profile, "tid")))
  end)
end)

describe("an inverted tree", function()
  it("goes from each leaf to its callers, and ends with what is missing and the thread", function()
    local tree = rows(report.tree(profiles.example(), 8, true))
    assert.matches(
      "^40.0%% 40.0 ms ├─ peek_%[i%]\n40.0%% 40.0 ms │ parse%(char const%*%)\n40.0%% 40.0 ms │ main\n",
      tree
    )
    assert.matches("Hot.run_%[j%]\n[^\n]*%[incomplete: truncated%]\n[^\n]* java\n", tree)
  end)
end)

describe("the source in an HTML report", function()
  local function page(name, text, ...)
    local dir <close> = support.folder()
    local profile = prof.profile { start_time = 1000000000 }
    profile:add({ { name = "f", kind = "lua", file = support.write(dir / name, text), line = 1 } }, 1)
    assert(profile:write(dir / "p.pb.gz"))
    support.must { support.prof, "convert", dir / "p.pb.gz", "-o", dir / "p.html", ... }
    return support.read(dir / "p.html")
  end

  it("is only what lies around the sampled lines, of what looks like code", function()
    local text = "sampled\n2\nnearby\nfar away\n"
    assert.matches('"remark":"changed since the recording".*"sampled".*"nearby"', page("a.lua", text))
    assert.not_matches("far away", page("a.lua", text))
    assert.not_matches("nearby", page("shadow", text))
    assert.not_matches("nearby", page("a.lua", text, "--no-source"))
  end)
end)

describe("a diff", function()
  local function run(weight, fields)
    local profile = prof.profile { unit = "nanoseconds", event = "cpu-clock", duration = fields.duration }
    profile:add({ "same" }, 1e9, nil, 1000)
    profile:add({ "other" }, weight, nil, weight // 1000000)
    profile.exit_status = fields.exit_status
    return profile
  end

  it("leads with the weights of whole runs and of equally long recordings, unless it is told", function()
    for _, fields in ipairs { { exit_status = 0 }, { duration = 1e9 } } do
      local before, after = run(1000000000, fields), run(2000000000, fields)
      assert.matches(
        "1.00 s +2.00 s +%+1.00 s +grew +other\n.* 0 +same\n",
        profiles.render(prof.diff(before, after), "text")
      )
      assert.matches(
        "<title>other\n1.00 s before, 2.00 s after %(%+1.00 s%), 2.00 times<",
        profiles.render(prof.diff(before, after), "svg")
      )
      assert.matches('"absolute":false', profiles.render(prof.diff(before, after), "json"))
      assert.matches("shrank +same", profiles.render(prof.diff(before, after, { absolute = false }), "text"))
    end
  end)

  it("says that it compares shares of any others", function()
    local svg = profiles.render(
      prof.diff(run(1000000000, { duration = 1e9 }), run(2000000000, { duration = 2e9 })),
      "svg"
    )
    assert.matches(
      "<title>same\n50.0%% of the total before, 33.3%% after %(%-16.67 points%), 0.67 times the share",
      svg
    )
    assert.matches("Colours compare shares of each total.*>share grew<", svg)
  end)
end)
