local prof = require "prof"
local profiles = require "spec.support.profiles"

describe("an empty profile's reason", function()
  local function summary(profile)
    return profiles.render(profile, "text"):match "[^\n]*"
  end

  local function waits()
    local stats = { backend = "bpf", samples = 1, lost = 1, lost_by = { unfinished = 1 }, status = {} }
    local profile = prof.profile { unit = "nanoseconds", event = "wall-clock", stats = stats }
    profile:add_sample(0, { "main" }, 1000, { comm = "app" }, 0, 1000)
    return profile
  end

  it("is the narrowing, if the recording had samples", function()
    assert.matches("none that passes the filter or lies in the range", summary(waits():between(5, 6)))
    assert.matches("none that passes the filter", summary(waits():filter(prof.filter.comm "other")))
  end)

  it("is not an idle target, if that was seen to have run", function()
    local stats = { backend = "ptrace", samples = 0, lost = 0, status = {}, period = 1000, counted = 1000000 }
    assert.matches("never while prof looked", summary(prof.profile { event = "cpu-clock", stats = stats }))
  end)

  it("advises wall on any back end", function()
    local stats = { backend = "perf", samples = 0, lost = 0, lost_by = {}, status = {} }
    assert.matches("'prof wall' shows", summary(prof.profile { event = "cpu-clock", stats = stats }))
  end)
end)
