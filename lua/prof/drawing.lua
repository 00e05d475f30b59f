-- What the formats that draw share: colours, the flame graph, and the files of their pages.

local files = require "prof.util.files"
local markup = require "prof.codec.markup"
local names = require "prof.names"

local drawing = {}

---The share of a flame graph that is a tenth of a pixel wide: the least that is worth drawing.
---@type number
drawing.LEAST_SHARE = 0.1 / 1200

---What a flame graph says, and its colours.
---@class prof.FlameStyle
---@field title string
---@field subtitle string
---@field paint fun(node: prof.TreeNode): string, string its colour, and what to say of it
---@field legend fun(): { label: string, colour: string }[] is called after the painting
---@field match string? the colour of what a search finds, if the usual one means something else

---The colour between two others, as `#rrggbb`.
---@param from integer
---@param to integer
---@param share number from 0 to 1
---@return string
function drawing.blend(from, to, share)
  local colour = 0
  for shift = 0, 16, 8 do
    local low, high = from >> shift & 255, to >> shift & 255
    colour = colour | math.floor(low + (high - low) * share + 0.5) << shift
  end
  return ("#%06x"):format(colour)
end

---A frame's colour: one of its kind's, chosen by its name so that neighbours can be told apart.
---@param frame prof.Frame
---@return string
function drawing.colour(frame)
  local kind, name, hash = names.drawn_kind(frame), frame.name, 0
  for i = math.max(1, #name - 23), #name do
    hash = (hash * 31 + name:byte(i)) % 65521
  end
  return drawing.blend(kind.from, kind.to, hash * 40503 % 256 / 255)
end

drawing.markup = markup

---A page, style sheet or script that comes with prof.
---@param name string a path below `lua/prof/view`
---@return string
function drawing.asset(name)
  return files.asset("view/" .. name)
end

---A call tree as SVG. It is whole as a picture; its script adds zoom and search.
---@param root prof.TreeNode
---@param style prof.FlameStyle
---@return string
function drawing.flame_graph(root, style)
  return require "prof.view.flame"(root, style)
end

---For each of some files, the text around the lines of some frames, by line number, or a remark on why not.
---@param profile prof.Profile that has the frames
---@param paths string[]
---@param frames prof.Frame[]
---@param folder string? where the source is now
---@return { path: string, text: table<string, string>, remark: string? }[]
function drawing.excerpts(profile, paths, frames, folder)
  return require "prof.view.excerpts"(profile, paths, frames, folder)
end

---How a table treats a profile's frames: whether they are the steps of retaining paths, and which of them are
---allocators, whose self is their caller's.
---@param profile prof.Profile
---@return boolean is_heap, (fun(name: string): boolean)? is_allocator
function drawing.table_rules(profile)
  local listed = require "prof.profile.listed"
  return listed.is_heap(profile),
    listed.is_allocations(profile) and require("prof.allocations.allocators").is_allocator or nil
end

return drawing
