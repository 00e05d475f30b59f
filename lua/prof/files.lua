-- Files, as prof's own commands write them.

local options = require "prof.util.options"
local whole = require "prof.util.files"

local files = {}

---Replaces a file whole or not at all. Under sudo it belongs to the user who asked.
---@param path string "-" is standard output
---@param content string|string[] a list is joined
---@return true? ok, string? message, integer? errno
function files.write(path, content)
  options.argument("prof.files.write", "path", path, "string")
  options.argument("prof.files.write", "content", content, "string|table")
  for _, part in ipairs(type(content) == "table" and content or {}) do
    options.argument("prof.files.write", "content", part, "string")
  end
  return whole.write(path, content)
end

---Whether `write` would be allowed, to ask before long work. It changes nothing.
---@param path string
---@return true? ok, string? message, integer? errno
function files.writable(path)
  return whole.writable(options.argument("prof.files.writable", "path", path, "string"))
end

---What is at a path, after any symbolic links.
---@param path string
---@return prof.FileStatus? status, string? message, integer? errno
function files.status(path)
  return whole.status(options.argument("prof.files.status", "path", path, "string"))
end

return files
