-- What the formats that draw share: colours, the flame graph, and the files of their pages.

local files = require "prof.util.files"
local markup = require "prof.codec.markup"
local names = require "prof.names"
local printable = require "prof.printable"
local tree = require "prof.view.tree"

local drawing = {}

local WIDTH, MARGIN, ROW, HEADER, FOOTER = 1200, 12, 17, 62, 30
local CHARACTER = 6.65 -- the width of one, in the style sheet's monospace font

---The share of a flame graph that is a tenth of a pixel wide: the least that is worth drawing.
---@type number
drawing.LEAST_SHARE = 0.1 / WIDTH

---What a flame graph says, and its colours.
---@class prof.FlameStyle
---@field title string
---@field subtitle string
---@field paint fun(node: prof.TreeNode): string, string its colour, and what to say of it
---@field legend fun(): { label: string, colour: string }[] is called after the painting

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

---@param root prof.TreeNode
---@return integer
local function height_of(root)
  local deepest = 0
  for node in tree.nodes(root) do
    deepest = math.max(deepest, node.depth)
  end
  return deepest + 1
end

---@param text string valid UTF-8
---@param width number
---@return string
local function fit(text, width)
  local room = math.floor((width - 6) / CHARACTER)
  if room < 3 then
    return ""
  end
  return utf8.len(text) <= room and text or text:sub(1, utf8.offset(text, room) - 1) .. "…"
end

local BOX = '<g data-at="%.9g %.9g %d"%s><title>%s\n%s</title>'
  .. '<rect x="%.2f" y="%d" width="%.2f" height="16" rx="2" fill="%s"/>%s</g>\n'

---@param root prof.TreeNode
---@param bottom integer
---@param style prof.FlameStyle
---@return string
local function boxes(root, bottom, style)
  local parts, scale = {}, (WIDTH - 2 * MARGIN) / root.total
  local texts = names.memo(function(frame)
    local full, short = names.full(frame), frame.short_name
    local attribute = short and (' data-short="%s"'):format(markup(short)) or ""
    return { full = markup(full), shown = printable(short or full), attribute = attribute }
  end)
  local offsets = { [0] = 0 } -- by depth, where the next box starts
  for node in tree.nodes(root) do
    local depth, offset = node.depth, offsets[node.depth]
    offsets[depth], offsets[depth + 1] = offset + node.total, offset
    local x, y, width = MARGIN + offset * scale, bottom - (depth + 1) * ROW, node.total * scale
    local text, colour, remark = texts[node.frame], style.paint(node)
    local label = fit(text.shown, width)
    label = label ~= "" and ('<text x="%.1f" y="%d">%s</text>'):format(x + 3, y + 12, markup(label)) or ""
    local start, share = offset / root.total, node.total / root.total
    local drawn = width > 2 and width - 0.6 or width
    parts[#parts + 1] =
      BOX:format(start, share, depth, text.attribute, text.full, markup(remark), x, y, drawn, colour, label)
  end
  return table.concat(parts)
end

---@param keys { label: string, colour: string }[]
---@return string
local function legend(keys)
  local parts, x = {}, -2
  for i = #keys, 1, -1 do
    x = x - #keys[i].label * 7 - 29
    local key = '<rect x="%d" y="37" width="11" height="11" rx="2" fill="%s"/><text x="%d" y="47">%s</text>'
    parts[#parts + 1] = key:format(x + 10, keys[i].colour, x + 25, markup(keys[i].label))
  end
  return table.concat(parts)
end

local PAGE = [=[
<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="$width" height="$height" viewBox="0 0 $width $height">
<title>$title</title>
<style>
$style</style>
<rect class="paper" width="100%" height="100%"/>
<g id="frames">
$boxes</g>
<g id="header">
<rect class="paper" width="100%" height="56"/>
<text id="title" x="12" y="26">$title</text>
<text id="subtitle" x="12" y="47">$subtitle</text>
<g id="right" transform="translate($right)">$legend</g>
</g>
<script><![CDATA[
$script]]></script>
</svg>
]=]

---A call tree as SVG. It is whole as a picture; its script adds zoom and search.
---@param root prof.TreeNode
---@param style prof.FlameStyle
---@return string
function drawing.flame_graph(root, style)
  local bottom = HEADER + height_of(root) * ROW
  local drawn = root.total > 0 and boxes(root, bottom, style) or ""
  return (
    PAGE:gsub("%$(%a+)", {
      width = WIDTH,
      height = bottom + FOOTER,
      right = WIDTH - MARGIN,
      title = markup(style.title),
      subtitle = markup(style.subtitle),
      legend = legend(style.legend()),
      boxes = drawn,
      style = drawing.asset "flame.css",
      script = drawing.asset "search.js" .. drawing.asset "flame.js",
    })
  )
end

return drawing
