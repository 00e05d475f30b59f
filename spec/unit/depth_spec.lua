local prof = require "prof"
local profiles = require "spec.support.profiles"
local report = require "prof.view.report"

local LIMIT = 65536

local function count(text, pattern)
  return select(2, text:gsub(pattern, ""))
end

describe("an incomplete stack at the limit of depth #host", function()
  local stack, step = {}, { name = "step", kind = "native" }
  for depth = 1, LIMIT do
    stack[depth] = depth < LIMIT and step or { name = "innermost", kind = "native" }
  end
  local deep = prof.profile()
  deep:add(stack, 3, { status = "truncated" })

  for _, format in ipairs { "callgrind", "gecko", "html", "jsonl", "text" } do
    it("is written as " .. format, function()
      assert.truthy(profiles.render(deep, format):find("innermost", 1, true))
    end)
  end

  for _, format in ipairs { "folded", "pprof", "speedscope" } do
    it("comes back from " .. format, function()
      local read, weight, labels = assert(profiles.load(profiles.render(deep, format))):stacks()()
      assert.same({ LIMIT, "innermost", 3, "truncated" }, { #read, read[#read].name, weight, labels.status })
    end)
  end

  it("has a box for each frame in a flame graph, and in that of a diff", function()
    for _, drawn in ipairs { deep, prof.diff(deep, deep) } do
      local svg = profiles.render(drawn, "svg")
      assert.equal(LIMIT - 1, count(svg, "<title>step\n"))
      assert.truthy(svg:find(('data-at="0 1 %d"><title>innermost'):format(LIMIT + 1), 1, true))
    end
  end)

  it("has a line for each frame in the tree, and its callers", function()
    assert.equal(LIMIT - 1, count(report.tree(deep, 1), " step\n"))
    assert.matches("called from\n100.0%% +3 +step\n", report.callers(deep, "innermost", 5))
  end)
end)
