local prof = require "prof"
local sampling = require "spec.support.sampling"
local scripts = require "spec.support.scripts"
local support = require "spec.support"

-- The weights of folded lines, by the function that main called.
local function by_step(folded)
  local weights = {}
  for step, weight in folded:gmatch ";main;([%w_]+)[^\n]* (%d+)\n" do
    weights[step] = (weights[step] or 0) + tonumber(weight)
  end
  return weights
end

local function must(words, steps)
  local out, err, status = scripts.run(words, steps)
  assert(status == 0, err)
  return out, err
end

describe("prof", function()
  it("lists its recipes, and each has --help #host", function()
    local listing = support.must { support.prof }
    for _, name in ipairs { "record", "offcpu", "wall", "top", "trace", "latency", "alloc", "faults", "flight" } do
      assert.matches("\n  " .. name .. " +%u", listing)
      assert.matches("^Usage: prof " .. name, support.must { support.prof, name, "--help" })
    end
  end)

  it("top prints plain tables into a pipe, and all of them to -o #host", function()
    local dir <close> = support.folder()
    local out, _, status =
      scripts.run("top -i 0.1 -n 2 -o " .. dir / "all.folded", "early=250 late=250 exit=3")
    assert.equal(3, status)
    assert.is_true(select(2, out:gsub("%[[%d.]+ s%] ", "")) >= 2)
    assert.matches("workload +hot\n", out)
    assert.not_matches("\27", out)
    local steps = by_step(support.read(dir / "all.folded"))
    assert.is_true(steps.early > 0 and steps.late > 0)
  end)

  it("top redraws a terminal #host", function()
    local line = ("stty rows 12 cols 80; %s top -i 0.1 -- %s early=300"):format(
      support.prof,
      scripts.workload()[1]
    )
    assert.matches("\27%[H\27%[J.*hot.*\27%[%?7h", support.must { "script", "-qec", line, "/dev/null" })
  end)

  it("trace prints each sample, numbered on its CPU #host", function()
    local out, err = must("trace -F 199", "early=200")
    local last, lines = {}, 0
    for line in out:gmatch "[^\n]+" do
      local cpu, sequence = line:match "^[%d.]+ cpu (%d+) #(%d+) .- %d+/%d+ %d+ "
      assert.equal((last[cpu] or 0) + 1, tonumber(sequence), line)
      last[cpu], lines = tonumber(sequence), lines + 1
    end
    assert.matches(";main;early;burn;hot\n", out)
    assert.matches(("prof: %d samples, 0 lost"):format(lines), err)
  end)

  it("trace marks gaps, with BPF #host", function()
    sampling.need "bpf"
    -- The workload stops prof for a while, and so the small buffer overflows.
    local out, err = must(
      "trace --probe hot --buffer 65536",
      "sleep=100 pause_parent hot=5000 resume_parent sleep=500 hot=1"
    )
    local marked = 0
    for count in out:gmatch "%-%-%- (%d+) lost on cpu %d+ %-%-%-\n" do
      marked = marked + count
    end
    assert.is_true(marked > 0)
    assert.equal(5001, marked + select(2, out:gsub(";hot%(0x4e20, ", "")))
    assert.matches(require("prof.units").grouped(marked) .. " lost", err)
  end)

  it("latency draws a histogram, with BPF #host", function()
    sampling.need "bpf"
    local out = must("latency nap", "sleep=20 sleep=20 sleep=300")
    local least, most = out:match "count 3, .* min ([%d.]+) ms.* max ([%d.]+) ms"
    assert.is_true(tonumber(least) >= 20 and tonumber(least) < 300 and tonumber(most) >= 300, out)
    assert.matches("#\n", out)
    local _, err, status = scripts.run("latency absent", "")
    assert.same({ 1, "cannot probe absent" }, { status, err:match "cannot probe %w+" })
  end)

  it("alloc counts each byte once, with BPF", function()
    sampling.need "bpf"
    assert.same(
      { churn = 100000, leak = 3000, grow = 70000, align = 7040 },
      by_step(must("alloc -o -", "allocate"))
    )
    local out = must("alloc --unfreed -o -", "allocate")
    assert.same({ leak = 3000, grow = 40000, align = 640 }, by_step(out))
    local chosen = must([[alloc --unfreed -o - --where 'func("leak", "churn")']], "allocate")
    assert.same({ leak = 3000 }, by_step(chosen))
  end)

  it("faults finds each page that is touched", function()
    sampling.need "perf"
    local dir <close> = support.folder()
    must("faults -o " .. dir / "faults.pb.gz", "touch=300")
    assert.near(300, scripts.weight(assert(prof.load(dir / "faults.pb.gz")), "touch"), 10)
  end)

  it("flight keeps only the last seconds #host #unsanitized", function()
    local steps = by_step(must("flight --last 0.3 -o -", "early=100 late=900"))
    assert.is_true(steps.late > 0 and steps.late < 0.7e9 and not steps.early)
  end)

  it("flight writes when its condition holds, and lets the command finish #host #unsanitized", function()
    local out, err, status =
      scripts.run("flight --last 1 --cpu 5 -o -", "sleep=300 early=800 late=100 exit=4")
    assert.equal(4, status)
    assert.matches("the condition holds", err)
    assert.is_true(by_step(out).early > 0 and not by_step(out).late)
  end)
end)

