local cjson = require "cjson"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

describe("prof record #host", function()
  local work

  before_each(function()
    work = sampling.lives() .. " work 100"
  end)

  local run = support.run_in

  it("prints a table and writes a flame graph, then accounts for the recording in its last line", function()
    local folder <close> = support.folder()
    local out, err, status = run(folder, "$prof record -- " .. work)
    assert.equal(0, status)
    assert.matches("%d%%.- spin\n", out)
    assert.matches("prof: %d+ samples, [%d.]+%% complete[^\n]*, %d+ lost[^\n]*; wrote prof.svg\n$", err)
    assert.matches("<svg.*worker", support.read(folder / "prof.svg"))
  end)

  it("writes each output, and statistics that agree with them", function()
    local folder <close> = support.folder()
    local out = run(folder, "$prof record -F 500 -o a.folded -o b.pb.gz -o - --stats s.json -- " .. work)
    local stats, saved = cjson.decode(support.read(folder / "s.json")), assert(prof.load(folder / "b.pb.gz"))
    assert.equal(support.read(folder / "a.folded"), out)
    assert.matches("\nlives;_start;[^\n]*;main;worker;burn;spin %d+\n", "\n" .. out)
    assert.same({ stats.weight, 0 }, { saved:total(), stats.weight % 2000000 })
    assert.is_true(stats.weight == stats.samples * 2000000 or stats.backend == "ptrace") -- whose may weigh more
    assert.is_true(
      stats.status.complete > 0 and stats.lost >= 0 and stats.lost_by.ring >= 0 and #stats.backend > 0
    )
  end)

  it("leaves a command its streams, its arguments and its exit status", function()
    local folder <close> = support.folder()
    local out, err, status =
      run(folder, [[echo in | $prof record -o p.folded -- sh -c 'cat; echo "$1" >&2; exit 7' - '$(a) -F']])
    assert.same(
      { "in\n", "$(a) -F\n", 7 },
      { out, (err:gsub("^prof: using [^\n]*\n", "")):match "^[^\n]*\n", status }
    )
    assert.equal(137, (select(3, run(folder, [[$prof record -o p.folded -- sh -c 'kill -9 $$']]))))
    assert.equal(127, (select(3, run(folder, "$prof record -- no-such-program"))))
  end)

  it("ends at the duration, and ends its command", function()
    local folder <close> = support.folder()
    local _, err, status = run(folder, "$prof record --duration 0.2 -o p.folded -- " .. work .. "000000")
    assert.same({ 0, "p.folded" }, { status, err:match "wrote (%S+)" })
  end)

  it("still writes when it is interrupted, and leaves a running target alone", function()
    local folder <close> = support.folder()
    local target <close> = sampling.spawn { sampling.lives(), "work", "600000" }
    local script = 'exec "$0" record -p $1 -o "$2" 2>/dev/null'
    local recorder <close> =
      sampling.spawn { "sh", "-c", script, support.prof, tostring(target.pid), folder / "p.folded" }
    sampling.await(function()
      return support.run({ "ls", "-l", ("/proc/%d/fd"):format(recorder.pid) }):find "pidfd"
        and support.read(("/proc/%d/wchan"):format(recorder.pid)):find "poll"
    end, "the recording to start")
    recorder.child:kill(2)
    assert.equal(0, (recorder.child:wait(true)))
    assert.is_not_nil(io.open(folder / "p.folded"):close())
    assert.is_nil(target.child:wait())
  end)

  it("leaves its command running, not stopped, when it is killed", function()
    local folder <close> = support.folder()
    run(folder, [[$prof record -- sh -c 'kill -9 $PPID; sleep 0.1; echo alive > done']])
    assert.equal("alive", prof.system.read(folder / "done"))
  end)

  it("refuses a bad output or flag before it runs anything", function()
    local folder <close> = support.folder()
    for flags, complaint in pairs {
      ["-o missing/p.svg"] = "cannot write missing/p.svg",
      ["-o p.sgv"] = "p.sgv",
      ["--stats missing/s"] = "cannot write missing/s",
      ["-F 0"] = "'0' is not a positive number",
      ["-F 9 -c 90000"] = "^prof: give 'hz' or 'period', not both",
      ["-p $$ -t $$"] = "exactly one target",
      ["--duraton 1"] = "Did you mean '%-%-duration'",
    } do
      local _, err, status = run(folder, "$prof record " .. flags .. " -- touch ran")
      assert.matches(complaint, err)
      assert.is_true(status > 0 and not io.open(folder / "ran"))
    end
  end)

  it("saves the profile elsewhere when the disk turns out to be full", function()
    local folder <close> = support.folder()
    local _, err, status = run(folder, "TMPDIR=$PWD $prof record -o - -- " .. work .. " > /dev/full")
    assert.same({ 1, "No space left" }, { status, err:match "No space left" })
    assert.is_true(assert(prof.load(err:match "The profile is saved in (%S+)")):total() > 0)
  end)

  it("shows progress on a terminal only", function()
    local folder <close> = support.folder()
    local line = "$prof record -o p.folded -- sleep 1.6"
    local out, err =
      run(folder, ("export prof; %s & script -qec '%s' /dev/null; wait"):format(line, line:gsub("p%.", "t.")))
    assert.matches("prof: %d+ s, %d+ samples", out)
    assert.matches("^[^\r]*wrote p.folded\n$", err)
  end)

  it("loads no code from the working directory", function()
    local folder <close> = support.folder()
    for _, name in ipairs { "argparse.lua", "cjson.lua", "zlib.lua" } do
      support.write(folder / name, "os.exit(99)")
    end
    assert.equal(
      0,
      (select(3, run(folder, "LUA_PATH_5_4='./?.lua;;' $prof record -o p.pb.gz --stats s -- true")))
    )
  end)

  describe("without privileges #unsanitized", function()
    local function as_nobody(folder, line)
      sampling.need_root "becoming another user"
      -- A checkout may lie where other users cannot go.
      support.must {
        "make",
        "-s",
        "install",
        "PREFIX=" .. folder / "usr",
        "BUILD=" .. support.build:gsub("^" .. support.root:gsub("%p", "%%%0") .. "/", ""),
      }
      support.must(
        ("cd %s; cat /usr/bin/* 2>/dev/null | head -c 1500000 > big; chmod -R a+rwX ."):format(folder.path)
      )
      return run(folder, "setpriv --reuid=65534 --regid=65534 --clear-groups usr/bin/prof " .. line)
    end

    it("says which are missing when it is asked for what needs them", function()
      local folder <close> = support.folder()
      local _, err, status = as_nobody(folder, "record --backend bpf -- true")
      assert.same(
        { 1, "prof: BPF needs root, or the capabilities CAP_BPF and CAP_PERFMON\n" },
        { status, err }
      )
    end)

    it("picks the perf back end, says so once, and gets whole stacks of xz", function()
      if tonumber((prof.system.read "/proc/sys/kernel/perf_event_paranoid")) > 2 then
        return pending "perf_event_paranoid is above 2"
      end
      local folder <close> = support.folder()
      local _, err = as_nobody(folder, "record --stats s.json -o p.folded -- xz -6 big")
      local stats = cjson.decode(support.read(folder / "s.json"))
      assert.same({ "perf", 1 }, { stats.backend, select(2, err:gsub("using the perf back end", "")) })
      assert.is_true(stats.samples > 100 and stats.status.complete >= 0.99 * stats.samples)
    end)
  end)
end)

describe("prof doctor", function()
  it("reports each thing that sampling depends on", function()
    sampling.need "perf"
    local out = support.must { support.prof, "doctor" }
    for _, name in ipairs {
      "kernel",
      "BTF",
      "capabilities",
      "perf_event_paranoid",
      "kptr_restrict",
      "seccomp",
      "PMU",
    } do
      assert.matches("\n" .. name .. " +%w", "\n" .. out)
    end
    assert.matches("perf back end +works", out)
  end)
end)
