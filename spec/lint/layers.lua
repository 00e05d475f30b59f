-- lua layers.lua FILE...   Checks that a C folder includes only those below it, that only the bindings include
-- Lua's headers, and that bundled scripts keep to the public API.

local layers =
  { "bind", "sampler", "symbolize", "runtime", "process", "object", "store", "perf", "base", "bpf" }
local depth = {}
for index, name in ipairs(layers) do
  depth[name] = index
end
local scripts = { recipe = true, format = true, bundle = true, export = true }

local function fault(path, line)
  local folder = path:match "^csrc/([^/]+)/"
  local included = line:match '^#%s*include "([^/"]+)/'
  if folder and not depth[folder] then
    return "its folder is not among the layers in " .. arg[0]
  elseif included and (folder or path:find "^bpf/") and (depth[included] or 0) < depth[folder or "bpf"] then
    return included .. "/ is not below it"
  elseif
    folder
    and folder ~= "bind"
    and (line:find "^#%s*include <lua" or line:find "^#%s*include <lauxlib")
  then
    return "only csrc/bind may include Lua's headers"
  elseif
    scripts[path:match "^lua/prof/(%w+)/"]
    and not path:find "/init%.lua$"
    and line:find '"prof%.core"'
  then
    return "a bundled script may use only the public API"
  end
end

local clean = true
for _, path in ipairs(arg) do
  local number = 0
  for line in io.lines(path) do
    number = number + 1
    local message = fault(path, line)
    if message then
      print(("%s:%d: %s"):format(path, number, message))
      clean = false
    end
  end
end
os.exit(clean)
