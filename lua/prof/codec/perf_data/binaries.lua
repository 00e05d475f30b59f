-- Finds the files that a perf.data has mapped. One is taken only if it is shown to be the same.

local file_status = require("prof.util.files").status
local system = require "prof.system"

local binaries = {}

---@class prof.SavedFile
---@field number integer
---@field path string
---@field build_id string?
---@field inode integer
---@field start integer
---@field limit integer
---@field offset integer
---@field in_kernel boolean

---Where perf keeps its copy of a build.
---@param build_id string
---@param name "elf"|"vdso"|"kallsyms"
---@return string
function binaries.cached(build_id, name)
  local folder = os.getenv "PERF_BUILDID_DIR" or (os.getenv "HOME" or "") .. "/.debug"
  return ("%s/.build-id/%s/%s/%s"):format(folder, build_id:sub(1, 2), build_id:sub(3), name)
end

---Whether nothing says that it was recorded elsewhere. A file that is cut short has no host's name.
---@param header prof.SavedHeader
---@return boolean
function binaries.is_local(header)
  return not header.host or header.host == system.identity().host
end

---@param header prof.SavedHeader
---@return boolean
function binaries.has_our_release(header)
  return binaries.is_local(header) and header.release == system.identity().kernel
end

---The header has one build id for a path, which says nothing where several files were there in turn.
---@param files prof.SavedFile[]
---@return table<string, boolean>
local function ambiguous_paths(files)
  local inodes, found = {}, {}
  for _, file in ipairs(files) do
    inodes[file.path] = inodes[file.path] or file.inode
    found[file.path] = found[file.path] or inodes[file.path] ~= file.inode
  end
  return found
end

---@param playback any
---@param header prof.SavedHeader
---@param path string? of the recording
function binaries.open(playback, header, path)
  local status = path and file_status(path)
  local files, recorded = playback:files(), status and status.modified
  local is_ambiguous, is_local = ambiguous_paths(files), binaries.is_local(header)
  for _, file in ipairs(files) do
    local id = file.build_id or not is_ambiguous[file.path] and header.build_ids[file.path] or nil
    if file.path == "[vdso]" and file.start >> 32 ~= 0 then
      local is_open = (id or binaries.has_our_release(header)) and playback:open(file.number, nil, id)
      if id and not is_open then
        playback:open(file.number, binaries.cached(id, "vdso"), id)
      end
    elseif file.path:find "^/" and not file.in_kernel then
      local is_open = (id or is_local) and playback:open(file.number, file.path, id, recorded)
      if id and not is_open then
        playback:open(file.number, binaries.cached(id, "elf"), id)
      end
    end
  end
end

return binaries
