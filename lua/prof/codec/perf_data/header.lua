-- What a perf.data says of itself: its events, its machine and its files' build ids, and where its records lie.

local core = require "prof.core"
local reading = require "prof.reading"

local MAX_EVENTS, MAX_IDS, MAX_UNPACKED = 4096, 1 << 22, 4 << 30
local PIPE_HEADER_SIZE, FILE_HEADER_SIZE, FIRST_ATTR_SIZE = 16, 104, 64

local FEATURE = { BUILD_IDS = 2, HOST = 3, RELEASE = 4, ARCH = 6, EVENTS = 12, FOLDER = 24 }
local RECORD = { ATTR = 64, BUILD_ID = 67, AUXTRACE = 71, FEATURE = 80, PACKED = 81, PACKED_PADDED = 83 }

-- By type and config, for a file that has lost its own names.
-- stylua: ignore
local GENERIC = {
  [0] = { [0] = "cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses" },
  [1] = { [0] = "cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations", "minor-faults",
    "major-faults", "alignment-faults", "emulation-faults", "dummy" },
}

---@class prof.SavedEvent
---@field name string
---@field generic string? the name that its type and config have everywhere
---@field ids integer[]
---@field fields integer its sample_type
---@field branch_type integer
---@field period integer? if that is fixed

---@class prof.SavedHeader
---@field events prof.SavedEvent[]
---@field build_ids table<string, string> by path
---@field host string?
---@field release string?
---@field arch string?
---@field from integer the offset of its records
---@field to integer
---@field unpacked string those of them that were compressed
---@field is_cut boolean?
---@field has_trace boolean? it holds a processor's trace
---@field id_count integer

