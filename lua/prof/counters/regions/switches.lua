-- Notices coroutines yielding, dying and going on. It hooks only threads that are not running, and each hook
-- removes itself as it fires, so the code being measured runs at full speed.

local switches = {}

local main = debug.getregistry()[1]

---@type table<thread, table<function, true>>
local waiting = setmetatable({}, { __mode = "k" })

---Calls back, in that thread, as soon as it runs again. A hook that a C host has set there is left alone.
---@param thread thread
---@param callback function
function switches.on_next_run(thread, callback)
  if not waiting[thread] then
    local hook, mask, count = debug.gethook(thread)
    if type(hook) == "string" then
      return
    end
    waiting[thread] = {}
    debug.sethook(thread, function()
      local callbacks = waiting[thread]
      waiting[thread] = nil
      debug.sethook(hook, mask, count)
      for waiter in pairs(callbacks) do
        waiter()
      end
    end, "cr")
  end
  waiting[thread][callback] = true
end

---The thread that gets control when the running coroutine yields. Each thread on the way from the main one is
---inside coroutine.resume, whose first argument is the next, or a coroutine.wrap function, whose upvalue is.
---@return thread
function switches.resumer()
  local thread = main
  while true do
    local call = debug.getinfo(thread, 0, "f")
    local _, resumed = debug.getupvalue(call and call.func or print, 1)
    if call and type(resumed) ~= "thread" then
      _, resumed = debug.getlocal(thread, 0, 1)
    end
    if type(resumed) ~= "thread" or resumed == thread or coroutine.status(resumed) ~= "normal" then
      return thread
    end
    thread = resumed
  end
end

return switches
