-- What the sinks share for the intervals that a disk would not take: a bound on memory, and a last resort.

local files = require "prof.util.files"

local overflow = {}

---The bytes of intervals that may wait in memory: most of a day, for one busy service.
overflow.ROOM = 64 << 20

---A complaint that is the same for each interval, so that it is not repeated.
---@param folder string
---@param message string? of files.write
---@param is_held boolean
---@return string
function overflow.complaint(folder, message, is_held)
  return ("cannot write to %s: %s; %s"):format(
    folder,
    tostring(message):match ".*: (.*)",
    is_held and "intervals wait in memory until there is room"
      or "memory is full too, so intervals are dropped"
  )
end

---@param folder string
---@param held { name: string, content: string }[]
---@return boolean
local function write_all(folder, held)
  local lock <close> = not files.status(folder) and files.claim_folder(folder, tonumber("700", 8)) or nil
  if not lock then
    return false
  end
  for count, file in ipairs(held) do
    if not files.write(folder .. "/" .. file.name, file.content, { private = true }) then
      for i = 1, count - 1 do
        os.remove(folder .. "/" .. held[i].name)
      end
      os.remove(folder)
      return false
    end
  end
  return true
end

---Writes them to a new temporary folder, and returns what to tell the user.
---@param home string where they belong
---@param held { name: string, content: string }[]
---@param use string how to get at them, with %s for the folder
---@return string
function overflow.rescue(home, held, use)
  local name = ("/prof-%s-%08x"):format(os.date "%Y%m%d-%H%M%S", math.random(0, 0xffffffff))
  local problem = ("intervals that could not be written to %s"):format(home)
  for _, parent in ipairs { os.getenv "TMPDIR" or "/tmp", "/var/tmp", "/dev/shm" } do
    if files.status(parent) and write_all(parent .. name, held) then
      return ("%s are saved in %s: %d; %s"):format(problem, parent .. name, #held, use:format(parent .. name))
    end
  end
  return ("%s, or to a temporary folder, are lost: %d"):format(problem, #held)
end

return overflow
