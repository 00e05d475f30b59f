-- The addresses on standard input, for `prof symbolize`.

local cli = require "prof.cli"
local core = require "prof.core"
local system = require "prof.system"

local MAX_WORD = 4096

---Yields the hexadecimal numbers, however they are spaced, in lists of as many as have arrived: the writer
---may be waiting for an answer. Anything else ends the command.
---@return fun(): integer[]?
return function()
  local rest, done, bad, is_first = "", false, nil, true
  return function()
    if bad then
      cli.fail("'%s' is not a hexadecimal address", bad:sub(1, 60))
    elseif done or system.signal() then
      return nil
    end
    local more = system.wait(1, 0) and cli.check(core.read_input())
    local text = rest .. (more or "")
    if is_first and more then
      text, is_first = text:gsub("^\xef\xbb\xbf", ""), false
    end
    done = more == ""
    local cut = done and 0 or #text:sub(-MAX_WORD):reverse():match "^%S*" % MAX_WORD
    rest = text:sub(#text - cut + 1)
    local addresses, stop = core.addresses(text:sub(1, #text - cut))
    bad = stop and text:match("%S+", stop)
    return addresses
  end
end
