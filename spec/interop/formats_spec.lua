-- Each output, opened by the program that it is for.

local cjson = require "cjson"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local support = require "spec.support"
local web = require "spec.support.web"

local function browse(scenario, profile, name)
  local dir <close> = support.folder()
  assert(profile:write(dir / name))
  local seen = web.browse(scenario, dir / name)
  assert.same({}, seen.problems)
  return seen
end

describe("go tool pprof", function()
  local function pprof(profile, ...)
    local dir <close> = support.folder()
    assert(profile:write(dir / "p.pb.gz"))
    local words = { "go", "tool", "pprof", "-symbolize=none", ... }
    words[#words + 1] = dir / "p.pb.gz"
    return (support.must(words))
  end

  it("finds the weights, inlines, lines, labels and mappings", function()
    local top = pprof(profiles.example(), "-top", "-lines")
    assert.matches("Build ID: abcd12\nType: cpu\n.*Duration: 1s, Total samples = 100ms", top)
    assert.matches("40ms 40.00%%[^\n]* peek app.c:21 %(inline%)", top)
    assert.matches("15ms 15.00%%[^\n]* 35ms 35.00%%  handler %(site.lua:7%)", top)
    assert.matches(
      "accounting for 20, 20.00%% of 100",
      pprof(profiles.example(), "-top", "-sample_index=samples", "-tagfocus=comm=worker")
    )
    assert.matches(
      "Period: 1000000\n.*0x1000/0x9000/0x1000 /srv/app abcd12",
      pprof(profiles.example(), "-raw")
    )
    assert.matches("onerror", pprof(profiles.hostile(), "-top"))
  end)

  it("shows that the callers of a cut stack are missing", function()
    assert.matches("10ms +Hot.run\n +%[incomplete: truncated%]\n", pprof(profiles.example(), "-traces"))
  end)

  it("shows the first measure, and any other by -sample_index", function()
    local both = profiles.measured()
    assert.matches("Type: cpu\n.*Total samples = 100ms", pprof(both, "-top"))
    assert.not_matches("touch", pprof(both, "-top"))
    local faults = pprof(both, "-top", "-sample_index=page-faults")
    assert.matches(
      "Type: page%-faults\n.*of 70 total.*\n +40 57.14%%[^\n]* parse.*\n +30 42.86%%[^\n]* touch",
      faults
    )
    assert.not_matches("handler", faults)
    assert.matches("of 100 total", pprof(both, "-top", "-sample_index=samples"))
    local rewritten = assert(profiles.load(pprof(both, "-proto")))
    assert.same({ 100000000, 70 }, { rewritten:total(), rewritten:select("page-faults"):total() })
  end)

  it("finds each event of a real recording, after cuts and a merge", function()
    local command = { support.fixture "stacks/three_kinds.c", "200", "3000", "0" }
    local given = {
      command = command,
      event = { "cpu-clock", "page-faults" },
      period = 1,
      buffer = 1 << 24,
      stacks = "user",
    }
    local session <close> = assert(require("prof").sampler(given))
    assert(session:start())
    session:wait { duration = 0.1 }
    local all = session:cut()
    session:wait()
    assert(all:merge(session:cut()))
    local faults = pprof(all, "-top", "-sample_index=page-faults")
    assert.matches(("of %d total.-\n +300%%d [^\n]* touch"):format(all:select("page-faults"):total()), faults)
    assert.matches("%dms [^\n]* spin\n", pprof(all, "-top", "-sample_index=cpu"))
  end)

  it("agrees with prof on each column of a heap profile that Go wrote", function()
    local dir <close> = support.folder()
    local program = [[
      package main
      import ("os"; "runtime"; "runtime/pprof")
      var kept [][]byte
      func main() {
        runtime.MemProfileRate = 1
        for i := 0; i < 100; i++ { kept = append(kept, make([]byte, 1000+i)) }
        runtime.GC()
        pprof.WriteHeapProfile(os.Stdout)
      }]]
    support.write(dir / "heap", (support.must { "go", "run", support.write(dir / "a.go", program) }))
    local heap = assert(prof.load(dir / "heap"))
    assert.equal(4, #heap.types)
    assert.matches("Type: " .. heap.event, (support.must { "go", "tool", "pprof", "-top", dir / "heap" }))
    for _, type in ipairs(heap.types) do
      local words = { "-top", "-unit=B", "-sample_index=" .. type.name }
      local theirs = support.must { "go", "tool", "pprof", words[1], words[2], words[3], dir / "heap" }
      local total = ("of %dB? total"):format(heap:select(type.name):total())
      assert.matches(total, theirs)
      assert.matches(total, pprof(heap, table.unpack(words)))
    end
  end)

  it("writes files that prof reads", function()
    local rewritten = assert(profiles.load(pprof(profiles.example(), "-proto")))
    assert.same({ 100000000, 100 }, { rewritten:total(), rewritten:stats().samples })
    assert.matches("app;main;parse%(char const%*%);peek_%[i%] 40000000", profiles.render(rewritten, "folded"))
    assert.matches("java;%[incomplete: truncated%];Hot.run", profiles.render(rewritten, "folded"))
  end)
end)

describe("callgrind_annotate", function()
  it("finds self and inclusive costs, with recursion counted once", function()
    local dir <close> = support.folder()
    assert(profiles.example():write(dir / "p.callgrind"))
    local own, warnings =
      support.must { "callgrind_annotate", "--auto=no", "--threshold=100", dir / "p.callgrind" }
    assert.equal("", warnings)
    assert.matches("100,000,000 %(100.0%%%)  PROGRAM TOTALS", own)
    assert.matches("10,000,000 %(10.00%%%)  app.c:parse%(char const%*%) %[/srv/app%]", own)
    local inclusive =
      support.must { "callgrind_annotate", "--auto=no", "--inclusive=yes", dir / "p.callgrind" }
    assert.matches("90,000,000 %(90.00%%%)  app.c:main", inclusive)
    assert.matches("35,000,000 %(35.00%%%)  site.lua:handler %(site.lua:7%) ", inclusive)
  end)
end)

describe("speedscope", function()
  it("shows the busiest thread's totals", function()
    local rows = table.concat(browse("speedscope", profiles.example(), "p.speedscope.json").rows, "\n")
    assert.matches("50.00ms %(71%%%) 10.00ms %(14%%%) parse%(char const%*%)", rows)
    assert.matches("20.00ms %(29%%%) 20.00ms %(29%%%) vfs_read_%[k%]", rows)
  end)

  it("counts the time between waits as idle", function()
    local rows = table.concat(browse("speedscope", profiles.waits(), "p.speedscope.json").rows, "\n")
    assert.matches("2.00s %(87%%%) 2.00s %(87%%%) sleep", rows)
  end)
end)

describe("the Firefox Profiler's loader", function()
  it("finds the threads, their times and their functions", function()
    local dir <close> = support.folder()
    local function try(words)
      local settings = ("PROFILER_CLI_SESSION_DIR=%s PROFILER_CLI_NO_SYMBOLICATE=1"):format(dir.path)
      return support.run(("%s %s/.bin/profiler-cli %s --session spec"):format(settings, web.modules, words))
    end
    local function ask(words)
      local out, err, status = try(words)
      assert(status == 0, err)
      return out
    end
    assert(profiles.example():write(dir / "p.gecko.json"))
    -- It gives its daemon only half a second to start, which goes on starting all the same.
    try("load " .. dir / "p.gecko.json")
    require("spec.support.agent").await("the profile to load", function()
      return select(3, try "thread list") == 0
    end)
    local _ <close> = setmetatable({}, {
      __close = function()
        ask "stop"
      end,
    })
    local threads, functions = {}, {}
    for _, thread in ipairs(cjson.decode(ask "thread list --json").threads) do
      threads[thread.name] = { tonumber(thread.pid), thread.tid }
    end
    assert.same({ app = { 10, 10 }, ["worker 1"] = { 10, 11 }, java = { 20, 20 } }, threads)
    ask "thread select t-0"
    local answer = cjson.decode(ask "thread functions --json")
    for _, row in ipairs(answer.functions) do
      functions[row.nameWithLibrary] = { row.selfSamples, row.totalSamples }
    end
    assert.same({ 10, 50 }, functions["app!parse(char const*)"])
    assert.same({ 20, 20 }, functions["kernel!vfs_read"])
    assert.near(991, answer.context.rootRange["end"] - answer.context.rootRange.start, 1)
  end)
end)
