-- The secret that a server asks for. It comes from a file or the environment, and goes into no message.

local base64 = require "prof.codec.base64"
local files = require "prof.util.files"
local reading = require "prof.reading"

local credentials = {}

---@class prof.Credentials
---@field header string?
---@field secrets string[] each form in which a server might echo it

---Read for every request, since tokens are rotated.
---@param settings prof.AgentSettings
---@return prof.Credentials? credentials, string? message
function credentials.read(settings)
  local source, token = "PROF_TOKEN", os.getenv "PROF_TOKEN"
  if settings.token_file then
    local bytes, message = files.read(settings.token_file)
    if not bytes then
      return nil, message
    end
    source, token = settings.token_file, files.text(bytes)
  end
  token = reading.trim(token or "")
  if token:find "%c" or (token == "" and settings.token_file) then
    return nil, source .. " must hold one line: the token or the password"
  elseif token == "" then
    return not settings.user and { secrets = {} } or nil,
      "a user needs a password, in --token-file or PROF_TOKEN"
  elseif settings.user then
    local encoded = base64(settings.user .. ":" .. token)
    return { header = "Authorization: Basic " .. encoded, secrets = { encoded, token } }
  end
  return { header = "Authorization: Bearer " .. token, secrets = { token } }
end

---@param text string
---@param used prof.Credentials
---@return string
function credentials.hide(text, used)
  for _, secret in ipairs(used.secrets) do
    text = text:gsub(secret:gsub("%p", "%%%0"), "[secret]")
  end
  return text
end

return credentials
