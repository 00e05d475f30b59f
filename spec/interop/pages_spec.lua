-- The HTML report, the HTML diff and the SVG, as a reader uses them in each browser.

local prof = require "prof"
local profiles = require "spec.support.profiles"
local support = require "spec.support"
local web = require "spec.support.web"

local MS = 1000000

local function timed(runs, more)
  local profile = prof.profile { unit = "nanoseconds", event = "cpu-clock", stats = more }
  for _, run in ipairs(runs) do
    profile:add(run[2], run[1] * MS, run[3], run[1])
  end
  return profile
end

-- For a second, one thread runs throughout; the other sleeps, waits for a CPU, and runs.
local function wall()
  local profile = prof.profile { unit = "nanoseconds", event = "wall-clock" }
  local function labels(tid, state)
    return { pid = 1, tid = tid, comm = "app", state = state }
  end
  profile.began, profile.ended = 0, 1000 * MS
  for ms = 0, 999 do
    profile:add_sample(ms * MS, { "main", "spin" }, MS, labels(1))
    local _ = ms >= 750 and profile:add_sample(ms * MS, { "worker", "reply" }, MS, labels(2))
  end
  profile:add_sample(0, { "worker", "read" }, 500 * MS, labels(2, "S"), 0, 500 * MS)
  profile:add_sample(500 * MS, { "worker", "queued" }, 250 * MS, labels(2, "R"), 0, 250 * MS)
  return profile
end

local function doubled()
  local before = timed { { 1000, { "main", "parse" } }, { 1000, { "main", "render" } } }
  local after = timed { { 1000, { "main", "parse" } }, { 2000, { "main", "render" } } }
  before.exit_status, after.exit_status = 0, 0
  return assert(prof.diff(before, after))
end

