local json = require "prof.json"
local sampling = require "spec.support.sampling"
local support = require "spec.support"
local work = require "spec.support.work"

local function stat(options, command)
  local words = {}
  for index, word in ipairs(command or {}) do
    words[index] = support.quote(word)
  end
  return support.run(
    ("%s stat %s %s"):format(support.prof, options, command and "-- " .. table.concat(words, " ") or "")
  )
end

local function stat_json(options, command)
  local out, err, status = stat("--json " .. options, command)
  assert.equal(0, status, err)
  return assert(json.decode(out)), out
end

local busy = work.command "work.fault(5000) while os.clock() < 0.3 do work.loop(100000) end"

describe("prof stat #host", function()
  it("leaves the command its streams and its status", function()
    local out, err, status = stat("", { "sh", "-c", "echo hello; exit 5" })
    assert.same({ "hello\n", 5 }, { out, status })
    assert.matches("s  +task%-clock.*%d  +page%-faults.*s  +elapsed", err)
    assert.equal(127, select(3, stat("", { "no-such-program" })))
  end)

  it("agrees with perf stat on the very same run", function()
    sampling.need "perf"
    local folder <close> = support.folder()
    local events = "page-faults:u,task-clock"
    -- perf starts the shell, which waits until prof has attached to it and then becomes the workload.
    support.must { "mkfifo", folder / "go" }
    local script = ("echo $$; read go <%s; exec lua5.4 -e %s"):format(folder / "go", support.quote(busy[3]))
    local perf = assert(
      io.popen(("perf stat -x, -e %s -o %s sh -c %s"):format(events, folder / "perf", support.quote(script)))
    )
    local c <close> = assert(require("prof").counters { events, pid = perf:read "n" }):start()
    support.write(folder / "go", "\n")
    assert(perf:close())
    local theirs, ours = support.read(folder / "perf"), c:read()
    assert.near(tonumber(theirs:match "(%d+),,page%-faults"), ours["page-faults:u"], 150)
    assert.near(1, ours["task-clock"] / 1e6 / tonumber(theirs:match "([%d.]+),msec,task%-clock"), 0.05)
  end)

  it("prints JSON with each event as it was typed, and null for one that is not counted", function()
    sampling.need "perf"
    local result, text =
      stat_json("-e faults:u,task-clock -e software/config=9999/,user_time,system_time", busy)
    assert.near(5150, result.counters["faults:u"], 150)
    assert(work.clock_agrees(result.counters["task-clock"], 2.5e8, result.elapsed))
    assert.is_true(result.counters.user_time + result.counters.system_time >= 2.9e8)
    assert.matches('"software/config=9999/":null', text, 1, true)
    assert.equal("not supported", result.details["software/config=9999/"].status)
  end)

  it("reports intervals that add up, to a file", function()
    local folder <close> = support.folder()
    assert.equal(0, select(3, stat("-I 50 --csv -e faults:u -o " .. folder / "out.csv", busy)))
    local text, sum, rows = support.read(folder / "out.csv"), 0, 0
    assert.matches("^time,instance,name,value,unit,status,share,deviation\n%d", text)
    for value in text:gmatch "\n%d+,,faults:u,(%d+),count,counted,1," do
      sum, rows = sum + value, rows + 1
    end
    assert.is_true(rows >= 2)
    assert.near(5150, sum, 150)
  end)

  it("gives the mean and spread of repeated runs, with a bundle's metrics", function()
    local folder <close> = support.folder()
    local growing = ("local f = io.open(%q, 'a') f:write 'x' work.fault(1000 * f:seek 'end')"):format(
      folder / "runs"
    )
    local result = stat_json("-r 3 --bundle page-faults", work.command(growing))
    assert.equal(3, result.runs)
    assert.near(2150, result.counters["page-faults"], 150)
    assert.near(1000, result.details["page-faults"].deviation, 30)
    assert.is_true(result.metrics["fault rate"] > 0)
  end)

  it("shows each CPU and each thread", function()
    sampling.need "perf"
    local result, sum = stat_json("--per-cpu -e faults", work.command "work.fault(1000)"), 0
    for _, instance in ipairs(result.instances) do
      sum = sum + instance.counters.faults
    end
    assert.equal(result.counters.faults, sum)
    local pid = require("prof.system").identity().pid
    assert.equal(pid, stat_json("--per-thread --duration 0.02 -e task-clock -p " .. pid).instances[1].thread)
  end)

  it("still reports when it is told to stop, or its time is up, and ends the command", function()
    local _, err, status = stat("-e faults", { "sh", "-c", "kill -TERM $PPID; exec sleep 100" })
    assert.matches("%d  +faults", err)
    assert.equal(128 + 15, status)
    assert.is_true(stat_json("--duration 0.05 -e faults", { "sleep", "100" }).elapsed >= 5e7)
  end)

  it("refuses bad arguments before it runs anything", function()
    for options, expected in pairs {
      ["-e page-fualts"] = "did you mean 'page-faults'",
      ["--bundle ipx"] = "did you mean 'ipc'",
      ["--per-thread"] = "give -p or -t",
      ["-r 1.5"] = "whole number",
      ["-o /no/such/file"] = "cannot write /no/such/file",
    } do
      local out, err, status = stat(options, { "echo", "ran" })
      assert.same({ "", true }, { out, status ~= 0 })
      assert.matches(expected, err, 1, true)
    end
  end)

  it("says so when it runs out of descriptors", function()
    sampling.need "perf"
    local events =
      "cs,cs:k,faults,faults:u,faults:k,task-clock,cpu-clock,minor-faults,major-faults,migrations,dummy"
    local _, err, status =
      support.run(("ulimit -n 12; exec %s stat -e %s -- true"):format(support.prof, events))
    assert.equal(1, status)
    assert.matches("out of file descriptors", err)
  end)
end)

describe("prof list #host", function()
  it("says what works here", function()
    sampling.need "perf"
    local out = support.must { support.prof, "list" }
    assert.matches("\ntask%-clock +software +works\n", out)
    assert.matches("\nscheduling +bundle +works", out)
    assert.matches("^major%-faults +software +works\n$", (support.must { support.prof, "list", "MAJOR" }))
  end)
end)
