local json = require "prof.json"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups "

-- Runs prof on a shell line, as root, where $run starts a copy of a workload as another user. Prof then watches the
-- mappings of every process, so it gets a namespace of its own.
local function run(mode, words, line)
  sampling.need_root "a program of another user's"
  if select(3, support.run "unshare -pf --mount-proc true") ~= 0 then
    support.skip "namespaces cannot be made here"
  end
  local dir <close> = support.folder()
  support.must { "install", "-m", mode, sampling.shapes(), dir / "guarded" }
  support.must { "chmod", "755", dir.path }
  -- The first exec drops the capabilities by which it could read any file.
  local command = "run='%s env ./guarded' unshare -pf --mount-proc $prof %s -- sh -c %s"
  local out, said, status = support.run_in(dir, command:format(NOBODY, words, support.quote(line)))
  assert.equal(0, status, said)
  return out, said
end

local function stats_of(mode, words, line)
  local out, said = run(mode, words .. " -o /dev/null --format folded --stats -", line)
  return json.decode(out), said
end

describe("a program that the kernel guards #host", function()
  for mode, what in pairs { ["711"] = "unreadable", ["2755"] = "setgid" } do
    it("is said to be missing by the perf back end: " .. what, function()
      sampling.need "perf"
      local stats, said = stats_of(mode, "record --backend perf", "$run plain 50; $run plain 50; true")
      assert.same({ 2, "guarded" }, { stats.detached, stats.detached_comm })
      assert.matches("guarded and 1 more are missing.*record as root", said)
    end)
  end

  it("is told from one that is not", function()
    sampling.need "perf"
    local stats, said = stats_of("755", "record --backend perf", "$run plain 50; true")
    assert.equal(0, stats.detached)
    assert.not_matches("missing", said)
    for _, line in ipairs { "$run plain 200; true", "for i in $(seq 1000); do (:); done" } do
      assert.is_nil(json.decode((run("755", "stat --json", line))).coverage)
    end
  end)

  it("is sampled whole by the BPF back end, with its children", function()
    sampling.need "bpf"
    local out, said = run("711", "record --backend bpf --no-lines -o -", "$run forked 300; true")
    local whole, all = 0, 0
    for stack, weight in out:gmatch "([^\n]*) (%d+)\n" do
      all, whole = all + weight, whole + (stack:find "^guarded;_start;.*;main;forked;burn" and weight or 0)
    end
    assert.is_true(whole > 0.8 * all, out)
    assert.not_matches("missing", said)
  end)

  it("is said to have lost its BPF probes", function()
    sampling.need "bpf"
    assert.matches(
      "guarded is missing.*with %-p",
      select(2, run("711", "latency malloc", "$run plain 50; true"))
    )
  end)

  it("is said to be missing from the counts", function()
    local out, said = run("711", "stat --json -e page-faults", "$run plain 200; true")
    assert.is_true(json.decode(out).coverage < 0.5)
    assert.matches("the counts cover only", said)
  end)
end)
