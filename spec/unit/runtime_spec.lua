-- A saved profile's frames of a VM: how many samples have them, the modes, the labels and the file filter.
local prof = require "prof"
local support = require "spec.support"

local WORK = { name = "work", kind = "lua", file = "/srv/app/work.lua", start_line = 3, line = 4 }
local LOOP, SORT = { name = "execute", kind = "native", in_vm = true }, { name = "table.sort", kind = "lua" }
local TRACE = { name = "[jit]+0x1000", kind = "jit", module = "[jit]", unknown = "no JIT map" }

local function note(text)
  return { name = text, kind = "lua" }
end

local function recorded(mode)
  local profile = prof.profile { unit = "nanoseconds", event = "cpu-clock" }
  local function add(count, state, trace, ...)
    local labels = { pid = 1, comm = "host", lua_vm = state and 1, vm_state = state, trace = trace }
    profile:add({ "main", ... }, count * 1000, labels, count)
  end
  add(40, "compiled", "7", LOOP, WORK, note "[shared: a, b]", TRACE)
  add(20, "C", nil, LOOP, WORK, SORT, "qsort")
  add(10, "collector", nil, LOOP, WORK, note "[garbage collector]", LOOP)
  add(15, "interpreted", nil, note "[lua: too deep]", WORK)
  add(5, nil, nil, "execute", note "[lua: not yet attached]")
  add(10, nil, nil, "poll")
  local stats = profile:stats()
  stats.runtime_mode = mode
  profile:set_stats(stats)
  return profile
end

local COUNTS = { samples = 90, named = 70, missing_by = { ["too deep"] = 15, ["not yet attached"] = 5 } }

local function run(profile, extension, command, ...)
  local dir <close> = support.folder()
  assert(profile:write(dir / ("in." .. extension)))
  local out, err, status = support.run { support.prof, command, dir / ("in." .. extension), ... }
  return out, err, status
end

describe("stats.runtime", function()
  it("counts a sample with a note anywhere as not named, and one with several once", function()
    assert.same(COUNTS, recorded():stats().runtime)
    local profile = prof.profile()
    profile:add({ note "[lua: too deep]", WORK, note "[lua: frames in flux]", "memcpy" }, 1, nil, 1)
    assert.same({ samples = 1, named = 0, missing_by = { ["frames in flux"] = 1 } }, profile:stats().runtime)
  end)

  it("follows merges, filters and files", function()
    local dir <close> = support.folder()
    assert(recorded():write(dir / "a.pb.gz"))
    local loaded = assert(prof.load(dir / "a.pb.gz"))
    assert.same(COUNTS, loaded:stats().runtime)
    assert.same(
      { samples = 170, named = 140, missing_by = { ["too deep"] = 30 } },
      assert(loaded:merge(recorded())):filter(prof.filter.file "work.lua"):stats().runtime
    )
    assert.same({ 180, 140 }, { loaded:stats().runtime.samples, loaded:stats().runtime.named })
    assert.same(
      { samples = 0, named = 0, missing_by = {} },
      loaded:filter(prof.filter.leaf "poll"):stats().runtime
    )
  end)

  it("is counted anew if a file's makes no sense", function()
    local dir <close>, profile = support.folder(), recorded()
    profile:stats().runtime = { samples = "many", named = 1, missing_by = {} }
    assert(profile:write(dir / "a.pb.gz"))
    assert.same(COUNTS, assert(prof.load(dir / "a.pb.gz")):stats().runtime)
  end)

  it("is in the report's first line, by weight where there are no counts", function()
    assert.matches(
      "^[^\n]*, 70 of 90 in a VM named %(too deep 15, not yet attached 5%)\n",
      (run(recorded(), "pb.gz", "report"))
    )
    assert.matches(
      "^[^\n]*70.0%% of 90.0%% in a VM named %(too deep 15.0%%, ",
      (run(recorded(), "folded", "report"))
    )
  end)
end)

