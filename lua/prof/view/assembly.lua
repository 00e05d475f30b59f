-- `prof report --asm`: a function's instructions with their weights, under the lines that they came from.

local columns = require "prof.view.columns"
local find = require("prof.view.report").find
local functions = require "prof.view.functions"
local names = require "prof.names"
local printable = require "prof.printable"
local source_file = require "prof.view.source_file"
local tools = require "prof.util.tools"
local units = require "prof.units"

local SHOWN_WHOLE, CONTEXT = 200, 6 -- instructions
local LARGEST_FUNCTION = 1 << 20

---A stretch of a file that has the function, or a copy of it inlined.
---@class prof.CodePart
---@field path string
---@field start integer
---@field limit integer
---@field weight number
---@field self table<integer, number> by address
---@field total table<integer, number>

---@param stack prof.Stack
---@param depth integer
---@return boolean
local function is_running(stack, depth)
  for at = depth + 1, #stack do
    if not stack[at].inlined then
      return false
    end
  end
  return true
end

---@param profile prof.Profile
---@param is_wanted fun(frame: prof.Frame): boolean
---@return prof.CodePart[] parts the heaviest first
---@return string? why some or all are missing
local function find_parts(profile, is_wanted)
  local parts, by_key, files, why = {}, {}, {}, nil
  local part_of = names.memo(function(frame)
    local key = frame.mapping or frame
    files[key] = files[key] or { tools.file_of(frame) }
    local elf, path = table.unpack(files[key], 1, 2)
    local start, limit
    if elf then
      start, limit = elf:function_at(frame.address)
    end
    if not start or limit - start > LARGEST_FUNCTION then
      why = elf and path .. " does not say where the function starts" or path
      return false
    elseif not by_key[path .. start] then
      parts[#parts + 1] = { path = path, start = start, limit = limit, weight = 0, self = {}, total = {} }
      by_key[path .. start] = parts[#parts]
    end
    return by_key[path .. start]
  end)
  for stack, weight in profile:stacks() do
    local seen = {}
    for depth = #stack, 1, -1 do
      local frame = stack[depth]
      local part, address = is_wanted(frame) and frame.address and part_of[frame], frame.address or 0
      if part and not seen[address] then
        part.self[address] = (part.self[address] or 0) + (is_running(stack, depth) and weight or 0)
        part.total[address], part.weight, seen[address] =
          (part.total[address] or 0) + weight, part.weight + weight, true
      end
    end
  end
  table.sort(parts, function(a, b)
    return a.weight > b.weight or a.weight == b.weight and a.start < b.start
  end)
  return parts, why
end

---A caller's address is the last byte of its call.
---@param part prof.CodePart
---@return { address: integer, text: string, self: number, total: number }[]?
local function disassemble(part)
  local range = { ("--start-address=%d"):format(part.start), ("--stop-address=%d"):format(part.limit) }
  local text = tools.output("objdump", "-d", "-C", "--no-show-raw-insn", range[1], range[2], part.path)
  local list = {}
  for address, instruction in (text or ""):gmatch "\n *(%x+):\t([^\n]*)" do
    list[#list + 1] =
      { address = tonumber(address, 16), text = instruction:gsub("\t", " "), self = 0, total = 0 }
  end
  for i, item in ipairs(list) do
    for address = item.address, (list[i + 1] and list[i + 1].address or part.limit) - 1 do
      item.self, item.total = item.self + (part.self[address] or 0), item.total + (part.total[address] or 0)
    end
  end
  return list[1] and list
end

---@param list table[]
---@param whole number
---@param place_of fun(address: integer): string?
---@return string
local function listing(list, whole, place_of)
  local is_shown, lines, last_place = {}, { { "self%", "total%", "address", "" } }, nil
  for i, item in ipairs(list) do
    for near = i - CONTEXT, (item.total > 0 or #list <= SHOWN_WHOLE) and i + CONTEXT or -math.huge do
      is_shown[near] = true
    end
  end
  local function share(weight)
    return weight > 0 and units.percent(weight, whole) or ""
  end
  for i, item in ipairs(list) do
    if is_shown[i] then
      local place = place_of(item.address)
      lines[#lines + 1] = place and place ~= last_place and { "", "", "", place } or nil
      lines[#lines + 1] =
        { share(item.self), share(item.total), ("%x"):format(item.address), "    " .. item.text }
      last_place = place
    elseif is_shown[i - 1] or i == 1 then
      lines[#lines + 1], last_place = { "", "", "..." }, nil
    end
  end
  return columns("rrrl", lines)
end

---@param profile prof.Profile
---@param name string
---@param folder string? where the source is now
---@return string? text, string? message
return function(profile, name, folder)
  local rows, row_of = functions(profile)
  local chosen, message = find(rows, name)
  if not chosen then
    return nil, message
  end
  local parts, why = find_parts(profile, function(frame)
    return row_of[frame] == chosen and (frame.kind or "native") == "native"
  end)
  if not parts[1] then
    why = why or "the profile has no address of it in a program or a library; for a script, try --source"
    return nil, printable(("cannot show the instructions of %s: %s"):format(chosen.name, why))
  end
  local texts, text_of = {}, source_file.line_reader(folder)
  for i, part in ipairs(parts) do
    local list = disassemble(part)
    if not list then
      return nil,
        printable(
          ("objdump cannot disassemble %s: is binutils installed, for its machine?"):format(part.path)
        )
    end
    local symbolizer <close> = require("prof.symbolizer").new(part.path)
    texts[i] = printable(("%s in %s"):format(chosen.name, part.path))
      .. "\n"
      .. listing(list, profile:total(), function(address)
        local frames = symbolizer and symbolizer:lookup(address) or {}
        local frame = frames[#frames] --[[@as prof.Frame?]]
        return frame
          and frame.file
          and frame.line
          and ("%s:%d  %s"):format(names.base_name(frame.file), frame.line, text_of(frame))
      end)
  end
  texts[#texts + 1] = why and printable("Some of it is left out: " .. why) .. "\n"
  return table.concat(texts, "\n")
end
