-- Grafana Pyroscope's push API, in protocol buffers.

local files = require "prof.util.files"
local pprof = require "prof.codec.pprof.encode"
local protobuf = require "prof.codec.protobuf"
local series = require "prof.agent.series"

local Series = {
  { 1, "labels", { { 1, "name", "string" }, { 2, "value", "string" } }, repeated = true },
  { 2, "samples", { { 1, "raw_profile", "bytes" } }, repeated = true },
}
local PushRequest = { { 1, "series", Series, repeated = true } }

---@type prof.Exporter
return {
  path = "/push.v1.PusherService/Push",
  headers = { "Content-Type: application/proto" },
  max_stacks = 16000,
  max_bytes = 4 << 20,
  encode = function(batch)
    local list, size = {}, 0
    for i, one in ipairs(batch) do
      local raw = pprof(one.profile)
      list[i] = { labels = series.label_pairs(one), samples = { { raw_profile = files.gzip(raw) } } }
      size = size + #raw
    end
    return protobuf.encode(PushRequest, { series = list }), size
  end,
}
