-- Finds the places that a program has marked as USDT probes.

local arguments = require "prof.capture.arguments"
local elf = require "prof.sampler.probes.elf"
local ends = require "prof.sampler.probes.ends"

local usdt = {}

---@param note prof.UsdtNote
---@param name string with its provider or without; a dash stands for two underscores, as in DTrace
---@return boolean
local function is_named(note, name)
  for _, spelling in ipairs { name, (name:gsub("%-", "__")) } do
    if spelling == note.name or spelling == note.provider .. ":" .. note.name then
      return true
    end
  end
  return false
end

---@param symbolizer any
---@param file any
---@param note prof.UsdtNote
---@return { tree: prof.Expression?, problem: string? }[]
local function arguments_of(symbolizer, file, note)
  local list = {}
  for at, word in ipairs(arguments.split(note.arguments)) do
    local tree, problem = arguments.of_note(word, function(symbol)
      local address, _, _, is_of_thread = symbolizer:variable(file, symbol)
      return address and not is_of_thread and address - note.address or nil
    end)
    list[at] = { tree = tree, problem = problem }
  end
  return list
end

---One probe for each place, since each has its arguments where the compiler left them.
---@param symbolizer any
---@param probe prof.WantedProbe
---@param list prof.Module[]
---@return prof.PlacedProbe[] placed, string? refusal
function usdt.locate(symbolizer, probe, list)
  local all = {}
  for _, module in ipairs(list) do
    for _, note in ipairs(elf.notes(module.file)) do
      local file <close> = is_named(note, probe.usdt) and ends.open(module) or nil
      local placed = file and ends.site(module, file, note.address) --[[@as prof.PlacedProbe]]
      if file and not (placed and note.is_sound) then
        return {}, ("cannot probe %s in %s: its note does not fit the file"):format(probe.name, module.path)
      elseif file and placed then
        placed.semaphore, placed.arguments = note.semaphore, arguments_of(symbolizer, file, note)
        all[#all + 1] = ends.adopt(placed, probe, file)
      end
    end
  end
  return all
end

---The names of the probes that some files have.
---@param list prof.Module[]
---@return table<string, true>
function usdt.names(list)
  local names = {}
  for _, module in ipairs(list) do
    for _, note in ipairs(elf.notes(module.file)) do
      names[note.provider .. ":" .. note.name] = true
    end
  end
  return names
end

return usdt
