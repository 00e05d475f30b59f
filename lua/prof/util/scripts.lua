-- Finds recipes, formats, bundles and exporters by name: the bundled ones, and those in the user's own folders.

local system = require "prof.system"

local scripts = {}

local bundled = debug.getinfo(1, "S").source:match "^@(.*)/util/[^/]*$"

---The folders of $PROF_PATH, or else ~/.config/prof. A relative one would load code from the working directory.
---@return string[]
local function user_folders()
  local config = os.getenv "XDG_CONFIG_HOME" or (os.getenv "HOME" or "") .. "/.config"
  local folders = {}
  for folder in (os.getenv "PROF_PATH" or config .. "/prof"):gmatch "[^:]+" do
    folders[#folders + 1] = folder:find "^/" and folder or nil
  end
  return folders
end

---@class prof.Script
---@field name string
---@field path string
---@field bundled boolean

---The scripts of a kind: the bundled ones first, and of two with one name, the first.
---@param kind "recipe"|"format"|"bundle"|"export"
---@return prof.Script[]
function scripts.list(kind)
  local found, seen = {}, { init = true }
  for index, folder in ipairs { bundled, table.unpack(user_folders()) } do
    for _, file in ipairs(system.list(folder .. "/" .. kind) or {}) do
      local name = file:match "^([%w_-]+)%.lua$"
      if name and not seen[name] then
        seen[name] = true
        found[#found + 1] =
          { name = name, path = ("%s/%s/%s"):format(folder, kind, file), bundled = index == 1 }
      end
    end
  end
  return found
end

---Runs a script that registers something. A broken one must not take the others with it.
---@param script prof.Script
---@return string? problem
function scripts.try(script)
  local ok, problem = pcall(function()
    assert(loadfile(script.path, "t"))()
  end)
  return not ok and tostring(problem) or nil
end

return scripts