describe("--runtime on saved data", function()
  local function stacks(profile, mode)
    local out, err, status = run(profile, "pb.gz", "convert", "--runtime", mode, "-o", "-")
    assert(status == 0, err)
    return (out:gsub("host;", ""):gsub(" %(.-%)", ""):gsub("000\n", "|"))
  end

  it("gives each mode from a full recording", function()
    assert.equal(
      "main;[lua: too deep];work 15|main;execute;[lua: not yet attached] 5|main;poll 10|"
        .. "main;work;[garbage collector] 10|main;work;[shared: a, b] 40|main;work;table.sort;qsort 20|",
      stacks(recorded "full", "mixed")
    )
    local only = "[lua: too deep];work 15|main;execute;[lua: not yet attached] 5|main;poll 10|"
      .. "work;[garbage collector] 10|work;[shared: a, b] 40|work;table.sort 20|"
    assert.equal(only, stacks(recorded "full", "only"))
    assert.equal(only, stacks(assert(recorded("full"):runtime "mixed"), "only"))
    assert.equal(
      "main 15|main;execute 5|main;execute;[jit]+0x1000_[j] 40|"
        .. "main;execute;execute 10|main;execute;qsort 20|main;poll 10|",
      stacks(recorded "full", "off")
    )
    local off = assert(recorded("full"):runtime(false))
    assert.is_nil(off:stats().runtime)
    assert.same({ pid = 1, comm = "host" }, (select(3, off:stacks()())))
  end)

  it("refuses what needs frames that were not kept", function()
    for mode, refused in pairs { mixed = "full off", only = "mixed full off", off = "mixed full only" } do
      local narrowed =
        assert(recorded("full"):runtime(mode)):filter(prof.filter.pid(1) & ~prof.filter.leaf "poll")
      for wanted in refused:gmatch "%S+" do
        assert.matches("recorded with '" .. mode .. "'", (select(2, narrowed:runtime(wanted))))
      end
      assert.equal(90000, assert(narrowed:runtime(mode)):total())
    end
    assert.is_nil((assert(recorded("full"):merge(recorded "mixed")):runtime "off"))
    local out, err, status = run(recorded "full", "folded", "report", "--runtime", "only")
    assert.same({ "", 1 }, { out, status })
    assert.matches("in.folded: .*its format does not tell", err)
    assert.error_matches(function()
      recorded():runtime "ful"
    end, "did you mean 'full'")
  end)
end)

describe("the labels of a VM", function()
  it("are reported with their functions, and the samples that lack them last", function()
    local out = run(recorded(), "pb.gz", "report", "--by", "trace")
    assert.matches(
      "trace\n 40.0%%[^\n]*  7\n 40.0%%[^\n]*    work [^\n]*\n 60.0%%[^\n]*  %[no trace%]\n 45.0%%",
      out
    )
    out = run(recorded(), "pb.gz", "report", "--by", "vm_state", "-n", "2")
    assert.matches("compiled\n.*  C\n.* 25.0%%[^\n]*and 2 more\n 15.0%%[^\n]*%[no vm_state%]", out)
    assert.matches(
      "did you mean 'vm_state'",
      (select(2, run(recorded(), "pb.gz", "report", "--by", "vmstate")))
    )
  end)

  it("make no series of the agent's", function()
    local series = require("prof.agent.labels").for_interval({ labels = {} }, error)
    local function of(state, trace)
      return series[{ pid = 1, tid = 1, comm = "host", lua_vm = 1, vm_state = state, trace = trace }]
    end
    assert.equal(of "C", of("compiled", "7"))
    assert.equal("1", of("C").lua_vm)
  end)
end)

describe("the file filter", function()
  it("matches a whole path, or its end from a slash on", function()
    local totals =
      { ["work.lua"] = 85000, ["app/*"] = 85000, ["/srv/*.lua"] = 85000, ["ork.lua"] = 0, work = 0 }
    for glob, total in pairs(totals) do
      assert.equal(total, recorded():filter(assert(prof.filter.parse(("file %q"):format(glob)))):total())
    end
  end)
end)

describe("advice on generated code", function()
  it("names node and java only for a process with no VM that compiles", function()
    local advice = require("prof.symbolizer").advice
    assert.matches("^%[jit%] %(40%%%): code that was compiled as the program ran", advice(recorded())[1])
    local other = recorded()
    other:add({ "main", TRACE }, 100000, { pid = 2, comm = "node" })
    assert.matches("%[jit%] %(50%%%): no map of generated code; run node", table.concat(advice(other), "\n"))
  end)
end)
