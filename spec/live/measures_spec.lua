-- Real recordings: their cuts stay interned, and they keep what they measure apart.
local prof = require "prof"
local profiles = require "spec.support.profiles"
local sampling = require "spec.support.sampling"
local scripts = require "spec.support.scripts"
local support = require "spec.support"

for _, backend in ipairs { "bpf", "perf" } do
  describe("merged cuts on the " .. backend:gsub("bpf", "BPF") .. " back end #host", function()
    it("have an entry for each distinct stack and labels, and so have their files", function()
      local given = { command = { sampling.lives(), "work", "600000" }, stream = false }
      local session <close> = assert(prof.sampler(sampling.options(backend, given)))
      assert(session:start())
      local merged, loaded = prof.profile { unit = "nanoseconds" }, prof.profile { unit = "nanoseconds" }
      local distinct, count, all = {}, 0, 0
      for round = 1, 5 do
        sampling.await(function()
          return session:stats().samples >= 100 * round + merged:stats().samples
        end, "samples")
        local cut = session:cut()
        for stack, _, labels in cut:stacks() do
          local key = profiles.spelled(stack, labels)
          count, all = count + (distinct[key] and 0 or 1), all + 1
          distinct[key] = true
        end
        assert(merged:merge(cut))
        assert(loaded:merge(assert(profiles.load(profiles.render(cut, "pprof")))))
      end
      assert.is_true(count < all)
      assert.same({ count, count }, { merged:size(), loaded:size() })
      assert.equal(count, assert(merged:merge(loaded)):size())
    end)
  end)
end

describe("an event beside BPF probes #host", function()
  local PROBES = { "call_hot", { name = "nap", returns = true }, "realloc" }
  local TYPES = {
    { name = "cpu-clock", unit = "nanoseconds" },
    { name = "call_hot", unit = "count" },
    { name = "nap", unit = "nanoseconds" },
    { name = "realloc", unit = "count" },
  }

  local function finished(given)
    given.command, given.probes = scripts.workload("hot=4", "sleep=30", "hot=4", "early=100"), PROBES
    local session = assert(prof.sampler(sampling.options("bpf", given)))
    assert(session:start())
    session:wait()
    session:finish()
    return session
  end

  for how, given in pairs {
    ["added up in C"] = {},
    ["on a timeline"] = { timeline = true },
    ["through a filter in Lua"] = { where = tostring, timeline = true },
  } do
    it("is the first measure, and each probe a further one, " .. how, function()
      local session <close> = finished(given)
      local alone, all = session:profile { probe = "nap" }, session:cut()
      assert.same({ { name = "latency", unit = "nanoseconds" } }, alone.types)
      for _, profile in ipairs { all, (profiles.load(profiles.render(all, "pprof"))) } do
        assert.same(TYPES, profile.types)
        local calls, nap, stats = profile:select "call_hot", profile:select "nap", profile:stats()
        assert.same({ "calls", 2, 2 }, { calls.event, calls:total(), calls:stats().samples })
        assert.same({ alone:total(), 1, 1 }, { nap:total(), nap:stats().samples, nap:stats().taken })
        assert.is_true(nap:total() >= 30e6 and nap:has_durations() == (given.timeline or false))
        assert.same({ sampling.hz }, { stats.hz, nap.period, nap:stats().hz })
        assert.same({ stats.samples * profile.period, stats.weight }, { profile:total(), profile:total() })
        assert.equal(session:stats().samples, stats.samples + 3 + profile:select("realloc"):total())
        assert.equal(2, profile:filter(prof.filter.probe "call_hot"):select("call_hot"):total())
      end
      local after = session:cut()
      assert.same({ TYPES, 0 }, { after.types, after:select("call_hot"):size() })
    end)
  end

  it("gains a measure for a probe that is found late", function()
    local dir <close> = support.folder()
    local library = support.fixture("stacks/plugin.c", "gcc -O2 -shared -fPIC")
    local target <close> = sampling.held(dir, { sampling.lives(), "plugins", "20", "100000", library })
    local given = { pid = target.pid, probes = { "main", { name = "enter", optional = true } } }
    local session <close> = assert(prof.sampler(sampling.options("bpf", given)))
    assert(session:start())
    local all = session:cut()
    assert.equal(2, #all.types)
    target.go()
    sampling.await(function()
      session:wait { duration = 0.05 }
      return #assert(all:merge(session:cut())).types == 3 and all:select("enter"):total() > 0
    end, "a call")
  end)

  it("leaves, without it, the probes that are like the first as one measure", function()
    sampling.need "bpf"
    local probes = { "call_hot", { name = "nap", returns = true }, "hot" }
    local all = assert(prof.record { command = scripts.workload("hot=4", "sleep=1"), probes = probes })
    assert.same({ { name = "calls", unit = "count" }, TYPES[3] }, all.types)
    assert.same({ 5, 5, 1 }, { all:total(), all:stats().samples, all:select("nap"):stats().samples })
  end)
end)

describe("prof alloc", function()
  it("counts objects beside bytes, with BPF", function()
    sampling.need "bpf"
    local dir <close> = support.folder()
    for flag, churned in pairs { [""] = 100, ["--unfreed"] = 0 } do
      local _, err =
        scripts.run(("alloc %s -o %s -o %s"):format(flag, dir / "p.pb.gz", dir / "p.svg"), "allocate")
      assert.matches("p.svg has [%a ]*allocations and leaves out objects", err)
      local profile = assert(prof.load(dir / "p.pb.gz"))
      assert.same({ "bytes", { name = "objects", unit = "count" } }, { profile.unit, profile.types[2] })
      local objects = profile:select "objects"
      assert.same({ 3000, 10 }, { scripts.weight(profile, "leak"), scripts.weight(objects, "leak") })
      assert.equal(churned, scripts.weight(objects, "churn"))
    end
  end)
end)
