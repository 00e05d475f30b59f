local bundle = require("prof").bundle

---@param slots fun(counts: table): number, number, number, number the slots of each kind, in the order below
---@return prof.Metric[]
local function shares(slots)
  local metrics = {}
  for index, name in ipairs { "retiring", "bad speculation", "front-end bound", "back-end bound" } do
    local function value(counts)
      local kinds = { slots(counts) }
      return 100 * kinds[index] / (kinds[1] + kinds[2] + kinds[3] + kinds[4])
    end
    metrics[index] = { name = name, unit = "%", value = value }
  end
  return metrics
end

local KINDS = { "topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound" }
local counted = shares(function(c)
  return c[KINDS[1]], c[KINDS[2]], c[KINDS[3]], c[KINDS[4]]
end)

bundle.register {
  name = "topdown",
  description = "Top-down level 1: what became of the pipeline's slots (Intel).",
  source = "core",
  variants = {
    -- Ice Lake and later, where "slots" must lead the group
    { events = { { "slots", table.unpack(KINDS) } }, metrics = counted },
    -- Small cores alone, from Tremont on
    { events = { KINDS }, metrics = counted },
    { -- Sandy Bridge to Cascade Lake
      events = {
        {
          "topdown-total-slots",
          "topdown-slots-issued",
          "topdown-slots-retired",
          "topdown-fetch-bubbles",
          "topdown-recovery-bubbles",
        },
      },
      metrics = shares(function(c)
        local retired, starved = c["topdown-slots-retired"], c["topdown-fetch-bubbles"]
        local wasted = c["topdown-slots-issued"] - retired + c["topdown-recovery-bubbles"]
        return retired, wasted, starved, c["topdown-total-slots"] - retired - wasted - starved
      end),
    },
  },
}
