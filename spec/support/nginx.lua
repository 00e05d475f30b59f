-- Debian's nginx with its Lua module, on loopback, serving the modules of spec/fixtures/hosts.

local sampling = require "spec.support.sampling"
local support = require "spec.support"

local nginx = {}

local ROOT = assert(os.getenv "PROF_LUAS", "run this with `make test-interop`") .. "/hosts"
local FIXTURES = support.root .. "/spec/fixtures/hosts/"

local function free_port()
  local code = "import socket; s = socket.socket(); s.bind(('127.0.0.1', 0)); print(s.getsockname()[1])"
  return support.must({ "python3", "-c", code }):match "%d+"
end

-- Returns the process, and its URL.
function nginx.start(folder)
  local port = free_port()
  support.must { "cp", FIXTURES .. "shop.lua", FIXTURES .. "waits.lua", folder.path }
  local settings =
    support.read(FIXTURES .. "nginx.conf"):gsub("@(%u+)@", { ROOT = ROOT, HERE = folder.path, PORT = port })
  local libraries = ("LD_LIBRARY_PATH=%s/usr/lib/%s"):format(
    ROOT,
    support.must("gcc -dumpmachine"):match "%S+"
  )
  -- With no master, so that killing it leaves no worker.
  local server = sampling.spawn {
    "env",
    libraries,
    ROOT .. "/usr/sbin/nginx",
    "-e",
    "stderr",
    "-g",
    "master_process off;",
    "-c",
    support.write(folder / "nginx.conf", settings),
  }
  sampling.await(function()
    return support.run({ "cat", folder / "pid" }):find "%d"
  end, "the server")
  return server, ("http://127.0.0.1:%s/"):format(port)
end

return nginx
