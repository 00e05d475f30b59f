local profiles = require "spec.support.profiles"
local support = require "spec.support"

local function refusal(bytes)
  local profile, message = profiles.load(bytes)
  assert.is_nil(profile)
  return message
end

describe("a speedscope file of many events", function()
  local function file(depth, calls, extra)
    local events = {}
    local function event(kind, frame, at)
      events[#events + 1] = ('{"type": "%s", "frame": %d, "at": %d%s}'):format(kind, frame, at, extra or "")
    end
    for _ = 1, depth do
      event("O", 0, 0)
    end
    for call = 1, calls do
      event("O", 1, call * 3 - 2)
      event("C", 1, call * 3)
    end
    local start = '{"shared": {"frames": [{"name": "a"}, {"name": "b"}]}, "profiles": [{"type": "evented",\n'
    return start .. ('"events": [%s],\n"endValue": %d}]}'):format(table.concat(events, ",\n"), calls * 3)
  end

  it("has each stack once, whatever else the events hold", function()
    for _, extra in ipairs { "", ', "note": "]"', ', "note": "}, {"', ', "args": [{}, {}]' } do
      local profile = assert(profiles.load(file(2, 5000, extra)))
      assert.same({ 2, "a;a 5000\na;a;b 10000\n" }, { profile:size(), profiles.render(profile, "folded") })
    end
  end)

  it("needs no room for each event at each depth #host #unsanitized", function()
    local dir <close> = support.folder()
    local path = support.write(dir / "in", file(55000, 250000))
    local out = support.must { "prlimit", "--as=134217728", support.prof, "report", path }
    assert.matches("500,000 +66.7%% +500,000 +b\n", out)
  end)

  it("names the event or the line that is wrong", function()
    local text = file(1, 5000)
    assert.matches("^in: event 9001 closes", refusal((text:gsub('1, "at": 13500}', '0, "at": 13500}'))))
    assert.matches("^in: %-1 is not a step forward", refusal((text:gsub('"at": 13500}', '"at": 13497}'))))
    assert.matches("^in:9002: not valid JSON", refusal((text:gsub('"at": 13500}', '"at" 13500}'))))
    assert.matches("^in:10003: not valid JSON", refusal((text:gsub('"endValue":', '"endValue"'))))
  end)

  it("leaves alone another list of that name", function()
    assert.equal("a 1\na;b 2\n", profiles.folded('{"events": [1, 2],' .. file(1, 1):sub(2)))
  end)

  it("refuses stacks that are too many and too deep before it makes them", function()
    local at = 0
    local ramp = file(30000, 0):gsub('"at": 0', function()
      at = at + 1
      return '"at": ' .. at - 30001
    end)
    assert.equal(
      "in: its stacks have 450015000 frames in all, more than the limit of 268435456",
      refusal(ramp)
    )
  end)
end)
