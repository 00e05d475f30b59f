-- Cgroups of version 2, by path and by the id that the kernel knows them by.

local core = require "prof.core"
local system = require "prof.system"

local cgroup = {}

local ERRNO = system.errno

---@return string? folder
local function mount_point()
  return (system.read "/proc/thread-self/mounts" or ""):match "%f[^\n\0]%S+ (%S+) cgroup2 "
end

---The folder of a cgroup, given either that or its path as /proc/PID/cgroup shows it.
---@param path string
---@return string? folder, string? message, integer? errno
function cgroup.folder(path)
  local root = mount_point()
  if not root then
    return nil, "no cgroup file system of version 2 is mounted", ERRNO.ENOENT
  end
  for _, folder in ipairs { root .. "/" .. path:gsub("^/+", ""), path } do
    if core.inode(folder .. "/cgroup.controllers") then
      return folder
    end
  end
  return nil, ("there is no cgroup %s under %s"):format(path, root), ERRNO.ENOENT
end

---@param path string
---@return integer? id, string? message, integer? errno
function cgroup.id(path)
  local folder, message, errno = cgroup.folder(path)
  if not folder then
    return nil, message, errno
  end
  return (core.inode(folder))
end

---@param pid integer
---@return string? path
function cgroup.of_process(pid)
  return (system.read(("/proc/%d/cgroup"):format(pid)) or ""):match "%f[^\n\0]0::([^\n]*)"
end

---@param root string
---@param path string
---@param id integer
---@return string? path
local function search(root, path, id)
  local inode, is_folder = core.inode(root .. path)
  if inode == id then
    return path == "" and "/" or path
  end
  for _, name in ipairs(is_folder and core.list(root .. path) or {}) do
    local found = search(root, path .. "/" .. name, id)
    if found then
      return found
    end
  end
end

---The path of the cgroup with that id. The process, which may be gone, is only a hint of where to look.
---@param id integer
---@param pid integer
---@return string? path
function cgroup.path(id, pid)
  local root, hint = mount_point(), cgroup.of_process(pid)
  if root and hint and core.inode(root .. hint) == id then
    return hint
  end
  return root and search(root, "", id)
end

return cgroup
