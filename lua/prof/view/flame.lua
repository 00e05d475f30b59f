-- A call tree as SVG. Frames that are wide enough to point at are elements. The others are only painted, and listed for
-- the script to make elements of when a zoom needs them.

local files = require "prof.util.files"
local markup = require "prof.codec.markup"
local names = require "prof.names"
local printable = require "prof.printable"
local tree = require "prof.view.tree"
local writing = require "prof.writing"

-- flame.js has the same.
local WIDTH, MARGIN, ROW, HEADER, FOOTER = 1200, 12, 17, 80, 30
local CHARACTER = 6.65 -- the width of one, in the style sheet's monospace font
local THIN, SPARE_ROWS, LEAST_CUT, CUT = 0.01, 3, 10, "#8a4fd8"
local PLACES = 1e7 -- that a listed frame can start at

local NARROWEST_ELEMENT, NARROWEST_PAINTED = 24, 0.15
local BOX = '<g data-at="%.9g %.9g %d"%s><title>%s\n%s</title>'
  .. '<rect x="%.2f" y="%d" width="%.2f" height="16" rx="2" fill="%s"/>%s</g>\n'

---A few deep stacks do not set the height: they are cut, until a zoom makes them wide.
---@param root prof.TreeNode
---@return integer
local function count_rows(root)
  local covered = {}
  for node in tree.nodes(root) do
    covered[node.depth + 1] = (covered[node.depth + 1] or 0) + node.total
  end
  for row, weight in ipairs(covered) do
    if weight < THIN * root.total then
      return #covered - row >= LEAST_CUT and row + SPARE_ROWS or #covered
    end
  end
  return #covered
end

---@param text string valid UTF-8
---@param width number
---@return string
local function fit(text, width)
  local room = math.floor((width - 6) / CHARACTER)
  text = utf8.len(text) > room and text:gsub(" %(.*:%d+%)$", "") or text
  return utf8.len(text) <= room and text
    or room < 6 and ""
    or text:sub(1, utf8.offset(text, room) - 1) .. "…"
end

---Yields each node, the weight that is before it, and whether a caller is the same function.
---@param root prof.TreeNode
---@return fun(): prof.TreeNode?, number, boolean
local function placed(root)
  local next_node, offsets, path, uses = tree.nodes(root), { [0] = 0 }, {}, {}
  return function()
    local node = next_node()
    if not node then
      return nil, 0, false
    end
    local depth, offset, name =
      node.depth,
      offsets[node.depth],
      node.frame.kind == "process" and "" or node.name .. (node.frame.file or "")
    offsets[depth], offsets[depth + 1] = offset + node.total, offset
    for at = #path, depth + 1, -1 do
      uses[path[at]], path[at] = uses[path[at]] - 1, nil
    end
    path[depth + 1], uses[name] = name, (uses[name] or 0) + 1
    return node, offset, name ~= "" and uses[name] > 1
  end
end

