-- Refuses any other Lua than 5.4, which would only fail later and less clearly. Every Lua must be able to read this.

if _VERSION ~= "Lua 5.4" then
  local is_jit = package.loaded.jit ~= nil
  local message = "the module prof is for Lua 5.4, and this is %s. Profile it from outside, which needs no module: "
    .. "`prof record -- %s script.lua`, or `prof record -p PID`"
  error(
    message:format(is_jit and "LuaJIT" or _VERSION, is_jit and "luajit" or _VERSION:gsub("Lua ", "lua")),
    0
  )
end
