-- pprof's message, which a format and the exporters share.

require "prof.util.host"

local pprof = {}

---A profile with all its measures as pprof's protocol buffer, not compressed.
---@param profile prof.Profile
---@return string
function pprof.encode(profile)
  require("prof.util.options").argument("pprof.encode", "profile", profile, require("prof.profile").expected)
  return require "prof.codec.pprof.encode"(profile)
end

---The reverse. It raises if the bytes are damaged, as `reading.reject` does.
---@param bytes string
---@param how prof.ReadOptions? only `event` and `notice` count
---@return prof.Profile
function pprof.decode(bytes, how)
  require("prof.util.options").argument("pprof.decode", "bytes", bytes, "string")
  local notice = how and how.notice or function() end
  return require "prof.codec.pprof.decode"(bytes, { event = how and how.event, notice = notice })
end

return pprof
