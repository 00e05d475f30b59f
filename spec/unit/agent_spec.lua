local agent = require "spec.support.agent"
local cjson = require "cjson"
local labels = require "prof.agent.labels"
local open_spool = require "prof.agent.spool"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local read_settings = require("prof.agent.settings").read
local series = require "prof.agent.series"
local support = require "spec.support"

local by_comm, settings_with = agent.by_comm, agent.settings_with

describe("the agent's labels", function()
  local ID, POD = ("0123456789abcdef"):rep(4), "5f1c2d3e-aaaa-4bbb-8ccc-0123456789ab"

  it("finds units, containers and pods in cgroup paths", function()
    local slice = "/kubepods.slice/kubepods-burstable-pod" .. POD:gsub("-", "_") .. ".slice/"
    for path, expected in pairs {
      ["/"] = {},
      ["/system.slice/nginx.service/workers"] = { systemd_unit = "nginx.service" },
      ["/docker/" .. ID] = { container_id = ID },
      ["/kubepods/besteffort/pod" .. POD .. "/" .. ID] = { container_id = ID, pod_id = POD },
      [slice .. "crio-" .. ID .. ".scope"] = {
        container_id = ID,
        pod_id = POD,
        systemd_unit = "crio-" .. ID .. ".scope",
      },
      ["/machine.slice/libpod-conmon-" .. ID] = {},
    } do
      expected.cgroup = path
      assert.same(expected, labels.of_cgroup(path))
    end
  end)

  it("names a pod's container by the kubelet's links, and keeps within 30 labels", function()
    local dir <close>, usual, many = support.folder(), labels.container_logs, {}
    support.write(dir / ("shop-7d9f-x2_prod_web-proxy-" .. ID .. ".log"), "")
    labels.container_logs = dir.path
    finally(function()
      labels.container_logs = usual
    end)
    local sampled = { comm = "nginx", cgroup = ("/kubepods/pod%s/cri-containerd-%s.scope"):format(POD, ID) }
    local set = labels.for_interval({ labels = {} }, error)[sampled]
    assert.same(
      { "shop-7d9f-x2", "prod", "web-proxy", "prod/web-proxy", "nginx", ID },
      { set.pod, set.namespace, set.container, set.service_name, set.process, set.container_id }
    )
    for i = 1, 20 do
      many["label" .. i] = i
    end
    set = labels.for_interval({ labels = many }, error)[sampled]
    assert.same({ 29, "prod" }, { #require("prof.names").sorted_keys(set), set.namespace })
  end)

  it("lets a function add, drop and refuse, and survives its errors", function()
    local complaints = {}
    local function relabel(set, sampled)
      set.host, set["team name"] = nil, sampled.comm ~= "broken" and "a\n\xff" or error("oops", 0)
      return sampled.comm ~= "secret"
    end
    local of = labels.for_interval({ labels = { zone = 7 }, relabel = relabel }, function(message)
      complaints[#complaints + 1] = message
    end)
    local expected =
      { process = "web", service_name = "web", zone = "7", span = "login", team_name = "a\\x0a\\xff" }
    assert.same(expected, of[{ comm = "web", status = "complete", span = "login" }])
    assert.equal(of[{ comm = "web" }], of[{ comm = "web", status = "truncated" }])
    assert.is_false(of[{ comm = "secret" }])
    assert.equal("broken", of[{ comm = "broken" }].service_name)
    assert.same({ "relabel failed: oops" }, complaints)
  end)
end)

describe("the agent's settings", function()
  it("come from the file, unless they were given", function()
    local dir <close> = support.folder()
    local text =
      "return { all = true, interval = 5, max_size = '2M', labels = { a = 1, b = 1 }, folder = '/x' }"
    local settings =
      read_settings(support.write(dir / "c.lua", text), { pid = 7, interval = 9, labels = { b = 2 } })
    assert.same({ pid = 7, hz = 19, stream = false, task_labels = true }, settings.sampler)
    assert.same({ 9, 2 << 20, { a = 1, b = 2 } }, { settings.interval, settings.max_size, settings.labels })
  end)

  it("say what is wrong", function()
    for message, given in pairs {
      ["no default address"] = { pid = 1, push = "otlp" },
      ["did you mean 'otlp'"] = { pid = 1, push = "oltp" },
      ["must not hold credentials"] = { pid = 1, push = "otlp", url = "http://a:b@127.0.0.1" },
      ["must look like https"] = { pid = 1, push = "otlp", url = "file:///x" },
      ["'tenant' must be a line of text"] = { pid = 1, tenant = "a\r\nX: y" },
      ["cannot name a label"] = { pid = 1, labels = { ["a-b"] = 1 } },
      ["did you mean 'interval'"] = { pid = 1, intervall = 1 },
      ["give a target"] = {},
    } do
      assert.error_matches(function()
        read_settings(nil, given)
      end, message)
    end
  end)
end)

describe("the exporters", function()
  it("give Pyroscope a series for each set of labels, with incomplete stacks marked", function()
    local bodies = series.requests(profiles.example(), by_comm(), settings_with({}).exporter)
    local app, java = agent.pyroscope_series(bodies[1])[1], agent.pyroscope_series(bodies[2])[1]
    assert.same({ 2, 1 }, { #bodies, #agent.pyroscope_series(bodies[1]) })
    assert.same({ __name__ = "process_cpu", service_name = "app" }, app.labels)
    assert.same(
      { 90000000, "cpu", 1700000000123456789 },
      { app.profile:total(), app.profile.event, app.profile.start_time }
    )
    assert.equal("[incomplete: truncated];Hot.run_[j] 10000000\n", profiles.render(java.profile, "folded"))
  end)

  it("give Parca the same in JSON #host", function()
    local body = series.requests(profiles.example(), by_comm(), settings_with({ push = "parca" }).exporter)[1]
    local app = cjson.decode(body).series[1]
    assert.same({ name = "__name__", value = "process_cpu" }, app.labels.labels[1])
    local raw = support.must(("echo %s | base64 -d"):format(app.samples[1].rawProfile))
    assert.equal(90000000, profiles.load(raw):total())
  end)

  it("split an interval to a server's limits, and lose nothing", function()
    local profile, exporter = profiles.large(300), settings_with({}).exporter
    profile.start_time, profile.duration = 1700000000000000000, 15000000000
    for limit, value in pairs { max_stacks = 100, max_bytes = 100000 } do
      local bodies =
        series.requests(profile, by_comm(), setmetatable({ [limit] = value }, { __index = exporter }))
      local total, time = 0, profile.start_time
      for _, body in ipairs(bodies) do
        local part = agent.pyroscope_series(body)[1].profile
        assert.equal(time, part.start_time)
        time = time + part.duration
        total = total + part:total()
        assert.is_true(
          (limit == "max_stacks" and part:size() or #require "prof.codec.pprof.encode"(part)) <= value
        )
      end
      assert.is_true(#bodies > 1)
      assert.same({ profile:total(), profile.start_time + profile.duration }, { total, time })
    end
  end)

  it("halve an OTLP request into what each half of its stacks would make", function()
    local exporter = settings_with({ push = "otlp" }).exporter
    local profile = profiles.large(300)
    for stack, weight, sampled in profiles.example():stacks() do
      profile:add(stack, weight, { comm = "server", status = sampled.status })
    end
    profile.start_time, profile.duration, profile.period = 1700000000000000000, 15000000000, 1000000
    local halves = exporter.split(series.requests(profile, by_comm(), exporter)[1])
    local direct =
      series.requests(profile, by_comm(), setmetatable({ max_stacks = 153 }, { __index = exporter }))
    -- The order of a dictionary is free, so the strings and the number of each other kind of entry are compared.
    local function contents(body)
      local tables, counts = {}, {}
      for number = 1, 7 do
        tables[number] = { number, tostring(number), "bytes", repeated = true }
      end
      local found =
        require("prof.protobuf").decode({ { 2, "it", tables } }, require("prof.reading").gunzip(body)).it
      for number, entries in pairs(found) do
        counts[number] = #entries
      end
      table.sort(found["5"])
      return { counts, found["5"] }
    end
    assert.same({ contents(direct[1]), contents(direct[2]) }, { contents(halves[1]), contents(halves[2]) })
  end)

  it("keep both ends of a stack that is deeper than Pyroscope takes", function()
    local profile, stack = prof.profile(), {}
    for depth = 1, 1500 do
      stack[depth] = "f" .. depth
    end
    profile:add(stack, 1, { comm = "deep" })
    local body = series.requests(profile, by_comm(), settings_with({}).exporter)[1]
    local sent = agent.pyroscope_series(body)[1].profile:stacks()()
    assert.same(
      { 1000, "f1", "[frames left out]", "f1500" },
      { #sent, sent[1].name, sent[501].name, sent[1000].name }
    )
  end)
end)

describe("the spool", function()
  it("is private, taken by one agent at a time, and resumed", function()
    local dir <close> = support.folder()
    local folder = dir / "a/spool"
    do
      local spool <close> = assert(open_spool(folder))
      assert(spool:add("otlp", { "first" }))
      assert(spool:add("otlp", { "second\n", "" }))
      local first = spool:path(spool.queue[1])
      assert.equal("700\n600\n", (support.must { "stat", "-c", "%a", folder, first }))
      assert.matches("another prof is using", (select(2, open_spool(folder))))
      -- As if it were killed between the entry in the ledger and the removal.
      local content = support.read(first)
      spool:settle "sent"
      support.write(first, content)
    end
    local spool <close> = assert(open_spool(folder))
    assert.same({ 1, { sent = 1 } }, { #spool.queue, spool.ledger.outcomes })
    assert.same({ "second\n", "" }, spool:read(spool.queue[1]))
  end)

  it("remembers the requests that are done with, and an interval that left before its turn", function()
    local dir <close> = support.folder()
    do
      local spool <close> = assert(open_spool(dir / "spool"))
      spool:add("otlp", { "a", "b", "c" })
      spool:add("otlp", { "d" })
      spool:mark(spool.queue[1], 3, false)
      spool:mark(spool.queue[1], 1, true)
      local path = spool:path(spool.queue[2])
      local content = support.read(path)
      spool:settle("sent", spool.queue[2])
      support.write(path, content)
    end
    local spool <close> = assert(open_spool(dir / "spool"))
    assert.same({ false, "b", false }, spool:read(spool.queue[1]))
    assert.same({ 1, true, 2 }, { #spool.queue, spool.queue[1].spoiled, spool.last })
  end)

  it("drops the oldest to stay within its bounds, and counts them", function()
    local dir <close> = support.folder()
    local spool <close> = assert(open_spool(dir / "spool"))
    for i = 1, 5 do
      spool:add("otlp", { tostring(i):rep(100) })
    end
    spool.queue[3].time = spool.queue[3].time - 1000
    assert.equal(3, spool:trim(350, 500))
    assert.same({ spool_full = 2, expired = 1 }, spool.ledger.outcomes)
    assert.same({ ("4"):rep(100) }, spool:read(spool.queue[1]))
  end)

  it("holds intervals in memory, up to a bound, until the disk takes them", function()
    local dir <close> = support.folder()
    local spool <close> = assert(open_spool(dir / "spool"))
    os.remove(dir / "spool")
    local large = ("x"):rep(require("prof.agent.overflow").ROOM)
    for _ = 1, 100 do
      assert.matches("intervals wait in memory", (select(2, spool:add("otlp", { "body" }))))
    end
    assert.matches("intervals are dropped", (select(2, spool:add("otlp", { large }))))
    assert.same(
      { 100, { disk = 1 }, { "body" } },
      { #spool.queue, spool.ledger.outcomes, spool:read(spool.queue[1]) }
    )
    support.must { "mkdir", "-m", "700", dir / "spool" }
    assert(spool:add("otlp", { "body" }))
    local next_run <close> = assert(open_spool(dir / "spool"))
    assert.same({ 101, { disk = 1 } }, { #next_run.queue, next_run.ledger.outcomes })
  end)

  it("refuses a folder that others can write to", function()
    local dir <close> = support.folder()
    support.must { "chmod", "777", dir.path }
    assert.matches("no one else may write", (select(2, open_spool(dir.path))))
  end)
end)
