-- Real Pyroscope and Parca servers on loopback, with nothing to call outside, and what they answer to queries.

local agent = require "spec.support.agent"
local cjson = require "cjson"
local protobuf = require "prof.protobuf"
local support = require "spec.support"

local stores = {}

local function curl(dir, url, ...)
  support.must { "curl", "-sS", "--noproxy", "*", "--fail-with-body", "-o", dir / "answer", url, ... }
  return support.read(dir / "answer")
end

-- A pprof message's last column by stack, with each function as the store names it.
local function stacks_of(bytes)
  local message = protobuf.decode({
    {
      2,
      "samples",
      { { 1, "locations", repeated = true }, { 2, "values", repeated = true } },
      repeated = true,
    },
    {
      4,
      "locations",
      { { 1, "id" }, { 4, "lines", { { 1, "function" } }, repeated = true } },
      repeated = true,
    },
    { 5, "functions", { { 1, "id" }, { 2, "name" } }, repeated = true },
    { 6, "strings", "string", repeated = true },
  }, bytes)
  local functions, locations, weights = {}, {}, {}
  for _, it in ipairs(message.functions or {}) do
    functions[it.id] = message.strings[(it.name or 0) + 1]
  end
  for _, it in ipairs(message.locations or {}) do
    local names = {}
    for _, line in ipairs(it.lines or {}) do
      table.insert(names, 1, functions[line["function"]])
    end
    locations[it.id] = table.concat(names, ";")
  end
  for _, sample in ipairs(message.samples or {}) do
    local names = {}
    for at, id in ipairs(sample.locations or {}) do
      names[#sample.locations + 1 - at] = locations[id]
    end
    local stack = table.concat(names, ";")
    weights[stack] = (weights[stack] or 0) + sample.values[#sample.values]
  end
  return weights
end

-- `words` start it, and `ready` is a path that answers once it can take profiles.
local function new_store(dir, port, words, ready)
  local store, process = { url = "http://127.0.0.1:" .. port }, nil
  function store.start(meanwhile)
    process = agent.background({ "env", "-C", dir.path, table.unpack(words) }, dir / "store.log")
    local is_ready = pcall(agent.await, "the store", function()
      local _ = meanwhile and meanwhile()
      return pcall(curl, dir, store.url .. ready)
    end)
    if not is_ready then
      process.finish "KILL"
      error("the store did not start: " .. support.read(dir / "store.log"):sub(-1500))
    end
  end
  function store.stop()
    process.finish "TERM"
  end
  store.start()
  return setmetatable(store, {
    __close = function()
      process.finish "KILL"
    end,
  })
end

function stores.pyroscope(dir, ...)
  local port, grpc, gossip, raft = agent.free_ports(4)
  local words = { "pyroscope", "-architecture.storage=v2", ... }
  for word in
    ([[
    -usage-stats.enabled=false -self-profiling.disable-push -symbolizer.debuginfod-url=http://127.0.0.1:PORT
    -server.http-listen-address=127.0.0.1 -server.http-listen-port=PORT
    -server.grpc-listen-address=127.0.0.1 -server.grpc-listen-port=GRPC
    -memberlist.bind-addr=127.0.0.1 -memberlist.advertise-addr=127.0.0.1 -memberlist.bind-port=GOSSIP
    -metastore.address=127.0.0.1:GRPC -query-backend.address=127.0.0.1:GRPC
    -metastore.raft.bind-address=127.0.0.1:RAFT -metastore.raft.advertise-address=127.0.0.1:RAFT
    -metastore.raft.server-id=127.0.0.1:RAFT -metastore.min-ready-duration=0s
    -ingester.min-ready-duration=0s -ingester.lifecycler.addr=127.0.0.1
    -segment-writer.min-ready-duration=0s -segment-writer.lifecycler.addr=127.0.0.1
    -distributor.ring.instance-addr=127.0.0.1 -compactor.ring.instance-addr=127.0.0.1
    -overrides-exporter.ring.instance-addr=127.0.0.1 -query-frontend.instance-addr=127.0.0.1
    -query-scheduler.ring.instance-addr=127.0.0.1 -store-gateway.sharding-ring.instance-addr=127.0.0.1
  ]]):gsub("%u%u+", { PORT = port, GRPC = grpc, GOSSIP = gossip, RAFT = raft }):gmatch "%S+"
  do
    words[#words + 1] = word
  end
  local store = new_store(dir, port, words, "/ready")
  local function ask(method, type, body)
    local url = store.url .. "/querier.v1.QuerierService/" .. method
    support.write(dir / "question", body)
    return curl(
      dir,
      url,
      "-H",
      "Content-Type: application/" .. type,
      "--data-binary",
      "@" .. dir / "question"
    )
  end
  function store.stacks(type, selector)
    local fields = { { 1, "type", "string" }, { 2, "selector", "string" }, { 3, "from" }, { 4, "to" } }
    local question =
      { type = type, selector = selector, from = (os.time() - 900) * 1000, to = (os.time() + 60) * 1000 }
    return stacks_of(ask("SelectMergeProfile", "proto", protobuf.encode(fields, question)))
  end
  return store
end

function stores.parca(dir)
  local port = agent.free_ports(1)
  support.write(
    dir / "parca.yaml",
    "object_storage: { bucket: { type: FILESYSTEM, config: { directory: bucket } } }"
  )
  local store = new_store(dir, port, {
    "parca",
    "--http-address=127.0.0.1:" .. port,
    "--enable-persistence",
    "--storage-enable-wal",
    "--debuginfod-upstream-servers=",
    "--debuginfo-cache-dir=cache",
    "--profile-share-server=127.0.0.1:" .. port,
  }, "/api/profiles/types")
  function store.stacks(type, selector)
    local words = { "-G" }
    for name, value in pairs {
      mode = "MODE_MERGE",
      reportType = "REPORT_TYPE_PPROF",
      ["merge.query"] = type .. ":delta" .. selector,
      ["merge.start"] = os.date("!%FT%TZ", os.time() - 900),
      ["merge.end"] = os.date("!%FT%TZ", os.time() + 60),
    } do
      table.move({ "--data-urlencode", name .. "=" .. value }, 1, 2, #words + 1, words)
    end
    local answer = cjson.decode(curl(dir, store.url .. "/api/profiles/query", table.unpack(words)))
    return stacks_of(
      (support.must("base64 -d " .. support.write(dir / "pprof", answer.pprof) .. " | gzip -d"))
    )
  end
  return store
end

return stores
