-- Grafana Pyroscope's push API, in protocol buffers.

local pprof = require "prof.pprof"
local protobuf = require "prof.protobuf"
local writing = require "prof.writing"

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
      local raw = pprof.encode(one.profile)
      list[i] = { labels = one.label_pairs, samples = { { raw_profile = writing.gzip(raw) } } }
      size = size + #raw
    end
    return protobuf.encode(PushRequest, { series = list }), size
  end,
}
