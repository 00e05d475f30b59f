-- A redis server that keeps to a folder, and listens on a socket there.

local sampling = require "spec.support.sampling"
local support = require "spec.support"

local redis = {}

function redis.command(folder)
  local socket, log = folder / "socket", folder / "log"
  return {
    "redis-server",
    "--port",
    "0",
    "--unixsocket",
    socket,
    "--save",
    "",
    "--dir",
    folder.path,
    "--logfile",
    log,
  }
end

-- Returns the socket, once the server answers on it.
function redis.await(folder)
  local socket = folder / "socket"
  sampling.await(function()
    return support.run { "redis-cli", "-s", socket, "ping" } == "PONG\n"
  end, "redis")
  return socket
end

return redis
