-- From what a Lua's debug interface said in spec/fixtures/replay/lua_host.c to the chain that docs/lua.md promises.

local replay = require "spec.support.replay"

local lua_truth = {}

-- The native frames that the host's functions have while they call on.
local NATIVE_FRAMES = {
  stop = { "host_stop" },
  through = { "host_through", "host_relay" },
  hooked = { "host_hooked" },
  continue = { "host_continue" },
}

local function parse_levels(text, version)
  local levels = {}
  for what, in_module, name, file, start_line, line in text:gmatch "\t(%a+)|(.-)|(.-)|(.-)|(%-?%d+)|(%-?%d+)" do
    if in_module == "(interrupt)" then -- LuaJIT names it by whichever instruction it has interrupted
      in_module, name = "", version == "jit" and "" or name
    end
    if what == "resuming" then
      levels[#levels].is_resuming = true
    elseif what ~= "tail" then -- Lua 5.1 has a level for each caller that a tail call has removed
      levels[#levels + 1] = {
        what = file:find "^%[builtin:" and "C" or what,
        in_module = in_module ~= "" and in_module or nil,
        name = name ~= "" and name ~= "?" and name or nil,
        file = file,
        start_line = tonumber(start_line),
        line = math.max(tonumber(line), 0),
      }
    end
  end
  -- Until 5.4.3, Lua gives a finalizer's name to the function that it has interrupted, whose own is then not to be had.
  for i = #levels - 1, 1, -1 do
    if (version == "5.3" or version == "5.4.2") and levels[i].name == "__gc" then
      levels[i].name, levels[i + 1].name = nil, "__gc"
    end
  end
  -- LuaJIT gives a function the name of the one that has made a tail call to it. That one was defined in its scene.
  for i = 2, version == "jit" and #levels or 0 do
    if levels[i].name == "first" and levels[i].start_line < levels[i - 1].start_line then
      levels[i].name = nil
    end
  end
  return levels
end

local function name_of(level, version)
  -- A variable that merely holds a function counts for less than its place in a module.
  local knows_modules = version ~= "5.1" and version ~= "jit" or level.name == "alias"
  if level.what == "C" then
    return level.in_module or level.name
  end
  return knows_modules and level.in_module
    or level.name
    or level.in_module
    or level.what == "main" and "main chunk"
    or "function"
end

local function chain_of(levels, count, version)
  local chain = { { id = "host_run", is_native = true } }
  for i = 1, count do
    local level = levels[i]
    local name = name_of(level, version)
    chain[#chain + 1] = name
      and replay.frame(name, level.what == "C" and "" or level.file, level.start_line, level.line)
    -- A coroutine that is running no bytecode may be left out: its time goes to whoever is resuming it.
    chain[#chain].may_end = level.is_resuming
    for _, native in ipairs(NATIVE_FRAMES[level.in_module] or {}) do
      chain[#chain + 1] = { id = native, is_native = true }
    end
  end
  return chain
end

function lua_truth.chain(note, version)
  local levels = parse_levels(note.text, version)
  local chain = chain_of(levels, #levels, version)
  chain[#chain + 1] = note.word == "hook" and { id = "host_hook", is_native = true } or nil
  return chain
end

-- The index of the innermost coroutine's first level.
local function start_of_coroutine(levels)
  local at = #levels
  while at > 1 and not levels[at - 1].is_resuming do
    at = at - 1
  end
  return at
end

-- The chains that a scene goes through, by the notes of a hook.
function lua_truth.states(notes, version)
  local states, suspended = { chain_of({}, 0) }, {}
  local function add(levels, count)
    states[#states + 1] = chain_of(levels, count, version)
  end
  for _, note in ipairs(notes) do
    local levels = parse_levels(note.text, version)
    local start = start_of_coroutine(levels)
    local body = levels[start].start_line
    if suspended[body] and version == "jit" then -- whose hook is not told that a yield returns
      local waking = table.move(levels, 1, start - 1, 1, {})
      add(table.move(suspended[body], 1, #suspended[body], start, waking), start - 1 + #suspended[body])
    end
    local is_yielding = note.word == "call" and levels[#levels].in_module == "coroutine.yield"
    suspended[body] = is_yielding and table.move(levels, start, #levels, 1, {})
    if note.word == "call" then
      add(levels, #levels - 1)
    end
    add(levels, #levels)
    if note.word == "return" then
      add(levels, #levels - 1)
    end
  end
  states[#states + 1] = states[1]
  return states
end

return lua_truth
