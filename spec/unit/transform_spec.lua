local prof = require "prof"
local f = prof.filter

local function profile_of(lines)
  local profile = prof.profile()
  for path, weight in pairs(lines) do
    local stack = {}
    for name in path:gmatch "[^;]+" do
      stack[#stack + 1] = name
    end
    profile:add(stack, weight, nil, 1)
  end
  return profile
end

local function lines_of(profile)
  local lines = {}
  for stack, weight in profile:stacks() do
    local path = {}
    for depth, frame in ipairs(stack) do
      path[depth] = frame.name
    end
    path = table.concat(path, ";")
    lines[path] = (lines[path] or 0) + weight
  end
  return lines
end

describe("a profile's transforms", function()
  local LINES =
    { ["main;parse;malloc"] = 1, ["main;parse"] = 2, ["main;run;parse;lex"] = 4, ["main;run"] = 8 }
  local profile = profile_of(LINES)

  after_each(function()
    assert.same(LINES, lines_of(profile))
  end)

  it("filter, and count only what is left", function()
    local kept = profile:filter(f.func "parse" & ~f.leaf "malloc")
    assert.same({ ["main;parse"] = 2, ["main;run;parse;lex"] = 4 }, lines_of(kept))
    assert.equal(2, kept:stats().samples)
  end)

  it("filter a timeline sample by sample", function()
    local timed, labels = prof.profile(), { pid = 5 }
    for i = 1, 6 do
      timed:add_sample(
        i,
        { "main", { name = "read", kind = i > 4 and "kernel" or "native" } },
        i,
        labels,
        i % 2
      )
    end
    local kept = timed:filter(f.pid(5) & f.cpu(0) & f.min_weight(3))
    assert.equal(4 + 6, kept:total())
    assert.is_true(kept:has_timeline())
    assert.equal(5 + 6, timed:filter(f.mode "kernel"):total())
  end)

  it("refuse a filter on what the profile does not record", function()
    assert.error_matches(function()
      profile:filter(~f.cpu(0))
    end, "the profile has no cpu")
  end)

  it("scale", function()
    local scaled = profile:scale(0.5, "bytes")
    assert.same({ 7.5, "bytes" }, { scaled:total(), scaled.unit })
  end)

  it("focus on a function", function()
    assert.same({ ["parse;malloc"] = 1, parse = 2, ["parse;lex"] = 4 }, lines_of(profile:focus "parse"))
  end)

  it("drop frames and keep their weight", function()
    local dropped = profile:drop { "mal*", "run", "lex" }
    assert.same({ ["main;parse"] = 7, main = 8 }, lines_of(dropped))
    assert.equal(2, dropped:size())
  end)

  it("rename frames", function()
    assert.equal(8, lines_of(profile:rename("r?n", "go"))["main;go"])
    local loud = profile:rename(function(frame)
      return frame.name == "run" and frame.name:upper()
    end)
    assert.equal(8, lines_of(loud)["main;RUN"])
  end)

  it("fold direct and mutual recursion, and lose no function", function()
    local deep = profile_of { ["a;b;b;b;c"] = 1, ["a;b;b;c;b;c;d"] = 2, ["a;b;a;c"] = 4, ["a;a"] = 8 }
    assert.same({ ["a;b;c"] = 1, ["a;b;c;d"] = 2, ["a;b;a;c"] = 4, a = 8 }, lines_of(deep:fold_recursion()))
  end)

  it("attach labels", function()
    local labelled = profile:label({ host = "a" }):label(function(sample)
      return sample.weight > 2 and { size = "big" } or nil
    end)
    assert.equal(15, labelled:filter(f.label("host", "a")):total())
    assert.equal(12, labelled:filter(f.label "size"):total())
  end)
end)
