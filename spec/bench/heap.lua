-- prof heap and prof dump on a heap of 1 GB, of a program that goes on allocating: time, stop and prof's memory.

local json = require "prof.json"
local measure = require "spec.support.measure"
local prof = require "prof"
local support = require "spec.support"

-- Small records under hashed keys, so that the walk finds them in no order.
local PROGRAM = [[
cache = {}
local i = 0
repeat
  i = i + 1
  cache["key " .. i] = { id = i, name = "name " .. i }
until i % 1000 == 0 and collectgarbage "count" > 1e6
collectgarbage()
repeat
  i = i + 1
  cache["key " .. i] = { id = i, name = "name " .. i }
until i % 1000 == 0 and collectgarbage "count" > 1e6
io.open("ready", "w"):close()
while true do for _ = 1, 1e5 do end local _ = {} end]]

print(("%-8s %-5s %8s %9s %8s"):format("", "", "time", "stopped", "memory"))
for _, interpreter in ipairs { "lua5.4", "luajit" } do
  local folder <close> = support.folder()
  local child =
    measure.start(("cd %s && exec %s -e %s"):format(folder.path, interpreter, support.quote(PROGRAM)))
  repeat
    prof.system.wait(0.5)
  until prof.system.read(folder / "ready") or child:wait()
  for _, command in ipairs { "heap", "dump" } do
    local line = ("/usr/bin/time -f 'took %%e %%M' $prof %s -p %d --stats s -o p.pb.gz"):format(
      command,
      child:pid()
    )
    local time, memory = select(2, support.run_in(folder, line)):match "took (%S+) (%d+)"
    local stopped = json.decode(support.read(folder / "s")).stopped_time / 1e9
    print(("%-8s %-5s %6.2f s %7.2f s %5d MB"):format(interpreter, command, time, stopped, memory // 1000))
  end
  child:kill(9)
  measure.finish(child)
end
