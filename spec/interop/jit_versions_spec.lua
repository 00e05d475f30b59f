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
      for _, case in ipairs {
        { "bpf", "-XX:+UseG1GC" },
        { "bpf", "-Xint" },
        { "bpf", "-XX:-UseCompressedOops" },
        { "ptrace", "-XX:+UseG1GC" },
      } do
        it(
          ("has the callers that a virtual thread keeps in the heap, on %s with %s"):format(case[1], case[2]),
          function()
            local counts = java.virtual_callers(case[1], home, case[2])
            assert(counts.right >= 20 and counts.right >= 0.9 * counts.all - 2, counts.message)
            assert(counts.wrong <= 0.01 * counts.all + 1, counts.message)
          end
        )
      end

      for _, case in ipairs { { "perf", "-XX:+UseG1GC" }, { "bpf", "-XX:+UseZGC" } } do
        it(("says where those are missing, on %s with %s"):format(case[1], case[2]), function()
          local counts = java.virtual_callers(case[1], home, case[2])
          assert(counts.all >= 20 and counts.wrong <= 0.01 * counts.all + 1, counts.message)
        end)
      end
    end
  end)
end

for _, version in ipairs { 18, 22, 24, 26 } do
  local node = ("%s/nodejs-%d/bin/node"):format(JITS, version)

  describe("node " .. version, function()
    describe("on the BPF back end", function()
      javascript.specs("bpf", node)
    end)
    javascript.lines_spec(node)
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
