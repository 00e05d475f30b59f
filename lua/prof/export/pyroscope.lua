-- Grafana Pyroscope's push API, in protocol buffers.

local names = require "prof.names"
local pprof = require "prof.pprof"
local prof = require "prof"
local protobuf = require "prof.protobuf"
local reading = require "prof.reading"
local writing = require "prof.writing"

local Series = {
  { 1, "labels", { { 1, "name", "string" }, { 2, "value", "string" } }, repeated = true },
  { 2, "samples", { { 1, "raw_profile", "bytes" } }, repeated = true },
}
local PushRequest = { { 1, "series", Series, repeated = true } }

---No server is set up to refuse so little for its size.
local NOT_WORTH_HALVING = 16 << 10

---@param batch { label_pairs: table, profile: prof.Profile }[]
---@return string body, integer size
local function encode(batch)
  local list, size = {}, 0
  for i, one in ipairs(batch) do
    local raw = pprof.encode(one.profile)
    list[i] = { labels = one.label_pairs, samples = { { raw_profile = writing.gzip(raw) } } }
    size = size + #raw
  end
  return protobuf.encode(PushRequest, { series = list }), size
end

---@param series table as in a request
---@return string[]?
local function halve(series)
  local raw = reading.gunzip(series.samples[1].raw_profile)
  local whole, halves, at = #raw >= NOT_WORTH_HALVING and pprof.decode(raw), {}, 0
  if not whole or whole:size() < 2 then
    return nil
  end
  for i = 1, 2 do
    local length = (whole.duration or 0) // 2
    local start_time = whole.start_time + (i - 1) * length
    halves[i] = prof.profile {
      unit = whole.unit,
      event = whole.event,
      period = whole.period,
      start_time = start_time,
      duration = length,
    }
  end
  for stack, weight, labels, count in whole:stacks() do
    local warning = names.warning(labels)
    at = at + 1
    local frames = table.move(stack, 1, #stack, warning and 2 or 1, { warning and warning.name })
    halves[at <= whole:size() // 2 and 1 or 2]:add(frames, weight, nil, count)
  end
  for i, half in ipairs(halves) do
    halves[i] = encode { { label_pairs = series.labels, profile = half } }
  end
  return halves
end

---@type prof.Exporter
return {
  path = "/push.v1.PusherService/Push",
  headers = { "Content-Type: application/proto" },
  max_stacks = 16000,
  max_depth = 1000,
  max_bytes = 1000000, -- half of the default burst, which all of a tenant's agents share
  alone = true,
  encode = encode,
  status = function(status, body)
    local is_too_large = body:find "payload size exceeds limit"
      or body:find "exceeds the [%a ]+ limit %(max_profile_"
    return status == 400 and is_too_large and 413 or status
  end,
  split = function(body, by_series)
    local list, bodies = protobuf.decode(PushRequest, body).series, {}
    if #list == 1 then
      return not by_series and halve(list[1]) or nil
    end
    for i, series in ipairs(list) do
      bodies[i] = protobuf.encode(PushRequest, { series = { series } })
    end
    return bodies
  end,
}
