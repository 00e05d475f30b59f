-- Text for XML and HTML.

local printable = require "prof.printable"

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;", ["'"] = "&#39;" }

---Escapes any bytes for an element or an attribute of XML or HTML.
---@param text string
---@return string
return function(text)
  if text:match "^[ !#$%%(-;=?-~]*()" > #text then -- nearly always, and much faster to find out
    return text
  end
  -- XML also forbids U+FFFE and U+FFFF.
  return (printable(text):gsub("[&<>\"']", ENTITIES):gsub("\xef\xbf[\xbe\xbf]", "\u{fffd}"))
end
