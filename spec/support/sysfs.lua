-- Stands a folder of made-up PMUs in for sysfs: `local _ <close> = sysfs { ["cpu/type"] = "4" }`.

local pmu = require "prof.counters.events.pmu"
local support = require "spec.support"

return function(files)
  local folder, real = support.folder(), pmu.folder
  local parents = { "mkdir", "-p", folder.path }
  for path in pairs(files) do
    parents[#parents + 1] = (folder / path):match "^(.*)/"
  end
  support.must(parents)
  for path, text in pairs(files) do
    support.write(folder / path, text .. "\n")
  end
  pmu.folder = folder.path
  return setmetatable({}, {
    __close = function()
      local _ <close> = folder
      pmu.folder = real
    end,
  })
end
