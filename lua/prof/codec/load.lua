-- What is common to reading any format: bytes to text, detection, limits and messages.

local files = require "prof.util.files"
local measures = require "prof.profile.measures"
local printable = require "prof.printable"
local reading = require "prof.reading"
local signature = require "prof.codec.signatures"
local units = require "prof.units"

local ERRNO = require("prof.system").errno
local DETECTED_BYTES = 65536

---@param candidates prof.Format[]
---@param bytes string
---@param text string?
---@return prof.Format?
local function detect(candidates, bytes, text)
  local raw, decoded = bytes:sub(1, DETECTED_BYTES), text and text:sub(1, DETECTED_BYTES)
  -- A protocol buffer need have no zero byte, and its numbers can spell a line of any text format.
  local is_text = decoded
    and not decoded:find("\0", 1, true)
    and select(2, decoded:gsub("[\8\18]", "")) < 64 + #decoded / 64
  for _, fallback in ipairs { false, true } do
    for _, definition in ipairs(candidates) do
      local start = definition.binary and raw or is_text and decoded
      local asked = definition.read and (definition.fallback or false) == fallback
      if start and asked and definition.detect and definition.detect(start) then
        return definition
      end
    end
  end
end

---@param candidates prof.Format[]
---@return string
local function unrecognized(candidates)
  local readable = {}
  for _, definition in ipairs(candidates) do
    readable[#readable + 1] = definition.read and definition.name
  end
  return "not a profile in a format that prof reads: " .. table.concat(readable, ", ")
end

---@param profile prof.Profile
---@return string? why
local function past_limits(profile)
  reading.check_depth(profile._store.stacks:deepest())
  for _, measure in ipairs(measures.of(profile)) do
    local total = 0.0
    for _, weight in ipairs(measure._rows.weight) do
      total = total + (weight < 0 and -(weight + 0.0) or weight)
    end
    if total >= 2 ^ 63 then
      return "the weights add up to more than the limit of 2^63"
    end
  end
end

---Gives a unit to the weights of a file that states none.
---@param profile prof.Profile
---@param unit string
---@return prof.Profile
local function with_unit(profile, unit)
  local base, factor = units.base(unit)
  local result = measures.copy(profile, {
    untimed = true,
    entry = function(measure, stack, weight, labels, count)
      if measure ~= profile then
        return stack, weight, labels, count
      end
      local scaled = reading.scaled(weight, factor)
      return stack, scaled, labels, unit == "samples" and units.round(weight) or count
    end,
  })
  result.unit = base
  return result
end

---@param text string
---@param wanted integer
---@return string?
local function line_of(text, wanted)
  for number, line in reading.lines(text) do
    if number == wanted then
      return line
    end
  end
end

---@param bytes string
---@param candidates prof.Format[]
---@param how prof.ReadOptions
---@param path string?
---@return prof.Profile? profile, string? why, integer? line
local function parse(bytes, candidates, how, path)
  local definition, text, not_text = how.format and candidates[1], nil, nil
  -- To decode a large binary file as text would take longer than to read it.
  local is_binary = bytes:sub(1, DETECTED_BYTES):find("\0", 1, true)
    and not bytes:find "^[\xfe\xff][\xfe\xff]"
  if not is_binary or definition and not definition.binary then
    text, not_text = files.text(bytes)
  end
  definition = definition or detect(candidates, bytes, text)
  local content = definition and definition.binary and bytes or text
  if not definition or not content then
    return nil, not_text or unrecognized(candidates)
  end
  local profile, why, line = definition.read(content, how, path)
  if not profile then
    local shown = line and text and line_of(text, line)
    return nil, shown and ("%s\n  %s"):format(why, printable(shown:sub(1, 200))) or why, line
  elseif how.event and profile._others[1] then
    local chosen, message = measures.find(profile, how.event)
    profile = measures.alone(profile, chosen or reading.reject("%s", message))
  end
  if how.unit and not profile:states_unit() then
    profile = with_unit(profile, how.unit)
  end
  why = past_limits(profile)
  return not why and profile or nil, why
end

---@param path string
---@param candidates prof.Format[]
---@param how prof.ReadOptions
---@return prof.Profile? profile, string? message, integer? errno
return function(path, candidates, how)
  local bytes, message, errno = files.read(path)
  if not bytes then
    return nil, message, errno
  end
  local name = path == "-" and "standard input" or path
  local function notice(remark)
    if how.notice then
      how.notice(name .. ": " .. remark)
    end
  end
  local for_reader = {
    format = how.format,
    event = how.event,
    unit = how.unit,
    thread_first = how.thread_first,
    notice = notice,
  }
  local ran, profile, why, line = pcall(parse, bytes, candidates, for_reader, path ~= "-" and path or nil)
  if not ran then
    profile, why = nil, tostring(profile)
  end
  local mistaken = not profile
    and (signature(bytes) or signature(files.text(bytes:sub(1, DETECTED_BYTES)) or ""))
  if mistaken then
    return nil, ("%s: %s"):format(name, mistaken), ERRNO.EINVAL
  elseif not profile then
    return nil, ("%s%s: %s"):format(name, line and ":" .. line or "", why), ERRNO.EINVAL
  elseif profile:size() == 0 and not (profile.start_time or profile._others[1]) then -- an idle recording is no surprise
    notice "it holds no samples"
  end
  return profile
end
