-- Parca's WriteRaw, through its JSON gateway.

local json = require "prof.json"
local pprof = require "prof.pprof"
local writing = require "prof.writing"

---@type prof.Exporter
return {
  path = "/api/profiles/writeraw",
  headers = { "Content-Type: application/json" },
  max_bytes = 1000000, -- what nginx, in front of it, takes by default
  encode = function(batch)
    local list = {}
    for i, one in ipairs(batch) do
      local sample = { rawProfile = writing.base64(writing.gzip(pprof.encode(one.profile))) }
      list[i] = { labels = { labels = one.label_pairs }, samples = { sample } }
    end
    local body = json.encode { series = list, normalized = true } -- addresses are those of the files
    return body, #body
  end,
}
