local prof = require "prof"
local resources = require "spec.support.resources"
local sampling = require "spec.support.sampling"

describe("the check for leaks", function()
  it("sees the descriptors, mappings and thread of a sampler until it is closed", function()
    sampling.need "perf"
    collectgarbage()
    local before = resources.held()
    local sampler <close> = assert(prof.sampler { self = true, backend = "perf" })
    assert(sampler:start())
    local held = table.concat(resources.new_since(before), ", ")
    assert.matches("descriptor %d+, .*mapping anon_inode:%[perf_event%]", held)
    assert.equal(os.getenv "PROF_SANITIZER" ~= "thread", held:find "thread %d" ~= nil)
    sampler:close()
    assert.same({}, resources.leaked_since(before))
  end)
end)
