-- A flame graph, with zoom and search.

local prof = require "prof"

---@param profile prof.Profile
---@param out prof.Output
---@param how prof.WriteOptions
local function write(profile, out, how)
  local drawing, names, units = require "prof.drawing", require "prof.names", require "prof.units"
  local root, summary, seen = profile:tree(drawing.LEAST_SHARE), profile:summary(), {}
  local colours = names.memo(function(frame)
    seen[names.drawn_kind(frame)] = true
    return drawing.colour(frame)
  end)
  local remarks = names.memo(function(total)
    return ("%s, %.2f%%"):format(units.amount(total, profile.unit), 100 * total / root.total)
  end)
  out:write(drawing.flame_graph(root, {
    title = how.title or summary.title,
    subtitle = summary.line,
    paint = function(node)
      local remark = remarks[node.total]
      return colours[node.frame], node.frame.module and remark .. ", in " .. node.frame.module or remark
    end,
    legend = function()
      local keys = {}
      for _, kind in ipairs(names.kinds) do
        if seen[kind] and kind.key ~= "process" then
          keys[#keys + 1] = { label = kind.label, colour = drawing.blend(kind.from, kind.to, 0.5) }
        end
      end
      return keys
    end,
  }))
end

prof.format.register { name = "svg", extension = ".svg", write = write }
