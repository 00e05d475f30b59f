-- Runs the viewers that `make web-tools` installs.

local cjson = require "cjson"
local support = require "spec.support"

local web = {}

web.modules = (os.getenv "PROF_WEB_TOOLS" or support.root .. "/build/cache/web") .. "/node_modules"

-- What a scenario of scenarios.cjs saw in a file, by default in Chromium.
function web.browse(scenario, path, browser)
  local script = support.root .. "/spec/interop/web/browse.cjs"
  return cjson.decode(
    (
      support.must { "env", "NODE_PATH=" .. web.modules, "node", script, browser or "chromium", scenario, path }
    )
  )
end

return web
