-- Java and JavaScript on arm64. An emulated VM is slow to start, and its samples are dear.

local java = require "spec.support.java"
local javascript = require "spec.support.javascript"
local sampling = require "spec.support.sampling"

local expect = sampling.expect_most

local function take(backend, command, marker)
  local profile = sampling.take(backend, { command = command, hz = 99 }, 600, marker)
  -- prof does without a walker that the kernel refuses, by copying each stack.
  assert(
    backend ~= "bpf" or profile:stats().copied < 0.9 * profile:stats().samples,
    "the kernel walked too few"
  )
  return profile
end

describe("Java's frames #arm64", function()
  for _, backend in ipairs { "bpf", "perf" } do
    it("have the chains and lines that the VM shows, on the " .. backend .. " back end", function()
      local profile = take(backend, java.command(java.DEBIAN, "mixed", 1000), "Scenes%.mixed;")
      java.confirms(profile, java.DEBIAN)
      expect(profile, "Scenes%.mixed;", ";JavaMain;.*;Scenes%.main;Scenes%.mixed;")
      assert.is_true(sampling.weight(profile, "Scenes%.mixed;", { vm_state = "compiled" }) > 0)
    end)
  end

  it("go through JNI in both directions, and the interpreter", function()
    expect(
      take("bpf", java.command(java.DEBIAN, "across", 1000, "-Xint"), "Scenes%.back;"),
      "Scenes%.back;",
      ";Scenes%.main;Scenes%.across;Java_Scenes_across;call_back;.*JavaCalls.*;Scenes%.back;"
    )
  end)

  java.dump_spec(java.DEBIAN)
end)

describe("JavaScript's frames #arm64", function()
  it("have the chains and lines that the VM shows, with BPF", function()
    local profile = take("bpf", javascript.command("node", "mixed", 1000), ";mixed;")
    javascript.confirms(profile, "node")
    expect(profile, ";mixed;", ";play;mixed;")
  end)

  it("have the inlined callers of code that awaits its deoptimization, with BPF", function()
    local command = javascript.command("node", "deoptimized", 1000, "--allow-natives-syntax")
    expect(take("bpf", command, ";innermost;play;"), ";innermost;", ";outer;middle;innermost;")
  end)

  javascript.dump_spec("node")
end)
