-- A flame graph, with zoom and search.

local prof = require "prof"

---@param profile prof.Profile
---@param out prof.Output
---@param how prof.WriteOptions
local function write(profile, out, how)
  local flame, names = require "prof.view.flame", require "prof.view.names"
  local palette, summary = require "prof.view.palette", require "prof.view.summary"
  local units = require "prof.view.units"

  local root, seen = require("prof.view.tree").build(profile, flame.LEAST_SHARE), {}
  local colours = names.memo(function(frame)
    local category = names.category(frame)
    seen[category] = true
    return palette.colour(category, frame.name)
  end)
  out:write(flame.render(root, {
    title = how.title or summary.title(profile),
    subtitle = summary.line(profile),
    paint = function(node)
      local remark = ("%s, %.2f%%"):format(
        units.amount(node.total, profile.unit),
        100 * node.total / root.total
      )
      return colours[node.frame], node.frame.module and remark .. ", in " .. node.frame.module or remark
    end,
    legend = function()
      local keys = {}
      for _, kind in ipairs(palette.kinds) do
        if seen[kind.key] and kind.key ~= "process" then
          keys[#keys + 1] = { label = kind.label, colour = palette.blend(kind.from, kind.to, 0.5) }
        end
      end
      return keys
    end,
  }))
end

prof.format.register { name = "svg", extension = ".svg", write = write }
