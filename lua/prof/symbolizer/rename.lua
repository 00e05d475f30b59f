-- Names a saved profile's frames by their build ids, on any machine that has the debug files.

local core = require "prof.core"
local measures = require "prof.profile.measures"

local PAGE = 4096

---The debug file of a frame's build, or else the program itself if it is still at its path.
---@param symbolizer any
---@param frame prof.Frame
---@return table? file
local function open_build(symbolizer, frame)
  local elf = symbolizer:elf(frame.build_id:lower()) or frame.mapping and core.elf(frame.mapping.path)
  local file = elf and elf:describe()
  if file and file.build_id == frame.build_id:lower() then
    file.elf = elf
    return file
  end
  return elf and elf:close()
end

---Prof saves file addresses. Other tools save those of the process, with the mapping that they lay in.
---@param frame prof.Frame
---@param segments table[]
---@return integer?
local function file_address(frame, segments)
  local mapping = frame.mapping
  if not mapping then
    return frame.address
  end
  local offset = frame.address - mapping.start + mapping.offset
  for _, segment in ipairs(segments) do
    if segment.address == mapping.start then
      return frame.address
    elseif offset >= segment.offset and offset < segment.offset + segment.size and segment.size > PAGE then
      return offset - segment.offset + segment.address
    end
  end
  -- A debug file keeps a segment's address but not its offset. One segment is mapped from the start of its page.
  return #segments == 1 and frame.address - mapping.start + (segments[1].address & -PAGE) or nil
end

---@param symbolizer any
---@param profile prof.Profile
---@return prof.Profile
return function(symbolizer, profile)
  local files, renamed = {}, {}

  ---@param frame prof.Frame
  ---@return prof.Frame[]|false
  local function look_up(frame)
    if not (frame.build_id and frame.address) or frame.inlined or (frame.kind or "native") ~= "native" then
      return false
    elseif files[frame.build_id] == nil then
      files[frame.build_id] = open_build(symbolizer, frame) or false
    end
    local file = files[frame.build_id]
    local address = file and file_address(frame, file.segments)
    local found = address and symbolizer:frames(file.elf, address)
    -- What was recorded stays unless this tells more.
    if not found or (not frame.unknown and (found[1].unknown or frame.file or not found[1].file)) then
      return false
    elseif found[1].unknown and frame.module then
      found[1].name = frame.module .. found[1].name:match "%+0x%x+$"
    end
    for _, each in ipairs(found) do
      each.module, each.mapping, each.address = frame.module, frame.mapping, frame.address
    end
    return found
  end

  ---@param stack prof.Stack
  ---@return prof.Stack
  local function rename(stack)
    local named, replaced = {}, false
    for _, frame in ipairs(stack) do
      if renamed[frame] == nil then
        renamed[frame] = look_up(frame)
      end
      local found = renamed[frame]
      if found then
        table.move(found, 1, #found, #named + 1, named)
      elseif not (replaced and frame.inlined) then
        named[#named + 1] = frame
      end
      replaced = found or (replaced and frame.inlined)
    end
    return named
  end

  local result = measures.copy(profile, { stack = rename })
  for _, file in pairs(files) do
    if file then
      file.elf:close()
    end
  end
  return result
end
