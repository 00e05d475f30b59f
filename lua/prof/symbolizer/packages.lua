-- Where this machine's distribution keeps the debug files of its programs.

local system = require "prof.system"
local tools = require "prof.util.tools"

local SERVERS = {
  debian = "https://debuginfod.debian.net",
  ubuntu = "https://debuginfod.ubuntu.com",
  fedora = "https://debuginfod.fedoraproject.org",
  arch = "https://debuginfod.archlinux.org",
}

---@param path string
---@return string?
local function debug_package(path)
  -- Where /lib is a link into /usr, dpkg knows a file by only one of its two paths.
  local found = tools.output("dpkg-query", "-S", path)
    or tools.output("dpkg-query", "-S", (path:gsub("^/usr", "")))
  local name = found and found:match "^([%w.+-]+)[%w:]*: /"
  if name then
    return name == "libc6" and "libc6-dbg"
      or name:find "^[lib]*python3%.%d+" and name:match "python3%.%d+" .. "-dbg"
      or name:find "^[lib]*lua5%.%d" and ("lib%s-0-dbg"):format(name:match "lua5%.%d")
      or name .. "-dbgsym"
  end
  name = tools.output("rpm", "-qf", "--qf", "%{NAME}", path)
  return name and name:find "^[%w_.+-]+$" and name .. "-debuginfo"
end

---What would name some frames, if any is of one of the distribution's packages.
---@param frames prof.Frame[]
---@return string?
return function(frames)
  local packages, seen = {}, {}
  for _, frame in ipairs(frames) do
    local elf <close>, path = tools.file_of(frame)
    local package = elf and debug_package(path)
    if package and not seen[package] then
      packages[#packages + 1], seen[package] = package, true
    end
  end
  local server = SERVERS[("\n" .. (system.read "/etc/os-release" or "")):match '\nID="?(%w+)']
  return packages[1]
    and ("install %s, or set DEBUGINFOD_URLS%s, and record again or run 'prof symbolize'%s"):format(
      table.concat(packages, " "),
      server and "=" .. server or "",
      #packages < #frames and "; for the rest, give that --debug-dir" or ""
    )
end
