-- Reads the maps that bpftrace prints when their keys hold stacks, such as @[kstack, ustack, comm] = count().

local names = require "prof.names"
local prof = require "prof"
local reading = require "prof.reading"

-- The output does not say which stack is the kernel's, but these are where one starts.
local KERNEL_ROOTS = {
  "^entry_SYS",
  "^asm_",
  "^ret_from_",
  "^secondary_startup",
  "^__secondary_switched",
  "^common_startup",
  "^el[01]t?h?_",
  "^0xffff%x%x%x%x%x%x%x%x%x%x%x%x$",
}

---@class prof.BpftraceEntry
---@field keys (string|string[])[] a stack is its lines, leaf first
---@field weight number
---@field follows boolean whether it comes straight after another entry of its map

---@param line string `symbol+offset`, or in perf mode `address symbol+offset (path)`
---@return prof.Frame
local function parse_frame(line)
  local text = reading.trim(line)
  local address, rest = text:match "^(%x%x%x%x+) (.+)$"
  return reading.frame(rest or text, address and tonumber(address, 16))
end

---Adds the part of a key that is outside its stacks. Its first piece goes on with the key before it.
---@param keys (string|string[])[]
---@param text string
local function add_scalars(keys, text)
  local first = true
  for piece in (text .. ","):gmatch "([^,]*)," do
    if not first or #keys == 0 then
      keys[#keys + 1] = reading.trim(piece)
    end
    first = false
  end
end

---@param text string
---@param how prof.ReadOptions
---@return table<string, prof.BpftraceEntry[]>? maps
---@return string[]|string with_stacks or else what is wrong
---@return integer? line
local function scan(text, how)
  local maps, with_stacks = {}, {}
  local map, keys, opened, skipped = nil, {}, 0, nil
  local ended = {} -- by map, the last line of its latest entry
  for number, line in reading.lines(text) do
    local name, rest = line:match "^(@[%w_]*)%[(.*)"
    if name and map then
      break
    elseif name then
      maps[name] = maps[name] or { name = name }
      map, keys, opened, line = maps[name], {}, number, rest
    end
    local inside, value = line:match "^(.*)%]:(.*)"
    if not map then
      local expected = not line:find "%S" or line:find "^Attach" or line:find "^%^C" or line:find "^[#@]"
      skipped = skipped or not expected and number
    elseif inside then
      local weight = value:find "^%s*%d[%d.]*%s*$" and tonumber(value)
      if not weight and map.has_stacks then
        return nil, "expected a count or a sum after ']:'", number
      end
      add_scalars(keys, inside)
      map[#map + 1] = weight and { keys = keys, weight = weight, follows = ended[map] == opened - 1 } or nil
      ended[map], map = number, nil
    elseif name or line:find "^," then
      add_scalars(keys, line)
    elseif line:find "%S" then
      keys[#keys] = type(keys[#keys]) == "table" and keys[#keys] or {}
      table.insert(keys[#keys] --[[@as table]], line)
      reading.check_depth(#keys[#keys])
      with_stacks[#with_stacks + 1], map.has_stacks = not map.has_stacks and map.name or nil, true
    end
  end
  if map then
    return nil, "this entry does not end in ']: COUNT'", opened
  elseif skipped then
    how.notice(("left out line %d and any others that belong to no map"):format(skipped))
  end
  return maps, with_stacks
end

---@param entry prof.BpftraceEntry
---@return string
local function key_text(entry)
  local parts = {}
  for _, key in ipairs(entry.keys) do
    parts[#parts + 1] = type(key) == "string" and key or "\n" .. table.concat(key --[[@as table]], "\n")
  end
  return table.concat(parts, "\n")
end

---Parts a map's entries into the times that it was printed. One printing is unbroken, and in rising order.
---@param entries prof.BpftraceEntry[]
---@return { first: integer, sums: table<string, number> }[] printings, boolean repeats whether any key recurs
local function printings_of(entries)
  local printings, seen, repeats = {}, {}, false
  for i, entry in ipairs(entries) do
    if i == 1 or not entry.follows or entry.weight < entries[i - 1].weight then
      printings[#printings + 1] = { first = i, sums = {} }
    end
    local sums, key = printings[#printings].sums, key_text(entry)
    repeats = repeats or seen[key] or false
    sums[key], seen[key] = (sums[key] or 0) + entry.weight, true
  end
  return printings, repeats
end

---The entries that count. A map that is printed again has either been cleared, or still holds all that it held.
---@param entries prof.BpftraceEntry[]
---@param name string
---@param how prof.ReadOptions
---@return prof.BpftraceEntry[]
local function without_reprints(entries, name, how)
  local printings, repeats = printings_of(entries)
  local only_grew = #printings > 1
  for i = 2, #printings do
    for key, sum in pairs(printings[i - 1].sums) do
      only_grew = only_grew and (printings[i].sums[key] or -1) >= sum
    end
  end
  if only_grew then
    local remark =
      "%s is printed %d times and no count falls, so it seems not to be cleared: only the last is read"
    how.notice(remark:format(name, #printings))
    return table.move(entries, printings[#printings].first, #entries, 1, {})
  elseif repeats then
    local remark = "%s has keys that are printed more than once; they are added up, "
      .. "which is wrong if the map was printed again without clear()"
    how.notice(remark:format(name))
  end
  return entries
end

---The position in the key of the kernel's stack, if there is one.
---@param entries prof.BpftraceEntry[]
---@param frames table<string, prof.Frame>
---@return integer?
local function kernel_position(entries, frames)
  for _, entry in ipairs(entries) do
    for position, key in ipairs(entry.keys) do
      for _, pattern in ipairs(type(key) == "table" and KERNEL_ROOTS or {}) do
        if frames[key[#key]].name:find(pattern) then
          return position
        end
      end
    end
  end
end

---@param text string
---@param how prof.ReadOptions
---@return prof.Profile? profile, string? why, integer? line
local function read(text, how)
  local maps, with_stacks, line = scan(text, how)
  if not maps or not with_stacks[1] then
    return nil, maps and "no map has a stack in its key" or tostring(with_stacks), line
  end
  local name = reading.choose_event(with_stacks --[[@as table]], how) --[[@as string]]
  local entries = without_reprints(maps[name], name, how)
  local profile, frames = prof.profile(), names.memo(parse_frame)
  local kernel = kernel_position(entries, frames)
  local in_kernel = names.memo(function(text_of_frame)
    local frame = frames[text_of_frame]
    return {
      name = frame.name,
      short_name = frame.short_name,
      kind = "kernel",
      address = frame.address,
      unknown = frame.unknown,
    }
  end)
  for _, entry in ipairs(entries) do
    local stack, labels, keys = {}, {}, entry.keys
    for position = #keys, 1, -1 do
      local key = keys[position]
      for i = type(key) == "table" and position ~= kernel and #key or 0, 1, -1 do
        stack[#stack + 1] = frames[key[i]]
      end
    end
    for position, key in ipairs(keys) do
      if type(key) == "string" and key ~= "" then
        local number = key:find "^%-?%d+$" and tonumber(key)
        labels[not number and not labels.comm and "comm" or "key" .. position] = number or key
      end
      for i = type(key) == "table" and position == kernel and #key or 0, 1, -1 do
        stack[#stack + 1] = in_kernel[key[i]]
      end
    end
    profile:add(stack, entry.weight, labels)
  end
  return profile
end

prof.format.register {
  name = "bpftrace",
  read = read,
  detect = function(start)
    return start:find "%f[^\n\0]@[%w_]*%[[^\n;]*\n"
  end,
}
