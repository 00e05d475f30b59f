local agent = require "spec.support.agent"
local archive = require "prof.agent.archive"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local support = require "spec.support"

local burn = support.fixture "agent/burn.c"

local function weight_in(profile, name)
  local sum = 0
  for stack, weight in profile:stacks() do
    for _, frame in ipairs(stack) do
      sum = sum + (frame.name == name and weight or 0)
    end
  end
  return sum
end

local function start_agent(dir, target, ...)
  local words = { support.prof, "agent", "-p", target.pid, "--metrics", dir / "health.prom", ... }
  return agent.background(words, dir / "agent.log")
end

local function await_health(dir, name, least)
  return agent.await(name, function()
    local health = agent.metrics(dir / "health.prom")
    return (health[name] or -1) >= least and health
  end)
end

describe("prof agent #host", function()
  it("cuts intervals with no gap and no sample twice, and ends with its command", function()
    local dir <close> = support.folder()
    local script = burn .. " 10 25000 75000; exit 7"
    local options = ("-F 999 --interval 0.2 -o %s --metrics %s --label zone=a"):format(
      dir / "kept",
      dir / "health.prom"
    )
    local _, err, status = support.run(("%s agent %s -- sh -c '%s'"):format(support.prof, options, script))
    assert.equal(7, status, err)
    local list, all = archive.list(dir / "kept"), prof.profile { unit = "nanoseconds" }
    assert.is_true(#list >= 3)
    for _, file in ipairs(list) do
      assert(all:merge(assert(prof.load(file.path))))
    end
    assert.near(0.25e9, weight_in(all, "light"), 0.06e9)
    assert.near(0.75e9, weight_in(all, "heavy"), 0.12e9)
    local health = agent.metrics(dir / "health.prom")
    assert.same({ all:stats().samples, #list }, { health.samples_total, health.delivered_intervals_total })
    assert.matches('"process":"burn".*"zone":"a"', profiles.render(all, "jsonl"))
    assert.matches("heavy", (support.must { support.prof, "report", dir / "kept@-1h" }))
  end)

  it("delivers or counts every interval, through a failing server and kill -9", function()
    local dir <close> = support.folder()
    local server <close> = agent.server(dir, { "200", "400", "500", "429 retry=1", "200 slow=5", "down" })
    local target <close> = agent.background({ burn, 0, 1000, 1000 }, dir / "burn.log")
    local function start()
      local push = { "--push", "pyroscope", "--url", server.url, "--spool", dir / "spool", "--timeout", 2 }
      return start_agent(dir, target, "-F", 499, "--interval", 0.25, table.unpack(push))
    end
    local first <close> = start()
    agent.await("the slow answer", function()
      return #server.requests() >= 5
    end)
    local before = await_health(dir, "spooled_intervals", 3)
    first.finish "KILL"
    os.remove(dir / "health.prom")

    local second <close> = start()
    await_health(dir, "spooled_intervals", before.spooled_intervals + 1)
    server.answer { "200" }
    await_health(dir, "delivered_intervals_total", before.intervals_total)
    assert.equal(0, second.finish "TERM")

    local arrived, count = {}, 0
    for _, request in ipairs(server.requests()) do
      local start_time = agent.pyroscope_series(request.body)[1].profile.start_time
      count = count + (request.answer == "200" and not arrived[start_time] and 1 or 0)
      arrived[start_time] = arrived[start_time] or request.answer == "200"
    end
    local health = agent.metrics(dir / "health.prom")
    local empty = require("cjson").decode(support.read(dir / "spool/ledger.json")).outcomes.empty or 0
    assert.same(
      { 0, 1, 0 },
      { health.spooled_intervals, health.dropped_intervals_total, health.lost_samples_total }
    )
    assert.equal(health.intervals_total, count + empty + 1)
    assert.is_true(health.intervals_total > before.intervals_total)
  end)

  it("says when its samples miss much of the time", function()
    require("spec.support.sampling").need "perf"
    local dir <close> = support.folder()
    local options = ("--backend perf -F 99 -o %s --metrics %s"):format(dir / "kept", dir / "health.prom")
    local short = ("for i in $(seq 200); do %s 1 1000 1000; done"):format(burn)
    local _, said = support.must(("%s agent %s -- sh -c '%s'"):format(support.prof, options, short))
    assert.is_true(agent.metrics(dir / "health.prom").coverage_ratio < 0.8)
    assert.matches("the samples stand for only", said)
  end)

  it("sends what it has before SIGHUP changes the kind of server", function()
    local dir <close> = support.folder()
    local server <close> = agent.server(dir, { "200" })
    local target <close> = agent.background({ burn, 0, 1000, 1000 }, dir / "burn.log")
    local function configure(push)
      local text = "return { push = %q, url = %q, spool = %q, hz = 999, interval = 0.2 }"
      return support.write(dir / "agent.lua", text:format(push, server.url, dir / "spool"))
    end
    local running <close> = start_agent(dir, target, "--config", configure "pyroscope")
    await_health(dir, "delivered_intervals_total", 1)
    configure "otlp"
    running.signal "HUP"
    agent.await("OTLP", function()
      local requests = server.requests()
      return requests[1] and requests[#requests].path == "/v1development/profiles"
    end)
    assert.equal(0, running.finish "TERM")
    local health = agent.metrics(dir / "health.prom")
    assert.equal(health.intervals_total, health.delivered_intervals_total)
  end)

  it("keeps what a dead server did not take, within the spool's bound", function()
    local dir <close> = support.folder()
    local server <close> = agent.server(dir, { "refuse" })
    local target <close> = agent.background({ burn, 0, 1000, 1000 }, dir / "burn.log")
    local push = { "--push", "otlp", "--url", server.url, "--spool", dir / "spool", "--max-size", "4K" }
    local running <close> =
      start_agent(dir, target, "-F", 199, "--interval", 0.1, "--timeout", 0.2, table.unpack(push))
    await_health(dir, 'dropped_intervals_by_cause_total{cause="spool_full"}', 2)
    assert.equal(0, running.finish "TERM")
    local health = agent.metrics(dir / "health.prom")
    assert.is_true(health.stored_bytes <= 4096 and health.spooled_intervals > 0)
    assert.equal(health.spooled_intervals + 1, #prof.system.list(dir / "spool"))
    assert.matches("cannot send to.*unsent intervals wait", support.read(dir / "agent.log"))
  end)

  it("reloads on SIGHUP, keeps the old settings on an error, and flushes on SIGTERM", function()
    local dir <close> = support.folder()
    local target <close> = agent.background({ burn, 0, 3000, 1000 }, dir / "burn.log")
    local function configure(text)
      return support.write(dir / "agent.lua", ("return { folder = %q, %s }"):format(dir / "kept", text))
    end
    local running <close> =
      start_agent(dir, target, "--config", configure "interval = 0.1, labels = { v = 1 }")
    local function reload(text, outcome)
      configure(text)
      running.signal "HUP"
      agent.await(outcome, function()
        return support.read(dir / "agent.log"):find(outcome)
      end)
    end
    await_health(dir, "samples_total", 1)
    reload("interval = = 1", "keeping the old configuration: .*agent.lua:1:")
    reload("hz = -1", "keeping the old configuration: [^\n]*'hz'")
    await_health(dir, "failed_reloads_total", 2)
    local only_light = "where = function(s) return #s.stack > 0 and s.stack[#s.stack].name == 'light' end"
    reload("interval = 3600, hz = 999, labels = { v = 2 }, " .. only_light, "reloaded")
    local function cpu_ticks()
      return tonumber(support.read(("/proc/%d/stat"):format(target.pid)):match(("%S+ "):rep(13) .. "(%d+)"))
    end
    local ticks = cpu_ticks()
    agent.await("some work", function()
      return cpu_ticks() > ticks + 30
    end)
    assert.equal(0, running.finish "TERM")
    local list = archive.list(dir / "kept")
    local last = assert(prof.load(list[#list].path))
    assert.is_true(last:stats().samples > 50)
    assert.equal(last:total(), weight_in(last, "light"))
    assert.not_matches('"v":"1"', profiles.render(last, "jsonl"))
  end)
end)
