-- The addresses of a live process, as it has them mapped at each call.

local core = require "prof.core"
local system = require "prof.system"

local ERRNO = system.errno

---@class prof.MappedCode
---@field start integer
---@field limit integer
---@field offset integer
---@field path string
---@field key string tells its file from any other
---@field inode integer
---@field neighbours prof.MappedCode[] the private mappings of files that are nearest below and above it
---@field copy? { elf: any, bias: integer, start: integer, limit: integer }|false the file whose code it holds

---@param mapped prof.MappedCode
---@return boolean
local function is_anonymous(mapped)
  local path = mapped.path
  return mapped.inode == 0
    or (path:find "^/memfd:" or path:find "^/dev/zero" or path:find "^/anon_hugepage") ~= nil
end

---@param text string
---@param root string with which paths start, as we see them, if the process is in a chroot
---@return prof.MappedCode[] code, string? jitdump
local function parse_maps(text, root)
  local code, jitdump = {}, nil
  local last_file, since_file = nil, {}
  for start, limit, access, offset, device, inode, path in
    text:gmatch "(%x+)%-(%x+) (%S+) (%x+) (%S+) (%d+) *([^\n]*)"
  do
    path = path:sub(1, #root + 1) == root .. "/" and path:sub(#root + 1) or path
    local mapped = {
      start = tonumber(start, 16),
      limit = tonumber(limit, 16),
      offset = tonumber(offset, 16),
      path = path:gsub(" %(deleted%)$", ""),
      key = device .. " " .. inode .. " " .. path,
      inode = tonumber(inode),
      neighbours = { last_file },
    }
    if access:find "p" and not is_anonymous(mapped) then
      for _, below in ipairs(since_file) do
        table.insert(below.neighbours, mapped)
      end
      last_file, since_file = mapped, {}
    end
    if path:find "/jit%-%d+%.dump$" then
      jitdump = path
    elseif access:find "x" then
      code[#code + 1], since_file[#since_file + 1] = mapped, mapped
    end
  end
  return code, jitdump
end

---@param pid integer
---@param mapped prof.MappedCode
---@return table? file its handle and segments, if it is an ELF file
local function open_mapped(pid, mapped)
  local elf
  if mapped.path == "[vdso]" then
    elf = core.elf()
  elseif mapped.path:find "^/" then
    pid = core.live_thread(pid)
    local link = ("/proc/%d/map_files/%x-%x"):format(pid, mapped.start, mapped.limit)
    elf = core.elf(mapped.path, ("/proc/%d/root"):format(pid), link)
  end
  local file = elf and elf:describe()
  -- Without privileges the file is opened by its path, where another may have taken its place.
  if file and mapped.inode ~= 0 and file.inode ~= mapped.inode then
    return elf:close()
  elseif file then
    file.elf = elf
  end
  return file
end

---What to add to a file address to get the process's, by the segment that holds a position in the file.
---@param file table
---@param mapped prof.MappedCode
---@return integer?
local function bias_of(file, mapped)
  for _, segment in ipairs(file.segments) do
    if
      segment.offset < mapped.offset + (mapped.limit - mapped.start)
      and mapped.offset < segment.offset + segment.size
    then
      return mapped.start - mapped.offset + segment.offset - segment.address
    end
  end
end

---@param symbolizer any
---@param pid integer
---@return prof.SymbolSource? source, string? message, integer? errno
return function(symbolizer, pid)
  local readable, message, errno = system.read(("/proc/%d/maps"):format(core.live_thread(pid)))
  if errno == ERRNO.ENOENT then
    return nil, ("there is no process %d"):format(pid), ERRNO.ESRCH
  elseif not readable then
    return nil, message .. "; run as the process's user, or as root", errno
  end
  local source, jit = { name = "process " .. pid }, core.jit(pid)
  local maps, code, files = "", {}, {}

  ---@param mapped prof.MappedCode
  ---@return any? elf, integer? bias
  local function file_of(mapped)
    if files[mapped.key] == nil then
      files[mapped.key] = open_mapped(pid, mapped) or false
    end
    local file = files[mapped.key]
    return file and file.elf, file and bias_of(file, mapped)
  end

  -- A program may move its code to huge pages. The rest of its file stays mapped around that.
  ---@param mapped prof.MappedCode
  local function copy_in(mapped)
    if mapped.copy == nil then
      mapped.copy = false
      for _, near in ipairs(mapped.neighbours) do
        local elf = file_of(near)
        if elf and not mapped.copy then
          local bias, start, limit = elf:copied(pid, near.start, near.offset, mapped.start, mapped.limit)
          mapped.copy = bias and { elf = elf, bias = bias, start = start, limit = limit } or false
        end
      end
    end
    return mapped.copy
  end

  ---@param kept table<string, table|false>
  local function close_files_except(kept)
    for key, file in pairs(files) do
      if file and not kept[key] then
        file.elf:close()
      end
    end
    files = kept
  end

  -- A process that has exited keeps its last mappings.
  function source.refresh()
    local folder = ("/proc/%d/"):format(core.live_thread(pid))
    local text = system.read(folder .. "maps")
    if not text or text == "" or text == maps then
      return
    end
    local kept = {}
    local jitdump
    maps, code, jitdump = text, parse_maps(text, core.link_target(folder .. "root") or "/")
    for _, mapped in ipairs(code) do
      kept[mapped.key] = files[mapped.key]
    end
    close_files_except(kept)
    if jitdump then
      jit:add_dump(jitdump)
    end
  end

  function source.target(address)
    for _, mapped in ipairs(code) do
      if address >= mapped.start and address < mapped.limit then
        local elf, bias = file_of(mapped)
        if bias then
          return elf, address - bias
        end
        local copy = copy_in(mapped)
        if copy and address >= copy.start and address < copy.limit then
          return copy.elf, address - copy.bias
        end
        return (is_anonymous(mapped) or not symbolizer:frames(jit, address)[1].unknown) and jit
          or "unreadable file",
          address
      end
    end
    return "no mapping", address
  end

  function source.address_of(name)
    for _, mapped in ipairs(code) do
      local elf, bias = file_of(mapped)
      local copy = not bias and copy_in(mapped)
      if copy then
        elf, bias = copy.elf, copy.bias
      end
      local address = bias and symbolizer:address_of(name, elf)
      if address then
        return address + bias
      end
    end
  end

  function source.close()
    close_files_except {}
    jit:close()
  end

  source.refresh()
  return source
end