---@param root prof.TreeNode
---@param rows integer
---@param style prof.FlameStyle
---@return table<string, string|integer> fields of the page
local function draw(root, rows, style)
  local elements, listed, strokes, scale = {}, {}, {}, (WIDTH - 2 * MARGIN) / root.total
  local texts, number_of = writing.numbered(0)
  local escaped, last_start, last_depth = names.memo(markup), 0, 0
  local fulls = names.memo(names.full)
  -- Most frames are narrow, and those have few widths among them.
  local widths = names.memo(function(width)
    return ("%.1f"):format(width > 2 and width - 0.6 or width)
  end)
  local shares = names.memo(function(total)
    return ("%.6g\t"):format(total / root.total)
  end)
  local function paint(colour, x, y, width)
    local list, tenths = strokes[colour] or {}, math.floor(10 * x + 0.5)
    strokes[colour], list[#list + 1] =
      list, ("M%d.%d %dh%s"):format(tenths // 10, tenths % 10, y, widths[width])
  end
  for node, offset, recurs in placed(root) do
    local depth, frame, colour, remark = node.depth, node.frame, style.paint(node)
    local x, y, width = MARGIN + offset * scale, HEADER + (rows - depth - 1) * ROW, node.total * scale
    local full, start = fulls[frame], offset / root.total
    local label = recurs and "↻" .. (frame.short_name or full) or frame.short_name or full
    remark = escaped[recurs and remark .. ", recursive" or remark]
    if width >= NARROWEST_ELEMENT and depth < rows then
      local shown, short =
        fit(printable(label), width), label ~= full and (' data-short="%s"'):format(escaped[label]) or ""
      shown = shown ~= "" and ('<text x="%.1f" y="%d">%s</text>'):format(x + 3, y + 12, markup(shown)) or ""
      elements[#elements + 1] = BOX:format(
        start,
        node.total / root.total,
        depth,
        short,
        escaped[full],
        remark,
        x,
        y,
        width - 0.6,
        colour,
        shown
      )
    else
      local at = math.floor(start * PLACES + 0.5)
      local look =
        number_of[colour .. "\t" .. escaped[full] .. "\t" .. (label ~= full and escaped[label] or "")]
      listed[#listed + 1] = ("%d %d %d %d"):format(
        at - last_start,
        depth - last_depth,
        look,
        number_of[shares[node.total] .. remark]
      )
      last_start, last_depth = at, depth
      local _ = depth < rows and width >= NARROWEST_PAINTED and paint(colour, x, y + 8, width)
    end
    local _ = depth == rows and paint(CUT, x, HEADER - 9, math.max(width, 1))
  end
  local painted = names.sorted_keys(strokes)
  for i, colour in ipairs(painted) do
    painted[i] = ('<path stroke="%s" d="%s"%s/>\n'):format(
      colour,
      table.concat(strokes[colour]),
      colour == CUT and ' stroke-width="3"' or ""
    )
  end
  return {
    elements = table.concat(elements),
    painted = table.concat(painted),
    listed = table.concat(listed, " "),
    texts = table.concat(texts, "\n"),
  }
end

---@param keys { label: string, colour: string }[]
---@return string
local function legend(keys)
  local parts, x = {}, MARGIN
  for i, key in ipairs(keys) do
    local text = '<rect x="%d" y="55" width="11" height="11" rx="2" fill="%s"/><text x="%d" y="65">%s</text>'
    parts[i], x = text:format(x, key.colour, x + 15, markup(key.label)), x + #key.label * 7 + 29
  end
  return table.concat(parts)
end

local PAGE = [=[
<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="$width" height="$height"
  viewBox="0 0 $width $height" style="--match: $match">
<title>$title</title>
<style>
$style</style>
<rect class="paper" width="100%" height="100%"/>
<g id="painted" stroke-width="16">
$painted</g>
<g id="frames">
$elements</g>
<g id="header">
<text id="title" x="12" y="26">$title</text>
<text id="subtitle" x="12" y="46">$subtitle</text>
<g id="legend">$legend</g>
</g>
<metadata id="listed">$listed</metadata>
<metadata id="texts">$texts</metadata>
<script><![CDATA[
$script]]></script>
</svg>
]=]

---@param root prof.TreeNode
---@param style prof.FlameStyle
---@return string
return function(root, style)
  local rows = count_rows(root)
  local fields = root.total > 0 and draw(root, rows, style)
    or { elements = "", painted = "", listed = "", texts = "" }
  local keys = style.legend()
  keys[#keys + 1] = tostring(fields.painted):find(CUT, 1, true)
      and { label = "goes deeper: zoom in", colour = CUT }
    or nil
  fields.width, fields.height, fields.match =
    WIDTH, HEADER + rows * ROW + FOOTER, markup(style.match or "#f56ad2")
  fields.title, fields.subtitle, fields.legend = markup(style.title), markup(style.subtitle), legend(keys)
  fields.style, fields.script =
    files.asset "view/flame.css", files.asset "view/search.js" .. files.asset "view/flame.js"
  return (PAGE:gsub("%$(%a+)", fields))
end
