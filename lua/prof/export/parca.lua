-- Parca's WriteRaw, through its JSON gateway.

local base64 = require "prof.codec.base64"
local files = require "prof.util.files"
local json = require "prof.codec.json"
local pprof = require "prof.codec.pprof.encode"
local series = require "prof.agent.series"

---@type prof.Exporter
return {
  path = "/api/profiles/writeraw",
  headers = { "Content-Type: application/json" },
  max_bytes = 4 << 20, -- what a gRPC server takes by default
  encode = function(batch)
    local list = {}
    for i, one in ipairs(batch) do
      local sample = { rawProfile = base64(files.gzip(pprof(one.profile))) }
      list[i] = { labels = { labels = series.label_pairs(one) }, samples = { sample } }
    end
    local body = json.encode { series = list, normalized = true } -- addresses are those of the files
    return body, #body
  end,
}
