-- A sampler's state, and its passage from open to running, stopped and closed.

local options = require "prof.util.options"
local system = require "prof.system"

---@class prof.SamplerState
---@field given table
---@field native table
---@field session any nil once closed
---@field symbolizer any
---@field child any
---@field delivery prof.Delivery
---@field contexts prof.Contexts
---@field running boolean
---@field paused boolean
---@field policy (fun(session: prof.Sampler, stats: prof.Stats))?
---@field next_tick integer
---@field started integer? on the monotonic clock
---@field start_time integer? on the calendar
---@field began integer? the same moment on the monotonic clock
---@field stopped integer? when it last stopped, unless it is running
---@field elapsed integer of earlier runs
---@field lua_time integer
---@field has_overrun boolean? the latest wait gave up samples that the filter had no time for
---@field at_cut { counts: table?, rejected: table? }
---@field has_mixed_rates boolean? since the last cut
---@field scopes prof.Scopes

---The sessions that are open, for sampler.rescue.
---@type table<prof.Sampler, true>
local live = setmetatable({}, { __mode = "k" })

---@param self prof.Sampler
---@param method string
local function check_open(self, method)
  if not live[self] then
    local is_sampler = (getmetatable(self) or {}).__name == "prof.sampler"
    options.misuse("sampler:%s: %s", method, is_sampler and "the sampler is closed" or "call it with a colon")
  end
end

---@param self prof.Sampler
---@param running boolean
---@param paused boolean
---@return true? ok, string? message, integer? errno
local function switch(self, running, paused)
  local now, active = system.now(), running and not paused
  local was_active = self.running and not self.paused
  self.began = self.began or running and now or nil
  self.stopped = not running and (self.stopped or self.began and now) or nil
  self.running, self.paused = running, paused
  if active == was_active then
    return true
  end
  self.elapsed, self.started = self.elapsed + (was_active and now - self.started or 0), active and now or nil
  return self.session:enable(active)
end

---Stops sampling if the script's code that was called from here raises, so that what was recorded is whole.
---@param self prof.Sampler
---@param ok boolean
---@param ... any
---@return any ...
local function survived(self, ok, ...)
  if ok then
    return ...
  elseif live[self] then
    switch(self, false, false)
  end
  error((...), 0)
end

return { live = live, check_open = check_open, switch = switch, survived = survived }
