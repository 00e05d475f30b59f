-- A frame as perf and bpftrace print it: `symbol+offset (module)`, of which any part may be missing.

local core = require "prof.core"
local names = require "prof.names"

---Whether what stands in the last parentheses is a module, and not a part of a name such as `f (a.js:3)`.
---@param symbol string what stands before them
---@param inside string
---@return boolean
local function is_module(symbol, inside)
  if symbol == "" or symbol == "[unknown]" or symbol:find "%+0x%x+$" or inside:find " %(deleted%)$" then
    return true
  end
  return not inside:find ":%d+$" and (inside:find "^[/[]" or inside:find "^[%w_.+-]+$") ~= nil
end

---@param text string
---@return string symbol, string? path
local function split_module(text)
  if text:sub(-1) ~= ")" then
    return text
  end
  -- Both parts can hold parentheses. A path's may not even be balanced.
  local from = #text - #(text:reverse():match "^%b)(" or "") + 1
  if from > #text or (from > 1 and not text:find("^%s", from - 1)) then
    from = text:match "^.*%s()%(/" or #text + 1
  end
  local symbol, inside = text:sub(1, from - 1):match "^.*%S" or "", text:sub(from + 1, -2)
  if from > #text or not is_module(symbol, inside) then
    return text
  end
  return symbol, (inside:gsub("%+0x%x+$", ""):gsub(" %(deleted%)$", ""))
end

---Taken for C++, a Rust symbol of the legacy scheme loses only its outer mangling: `a::_$LT$T$GT$::h0123...`.
---@param symbol string
---@return string? mangled
local function remangled(symbol)
  local path, hash = symbol:match "^([%w_$.:]+::)(h%x+)[%w.]*$"
  if not path or #hash ~= 17 then
    return nil
  end
  local parts = (path .. hash):gsub("([^:]+):*", function(part)
    return #part .. part
  end)
  return "_ZN" .. parts .. "E"
end

---@param symbol string
---@return string name, string? short_name
local function demangled(symbol)
  local mangled = symbol:find "^_[ZR]" and symbol or remangled(symbol)
  if not mangled then
    return symbol
  end
  local name, short_name = core.demangle(mangled)
  return name:find "^_[ZR]" and symbol or name, short_name
end

---A frame as perf and bpftrace print it: `symbol+offset (module)`, of which any part may be missing.
---@param text string with no white space at its ends
---@param address integer?
---@return prof.Frame
return function(text, address)
  local symbol, path = split_module(text)
  symbol = symbol:gsub("%+0x%x+$", ""):gsub("%+%d+$", "")
  local module = path and path ~= "[unknown]" and path ~= "" and names.base_name(path) or nil
  local frame = { name = symbol, address = address, module = module }
  frame.kind = (address or 0) >> 48 == 0xffff and "kernel" or names.kind_of_file(path or "")
  if symbol == "" or symbol == "[unknown]" then
    frame.name = module and "[" .. module:gsub("[][]", "") .. "]"
      or symbol == "" and address and ("0x%x"):format(address)
      or "[unknown]"
    frame.unknown = "no_symbol"
  elseif symbol:find "^0x%x+$" then
    frame.unknown = "no_symbol"
  else
    frame.name, frame.short_name = demangled(symbol)
  end
  return frame
end
