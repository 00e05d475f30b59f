-- The text of a file that a profile names.

local files = require "prof.util.files"
local names = require "prof.names"
local reading = require "prof.reading"

local source_file = {}

local MAX_SOURCE_BYTES = 32 << 20

---A profile may name anything, so only a regular file of a sane size is opened.
---@param path string
---@param folder string? where to look for ever shorter ends of the path
---@return string[]? lines, integer? modified in nanoseconds since 1970
function source_file.read(path, folder)
  local candidates = {}
  local rest = folder and path
  while rest do
    candidates[#candidates + 1], rest = folder .. "/" .. rest, rest:match "/(.*)"
  end
  candidates[#candidates + 1] = path
  for _, candidate in ipairs(candidates) do
    local status = not candidate:find("\0", 1, true) and candidate ~= "-" and files.status(candidate)
    if status and status.kind == "file" and status.size > 0 and status.size <= MAX_SOURCE_BYTES then
      local lines = {}
      for number, line in reading.lines(files.text(files.read(candidate) or "") or "") do
        lines[number] = line:gsub("\t", "    ")
      end
      return lines, status.modified
    end
  end
end

---What to say of a file that `read` has not found.
---@param folder string?
---@return string
function source_file.absence(folder)
  if not folder then
    return "not found; try --source-dir"
  end
  return (files.status(folder) or {}).kind == "folder" and "not found in --source-dir"
    or "not found; --source-dir is no folder, and an archive must be unpacked"
end

---Makes a function that gives the text of a frame's line, unindented, or "". It reads each file once.
---@param folder string?
---@return fun(frame: prof.Frame): string
function source_file.line_reader(folder)
  local sources = names.memo(function(path)
    return source_file.read(path, folder) or {}
  end)
  return function(frame)
    return ((sources[frame.file][frame.line] or ""):gsub("^ +", ""))
  end
end

---@param modified integer? as `read` gives it
---@param profile prof.Profile
---@return boolean?
function source_file.is_newer(modified, profile)
  return modified and profile.start_time and modified > profile.start_time + (profile.duration or 0)
end

return source_file