---string.unpack at an offset, which refuses the file if that lies outside it.
---@param layout string
---@param bytes string
---@param offset integer
---@return any ...
local function take(layout, bytes, offset)
  local values = offset >= 0 and { pcall(string.unpack, "<" .. layout, bytes, offset + 1) } or {}
  if not values[1] then
    reading.reject "its header is damaged or cut short"
  end
  values[#values] = values[#values] - 1
  return table.unpack(values, 2)
end

---@param header prof.SavedHeader
---@param attr string a struct perf_event_attr, of any version
---@param ids string
local function add_event(header, attr, ids)
  header.id_count = header.id_count + #ids // 8
  if #header.events == MAX_EVENTS or header.id_count > MAX_IDS then
    reading.reject("it has more than the limit of %d events, or of %d counters", MAX_EVENTS, MAX_IDS)
  end
  attr = attr .. ("\0"):rep(128 - #attr)
  local type, _, config, period, fields, read_format, flags = take("I4I4i8i8i8i8i8", attr, 0)
  local event = { fields = fields, read_format = read_format, ids = {} }
  event.generic = (GENERIC[type] or {})[config]
  event.name = event.generic or ("type %d, config 0x%x"):format(type, config)
  event.period = flags & 1 << 10 == 0 and period > 0 and period or nil
  event.is_inherited, event.has_trailers = flags & 1 << 1 ~= 0, flags & 1 << 18 ~= 0
  event.branch_type, event.registers = take("i8i8", attr, 72)
  event.max_chain = take("I2", attr, 108)
  for i = 1, #ids // 8 do
    event.ids[i] = ("<i8"):unpack(ids, 8 * i - 7)
  end
  header.events[#header.events + 1] = event
end

---@param header prof.SavedHeader
---@param misc integer
---@param body string
local function add_build_id(header, misc, body)
  local _, id, size, path = take("i4c20Bxxxz", body, 0)
  local is_of_guest = misc & 7 > 3
  if not is_of_guest then
    header.build_ids[path] = id:sub(1, misc & 0x8000 ~= 0 and size or 20):gsub(".", function(byte)
      return ("%02x"):format(byte:byte())
    end)
  end
end

---@param body string
---@param offset integer
---@return string text, integer after
local function take_text(body, offset)
  local padded, after = take("s4", body, offset)
  return padded:match "^[^\0]*", after
end

---@param header prof.SavedHeader
---@param feature integer
---@param body string
local function add_feature(header, feature, body)
  if feature == FEATURE.BUILD_IDS then
    local at = 0
    while at < #body do
      local _, misc, size = take("I4I2I2", body, at)
      add_build_id(header, misc, body:sub(at + 9, at + size))
      at = at + size
    end
  elseif feature == FEATURE.HOST then
    header.host = take_text(body, 0)
  elseif feature == FEATURE.RELEASE then
    header.release = take_text(body, 0)
  elseif feature == FEATURE.ARCH then
    header.arch = take_text(body, 0)
  elseif feature == FEATURE.EVENTS then
    local count, attr_size, at = take("I4I4", body, 0)
    for i = 1, count == #header.events and count or 0 do
      local ids = take("I4", body, at + attr_size)
      header.events[i].name, at = take_text(body, at + attr_size + 4)
      at = at + 8 * ids
    end
  elseif feature == FEATURE.FOLDER then
    reading.reject "it is a part of what `perf record --threads` writes: give the output of `perf script`"
  end
end

---@param bytes string
---@param offset integer of a pair of an offset and a size
---@return string? section nil if the file ends before it does
local function section(bytes, offset)
  if offset + 16 > #bytes then
    return nil
  end
  local from, size = take("i8i8", bytes, offset)
  return from >= 0 and size >= 0 and size <= #bytes - from and bytes:sub(from + 1, from + size) or nil
end

---@param header prof.SavedHeader
---@param bytes string
local function read_sections(header, bytes)
  local entry_size, attrs_at, attrs_size, from, size, _, _, features = take(("i8"):rep(8), bytes, 16)
  if entry_size < FIRST_ATTR_SIZE + 16 or entry_size > 4096 or from < 0 or from > #bytes or size < 0 then
    reading.reject "its header is damaged or cut short"
  end
  for i = 0, attrs_size // entry_size - 1 do
    local attr, after = take("c" .. entry_size - 16, bytes, attrs_at + i * entry_size)
    add_event(header, attr, section(bytes, after) or reading.reject "its header is damaged or cut short")
  end
  -- perf writes the size, and the features after the records, only as it ends.
  header.is_cut = size == 0 or size > #bytes - from
  header.from, header.to = from, header.is_cut and #bytes or from + size
  local at = header.to
  for feature = 0, size > 0 and 63 or -1 do
    if features >> feature & 1 == 1 then
      local body = section(bytes, at)
      header.is_cut, at = header.is_cut or not body, at + 16
      if body then
        add_feature(header, feature, body)
      end
    end
  end
end

---@param header prof.SavedHeader
---@param bytes string
---@param from integer
---@param to integer
---@return string packed
local function read_own_records(header, bytes, from, to)
  local records, ending, stop = core.own_records(bytes, from, to)
  if ending == "damaged" then
    reading.reject("it is damaged: there is no record at byte %d", stop)
  end
  header.is_cut = header.is_cut or ending == "cut"
  local packed = {}
  for _, record in ipairs(records) do
    local type, body = record.type, record.body
    if type == RECORD.ATTR then
      local size = take("I4", body, 4)
      add_event(header, body:sub(1, size), body:sub(size + 1))
    elseif type == RECORD.FEATURE then
      add_feature(header, take("i8", body, 0), body:sub(9))
    elseif type == RECORD.BUILD_ID then
      add_build_id(header, record.misc, body)
    elseif type == RECORD.PACKED or type == RECORD.PACKED_PADDED then
      packed[#packed + 1] = type == RECORD.PACKED and body or take("s8", body, 0)
    end
    header.has_trace = header.has_trace or type == RECORD.AUXTRACE
  end
  return table.concat(packed)
end

---@param bytes string
---@return prof.SavedHeader
return function(bytes)
  if bytes:find "^2ELIFREP" then
    reading.reject "it is from a big-endian machine: give the output of `perf script`"
  elseif not bytes:find "^PERFILE2" then
    reading.reject "it does not start as a perf.data does"
  end
  local header =
    { events = {}, build_ids = {}, from = PIPE_HEADER_SIZE, to = #bytes, unpacked = "", id_count = 0 }
  local size = take("i8", bytes, 8)
  if size >= FILE_HEADER_SIZE then
    read_sections(header, bytes)
  elseif size ~= PIPE_HEADER_SIZE then
    reading.reject "its header is damaged or cut short"
  end
  local packed = read_own_records(header, bytes, header.from, header.to)
  if packed ~= "" then
    local unpacked, why = core.unzstd(packed, MAX_UNPACKED)
    header.unpacked = unpacked or reading.reject("%s", why)
    read_own_records(header, unpacked, 0, #unpacked)
  end
  return header.events[1] and header or reading.reject "its header lists no event"
end
