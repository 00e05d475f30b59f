-- Lockdown lasts until the next boot, so this has a guest to itself.

local support = require "spec.support"

describe("in lockdown #lockdown", function()
  it("prof names the cause, and records without BPF", function()
    support.must "mount -t securityfs none /sys/kernel/security"
    support.write("/sys/kernel/security/lockdown", "integrity")
    local record = "prof record -o - --format folded %s -- lua5.4 -e 'while os.clock() < 0.5 do end'"
    assert.matches(";main chunk", (support.must(record:format "--backend bpf")))

    support.write("/sys/kernel/security/lockdown", "confidentiality")
    local _, refusal, status = support.run(record:format "--backend bpf")
    assert.matches("the kernel is in lockdown", refusal)
    assert.not_equal(0, status)
    local out, err = support.must(record:format "")
    assert.matches("using the perf back end, since the kernel is in lockdown", err)
    assert.matches(";__libc_start_main;[^\n]*;main chunk", out)
    assert.matches("BPF back end +no\n +%-> the kernel is in lockdown", (support.must "prof doctor"))
  end)
end)