for _, browser in ipairs { "chromium", "firefox" } do
  local function browse(scenario, profile, name)
    local dir <close> = support.folder()
    assert(profile:write(dir / name))
    local seen = web.browse(scenario, dir / name, browser)
    assert.same({}, seen.problems)
    seen.problems = nil
    return seen
  end

  describe("in " .. browser .. ",", function()
    it("the SVG zooms, searches, marks recursion and fits a phone", function()
      local seen = browse("svg", profiles.example(), "p.svg")
      assert.near(0.4, seen.before, 0.01)
      assert.near(0.8, seen.zoomed, 0.01)
      assert.near(0.4, seen.reset, 0.01)
      assert.same({ "35.0% matched", "No match", "50.0% matched" }, seen.matched)
      assert.same({ "handler (site.lua:7)", "handler (site.lua:7)", "↻handler (site.lua:7)" }, seen.labels)
      assert.same({ false, false, false }, { seen.othersShown, seen.overlaps, seen.overflows })
    end)

    it("a thin, deep stack does not set the height", function()
      local tower = { "main", "tower" }
      for depth = 3, 100 do
        tower[depth] = "floor" .. depth
      end
      local profile = timed { { 996, { "main", "work" } }, { 4, tower } }
      local seen = browse("tower", profile, "p.svg")
      assert.is_true(seen.rows < 10)
      assert.near(101, seen.zoomedRows, 1)
      assert.is_true(browse("tower", profile, "p.html").rows < 10)
    end)

    it("the report can be clicked and typed through", function()
      assert.same({
        facts = {
          "cpu-clock, summed over 3 threads 100 ms",
          "samples 100",
          "lost 20.0%",
          "incomplete 10.0%",
          "unnamed 5.0%",
          "runtime 35 of 35 in a VM named",
        },
        bySelf = "40.0 ms40.0% 40.0 ms40.0% peek app",
        byTotal = "00.0% 90.0 ms90.0% main app",
        clicked = "handler (site.lua:7): 20.0 ms, 20.0%",
        neighbours = {
          "35.0 ms35.0% main",
          "15.0 ms15.0% handler (site.lua:7) ↻",
          "20.0 ms20.0% vfs_read",
          "15.0 ms15.0% handler (site.lua:7) ↻",
        },
        zoomed = "vfs_read: 20.0 ms, 20.0%, in kernel",
        keys = "java: 10.0 ms, 10.0%",
        inverted = "peek: 40.0 ms, 40.0%, inlined, in app",
        process = "all: 90.0 ms, 100.0%",
        thread = {
          "all: 20.0 ms, 100.0%",
          "cpu-clock 20.0 ms of 100 ms",
          "samples 20",
          "lost in all 20.0%",
          "incomplete 0.0%",
          "unnamed 25.0%",
        },
        range = { "500 ms to 700 ms", "all: 20.0 ms, 100.0%" },
        themes = { "#f3f4f7", "#0f1218" },
        dimmedIsSeen = true,
      }, browse("html", profiles.example(), "p.html"))
    end)

    it("a search is literal unless it is between slashes, and the callers follow it", function()
      local profile = timed {
        { 60, { "main", "other" }, { request = "a" } },
        { 10, { "step", "[garbage collector]" }, { request = "b" } },
        { 30, { "sort", "operator()" }, { request = "b" } },
      }
      assert.same({
        results = {
          { "10.0% matched", "[garbage collector]", "step" },
          { "30.0% matched", "operator()", "sort" },
          { "No match", "", "" },
          { "30.0% matched", "operator()", "sort" },
          { "Not a regular expression", "other", "main" },
        },
        narrowed = "75.0% matched",
      }, browse("search", profile, "p.html"))
    end)

    it(
      "the hottest line is found with its source, by keys alone; any label and measure can be chosen",
      function()
        local dir <close> = support.folder()
        local file = support.write(dir / "a.lua", "local function f()\n  g()\n  return s:rep(9)\nend\n")
        local function at(line)
          return { name = "f", kind = "lua", file = file, start_line = 1, line = line }
        end
        local profile = timed({
          { 40, { at(2) }, { request = "a" } },
          { 25, { at(3) }, { request = "a" } },
          { 35, { at(3), { name = "string.rep", kind = "lua" } }, { request = "b" } },
        }, { backend = "bpf" })
        local objects = prof.profile { name = "objects" }
        objects:add({ at(2) }, 7, { request = "a" })
        objects:add({ at(2) }, 2, { request = "b" })
        local seen = browse("source", profile:add_measure(objects), "p.html")
        assert.equal("60.0 ms60.0% 60.0 ms60.0% a.lua:3 return s:rep(9) f", seen.hottest)
        assert.matches(
          "upright inverted measure labels search theme graph .*TR",
          table.concat(seen.stops, " ")
        )
        assert.same(
          { "1 local function f()", "40.0% 40.0% 2 g()", "60.0% 60.0% 3 return s:rep(9)", "4 end" },
          seen.source
        )
        assert.equal(seen.source[3], seen.marked)
        assert.is_true(seen.untimed)
        assert.same({ "Any request", "request: a · 65.0%", "request: b · 35.0%" }, seen.values)
        assert.same(
          { "all: 35.0 ms, 100.0%", "all: 2, 100.0%", "all: 9, 100.0%" },
          { seen.labelled, seen.measured, seen.escaped }
        )
      end
    )

    it("one thread is seen between two times, a link opens that view, and Back undoes it", function()
      local seen = browse("wall", wall(), "p.html")
      assert.same({
        total = "wall-clock, summed over 2 threads 2.00 s",
        states = { "running 1.25 s", "waiting for a CPU 250 ms", "asleep 500 ms" },
        top = "1.00 s50.0% 1.00 s50.0% spin",
        controls = { "", "", "" },
      }, seen.whole)
      assert.same({ { "running", "running", "running" }, { "asleep", "runnable", "running" } }, seen.lanes)
      assert.same({
        total = "wall-clock 250 ms of 2.00 s",
        states = { "running 0", "waiting for a CPU 250 ms", "asleep 0" },
        top = "250 ms100.0% 250 ms100.0% queued",
        controls = { "=2", "0.5", "0.75" },
      }, seen.chosen)
      assert.same({ "false", "all: 250 ms, 100.0%" }, seen.backOnce)
      assert.same({ seen.whole, seen.chosen }, { seen.backTwice, seen.linked })
    end)

    it("a wait is spread over its span, on an axis as long as the run", function()
      local seen = browse("spans", profiles.waits(), "p.html")
      assert.same({
        { "100 ms to 120 ms", "all: 20.0 ms, 100.0%" },
        { "1.00 s to 1.02 s", "all: 20.0 ms, 100.0%" },
        { "2.40 s to 2.42 s", "all: 0, 0.0%" },
        { "3.98 s to 4.00 s", "all: 0, 0.0%" },
      }, seen.columns)
      assert.near(2.3 / 4, seen.hot, 0.001)
    end)

    it("the diff leads with the function that doubled, and says when it shows shares", function()
      local seen = browse("diff", doubled(), "d.html")
      assert.same({
        "2 of 3 functions changed by more than sampling noise. Weights are compared as they are.",
        "render 1.00 s 2.00 s +1.00 s ×2.00 1.00 s 2.00 s +1.00 s ×2.00 grew >99.9%",
        "main 0 0 0 2.00 s 3.00 s +1.00 s ×1.50 grew >99.9%",
        "parse 1.00 s 1.00 s 0 ×1.00 1.00 s 1.00 s 0 ×1.00",
      }, seen.absolute)
      assert.equal("share grew", seen.shares[1])
      assert.matches("parse 50.0% 33.3% −16.7 points ×0.67", table.concat(seen.shares, "\n"), 1, true)
      assert.matches("^render: 1.00 s, 50.0%%.* | render: 2.00 s, 66.7%%.*%(%+16.7 points%)$", seen.linked)
      assert.is_true(seen.matchIsApart)
    end)

    it(
      "the table has allocators' callers, short names and large numbers; a thread has its own name",
      function()
        local profile = prof.profile { unit = "count", event = "allocations" }
        local long = { name = ("std::vector<int>::"):rep(4) .. "grow()", short_name = "std::vector::grow" }
        local function lambda(file)
          return { name = "operator()", file = file, line = 1 }
        end
        profile.began, profile.ended = 0, 1000 * MS
        profile:add_sample(0, { "malloc" }, 1, { pid = 1, tid = 2, comm = "app" })
        profile:add_sample(
          500 * MS,
          { lambda "thread.h", lambda "a.cc", long, "malloc" },
          199199199199,
          { pid = 1, tid = 2, comm = "alpha" }
        )
        local seen = browse("tables", profile, "p.html")
        assert.equal("199.2G100.0% 199.2G100.0% std::vector::grow", seen.rows[1])
        assert.not_matches("↻", table.concat(seen.rows))
        assert.same({ "All threads", "alpha (2) · 100.0%" }, seen.threads)
        assert.same({ false, "all: 199,199,199,199, 100.0%" }, { seen.isCut, seen.reversed })
      end
    )

    it("names can be read on a phone", function()
      for _, shown in ipairs { profiles.example(), doubled() } do
        local seen = browse("phone", shown, "p.html")
        assert.same({ 0, { "total", "handler", "" } }, { seen.overflow, seen.labels })
        assert(seen.nameWidth > 150, seen.nameWidth .. " px")
      end
    end)

    it("a hostile name is text, and an empty profile opens", function()
      local hostile = profiles.hostile()
      for _, case in ipairs {
        { hostile, "p.svg" },
        { hostile, "p.html" },
        { prof.diff(hostile, hostile), "d.html" },
      } do
        local seen = browse("text", table.unpack(case))
        assert.equal(0, seen.elements)
        assert.matches("</script><img src=x onerror=alert(1)>]]>&\"';\\x0a\\x1b[31m", seen.text, 1, true)
      end
      assert.equal(
        0,
        browse("text", prof.profile(), "p.svg").elements + browse("text", prof.profile(), "p.html").elements
      )
    end)
  end)
end
