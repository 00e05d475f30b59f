-- The agent as docs/prof-agent.yaml runs it, beside a program in a container of another user's.

local agent = require "spec.support.agent"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local ID = ("0123456789abcdef"):rep(4)
local POD = "/sys/fs/cgroup/kubepods/pod5f1c2d3e-aaaa-4bbb-8ccc-0123456789ab/" .. ID
local OWN = "/sys/fs/cgroup/kubepods/agent"

-- Only its own mounts have its program, which only its user may read.
local WORKLOAD = [[
echo $$ >%s/cgroup.procs
exec unshare --mount sh -c 'mount -t tmpfs -o mode=700,uid=1000 image /root &&
  install -m 700 -o 1000 /usr/bin/lua5.4 /root/shop &&
  exec setpriv --reuid=1000 --regid=1000 --clear-groups /root/shop -e "
    local function serve() io.open([=[/dev/zero]=]):read(1 << 20) for _ = 1, 100000 do end end
    while true do serve() end"'
]]

local AGENT = [[
echo $$ >%s/cgroup.procs; ulimit -l 64
exec unshare --cgroup --mount --uts setpriv --no-new-privs --bounding-set=-all,%s --inh-caps=-all \
  prof agent -a -F 99 --duration 6 -o %s
]]

describe("the agent in its DaemonSet #x86_64", function()
  it("has whole, named stacks of another container, under its pod's names", function()
    local dir <close> = support.folder()
    support.must { "mkdir", "-p", POD, OWN, "/var/log/containers" }
    support.must { "ln", "-sf", "/var/log/pods/absent", "/var/log/containers/shop-1_prod_web-" .. ID .. ".log" }
    local workload <close> = agent.background({ "sh", "-c", WORKLOAD:format(POD) }, dir / "workload.log")
    agent.await("the workload", function()
      return (prof.system.read(("/proc/%d/io"):format(workload.pid)) or ""):find "rchar: %d%d%d%d%d%d%d%d"
    end)
    local granted = support.read("docs/prof-agent.yaml"):match "add: %[(.-)%]"
    support.must(AGENT:format(OWN, granted:lower():gsub("%s*([%w_]+)", "+%1"), dir / "kept"))

    local profile = assert(prof.load(require("prof.agent.archive").list(dir / "kept")[1].path))
    local labels = { pod = "shop-1", namespace = "prod", container = "web", service_name = "prod/web" }
    local all = sampling.weight(profile, "", labels)
    labels.status = "complete"
    assert.is_true(all > 1e9 and sampling.weight(profile, "__libc_start_main", labels) > 0.98 * all)
    assert.matches(";serve [^\n]*;vfs_read_", require("spec.support.profiles").render(profile, "folded"))
  end)

  it("says what Debian's own setting for perf events asks for", function()
    local dir <close>, path = support.folder(), "/proc/sys/kernel/perf_event_paranoid"
    support.must { "mkdir", "-p", OWN }
    support.write(path, "3")
    local _, err, status = support.run(AGENT:format(OWN, "+bpf,+perfmon", dir / "kept"))
    support.write(path, "2")
    assert.equal(1, status)
    assert.matches("^prof: perf events need CAP_SYS_ADMIN here[^;]*paranoid=2'; and ptrace", err)
  end)
end)
