-- lua layers.lua FILE...   Checks that a C folder includes only those below it, that only the bindings include
-- Lua's headers, that only runtimes name a VM, that bundled scripts keep to the public API, and that lua/prof/*.lua
-- are public.

local layers = {
  "bind",
  "sampler",
  "stop",
  "symbolize",
  "runtime",
  "process",
  "object",
  "store",
  "perf",
  "preload",
  "base",
  "bpf",
}
local depth = {}
for index, name in ipairs(layers) do
  depth[name] = index
end
local scripts = { recipe = true, format = true, bundle = true, export = true }

local beyond_api = require "spec.lint.boundary"

local is_public = { prof = true }
for _, module in ipairs(require("spec.lint.public").modules) do
  is_public[module.name] = true
end
for line in io.lines "lua/prof/init.lua" do
  is_public[line:match '^  [%w_]+ = { "([%w_.]+)"' or "prof"] = true
end

local function knows_no_vm(path)
  local folder = path:match "^csrc/([^/]+)/"
  return folder == "sampler"
    or folder == "store"
    or folder == "process"
    or path:find "^bpf/[^/]*$"
    or path:find "/runtime/[^/]*$" and not path:find "/registry%.c$"
end

local function names_a_vm(line)
  for _, name in ipairs({ "lua", "python", "hotspot", "v8" }) do
    if line:find("%f[%a]" .. name) then
      return true
    end
  end
end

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
  elseif knows_no_vm(path) and names_a_vm(line:lower()) then
    return "only a runtime's own folders may name a VM"
  end
end

local clean = true
local function tell(path, number, message)
  if message then
    print(("%s:%d: %s"):format(path, number, message))
    clean = false
  end
end

for _, path in ipairs(arg) do
  local number = 0
  for line in io.lines(path) do
    number = number + 1
    tell(path, number, fault(path, line))
  end
  local folder, name = path:match "lua/prof/(%w+)/(.*)%.lua$"
  if scripts[folder] and name ~= "init" then
    local file <close> = assert(io.open(path))
    for _, found in ipairs(beyond_api(file:read "a")) do
      tell(path, found.line, found.message)
    end
  end
  local module = path:match "lua/prof/([^/]*)%.lua$"
  if module and module ~= "init" and not is_public["prof." .. module] then
    tell(
      path,
      1,
      "only public modules lie in lua/prof: list it in spec/lint/public.lua, or move it to a folder"
    )
  end
end
os.exit(clean)
