-- Whole files: written all at once or not at all, and read however they were saved.

local core = require "prof.core"

local files = {}

local ERRNO = require("prof.system").errno

local MAX_BYTES, MAX_UNPACKED = 4 << 30, 1 << 30

---@param path string
---@param ok boolean?
---@param why string?
---@param errno integer?
---@return true? ok, string? message, integer? errno
local function written(path, ok, why, errno)
  if ok then
    return true
  end
  return nil, ("cannot write %s: %s"):format(path == "-" and "to standard output" or path, why), errno
end

---@param parts string[]
---@return any ok, string? why, integer? errno
local function print_all(parts)
  for _, part in ipairs(parts) do
    local ok, why, errno = io.stdout:write(part)
    if not ok then
      return nil, why, errno
    end
  end
  return io.stdout:flush()
end

---Replaces a file in one step; "-" is standard output. Under sudo it belongs to the user who asked, unless it
---is `private`: then only this user can read it, and it is on the disk when this returns.
---@param path string
---@param content string|string[]
---@param how? { private: boolean? }
---@return true? ok, string? message, integer? errno
function files.write(path, content, how)
  return files.write_in_turns(path, function(put)
    put(type(content) == "table" and content or { content })
  end, how)
end

---The same for content that need not be in memory all at once.
---@private
---@param path string
---@param produce fun(put: fun(parts: string[])) calls `put` once or more
---@param how? { private: boolean? }
---@return true? ok, string? message, integer? errno
function files.write_in_turns(path, produce, how)
  local output, ok, why, errno = nil, true, nil, nil ---@type any, any, string?, integer?
  local _ <close> = setmetatable({}, {
    __close = function()
      return output and output:close()
    end,
  })
  produce(function(parts)
    if ok and path == "-" then
      ok, why, errno = print_all(parts)
      return
    elseif ok and not output then
      output, why, errno = core.open_output(path, how and how.private)
      ok = output
    end
    if ok then
      ok, why, errno = output:write(parts)
    end
  end)
  if ok and output then
    ok, why, errno = output:commit()
  end
  return written(path, ok, why, errno)
end

---Whether files.write would be allowed. It changes nothing.
---@param path string
---@return true? ok, string? message, integer? errno
function files.writable(path)
  if path == "-" then
    return true
  end
  return written(path, core.can_write_file(path))
end

---What is at a path.
---@class prof.FileStatus
---@field kind "file"|"folder"|"other"
---@field size integer bytes
---@field modified integer nanoseconds since 1970
---@field owner integer a uid
---@field mode integer its permissions

---@type fun(path: string): prof.FileStatus?, string?, integer?
files.status = core.file_status

---Makes a folder and its parents if they are missing, and takes it for this process until the lock is closed.
---What a process that was killed left half written there is removed.
---@param path string
---@param mode integer of the folder itself, if it is new
---@return { close: function }? lock, string? message, integer? errno
function files.claim_folder(path, mode)
  for stop in path:gmatch "()/+%f[^/\0]" do
    core.make_folder(path:sub(1, tonumber(stop) - 1), 511)
  end
  local lock, why, errno = core.make_folder(path, mode)
  if lock then
    lock, why, errno = core.lock_folder(path)
  end
  if not lock then
    return nil,
      errno == ERRNO.EAGAIN and ("another prof is using %s"):format(path) or "cannot use " .. why,
      errno
  end
  for _, name in ipairs(core.list(path) or {}) do
    if name:find "^%.prof%-%x+%-%x+%.tmp$" then
      os.remove(path .. "/" .. name)
    end
  end
  return lock
end

---@param bytes string
---@return string
function files.gzip(bytes)
  return (require("zlib").deflate(6, 31)(bytes, "finish"))
end

