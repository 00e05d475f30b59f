local prof = require "prof"
local sampling = require "spec.support.sampling"
local scripts = require "spec.support.scripts"
local support = require "spec.support"

local f = prof.filter

local GLOBS = {
  ["worker*"] = "^worker",
  ["worker-?"] = "^worker%-.$",
  ["*r*2"] = "r.*2$",
  ["db"] = "^db$",
  ["d"] = "^d$",
  ["a*b"] = "^a.*b$",
  ["*"] = "",
  ["??*?"] = "...",
  ["a_long_thread_name"] = "^a_long_thread_n$",
  ["???????????????"] = "^" .. ("."):rep(15) .. "$",
}

-- Each makes a filter, and a plain function that says the same.
local function leaves_for(pid)
  local globs, own_cgroup =
    require("prof.names").sorted_keys(GLOBS), require("prof.util.cgroup").of_process(pid)
  local function by_ids(field, base, spread)
    return function()
      local ids, is_chosen = {}, {}
      for i = 1, math.random(3) ^ 2 do
        ids[i] = base + math.random(0, spread)
        is_chosen[ids[i]] = true
      end
      return f[field](ids), function(sample)
        return is_chosen[sample[field]] or false
      end
    end
  end
  local function comm()
    local glob = globs[math.random(#globs)]
    return f.comm(glob), function(sample)
      return sample.comm:find(GLOBS[glob]) ~= nil
    end
  end
  local function mode()
    local wanted = math.random(2) == 1 and "user" or "kernel"
    return f.mode(wanted), function()
      return wanted == "user"
    end
  end
  local function cgroup()
    local exists = own_cgroup and require("prof.util.cgroup").id(own_cgroup) and math.random(2) == 1 or false
    return f.cgroup(exists and own_cgroup or "/no/such"), function()
      return exists
    end
  end
  local function on_stack()
    return f.func "left", function(sample)
      return sample.args[2] % 2 == 0
    end
  end
  local tid, cpu = by_ids("tid", pid, 12), by_ids("cpu", 0, 3)
  return { by_ids("pid", pid, 3), tid, cpu, by_ids("uid", 0, 3), comm, comm, comm, mode, cgroup, on_stack }
end

describe("a filter in the BPF program", function()
  it("keeps exactly the samples that plain evaluation does #host", function()
    sampling.need "bpf"
    local seed = tonumber(os.getenv "PROF_SEED" or 5)
    math.randomseed(seed)
    local steps = { "pid" }
    for _ = 1, 60 do
      table.move({ "await", "threads", "pid" }, 1, 3, #steps + 1, steps)
    end
    steps[#steps + 1] = "await"
    local process <close> = scripts.launch(scripts.workload(table.unpack(steps)))
    -- Two sessions see the same calls: one filtered, one whole.
    local filtered <close> = assert(prof.sampler { pid = process.pid, probes = { "hot" } })
    local whole <close> = assert(prof.sampler { pid = process.pid, probes = { "hot" } })
    local function calls_of(session, plain)
      local calls = {}
      assert(session:stop())
      for sample in session:samples() do
        calls[#calls + 1] = (not plain or plain(sample)) and sample.tid .. " " .. sample.args[2] or nil
      end
      table.sort(calls)
      return calls
    end
    local leaves, partial = leaves_for(process.pid), 0
    for round = 1, 60 do
      local filter, plain = scripts.random_filter(leaves, round % 5)
      assert(filtered:set { where = filter } and filtered:start() and whole:start())
      support.must { "kill", "-USR1", process.pid }
      process.pipe:read()
      local expected = calls_of(whole, plain)
      assert.same(expected, calls_of(filtered), ("seed %d: %s"):format(seed, filter))
      partial = partial + (#expected > 0 and #expected < 100 and 1 or 0)
    end
    assert.is_true(partial >= 5)
    local stats = filtered:stats()
    assert.same({ 6000, 6000 }, { stats.taken, stats.samples + stats.filtered })
  end)

  it("matches a thread's name as the matcher in Lua does #host", function()
    sampling.need "bpf"
    local repeats, own_name = support.seed(), prof.system.read "/proc/thread-self/comm"
    finally(function()
      support.write("/proc/thread-self/comm", own_name)
    end)
    local null <close> = assert(io.open "/dev/null")
    local probes = { { name = "fseeko64", module = "libc", stack = false } }
    local session <close> = assert(prof.sampler { self = true, probes = probes })
    local matched = 0
    assert(session:start())
    for _ = 1, 10 do
      local names = { ("a"):rep(15) }
      for i = 2, 40 do
        names[i] = scripts.random_name(i % 2 == 0 and 15 or 4)
      end
      for _, near in ipairs(names) do
        local filter, expected, kept = f.comm(scripts.glob_near(near)), {}, {}
        assert.matches("lua: nothing$", filter:explain())
        assert(session:set { where = filter })
        for i, name in ipairs(names) do
          support.write("/proc/thread-self/comm", name)
          null:seek("set", i)
          expected[i] = filter { comm = name } and name or nil
        end
        session:flush()
        for _, call in ipairs(session:poll()) do
          kept[call.args[2]], matched = names[call.args[2]], matched + 1
        end
        assert.same(expected, kept, ("%s: %s"):format(repeats, filter))
      end
    end
    assert.is_true(matched > 100 and matched < 8000, repeats)
  end)

  it("drops samples before they reach Lua", function()
    sampling.need "bpf"
    local seen = 0
    local function count()
      seen = seen + 1
      return true
    end
    local samples, stats = scripts.samples {
      command = scripts.workload "threads",
      probes = { "hot" },
      where = count & f.comm "worker*",
    }
    assert.same({ 40, 40, 60 }, { seen, #samples, stats.filtered })
  end)
end)

describe("a filter with the perf back end #host", function()
  it("runs in Lua", function()
    sampling.need "perf"
    local command, where = scripts.workload("early=100", "late=100"), f.comm "work*" & f.func "late"
    local profile = assert(prof.record { command = command, backend = "perf", where = where })
    assert.is_true(profile:total() > 0 and profile:stats().filtered > 0)
    assert.equal(profile:total(), scripts.weight(profile, "late"))
  end)

  it("is given as --where", function()
    sampling.need "perf"
    local out, _, status =
      scripts.run([[record --backend perf -o - --where 'func "early" and not pid(1)']], "early=100 late=100")
    assert.equal(0, status)
    assert.matches(";early;", out)
    assert.not_matches(";late;", out)
  end)
end)
