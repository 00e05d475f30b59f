-- Asks other programs of this machine about a file that a profile names.

local core = require "prof.core"
local files = require "prof.util.files"

local tools = {}

---What a program prints; nil if it fails or is missing. No word is read by the shell.
---@param ... string
---@return string?
function tools.output(...)
  local words = { ... }
  for i, word in ipairs(words) do
    words[i] = "'" .. word:gsub("'", [['\'']]) .. "'"
  end
  local pipe = io.popen(("LC_ALL=C %s 2>/dev/null </dev/null"):format(table.concat(words, " ")))
  local text = pipe and pipe:read "a"
  return pipe and pipe:close() and text or nil
end

---The file that a frame was recorded in, opened, if it is here and of the same build.
---@param frame prof.Frame
---@return any? elf, string path_or_why
function tools.file_of(frame)
  local path = frame.mapping and frame.mapping.path
  local status = path and path:find "^/[^\0]*$" and files.status(path)
  local elf = status and status.kind == "file" and core.elf(path)
  if not elf then
    return nil, ("%s cannot be read here"):format(path or frame.module or "its file")
  elseif elf:describe().build_id ~= (frame.build_id or frame.mapping.build_id) then
    return nil, ("%s is another build than the one that was recorded"):format(path)
  end
  return elf, path --[[@as string]]
end

return tools
