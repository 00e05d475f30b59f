-- The colours of frames: a hue for each kind, varied by name so that neighbours can be told apart.

local palette = {}

---@class prof.Swatch
---@field key string as prof.view.names.category gives it
---@field label string
---@field from integer 0xRRGGBB
---@field to integer

---@type prof.Swatch[]
palette.kinds = {
  { key = "native", label = "native", from = 0xf4905c, to = 0xfbc56a },
  { key = "inlined", label = "inlined", from = 0xf7d9a0, to = 0xf9e8b4 },
  { key = "lua", label = "Lua", from = 0x7fb0f2, to = 0xa9d2fa },
  { key = "jit", label = "JIT", from = 0x7fcb8c, to = 0xb2e09a },
  { key = "kernel", label = "kernel", from = 0xbb9cea, to = 0xdbbaf0 },
  { key = "unnamed", label = "unnamed", from = 0xd3b9a3, to = 0xe3d0bd },
  { key = "incomplete", label = "incomplete", from = 0xf2828f, to = 0xf2828f },
  { key = "process", label = "thread", from = 0xc6ccd6, to = 0xc6ccd6 },
}

---@type table<string, prof.Swatch>
local by_key = {}
for _, swatch in ipairs(palette.kinds) do
  by_key[swatch.key] = swatch
end

---@param from integer
---@param to integer
---@param share number from 0 to 1
---@return string
function palette.blend(from, to, share)
  local colour = 0
  for shift = 0, 16, 8 do
    local low, high = from >> shift & 255, to >> shift & 255
    colour = colour | math.floor(low + (high - low) * share + 0.5) << shift
  end
  return ("#%06x"):format(colour)
end

---@param category string
---@param name string
---@return string
function palette.colour(category, name)
  local swatch, hash = by_key[category] or by_key.native, 0
  for i = math.max(1, #name - 23), #name do
    hash = (hash * 31 + name:byte(i)) % 65521
  end
  return palette.blend(swatch.from, swatch.to, hash * 40503 % 256 / 255)
end

return palette
