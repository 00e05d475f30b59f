-- Names come from the profiled program, so they must not reach a terminal as control sequences.

require "prof.util.host"

---@param bytes string
---@return string
local function escape(bytes)
  return ("\\x%02x"):rep(#bytes):format(bytes:byte(1, -1))
end

---Returns valid UTF-8 on one line, with control characters and stray bytes written as \xNN.
---@param text string
---@return string
return function(text)
  if text:match "^[ -~]*()" > #text then
    return text
  end
  local parts, from = {}, 1
  while from <= #text do
    local _, bad = utf8.len(text, from)
    bad = bad or #text + 1
    parts[#parts + 1] = text:sub(from, bad - 1) .. escape(text:sub(bad, bad))
    from = bad + 1
  end
  -- C0 and C1 controls, then the marks that reorder a line.
  local valid = table.concat(parts):gsub("[\0-\31\127]", escape):gsub("\xc2[\x80-\x9f]", escape)
  return (valid:gsub("\xe2\x80[\xaa-\xae]", escape):gsub("\xe2\x81[\xa6-\xa9]", escape))
end