describe("a user's own script #host", function()
  it("is found by name as a recipe, a format or a bundle", function()
    local dir <close> = support.folder()
    support.must { "mkdir", dir / "recipe", dir / "format", dir / "bundle" }
    support.write(dir / "recipe/greet.lua", '-- Say hello.\nprint("hello " .. arg[1])\nreturn 7')
    support.write(
      dir / "format/unit.lua",
      'require("prof").format.register { name = "unit", extension = ".unit",\n'
        .. "write = function(profile, out) out:write(profile.unit) end }"
    )
    support.write(
      dir / "bundle/mine.lua",
      'require("prof").bundle.register { name = "mine", events = { "minor-faults" }, metrics = {} }'
    )
    local command = ("PROF_PATH=%s %s "):format(dir.path, support.prof)
    assert.matches("greet +Say hello%.", support.must(command))
    assert.same({ "hello you\n", "", 7 }, { support.run(command .. "greet you") })
    assert.equal("nanoseconds", (support.must(command .. "record --format unit -- true")))
    assert.matches("minor%-faults", table.concat { support.must(command .. "stat --bundle mine -- true") })
  end)

  for place, code in pairs {
    ["the loop"] = "for _ in s:samples() do check() end",
    ["a filter"] = "s:set { where = check }; s:wait()",
    ["a policy"] = "s:set { policy = check }; s:wait()",
    ["an aggregation"] = "prof.aggregate { key = check }(s)",
  } do
    it(("that fails in %s is told where, and keeps what was recorded"):format(place), function()
      local dir <close> = support.folder()
      local script = support.write(dir / "bad.lua", [[
        local prof = require "prof"
        local s <close> = assert(prof.sampler { command = { arg[1], "early=60000" } })
        local calls = 0
        local function check()
          calls = calls + 1
          return calls < 3 or s:stats().weight < 1e8 or calls.field
        end
        assert(s:start())
        print(s.pids[1])
      ]] .. code)
      local out, err, status =
        support.run { "env", "TMPDIR=" .. dir.path, support.prof, script, scripts.workload()[1] }
      assert.equal(1, status)
      assert.matches("bad.lua:6: attempt to index", err, 1, true)
      assert.is_true(assert(prof.load(err:match "recorded is in (%S+)")):total() > 0)
      assert.is_nil(prof.system.read(("/proc/%d/stat"):format(tonumber(out))))
    end)
  end
end)
