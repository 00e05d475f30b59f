local prof = require "prof"
local sampling = require "spec.support.sampling"
local scripts = require "spec.support.scripts"
local support = require "spec.support"

-- An idle master, whose child's child works until the result is closed.
local function server()
  local line = ("exec 2> /dev/null; (%s pid early=60000; true); true"):format(scripts.workload()[1])
  local worker = scripts.launch { "sh", "-c", line }
  local function parent(pid)
    return tonumber(support.read(("/proc/%d/stat"):format(pid)):match "%) %S (%d+)")
  end
  worker.master = parent(parent(worker.pid))
  return worker
end

describe("the children that a target has already", function()
  for _, backend in ipairs { "bpf", "perf", "ptrace" } do
    it("are sampled with children = true, by " .. backend, function()
      local worker <close> = server()
      local profile = sampling.take(backend, { pid = worker.master, children = true }, 30)
      sampling.expect(profile:filter(prof.filter.pid(worker.pid)), ";early;", "^;_start;.*;main;early;")
    end)
  end

  it("count towards a condition with children = true #host", function()
    local worker <close> = server()
    local session <close> =
      assert(prof.sampler(sampling.options("perf", { pid = worker.master, children = true })))
    local is_busy = prof.policy.cpu_above(0.05)
    sampling.await(function()
      return is_busy(session, session:stats())
    end, "the worker's CPU time")
  end)

  it("count towards a condition once they are added #host", function()
    local worker <close> = server()
    local session <close> = assert(prof.sampler(sampling.options("perf", { pid = worker.master })))
    local is_busy = prof.policy.cpu_above(0.05)
    assert.is_false(is_busy(session, session:stats()))
    assert(session:add { pid = worker.pid })
    sampling.await(function()
      return is_busy(session, session:stats())
    end, "the worker's CPU time")
  end)

  it("are counted with --children #host", function()
    sampling.need "perf"
    local worker <close> = server()
    local function task_clock(...)
      local out = support.must {
        support.prof,
        "stat",
        "--csv",
        "-e",
        "task-clock",
        "-d",
        "0.3",
        "-p",
        worker.master,
        ...,
      }
      return tonumber(out:match "task%-clock,(%d+)" or 0)
    end
    assert.is_true(task_clock "--children" > task_clock() + 1e7)
  end)

  it("are pointed out when they do the work #host", function()
    sampling.need "perf"
    local worker <close> = server()
    local words = { support.prof, "record", "--format", "folded", "-d", "0.5", "-p", worker.master }
    assert.matches(
      "a child that was running already used .* add %-%-children",
      (select(2, support.must(words)))
    )
    table.insert(words, "--children")
    local out, said = support.must(words)
    assert.matches(";early;", out)
    assert.not_matches("%-%-children", said)
  end)
end)

describe("an empty recording says why: #host", function()
  for cause, words in pairs {
    ["used next to no CPU time"] = "record -d 0.3",
    ["too short for this rate"] = "record -F 1 -d 0.05",
    ["the filter dropped all"] = [[wall -d 0.1 --where 'comm "nobody"']],
    ["page-faults did not happen in"] = "faults -d 0.1",
    ["no call was made"] = "latency hot -d 0.1",
  } do
    it(cause, function()
      sampling.need "bpf"
      local process <close> = scripts.launch(scripts.workload("pid", "await"))
      sampling.await(function()
        return support.read(("/proc/%d/stat"):format(process.pid)):find "%) S"
      end, "the workload to sleep")
      local dir <close> = support.folder()
      local _, said = support.run_in(dir, ("$prof %s -p %d"):format(words, process.pid))
      assert.matches(cause, said:match "nothing was recorded: [^\n]*" or said, 1, true)
    end)
  end

  it("no call was seen to end", function()
    sampling.need "bpf"
    assert.matches("no call was seen to end", (select(2, scripts.run("latency exit", "hot=1"))))
  end)
end)
