local java = require "spec.support.java"
local javascript = require "spec.support.javascript"
local sampling = require "spec.support.sampling"

local JITS = os.getenv "PROF_JITS"

for _, version in ipairs { 11, 21, 25 } do
  local home = ("%s/openjdk-%d/lib/jvm"):format(JITS, version)

  describe("JDK " .. version, function()
    describe("on the BPF back end", function()
      java.specs("bpf", home)
    end)
    java.dump_spec(home)

    if version >= 21 then
      it("says where a virtual thread's callers are missing", function()
        local profile = java.record("bpf", home, "virtual", 600)
        sampling.expect(profile, "%.yielding;", "ForkJoinWorkerThread%.run;.*Continuation%.run;")
        assert.is_true(sampling.weight(profile, ";%[java: callers are in the heap%];.*yielding;") > 0)
        assert.equal(0, (sampling.weight(profile, "Continuation%.run;Scenes")))
      end)
    end
  end)
end

for _, version in ipairs { 18, 22, 24, 26 } do
  local node = ("%s/nodejs-%d/bin/node"):format(JITS, version)

  describe("node " .. version, function()
    describe("on the BPF back end", function()
      javascript.specs("bpf", node)
    end)
    javascript.dump_spec(node)

    it("names a compiled pattern", function()
      local profile = javascript.record("bpf", node, "pattern", 200)
      sampling.expect_most(profile, "%[regular expression%]", ";play;pattern;.*%[regular expression%];")
    end)

    if version >= 24 then
      it("has the functions that Maglev has inlined", function()
        javascript.confirms(javascript.record("bpf", node, "mixed", 600, "--no-opt"), node)
      end)
    end
  end)
end
