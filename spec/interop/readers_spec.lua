-- Each input, written by the program that it comes from and held to that program's own account of it.

local contest = require "spec.support.contest"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local WORK = "./app 20000000"

-- perf mounts tracefs if it misses that, so it gets mounts of its own; its cache is in the folder.
local function run(dir, line)
  local out, err, status =
    support.run_in(dir, "export HOME=$PWD; unshare --mount sh -c " .. support.quote(line))
  assert(status == 0, err)
  return out, err
end

local function folder_with_app(flags)
  sampling.need "perf"
  sampling.need_root "a mount namespace"
  local dir = support.folder()
  support.must { "cp", support.fixture("formats/branches.c", "gcc -O0 " .. (flags or "")), dir / "app" }
  return dir
end

local function assert_same_functions(expected, found)
  expected, found = profiles.by_function(expected), profiles.by_function(found)
  for _, name in ipairs { "left", "right", "shared", "first", "second", "descend" } do
    assert.same(expected[name], found[name], name)
  end
  assert.is_true(found.left[1] > 0)
end

local function assert_same_samples(expected, found)
  local function listed(profile)
    local list = {}
    for time, _, weight, labels in profile:samples() do
      list[#list + 1] = ("%d %d %s %d"):format(time, weight, labels.comm, labels.tid)
    end
    table.sort(list)
    return list
  end
  assert.same({ expected.event, expected.unit }, { found.event, found.unit })
  assert.same(listed(expected), listed(found))
end

describe("perf record", function()
  local EVENTS = "-e cpu-clock -e page-faults/period=1/"
  for name, options in pairs {
    ["frame pointers"] = "-g -o data",
    ["stack copies"] = "--call-graph dwarf -o data",
    ["no call chains"] = "-o data",
    ["a pipe"] = "--call-graph dwarf -o - > data",
    ["zstd"] = "-z --call-graph dwarf -o data",
    ["zstd in a pipe"] = "-z -g -o - > data",
    ["build ids in mappings"] = "--buildid-mmap --call-graph dwarf -o data",
    ["several events"] = EVENTS .. " --call-graph dwarf --sample-cpu -d -o data",
    ["a group that its leader samples"] = "--no-inherit -e '{cpu-clock,task-clock}:S' -g -o data",
  } do
    it("is read as perf script reads it, with " .. name, function()
      local dir <close> = folder_with_app()
      local command = options:find "no%-inherit" and WORK or ("sh -c '%s & %s; wait'"):format(WORK, WORK)
      run(
        dir,
        ("perf record -q %s -- %s && perf script -i data --no-inline --ns > text"):format(options, command)
      )
      local profile = assert(prof.load(dir / "data"))
      assert.equal(options:find "%-e " and 2 or 1, #profile.types)
      assert_same_functions(assert(prof.load(dir / "text", { event = profile.event })), profile)
      for _, type in ipairs(profile.types) do
        assert_same_samples(assert(prof.load(dir / "text", { event = type.name })), profile:select(type.name))
      end
    end)
  end

  it("is read of a process that was already running", function()
    local dir <close> = folder_with_app()
    local line = "./app 100000000000 & perf record -q --call-graph dwarf -o data -p $! -- sleep 0.5; kill $!"
    run(dir, line .. "; perf script -i data --no-inline > text")
    assert_same_functions(assert(prof.load(dir / "text")), assert(prof.load(dir / "data")))
  end)

  it("of g++ has perf's totals and kernel frames, and no fewer whole stacks", function()
    local dir <close> = folder_with_app()
    support.write(dir / "a.cc", '#include <regex>\nstd::regex pattern("a");\n')
    run(dir, "perf record -q -F 499 --call-graph dwarf -o data -- g++ -c a.cc")
    run(dir, "perf script -i data --no-inline --ns > text")
    local ours, theirs = assert(prof.load(dir / "data")), assert(prof.load(dir / "text"))
    assert_same_samples(theirs, ours)
    local own, perfs =
      select(2, contest.whole_share(dir / "data")), select(2, contest.whole_share(dir / "text"))
    assert(own >= perfs and own > 0.8, ("%.4f are whole, and of perf's %.4f"):format(own, perfs))
    assert.same(
      assert(profiles.by_function(theirs)["handle_mm_fault_[k]"]),
      profiles.by_function(ours)["handle_mm_fault_[k]"]
    )
  end)

  it("gives no user frame to a sample in the middle of exec", function()
    local dir <close> = folder_with_app()
    run(
      dir,
      "perf record -q -F 9999 --call-graph dwarf -o data -- sh -c 'for i in $(seq 200); do /bin/true; done'"
    )
    local bare = 0
    for stack, _, labels in assert(prof.load(dir / "data")):stacks() do
      for _, frame in ipairs(stack) do
        if frame.name == "load_elf_binary" then
          assert.not_equal("no_mapping", labels.status)
          bare = bare + (stack[1].kind == "kernel" and 1 or 0)
        end
      end
    end
    assert.is_true(bare > 0)
  end)

  it("never takes its names from a program that has been rebuilt", function()
    local dir <close> = folder_with_app()
    run(dir, ("perf record -q --call-graph dwarf -o data -- %s"):format(WORK))
    run(dir, ("perf record -q --call-graph dwarf -o - -- %s > piped"):format(WORK))
    local before = run(dir, "$prof convert data -o -")
    assert.matches("main;first;shared;left", before)
    assert.matches("main;first;shared;left", (run(dir, "$prof convert piped -o -")))
    -- In place, so that the inode stays. perf's copy is a link to that.
    run(dir, "cp -r .debug copies && rm -r .debug")
    support.write(dir / "app", support.read(support.fixture("formats/branches.c", "gcc -O1")))
    for _, file in ipairs { "data", "piped" } do
      local out, err = run(dir, "$prof convert -o - " .. file)
      assert.matches("%[incomplete: no_unwind_info%];app%+0x", out)
      assert.not_matches(";left", out)
      assert.matches("no names or unwind rules for [^\n]*/app", err)
    end
    assert.equal(before, (run(dir, "mv copies .debug && $prof convert data -o -")))
  end)

  it("is read up to where it is cut short", function()
    local dir <close> = folder_with_app()
    run(dir, "perf record -q --call-graph dwarf -o data -- " .. WORK)
    local bytes = support.read(dir / "data")
    -- What follows the records describes the machine, and can be a third of the file.
    local start, size = string.unpack("<I8I8", bytes, 41)
    local half, notices = profiles.load(bytes:sub(1, start + size // 2))
    assert.matches("cut short", notices[1])
    assert.near(0.5, half:stats().samples / assert(prof.load(dir / "data")):stats().samples, 0.1)
    assert.matches("main;first;shared;left", profiles.render(half, "folded"))
  end)

  it("has its lost records counted", function()
    local dir <close> = folder_with_app()
    local stalled = ("sh -c 'kill -STOP $PPID; %s; kill -CONT $PPID; %s'"):format(WORK, WORK)
    local out =
      run(dir, "perf record -q -m 8 --call-graph dwarf -o data -- " .. stalled .. "; perf report -i data -D")
    -- A ring tells of a loss with its next record. Where none comes, only perf's last reading of the event has it.
    local sums = { [""] = 0, _SAMPLES = 0 }
    for kind, count in out:gmatch "PERF_RECORD_LOST([_%u]*): id:%d+: lost[^:\n]*:(%d+)" do
      sums[kind] = sums[kind] + count
    end
    local lost = math.max(sums[""], sums._SAMPLES)
    assert.is_true(lost > 0)
    assert.near(lost, assert(prof.load(dir / "data")):stats().lost, lost / 2)
  end)
end)

describe("samply", function()
  for _, flags in ipairs { "-pie", "-no-pie" } do
    it("saves addresses, which are named from a program built with " .. flags, function()
      local dir <close> = folder_with_app(flags)
      run(
        dir,
        "perf record -q -g -o data -- " .. WORK .. " && perf script -i data -F comm,tid,time,ip,sym > text"
      )
      run(dir, '"$PROF_SAMPLY" import data --save-only -o profile.json.gz')
      local profile = assert(prof.load(dir / "profile.json.gz"))
      assert_same_functions(assert(prof.load(dir / "text")), profile)
      assert.is_true(profile:has_timeline())
      support.write(dir / "app", support.read(support.fixture("formats/branches.c", "gcc -O1")))
      assert.is_nil(profiles.by_function(assert(prof.load(dir / "profile.json.gz"))).left)
    end)
  end
end)

describe("Firefox", function()
  it("saves addresses, which are named, and the CPU time of threads that mostly sleep", function()
    sampling.need_root "a network namespace"
    local dir <close> = support.folder()
    support.run_in(
      dir,
      "HOME=$PWD MOZ_PROFILER_STARTUP=1 MOZ_PROFILER_SHUTDOWN=$PWD/p.json unshare --net "
        .. "firefox-esr --headless --profile . --screenshot $PWD/p.png about:blank"
    )
    local profile = assert(prof.load(dir / "p.json"))
    local function share_in_poll(measure)
      return sampling.weight(measure, "poll;$") / measure:total()
    end
    assert.is_true(share_in_poll(profile) > 2 * share_in_poll(profile:select "cpu-time"))
    assert.is_true(sampling.weight(profile, ";0x%x+;$") < 0.1 * profile:total())
  end)
end)

describe("node --cpu-prof", function()
  it("has its samples under their functions, files and lines", function()
    local dir <close> = support.folder()
    support.write(
      dir / "my app.js",
      "\nfunction fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }\nfunction main() { fib(35) }\nmain()\n"
    )
    local count = "const p = JSON.parse(fs.readFileSync('p')); console.log(p.samples.length, "
      .. "p.samples.filter(id => p.nodes.find(n => n.id == id).callFrame.functionName == 'fib').length)"
    local out =
      support.run_in(dir, ('node --cpu-prof --cpu-prof-name=p "my app.js" && node -e "%s"'):format(count))
    local all, in_fib = 0, 0
    for _, stack in assert(prof.load(dir / "p")):samples() do
      local leaf = stack[#stack]
      all = all + 1
      if leaf.name == "fib" then
        assert.same({ "javascript", dir / "my app.js", 2 }, { leaf.kind, leaf.file, leaf.start_line })
        in_fib = in_fib + 1
      end
    end
    assert.is_true(in_fib > 0)
    assert.equal(out, ("%d %d\n"):format(all, in_fib))
  end)
end)

describe("valgrind --tool=callgrind", function()
  local function record(dir, options, program)
    local app = program or support.fixture("formats/branches.c", "gcc -O0 -gdwarf-4")
    support.must(
      ("valgrind -q --tool=callgrind --callgrind-out-file=%s %s %s"):format(dir / "out", options, app)
    )
    return assert(prof.load(dir / "out"))
  end

  -- It lists a function once for each file that has a part of it, and for `total` once with all that calls it.
  local function annotated(dir, event, inclusive)
    local line =
      "cd / && callgrind_annotate --threshold=100 --auto=no --show-percs=no --show=%s --inclusive=%s %s"
    local out, costs = support.must(line:format(event, inclusive and "yes" or "no", dir / "out")), {}
    for cost, name in out:gmatch "\n *([%d,]+) +[^\n:]*:([^\n]*)" do
      name, cost = name:gsub(" %[.*%]$", ""), tonumber((cost:gsub(",", "")))
      costs[name] = inclusive and math.max(costs[name] or 0, cost) or (costs[name] or 0) + cost
    end
    return costs, tonumber((out:match("([%d,]+) +PROGRAM TOTALS"):gsub(",", "")))
  end

  for _, case in ipairs {
    { "" },
    { "--compress-strings=no --compress-pos=no" },
    { "--dump-instr=yes --collect-jumps=yes --cache-sim=yes" },
    { "", "/usr/bin/python3 -c 'import json'" }, -- hundreds of its functions call each other
  } do
    local options, program = table.unpack(case)
    it(("has callgrind_annotate's self and total, with '%s'"):format(program or options), function()
      local dir <close> = support.folder()
      local profile = record(dir, options, program)
      for _, event in ipairs { "Ir", options:find "cache" and "Dw" or nil } do
        local selves, all = annotated(dir, event, false)
        local totals, measure, compared = annotated(dir, event, true), profile:select(event), 0
        assert.equal(all, measure:total())
        local homes = {}
        for stack in measure:stacks() do
          for _, frame in ipairs(stack) do
            local home = (frame.module or "") .. (frame.file or "")
            homes[frame.name] = (homes[frame.name] or home) == home and home or "several"
          end
        end
        for name, row in pairs(profiles.by_function(measure)) do
          if selves[name] then
            assert.equal(selves[name], row[1], name)
          end
          -- It counts a function that calls itself again at each level.
          if totals[name] and not name:find "'2$" and homes[name] ~= "several" then
            assert.equal(totals[name], row[2], name)
            compared = compared + 1
          end
        end
        assert.is_true(compared > 50)
      end
    end)
  end

  it("has the same costs in several parts as in one", function()
    local dir <close> = support.folder()
    local whole = record(dir, "")
    local parts = record(dir, "--combine-dumps=yes --dump-every-bb=5000")
    assert.matches("\npart: 3\n", support.read(dir / "out"))
    assert_same_functions(whole, parts)
  end)
end)
