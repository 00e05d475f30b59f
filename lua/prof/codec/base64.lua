-- Base64, for bytes inside JSON and for Basic authentication.

local DIGITS = { ("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"):byte(1, -1) }

---@param three string
---@return string
local function encode_group(three)
  local bits = (">I3"):unpack(three)
  return string.char(
    DIGITS[(bits >> 18) + 1],
    DIGITS[(bits >> 12 & 63) + 1],
    DIGITS[(bits >> 6 & 63) + 1],
    DIGITS[(bits & 63) + 1]
  )
end

---Bytes as Base64.
---@param bytes string
---@return string
return function(bytes)
  local padding = -#bytes % 3
  local text = (bytes .. ("\0"):rep(padding)):gsub("...", encode_group)
  return text:sub(1, #text - padding) .. ("="):rep(padding)
end
