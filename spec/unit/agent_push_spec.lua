local agent = require "spec.support.agent"
local names = require "prof.names"
local open_push = require "prof.agent.push"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local series = require "prof.agent.series"
local support = require "spec.support"

local by_comm, settings_with = agent.by_comm, agent.settings_with

-- A weight of 1 for each of some services.
local function interval(services)
  local profile = prof.profile { start_time = 1700000000000000000, duration = 15000000000 }
  for _, name in ipairs(services) do
    profile:add({ "main" }, 1, { comm = name })
  end
  return profile
end

-- What a server has accepted: the weight of each service, all as one profile, and the set of start times.
local function taken_by(server)
  local weights, all, times = {}, nil, {}
  for _, request in ipairs(server.requests()) do
    for _, one in ipairs(request.answer == "200" and agent.pyroscope_series(request.body) or {}) do
      local name = one.labels.service_name
      weights[name], times[one.profile.start_time] = (weights[name] or 0) + one.profile:total(), true
      all = all and assert(all:merge(one.profile)) or one.profile
    end
  end
  return weights, all, times
end

local function complained(said)
  return said[1]
end

describe("pushing #host", function()
  -- Sends some intervals until nothing waits or `enough` says so. Returns the outcomes and the messages.
  local function push(dir, given, intervals, enough)
    local said = {}
    given.spool = dir / "spool"
    local sink = assert(open_push(settings_with(given), function(message)
      said[#said + 1] = message
    end))
    for _, profile in ipairs(intervals) do
      sink:put(profile, by_comm())
    end
    agent.await("the sending", function()
      return sink:work(0.05) == math.huge or enough and enough(said, sink)
    end)
    local outcomes = sink:health().outcomes
    sink:close()
    return outcomes, table.concat(said, "\n")
  end

  it("retries a slow server and 429, as late as it is asked to, but not 400", function()
    local dir <close> = support.folder()
    local server <close> = agent.server(dir, { "429 retry=1", "400", "200 slow=30", "200" })
    local outcomes, said = push(
      dir,
      { url = server.url .. "/", timeout = 1 },
      { interval { "a" }, interval { "a" } }
    )
    assert.same({ rejected = 1, sent = 1 }, outcomes)
    assert.matches("HTTP 429.*refused a request.*HTTP 400.*timed out", said)
    local requests = server.requests()
    assert.is_true(requests[2].time - requests[1].time >= 1)
    assert.equal("/push.v1.PusherService/Push", requests[1].path)
  end)

  it("sends no request again that the server has taken, nor in the next run", function()
    local dir <close> = support.folder()
    local server <close> = agent.server(dir, { "200", "429", "200", "503" })
    local profile = interval { "a", "b", "c", "d", "e", "f" }
    assert.same({}, (push(dir, { url = server.url }, { profile }, complained)))
    server.answer { "200" }
    assert.same({ sent = 1 }, (push(dir, { url = server.url }, {})))
    assert.same({ a = 1, b = 1, c = 1, d = 1, e = 1, f = 1 }, taken_by(server))
  end)

  it("gets past a series that is always put off, and keeps it", function()
    local dir <close> = support.folder()
    local server <close> = agent.server(dir, { "200 shun=unwanted" })
    local intervals = { interval { "unwanted", "a" }, interval { "a", "unwanted" }, interval { "a" } }
    local outcomes = push(dir, { url = server.url }, intervals, function()
      return taken_by(server).a == 3 and #server.requests() > 6
    end)
    assert.same({ sent = 1 }, outcomes)
    server.answer { "200" }
    assert.same({ sent = 3 }, (push(dir, { url = server.url }, {})))
    assert.same({ a = 3, unwanted = 2 }, taken_by(server))
  end)

  it("has several requests under way, for a server that is slow to answer", function()
    local dir <close> = support.folder()
    local server <close> = agent.server(dir, { "200", "200 slow=60" })
    push(dir, { url = server.url, timeout = 600 }, { interval { "a", "b", "c" } }, function()
      return #server.requests() == 3
    end)
    assert.same({ a = 1, b = 1, c = 1 }, taken_by(server))
  end)

  for _, status in ipairs { 413, 429 } do
    it("halves a request whose size is always answered with " .. status, function()
      local dir <close> = support.folder()
      local profile = profiles.large(300)
      profile.start_time, profile.duration = 1700000000000000000, 15000000000
      profile:add({ "lost" }, 7, { comm = "server", status = "truncated" })
      local size = #series.requests(profile, by_comm(), settings_with({}).exporter)[1]
      local server <close> = agent.server(dir, { ("200 most=%d over=%d"):format(size - 1, status) })
      assert.same({ sent = 1 }, (push(dir, { url = server.url }, { profile })))
      local taken, all, times = taken_by(server)
      assert.same({ { server = profile:total() }, 2 }, { taken, #names.sorted_keys(times) })
      local expected = profiles.render(profile, "folded"):gsub("server;", "")
      assert(expected == profiles.render(all, "folded"), "the stacks differ")
    end)
  end

  it("parts the series of a request that an earlier release spooled", function()
    for _, kind in ipairs { "pyroscope", "otlp" } do
      local dir <close> = support.folder()
      local server <close> = agent.server(dir, { "200" })
      local together = setmetatable({ alone = false }, { __index = settings_with({ push = kind }).exporter })
      do
        local spool <close> = assert(require "prof.agent.spool"(dir / "spool"))
        spool:add(kind, series.requests(interval { "a", "b", "c" }, by_comm(), together))
      end
      assert.same({ sent = 1 }, (push(dir, { url = server.url, push = kind }, {})))
      assert.equal(3, #server.requests())
    end
  end)

  it("gives up a request that makes the server fail ten times", function()
    local dir <close> = support.folder()
    local server <close> = agent.server(dir, { "500" })
    local outcomes = push(dir, { url = server.url }, { interval { "a" } }, function(_, sink)
      sink:reconfigure(sink.settings) -- which ends its pause
    end)
    assert.same({ { rejected = 1 }, 10 }, { outcomes, #server.requests() })
  end)

  it("knows what Pyroscope means by its 400 and 500", function()
    local failed = "failed to make a GRPC request: push series with index 0 and id 1 failed: "
    for _, case in ipairs {
      { "otlp", 500, failed .. "resource_exhausted: push rate limit (4.0 MiB) exceeded", 429 },
      { "otlp", 500, failed .. "rpc error: code = Unavailable desc = service is unavailable", 503 },
      { "otlp", 500, failed .. "unknown: empty ring", 503 },
      { "otlp", 500, failed .. "invalid_argument: invalid label name", 500 },
      {
        "otlp",
        400,
        failed .. "the profile with labels '{}' exceeds the size limit (max_profile_size_byte",
        413,
      },
      { "otlp", 500, "panic", 500 },
      { "pyroscope", 400, "uncompressed profile payload size exceeds limit of 100 kB", 413 },
      { "pyroscope", 400, "invalid label name", 400 },
    } do
      assert.equal(case[4], settings_with({ push = case[1] }).exporter.status(case[2], case[3]), case[3])
    end
  end)

  it("leaves what is for another kind of server in the spool, and gets past it", function()
    local dir <close> = support.folder()
    local server <close> = agent.server(dir, { "503" })
    push(dir, { url = server.url }, { interval { "a" } }, complained)
    server.answer { "200" }
    local outcomes, said = push(dir, { url = server.url, push = "otlp" }, { interval { "b" } })
    assert.same({ sent = 1 }, outcomes)
    assert.matches("wait for a run with --push pyroscope", said, 1, true)
    assert.same({ sent = 2 }, (push(dir, { url = server.url }, {})))
  end)

  it("says when intervals come faster than the server takes them", function()
    local dir <close> = support.folder()
    local server <close> = agent.server(dir, { "200 slow=60" })
    local _, said = push(dir, { url = server.url, timeout = 600 }, { interval { "a" } }, function(said, sink)
      sink:put(interval { "a" }, by_comm())
      return said[1]
    end)
    assert.matches("takes series more slowly than they are made", said)
  end)

  it("retries 500, except where OTLP forbids it", function()
    for kind, expected in pairs { parca = { sent = 1 }, otlp = { rejected = 1 } } do
      local dir <close> = support.folder()
      local server <close> = agent.server(dir, { "500", "200" })
      assert.same(expected, (push(dir, { push = kind, url = server.url }, { interval { "a" } })))
    end
  end)

  it("sends the tenant and the secret, and repeats the secret to no one", function()
    for user, header in pairs { [false] = "Bearer s3cr%t", me = "Basic bWU6czNjciV0" } do
      local dir <close> = support.folder()
      local server <close> = agent.server(dir, { "401" })
      local token_file = support.write(dir / "token", "s3cr%t\r\n")
      local _, said = push(
        dir,
        { url = server.url, tenant = "ops", user = user or nil, token_file = token_file },
        { interval { "a" } }
      )
      local headers = server.requests()[1].headers
      assert.same({ header, "ops" }, { headers.Authorization, headers["X-Scope-OrgID"] })
      assert.matches("HTTP 401 no: %a+ %[secret%]\\x1b", said)
    end
  end)

  it("verifies the server's certificate", function()
    local dir <close> = support.folder()
    local pem = dir / "self.pem"
    local subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    support.must(
      ("openssl req -x509 -newkey ed25519 -nodes %s -keyout %s -out - >>%s"):format(subject, pem, pem)
    )
    local server <close> = agent.server(dir, { "200" }, pem)
    local outcomes, said = push(dir, { url = server.url }, { interval { "a" } }, complained)
    assert.same({ {}, {} }, { outcomes, server.requests() })
    assert.matches("certificate", said)
    assert.same({ sent = 1 }, (push(dir, { url = server.url, ca_file = pem }, {})))
  end)

  it("counts an interval with no samples, and sends nothing", function()
    local dir <close> = support.folder()
    local sink = assert(open_push(settings_with { spool = dir / "spool" }, error))
    sink:put(prof.profile(), {})
    assert.same({ outcomes = { empty = 1 }, waiting = 0, bytes = 0 }, sink:health())
    sink:close()
  end)
end)
