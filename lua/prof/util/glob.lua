-- Globs over bytes: `*` is any run and `?` any one, as the BPF program matches a thread's name.
-- fnmatch will not do: it stops at a zero byte, which a label may hold, and its `?` follows the host's locale.

local Naming = require "prof.profile.naming"
local names = require "prof.names"

local glob = {}

---The pieces between stars are found from left to right, so that no name can make a match slow.
---@param text string
---@return fun(name: string): boolean
function glob.compile(text)
  local pieces = {}
  for piece in (text .. "*"):gmatch "([^*]*)%*" do
    pieces[#pieces + 1] = piece:gsub("[%p]", "%%%0"):gsub("%%%?", ".")
  end
  pieces[1] = "^" .. pieces[1]
  pieces[#pieces] = pieces[#pieces] .. "$"
  return function(name)
    local last = 0 ---@type integer?
    for _, piece in ipairs(pieces) do
      last = select(2, name:find(piece, last + 1))
      if not last then
        return false
      end
    end
    return true
  end
end

---@param texts string[]
---@return fun(name: string?): boolean
function glob.any(texts)
  local matchers = {}
  for i, text in ipairs(texts) do
    matchers[i] = glob.compile(text)
  end
  return function(name)
    for _, matches in ipairs(matchers) do
      if name and matches(name) then
        return true
      end
    end
    return false
  end
end

---Asks once about each frame or stack, without keeping it alive.
---@generic K, V
---@param compute fun(key: K): V never nil
---@return fun(key: K): V
function glob.remembering(compute)
  local known = setmetatable({}, { __mode = "k" })
  return function(key)
    local value = known[key]
    if value == nil then
      value = compute(key)
      known[key] = value
    end
    return value
  end
end

---Matches a frame by any name under which prof shows its function.
---@param texts string[]
---@return fun(frame: prof.Frame): boolean
function glob.frames(texts)
  local matches = glob.any(texts)
  return glob.remembering(function(frame)
    return matches(frame.name)
      or matches(frame.short_name)
      or matches(names.marked(frame))
      or frame.fingerprint ~= nil and matches((Naming.split(frame.name)))
  end)
end

return glob
