-- pprof: the format to keep, since it holds all that a profile does.

local pprof = require "prof.pprof"
local prof = require "prof"
local reading = require "prof.reading"
local writing = require "prof.writing"

---A protocol buffer has no signature, but it starts with a known field and, unlike text, soon has the
---byte that starts a first field.
---@param start string
---@return any
local function detect(start)
  local known_field = start:find "^[\x0a\x12\x1a\x22\x2a\x32\x38\x40\x48\x50\x5a\x60\x68\x6a\x70]"
  return known_field and start:find "\x08" and not reading.other_file(start)
end

prof.format.register {
  name = "pprof",
  extension = { ".pb.gz", ".pprof" },
  binary = true,
  measures = true,
  detect = detect,
  read = pprof.decode,
  write = function(profile, out)
    out:write(writing.gzip(pprof.encode(profile)))
  end,
}
