-- The frames of a perf.data's addresses, and an account of those that could not be named.

local Kernel = require "prof.codec.perf_data.kernel"
local binaries = require "prof.codec.perf_data.binaries"
local core = require "prof.core"
local names = require "prof.names"
local perf_map = require "prof.codec.perf_data.perf_map"
local printable = require "prof.printable"

local MOST_LISTED = 3

---@class prof.SavedFrames
---@field by_id table<integer, prof.Frame[]>
---@field package kernel prof.SavedKernel
---@field package symbolizer any
---@field package missing table<string, true> paths
---@field package used_maps table<string, true> the same
local Frames = {}
Frames.__index = Frames

---@param playback any
---@param totals any
---@param header prof.SavedHeader
---@return prof.SavedFrames
function Frames.new(playback, totals, header)
  local self = setmetatable({ missing = {}, used_maps = {} }, Frames)
  self.kernel, self.symbolizer = Kernel.new(header, playback:files()), core.symbolizer {}
  local maps = names.memo(function(path)
    return header.host and binaries.is_local(header) and perf_map(path) or false
  end)
  local function generated(address, pid)
    local path = ("/tmp/perf-%s.map"):format(pid)
    local name = maps[path] and maps[path](address)
    self.used_maps[path] = name and true or self.used_maps[path]
    local unknown = not name and (maps[path] and "not in the JIT map" or "no JIT map") or nil
    return { { name = name or "[jit]", kind = "jit", module = "[jit]", unknown = unknown } }
  end
  self.by_id = names.memo(function(id)
    local kind, address, path = playback:frame(id)
    if kind == "kernel" then
      return self.kernel:frames(address)
    elseif kind == "generated" then
      return generated(address, path)
    elseif kind == "missing" then
      self.missing[path] = true
    end
    return totals:name(id, self.symbolizer)
  end)
  return self
end

---@param set table<string, true>
---@return string
local function listed(set)
  local paths = names.sorted_keys(set)
  local more = #paths > MOST_LISTED and (" and %d more"):format(#paths - MOST_LISTED) or ""
  return printable(table.concat(paths, ", ", 1, math.min(#paths, MOST_LISTED))) .. more
end

---@param notice fun(message: string)
function Frames:tell(notice)
  if next(self.missing) then
    notice(
      ("no names or unwind rules for %s: gone, changed or from another machine; "):format(
        listed(self.missing)
      ) .. "`perf archive` brings a recording's files to ~/.debug"
    )
  end
  if self.kernel.is_missed then
    notice "kernel frames have no names: the symbols of the kernel that it was recorded on are hidden, or not here"
  end
  if next(self.used_maps) then
    notice(("generated code is named from %s, which only the pid ties to it"):format(listed(self.used_maps)))
  end
end

function Frames:__close()
  self.kernel:close()
  self.symbolizer:close()
end

return Frames
