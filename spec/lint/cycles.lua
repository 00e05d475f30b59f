-- lua cycles.lua FILE...   Checks that no C or Lua modules depend on each other in a circle, even through a
-- require inside a function, and that no folder of code has grown crowded. A C module is a source and its header.

local MOST_FILES = 25
local UNBOUNDED = { ["lua/prof/recipe"] = true, ["lua/prof/format"] = true }

local function module_of(path)
  local lua = path:match "^lua/(prof/.*)%.lua$"
  return lua and lua:gsub("/init$", ""):gsub("/", ".")
    or path:match "^csrc/(.*)%.[ch]$"
    or path:match "^(bpf/.*)%.[ch]$"
end

local function needs_of(path)
  local file <close> = assert(io.open(path))
  local text, needs = file:read "a", {}
  for name in text:gmatch 'require%s*%(?"(prof[%w_.]*)"' do
    needs[#needs + 1] = name
  end
  for name in text:gmatch '#include "([^"]*)%.h"' do
    table.move({ name, "bpf/" .. name }, 1, 2, #needs + 1, needs)
  end
  return needs
end

local graph, order, sizes, faults = {}, {}, {}, {}
for _, path in ipairs(arg) do
  local module = module_of(path)
  if module then
    local folder, needs = path:match "^(.*)/", needs_of(path)
    order[#order + 1], graph[module] = module, graph[module] or {}
    table.move(needs, 1, #needs, #graph[module] + 1, graph[module])
    sizes[folder] = (sizes[folder] or 0) + 1
    if sizes[folder] == MOST_FILES + 1 and not UNBOUNDED[folder] then
      faults[#faults + 1] = ("%s has more than %d files"):format(folder, MOST_FILES)
    end
  end
end

local trail, place, is_done = {}, {}, {}
local function visit(module)
  if place[module] then
    faults[#faults + 1] = ("a cycle: %s > %s"):format(table.concat(trail, " > ", place[module]), module)
  elseif graph[module] and not is_done[module] then
    trail[#trail + 1] = module
    place[module] = #trail
    local seen = { [module] = true }
    for _, need in ipairs(graph[module]) do
      if not seen[need] then
        seen[need] = true
        visit(need)
      end
    end
    trail[#trail], place[module], is_done[module] = nil, nil, true
  end
end
for _, module in ipairs(order) do
  visit(module)
end

for _, fault in ipairs(faults) do
  print(fault)
end
os.exit(#faults == 0)
