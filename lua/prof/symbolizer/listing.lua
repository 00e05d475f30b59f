-- Addresses and their frames as lines of text, for `prof symbolize`.

local cli = require "prof.cli"
local json = require "prof.encoding.json"
local printable = require "prof.printable"
local system = require "prof.system"

local listing = {}

---Yields the hexadecimal numbers of a file, however they are spaced, and ends the command at anything else.
---@param input file*
---@param output file* flushed before each wait, for a program that asks one question at a time
---@return fun(): integer?
function listing.addresses(input, output)
  local can_wait, line, position, number = not input:seek(), "", 1, 0
  return function()
    while position > #line or not line:find("%S", position) do
      if can_wait then
        output:flush()
      end
      line, position, number = input:read(), 1, number + 1
      if not line or system.signal() then
        return nil
      end
      position = number == 1 and line:find "^\xef\xbb\xbf" and 4 or 1
    end
    local word, after = line:match("(%S+)()", position)
    local digits = word:match "^0[xX]0*(%x+)$" or word:match "^0*(%x+)$"
    if not digits or #digits > 16 then
      cli.fail("line %d: '%s' is not a hexadecimal address", number, word:sub(1, 60))
    end
    position = after
    return tonumber(digits, 16)
  end
end

---Names and files repeat, so each is quoted once.
local quoted = setmetatable({}, {
  __index = function(known, text)
    known[text] = json.encode(text)
    return known[text]
  end,
})

---One line: an array of { name, file, line }, outermost first, in which what is not known is left out.
---@param frames prof.Frame[]
---@return string
function listing.json(frames)
  local text = "["
  for i, frame in ipairs(frames) do
    text = ('%s{"name":%s%s%s%s%s%s}%s'):format(
      text,
      quoted[frame.name],
      frame.file and ',"file":' or "",
      frame.file and quoted[frame.file] or "",
      frame.file and ',"line":' or "",
      frame.file and (frame.line or 0) or "",
      frame.unknown and ',"unknown":' .. quoted[frame.unknown] or "",
      frames[i + 1] and "," or "]\n"
    )
  end
  return text
end

---A line for each frame, outermost first.
---@param frames prof.Frame[]
---@param address integer
---@return string
function listing.text(frames, address)
  local lines, label = {}, ("0x%x"):format(address)
  for i, frame in ipairs(frames) do
    local place = frame.file and (" at %s:%s"):format(frame.file, frame.line or "?") or ""
    local note = frame.inlined and " (inlined)" or frame.unknown and (" (%s)"):format(frame.unknown) or ""
    lines[i] = ("%s  %s\n"):format(
      i == 1 and label or (" "):rep(#label),
      printable(frame.name .. place .. note)
    )
  end
  return table.concat(lines)
end

return listing