---Inflates a little at a time, so that a small file cannot fill the memory before it is refused.
---@param bytes string
---@param limit integer
---@param keep fun(part: string)?
---@return integer? size, string? why, integer? errno
local function inflate(bytes, limit, keep)
  local size, start = 0, 1
  while bytes:sub(start, start + 1) == "\x1f\x8b" do -- `cat a.gz b.gz` is a gzip file too
    local stream, at = require("zlib").inflate(), start
    repeat
      local ok, part, ended, used = pcall(stream, bytes:sub(at, at + 4095))
      if not ok or (not ended and at > #bytes) then
        return nil, "the gzip data is " .. (ok and "cut short" or "damaged"), ERRNO.EINVAL
      end
      size, at = size + #part, at + 4096
      if size > limit then
        return nil, ("it unpacks to more than the limit of %d MiB"):format(limit >> 20), ERRNO.EFBIG
      elseif keep then
        keep(part)
      end
      start = ended and start + math.tointeger(used) or start
    until ended
  end
  return size
end

---@param bytes string
---@return string? bytes, string? why, integer? errno
local function gunzip(bytes)
  local parts, small = {}, 64 << 20
  local function keep(part)
    parts[#parts + 1] = part
  end
  local size, why, errno = inflate(bytes, small, keep)
  if errno == ERRNO.EFBIG then -- measure before keeping that much
    parts = {}
    size, why, errno = inflate(bytes, MAX_UNPACKED)
    size = size and inflate(bytes, size, keep)
  end
  return size and table.concat(parts), why, errno
end

files.gunzip = gunzip

---@param file file*
---@return string? bytes, string? why, integer? errno
local function read_bounded(file)
  local too_large = ("it is larger than the limit of %d MiB"):format(MAX_BYTES >> 20)
  local parts, size, start = {}, 0, file:seek()
  local last = start and file:seek "end"
  local expected = last and file:seek("set", start) and file:read(0) and last > start and last - start
  if expected and expected > MAX_BYTES then
    return nil, too_large, ERRNO.EFBIG
  end
  while size <= MAX_BYTES do
    local part, why, errno = file:read(size == 0 and expected or 1 << 20)
    if not part then
      return not why and (#parts == 1 and parts[1] or table.concat(parts)) or nil, why, errno
    end
    parts[#parts + 1], size = part, size + #part
  end
  return nil, too_large, ERRNO.EFBIG
end

---The contents of a file, unpacked if it is gzipped; "-" is standard input.
---@param path string
---@return string? bytes, string? message, integer? errno
function files.read(path)
  local file, message, code
  if path ~= "-" then
    file, message, code = io.open(path, "rb")
    if not file then
      return nil, "cannot read " .. message, code
    end
  end
  local _ <close> = file
  local bytes, why, errno = read_bounded(file or io.stdin)
  if bytes and bytes:find "^\x1f\x8b" then
    bytes, why, errno = gunzip(bytes)
  end
  if not bytes then
    return nil, ("cannot read %s: %s"):format(file and path or "standard input", why), errno
  end
  return bytes
end

---Text as UTF-8 with "\n" line ends, given what its byte-order mark says.
---@param bytes string
---@return string? text, string? why
function files.text(bytes)
  local encoding = bytes:find "^\xff\xfe\0\0" and "UTF-32"
    or (bytes:find "^\xff\xfe" or bytes:find "^\xfe\xff") and "UTF-16"
  local text = bytes
  if encoding then
    text = core.to_utf8(bytes, encoding)
    if not text then
      return nil, ("it starts like %s text, but is not"):format(encoding)
    end
  elseif bytes:find "^\xef\xbb\xbf" then
    text = bytes:sub(4)
  end
  return text:find("\r", 1, true) and text:gsub("\r+\n?", "\n") or text
end

---A script or a style sheet that is installed beside the Lua files.
---@param name string a path below lua/prof
---@return string
function files.asset(name)
  local file <close> = assert(io.open(debug.getinfo(1, "S").source:match "^@(.*/)util/" .. name, "rb"))
  return file:read "a"
end

return files
