-- Background processes, a mock server and its requests, for the specs of the agent.

local cjson = require "cjson"
local profiles = require "spec.support.profiles"
local protobuf = require "prof.protobuf"
local support = require "spec.support"
local system = require "prof.system"

local agent = {}

-- Waits until a function returns something, and returns that.
function agent.await(what, check)
  local deadline = system.now() + 60e9
  repeat
    local result = check()
    if result then
      return result
    end
    system.wait(0.02)
  until system.now() > deadline
  error("gave up waiting for " .. what, 2)
end

-- Starts a command whose output goes to a file. It is killed when its variable goes.
function agent.background(words, log)
  local line = {}
  for i, word in ipairs(words) do
    line[i] = support.quote(word)
  end
  local pipe =
    assert(io.popen(("echo $$; exec %s >>%s 2>&1 </dev/null"):format(table.concat(line, " "), log)))
  local process = { pid = tonumber(pipe:read()) }
  function process.signal(name)
    support.must { "kill", "-" .. name, process.pid }
  end
  -- Returns its exit status.
  function process.finish(signal)
    if io.type(pipe) == "file" then
      support.run { "kill", "-" .. (signal or "0"), process.pid }
      return (select(3, pipe:close()))
    end
  end
  return setmetatable(process, {
    __close = function()
      process.finish "KILL"
    end,
  })
end

function agent.free_ports(count)
  local script = "import socket, sys; "
    .. "held = [socket.create_server(('127.0.0.1', 0)) for _ in range(int(sys.argv[1]))]; "
    .. "print([s.getsockname()[1] for s in held])"
  local ports = {}
  for port in support.must({ "python3", "-c", script, count }):gmatch "%d+" do
    ports[#ports + 1] = port
  end
  return table.unpack(ports)
end

-- See spec/fixtures/agent/server.py.
function agent.server(dir, answers, certificate)
  local folder = dir / "server"
  support.must { "mkdir", folder }
  local function answer(lines)
    os.rename(support.write(folder .. "/next", table.concat(lines, "\n")), folder .. "/answers")
  end
  answer(answers)
  local script = support.root .. "/spec/fixtures/agent/server.py"
  local server = agent.background({ "python3", script, folder, certificate }, folder .. "/errors")
  local port = agent.await("the server", function()
    return system.read(folder .. "/port")
  end)
  server.url, server.answer = (certificate and "https" or "http") .. "://127.0.0.1:" .. port, answer
  function server.requests()
    local list = {}
    for line in (system.read(folder .. "/log") or ""):gmatch "{[^\n]*%d}" do
      list[#list + 1] = cjson.decode(line)
      list[#list].body = support.read(("%s/%d.body"):format(folder, #list))
    end
    return list
  end
  return server
end

-- The series of a request to Pyroscope, by the field numbers of its push.proto.
function agent.pyroscope_series(body)
  local pair = { { 1, "name", "string" }, { 2, "value", "string" } }
  local series = { { 1, "labels", pair, repeated = true }, { 2, "sample", { { 1, "raw", "bytes" } } } }
  local list = {}
  for i, one in ipairs(protobuf.decode({ { 1, "series", series, repeated = true } }, body).series) do
    list[i] = { labels = {}, profile = assert(profiles.load(one.sample.raw)) }
    for _, label in ipairs(one.labels) do
      list[i].labels[label.name] = label.value
    end
  end
  return list
end

function agent.settings_with(given)
  given.pid, given.push, given.url = 1, given.push or "pyroscope", given.url or "http://127.0.0.1:1"
  return require("prof.agent.settings").read(nil, given)
end

-- Labels for profiles.example(). Its pids are made up, so they must not be looked up on this machine.
function agent.by_comm()
  local sets, number_of = require "prof.profile.interned"()
  return require("prof.names").memo(function(sampled)
    return sets[number_of[{ service_name = sampled.pid == 10 and "app" or sampled.comm }]]
  end)
end

-- A Prometheus text file as a table, without the prefix of its names.
function agent.metrics(path)
  local metrics = {}
  for name, value in (system.read(path) or ""):gmatch "\nprof_agent_(%S+) (%S+)" do
    metrics[name] = tonumber(value)
  end
  return metrics
end

return agent
