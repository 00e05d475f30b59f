-- JSON Lines: an object for each sample, or for each distinct stack if the profile has no timeline.

local json = require "prof.json"
local names = require "prof.names"
local prof = require "prof"

local FRAME_FIELDS = {
  "name",
  "kind",
  "module",
  "build_id",
  "file",
  "line",
  "start_line",
  "inlined",
  "unknown",
  "fingerprint",
  "name_rank",
  "in_vm",
}

---@param frame prof.Frame
---@return string
local function encode_frame(frame)
  -- Kernel addresses need all 64 bits, which most readers of JSON do not keep.
  local object = { address = frame.address and ("0x%x"):format(frame.address) }
  for _, field in ipairs(FRAME_FIELDS) do
    object[field] = frame[field]
  end
  return json.encode(object)
end

---@param profile prof.Profile
---@param out prof.Output
local function write(profile, out)
  local tables, frames = profile:tables(), names.memo(encode_frame)
  local stacks = names.memo(function(stack)
    return ',"stack":[' .. tables:join(stack, frames, ",") .. "]}\n"
  end)
  for stack, weight, labels, count, time, cpu, duration in tables:entries() do
    local object = { time = time, cpu = cpu, weight = weight, unit = profile.unit, labels = labels }
    object.count, object.duration = count > 0 and count or nil, duration
    out:write(json.encode(object):sub(1, -2))
    out:write(stacks[stack])
  end
end

prof.format.register { name = "jsonl", extension = { ".jsonl", ".ndjson" }, timeline = true, write = write }
