local prof = require "prof"
local support = require "spec.support"

describe("a guest", function()
  it("runs fixtures that the host builds for it", function()
    assert.equal("hello", (support.must { support.fixture("guest_hello.cc", "g++ -O2") }))
  end)

  it("reports a fixture that does not build", function()
    assert.error_matches(function()
      support.fixture("guest_hello.cc", "g++ -fno-exceptions")
    end, "exception handling disabled")
  end)

  it("has two CPUs, cgroups, BTF and an unprivileged user who can run prof", function()
    assert.equal("2\n", (support.must "nproc"))
    support.must "test -e /sys/fs/cgroup/cgroup.procs -a -e /sys/kernel/btf/vmlinux"
    assert.matches(
      "^prof %d",
      (support.must "setpriv --reuid=65534 --regid=65534 --clear-groups prof --version")
    )
  end)

  it("has the page size that its name says #pages", function()
    assert.equal(support.guest == "arm64-16k" and 16384 or 4096, prof.system.identity().page_size)
  end)

  it("has pointer authentication #pauth", function()
    assert.matches(" paca ", support.read "/proc/cpuinfo")
  end)
end)
