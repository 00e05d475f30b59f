local support = require "spec.support"

describe("on random input", function()
  local claims = {
    wire = "the wire decoder takes sound records, and rejects short, oversized and inconsistent ones",
    ["perf-ring"] = "the perf ring's reader gives each record once, joined where it wraps",
    ["bpf-ring"] = "the kernel ring's reader skips discarded records and waits for busy ones",
    unwind = "the unwind step retraces any chain of calls, and stops where a word that it needs is missing",
    store = "the stack store gives equal stacks one id, and gives them back",
    table = "the hash table agrees with an array",
  }
  local repeats = support.seed()
  print("drain_spec: " .. repeats) -- now, in case a part hangs

  for _, part in ipairs { "wire", "perf-ring", "bpf-ring", "unwind", "store", "table" } do
    local seed = math.random(math.maxinteger) -- the driver counts up from it, so near ones give the same input
    it(claims[part], function()
      local out, err, status = support.run { support.build .. "/drivers/properties", part, seed }
      assert.same({ "holds\n", 0 }, { out, status }, repeats .. "\n" .. err)
    end)
  end
end)

describe("the unwind step, replayed on saved stacks", function()
  local function replay(every, compiler, ...)
    local program = support.fixture("stacks/steps.c", compiler .. " -O2 -fomit-frame-pointer -fno-builtin")
    local out, err, status = support.run { support.build .. "/drivers/replay", every, program, ... }
    if status == 77 then
      pending "ptrace is not allowed here"
    end
    local right, partial, wrong = out:match "(%d+) right, (%d+) partial, (%d+) wrong"
    assert.equal("0", wrong, (err:match "wrong.*" or ""):sub(1, 1000))
    assert.is_true(
      tonumber(right) > 1000 and tonumber(partial) <= tonumber(right) / 1000,
      out .. err:sub(1, 2000)
    )
  end

  it("is right from the loader's first instruction to the last of exit #host #unsanitized", function()
    replay(1, "gcc -Wl,-z,lazy")
  end)

  it("is right at each instruction of a static program #host", function()
    replay(1, "gcc -static")
  end)

  for _, flags in ipairs { "-pie", "-static", "-static -s" } do
    it("is right at each instruction of musl, which has no tables: " .. flags .. " #host", function()
      replay(1, "musl-gcc " .. flags)
    end)
  end
end)
