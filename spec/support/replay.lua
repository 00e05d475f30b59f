-- Replays saved images of any runtime, and judges the stacks. A chain is a list of frames, root first, each with an
-- `id`, which says what function it is, and perhaps a `line`. The host's native frames are in it too.

local support = require "spec.support"

local replay = {}

-- Builds a host of spec/fixtures/replay with the saver. Those of its functions that are checked start with host_.
function replay.host(source, flags)
  local saver = support.fixture("replay/images.c", "gcc -O2 -shared -fPIC -Wl,-z,now")
  return support.fixture(
    source,
    ('gcc -O2 -fno-optimize-sibling-calls "$IN" %s %s -o "$OUT"'):format(saver, flags)
  )
end

local function parse_stack(text)
  local chain, natives = {}, {}
  for kind, name, file, rest in text:gmatch "\t([^|]*)|([^|]*)|([^|\t]*)([^\t]*)" do
    local start_line, line = rest:match "|(%d+)|(%d+)"
    if kind == "native" then
      natives[file] = true
      chain[#chain + 1] = name:find "^host_" and { id = name, is_native = true } or nil
    elseif name == "[garbage collector]" then
      chain.is_collecting = true
    elseif name:find "^%[shared: " then
      chain.is_shared = true
    elseif name:find("[" .. kind .. ": ", 1, true) then
      chain.is_marked = true
      chain[#chain + 1] = { id = name, is_note = true }
    else
      chain[#chain + 1] = replay.frame(
        name:gsub("^function %x+$", "function"),
        file:gsub('" %x+%]$', '"]'),
        tonumber(start_line),
        tonumber(line)
      )
    end
  end
  chain.native_files = natives
  return chain
end

function replay.frame(name, file, start_line, line)
  if file == "" then
    return { id = name }
  end
  local place = ("(%s:%d)"):format(file, start_line)
  return { id = name .. " " .. place, place = place, start_line = start_line, line = line }
end

function replay.show(chain)
  local words = {}
  for i, frame in ipairs(chain) do
    words[i] = frame.id .. (frame.line and "@" .. frame.line or "")
  end
  return table.concat(words, "; ")
end

-- The scenes of a file of images, in order. Each has a `name`, `notes`, and `stacks` by the driver's word for them.
function replay.scenes(path, ...)
  local scenes, scene, chains = {}, nil, {}
  for word, rest in
    support.must({ support.build .. "/drivers/vm_replay", path, ... }):gmatch "(%a+)([^\n]*)\n"
  do
    if word == "scene" then
      scene = { name = rest:sub(2), notes = {}, stacks = { led = {}, blind = {} } }
      scenes[#scenes + 1], scenes[scene.name] = scene, scene
    elseif scene.stacks[word] then
      local status, where, text = rest:match "^\t(%a+)\t([^\t]*)(.*)"
      chains[text] = chains[text] or parse_stack(text)
      table.insert(
        scene.stacks[word],
        { chain = chains[text], is_complete = status == "complete", where = where }
      )
    else
      scene.notes[#scene.notes + 1] = { word = word, text = rest }
    end
  end
  return scenes
end

return replay
