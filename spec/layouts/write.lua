-- lua write.lua [FOLDER]...   Rewrites the generated headers, unless sources disagree. The folders are more sources.

local layouts = require "spec.layouts"
local support = require "spec.support"

local sources = layouts.sources()
for _, folder in ipairs(arg) do
  sources[#sources + 1] = { folder = folder }
end
local texts, faults = layouts.generate(sources)
if #faults > 0 then
  io.stderr:write(table.concat(faults, "\n"), "\n")
  os.exit(false)
end
for path, text in pairs(texts) do
  support.must { "mkdir", "-p", path:match "(.*)/" }
  if support.run { "cat", path } ~= text then
    support.write(path, text)
  end
end
