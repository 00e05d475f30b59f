-- The executable and the libraries of a target, in the order in which the loader looks for a name.

local elf = require "prof.sampler.probes.elf"
local files = require "prof.util.files"
local system = require "prof.system"

local modules = {}

local ERRNO = system.errno
local MAX_LIBRARIES, MAX_MENTIONED, MAX_SCRIPT = 1000, 32, 1 << 14
local SYSTEM_FOLDERS = { "/lib/x86_64-linux-gnu", "/lib/aarch64-linux-gnu", "/lib64", "/lib" }
-- musl's loader is itself all of these libraries.
local IN_MUSL = { c = true, pthread = true, rt = true, m = true, dl = true, util = true, xnet = true }

---@class prof.Module
---@field path string as the target knows it
---@field file string by which we reach it
---@field root string? the target's root folder
---@field start integer? where a running process has its code
---@field offset integer? and from where in the file

---@param list string?
---@param origin string?
---@return string[]
local function folders_of(list, origin)
  local folders = {}
  for folder in (list or ""):gmatch "[^:]+" do
    folders[#folders + 1] = folder:gsub("%${?ORIGIN}?", { ["$ORIGIN"] = origin, ["${ORIGIN}"] = origin })
  end
  return folders
end

---The first of a library's files that is for this machine.
---@param name string
---@param machine integer?
---@param ... string[] lists of folders
---@return string? path, prof.ElfFacts? facts
local function find_library(name, machine, ...)
  for _, folders in ipairs(name:find "/" and { { "" } } or { ... }) do
    for _, folder in ipairs(folders) do
      local path = folder == "" and name or folder .. "/" .. name
      local facts = elf.facts(path)
      if facts and facts.machine == (machine or facts.machine) then
        return path, facts
      end
    end
  end
end

---The paths in glibc's cache, which ends in them as C strings.
---@return fun(): string, string next a folder and a file's name
local function cached()
  return (system.read "/etc/ld.so.cache" or ""):gmatch "%f[^\0](/[^\0]*)/([^\0/]+)"
end

---Where a loader looks for a library when nothing else has led to it.
---@param name string
---@param loader string?
---@return string[]
local function system_folders(name, loader)
  local prefix, musl = (loader or ""):match "^(.*)/[^/]*/(ld%-musl%-[^./]*)"
  if musl then
    local listed = system.read(("%s/etc/%s.path"):format(prefix, musl))
    return folders_of((listed or "/lib:/usr/local/lib:/usr/lib"):gsub("\n", ":"), nil)
  end
  local folders = {}
  for folder, file in cached() do
    folders[#folders + 1] = file == name and folder or nil
  end
  for _, folder in ipairs(SYSTEM_FOLDERS) do
    table.move({ folder, "/usr" .. folder }, 1, 2, #folders + 1, folders)
  end
  return folders
end

---@param path string?
---@return boolean
local function is_musl(path)
  return (path or ""):find "/ld%-musl%-[^/]*$" ~= nil
end

---@param path string
---@param name string a whole path, a file's name, or its start up to a dot
---@return boolean
function modules.is_named(path, name)
  return path == name
    or (path:match "[^/]*$" .. "."):sub(1, #name + 1) == name .. "."
    or is_musl(path) and (name == "libc" or name == "libc.so")
end

---@param name string a path, or a library's name, which may leave out the version: "libc", "libz.so"
---@return prof.Module?
function modules.named(name)
  local machine = (elf.facts "/proc/thread-self/exe" or {}).machine
  local path = find_library(name, machine, folders_of(os.getenv "LD_LIBRARY_PATH"), { "." })
  for folder, file in cached() do
    path = path or modules.is_named(file, name) and find_library(file, machine, { folder }) or nil
  end
  path = path or find_library(name, machine, system_folders(name))
  return path and { path = path, file = path }
end

---The executable that a command runs: itself, or the interpreter of a script.
---@param name string
---@param depth integer
---@return string? path, prof.ElfFacts? facts, string? unreadable a file of that name that was of no use
local function find_program(name, depth)
  local unreadable
  for _, folder in ipairs(name:find "/" and { "" } or folders_of(os.getenv "PATH" or "/bin:/usr/bin")) do
    local path = folder == "" and name or folder .. "/" .. name
    local facts = elf.facts(path)
    if facts then
      return path, facts
    end
    local is_file = (files.status(path) or {}).kind == "file"
    local file <close> = is_file and io.open(path, "rb") or nil
    local interpreter, argument = (file and file:read(256) or ""):match "^#![ \t]*(%S+)[ \t]*(%S*)"
    if interpreter and depth < 4 then
      return find_program(interpreter:find "/env$" and argument or interpreter, depth + 1)
    end
    unreadable = unreadable or is_file and path or nil
  end
  return nil, nil, unreadable
end

---The folder that a file really is in, which is what $ORIGIN stands for.
---@param path string
---@return string
local function origin_of(path)
  for _ = 1, 40 do
    local target = require("prof.core").link_target(path)
    if not target then
      break
    end
    path = target:find "^/" and target or path:gsub("[^/]*$", "") .. target
  end
  return path:match "^(.*)/" or "."
end

---What a command will load when it starts.
---@param command string[]
---@return prof.Module[]? modules, string? message, integer? errno
function modules.of_command(command)
  local program, facts, unreadable = find_program(command[1], 0)
  if unreadable then
    local _ <close>, why, errno = io.open(unreadable, "rb")
    return nil,
      "cannot probe " .. (why or unreadable .. ": it cannot be read as a 64-bit ELF file"),
      errno or ERRNO.ENOEXEC
  elseif not (program and facts) then
    return nil, ("cannot run %s: there is no such program"):format(command[1]), ERRNO.ENOENT
  end
  local found, seen = { { path = program, file = program, facts = facts } }, {}
  local preloaded = folders_of(((os.getenv "LD_PRELOAD" or ""):gsub(" ", ":")))
  facts.needed = table.move(facts.needed, 1, #facts.needed, #preloaded + 1, preloaded)
  local loader = facts.interpreter
  facts.needed[#facts.needed + 1] = is_musl(loader) and loader or nil
  local inherited = folders_of(facts.rpath, origin_of(program))
  for _, module in ipairs(found) do
    local own, origin = module.facts, origin_of(module.path)
    for _, name in ipairs(own.needed) do
      if
        is_musl(loader) and IN_MUSL[name:match "^lib(%l+)%."] or loader and name == loader:match "[^/]*$"
      then
        name = loader --[[@as string]]
      end
      if not seen[name] and #found < MAX_LIBRARIES then
        local path, its = find_library(
          name,
          facts.machine,
          folders_of(own.rpath, origin),
          own.runpath and {} or inherited,
          folders_of(os.getenv "LD_LIBRARY_PATH"),
          folders_of(own.runpath, origin),
          system_folders(name, loader)
        )
        seen[name], found[#found + 1] = true, path and { path = path, file = path, facts = its }
      end
    end
  end
  return found
end

---The programs that a command may start in turn, as `sh -c`, `env` and scripts do: those that its words name.
---@param command string[]
---@return string[] paths
function modules.mentioned(command)
  local texts, paths, seen = { table.concat(command, " ", 2) }, {}, {}
  for _, word in ipairs(command) do
    local file <close> = (files.status(word) or {}).kind == "file" and io.open(word, "rb") or nil
    local text = file and file:read(MAX_SCRIPT) or ""
    texts[#texts + 1] = (text:find "^#!" or word:find "%.sh$") and text:gsub("%f[^%s\0]#[^\n]*", "") or nil
  end
  for word in table.concat(texts, " "):sub(1, MAX_SCRIPT):gmatch "[^%s;&|()<>'\"`=]+" do
    local path = not seen[word] and #paths < MAX_MENTIONED and find_program(word, 0) or nil
    seen[word], paths[#paths + 1] = true, path
  end
  return paths
end

---What a running process has loaded.
---@param pid integer
---@return prof.Module[]? modules, string? message, integer? errno
function modules.of_process(pid)
  local folder = ("/proc/%d/"):format(require("prof.core").live_thread(pid))
  local maps, message, errno = system.read(folder .. "maps")
  -- Once the main thread has exited, only the others show the process's memory.
  for _, tid in ipairs(maps == "" and system.list(folder .. "task") or {}) do
    if (maps or "") == "" then
      folder = ("/proc/%s/"):format(tid)
      maps, message, errno = system.read(folder .. "maps")
    end
  end
  if errno == ERRNO.ENOENT then
    return nil, ("there is no process %d"):format(pid), ERRNO.ESRCH
  elseif not maps then
    return nil, message .. "; that takes root, or a process of your own that has not changed its user", errno
  end
  local program, found, seen = require("prof.core").link_target(folder .. "exe"), {}, {}
  for start, limit, offset, path in maps:gmatch "%f[^\n\0](%x+)%-(%x+) ..x. (%x+) %S+ %d+ +(/[^\n]*)" do
    if not seen[path] then
      local file = ("%smap_files/%x-%x"):format(folder, tonumber(start, 16), tonumber(limit, 16))
      -- Libraries are mapped downwards, so the first that was loaded is the highest, but for the loader itself.
      local rank = path == program and -math.huge or path:find "/ld%-[^/]*$" and math.huge or -#found
      seen[path] = true
      found[#found + 1] =
        { path = path:gsub(" %(deleted%)$", ""), file = file, root = folder .. "root", rank = rank }
      found[#found].start, found[#found].offset = tonumber(start, 16), tonumber(offset, 16)
    end
  end
  table.sort(found, function(a, b)
    return a.rank < b.rank
  end)
  return found
end

return modules
