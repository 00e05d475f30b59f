-- Recording when there is too much of something, or too little.
local cjson = require "cjson"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

-- Page faults are sampled without fail, however busy the machine is.
local RECORD = "$prof record -e page-faults -c 1 --stacks user "

local run = support.run_in

local function balances(stats)
  assert.equal(stats.taken, stats.samples + stats.filtered + stats.lost)
end

describe("10,000 threads #host #unsanitized", function()
  local function crowd(backend, how)
    sampling.need(backend)
    sampling.need_root "a PID namespace"
    local folder <close> = support.folder()
    -- The lock lets runs of the suite take turns, as a machine may have only 32,768 ids.
    local line =
      "flock /tmp/prof-spec-crowd.lock unshare --pid --fork --mount-proc prlimit --nofile=%d $prof %s %s %s %s ."
    local script = support.root .. "/spec/fixtures/faults/crowd.lua"
    local cpus = tonumber((support.must "nproc --all"))
    local out, err, status = run(
      folder,
      line:format(
        256 + 16 * cpus,
        script,
        backend,
        how,
        support.fixture("faults/crowd.c", "gcc -O2 -pthread")
      )
    )
    if status == 77 then
      pending "this machine does not allow 10,000 threads"
    end
    return status == 0 and cjson.decode(out) or nil, err
  end

  local function accounts_for_each(seen)
    balances(seen.stats)
    assert.is_true(seen.stats.taken >= 10000 and seen.touches <= 10000)
    assert.is_true(seen.touches + seen.stats.lost + seen.stats.samples - seen.stats.status.complete >= 10000)
  end

  it("are each sampled or counted as lost, when launched on the perf back end", function()
    accounts_for_each(assert(crowd("perf", "launched")))
  end)

  it("are attached to with BPF in a few descriptors, and other processes are left alone", function()
    local seen = assert(crowd("bpf", "attached"))
    accounts_for_each(seen)
    assert.is_true(seen.in_library > 0 or seen.stats.lost_changes + seen.stats.lost > 0)
    assert.is_nil(seen.opened_stranger)
  end)

  it("are refused, with the remedy, when the perf back end has too few descriptors to attach", function()
    assert.matches(
      "Too many open files (raise the limit with ulimit -n)",
      select(2, crowd("perf", "attached")),
      1,
      true
    )
  end)
end)

describe("a ring that is still full when the target ends #host", function()
  it("has its losses counted on the perf back end", function()
    sampling.need "perf"
    local folder <close> = support.folder()
    -- The command stops prof, and has it woken once its own faults are over.
    local command = "kill -STOP $PPID; (until grep -q zombie /proc/$$/status; do :; done; kill -CONT $PPID) & "
      .. [[exec lua5.4 -e 'local s = ("x"):rep(1 << 20)']]
    run(
      folder,
      RECORD
        .. "--backend perf --no-follow --buffer 65536 -o p.folded --stats s -- sh -c "
        .. support.quote(command)
    )
    local stats = cjson.decode(support.read(folder / "s"))
    balances(stats)
    assert.is_true(stats.taken >= (1 << 20) // prof.system.identity().page_size)
  end)
end)

describe("with no locked memory allowed #host #unsanitized", function()
  local function record(flags)
    sampling.need_root "becoming another user"
    if prof.system.read "/proc/sys/kernel/perf_event_paranoid" == "-1" then
      pending "perf_event_paranoid of -1 lifts the limit"
    end
    local folder <close> = support.folder()
    -- What perf events may lock besides is counted for each user, so this one is no other run's.
    local user, capabilities =
      20000 + prof.system.identity().pid % 40000, "+dac_override,+sys_admin,+sys_ptrace"
    local become =
      "setpriv --reuid=%d --regid=%d --clear-groups --inh-caps=%s --ambient-caps=%s prlimit --memlock=0 "
    local line = become:format(user, user, capabilities, capabilities) .. RECORD .. flags
    local _, err, status = run(folder, line .. " -o p.folded --stats s -- /bin/true")
    return status == 0 and cjson.decode(support.read(folder / "s")) or nil, err
  end

  it("BPF works as ever", function()
    sampling.need "bpf"
    assert.is_true(assert(record "--backend bpf").samples > 0)
  end)

  it("the perf back end makes do with smaller buffers, or says what to raise", function()
    sampling.need "perf"
    local allowed = tonumber((prof.system.read "/proc/sys/kernel/perf_event_mlock_kb")) * 1024
    local stats = assert(record "--backend perf")
    assert.is_true(stats.taken > 0 and stats.buffer <= allowed * tonumber((support.must "nproc --all")))
    assert.matches(
      "locked%-memory limit.*ulimit %-l",
      (select(2, record "--backend perf --buffer 268435456"))
    )
  end)
end)

describe("when writing fails #host", function()
  local function rescued(folder, err)
    return assert(prof.load(folder / assert(err:match "The profile is saved in (%S+)", err))):stats().taken
      > 0
  end

  it("on a disk that fills during the recording, the old file stays and the profile is saved", function()
    sampling.need "perf"
    sampling.need_root "mounting a small disk"
    local folder <close> = support.folder()
    local script = "mkdir disk && mount -t tmpfs -o size=128k none disk && echo old > disk/p.svg && TMPDIR=. "
      .. RECORD
      .. "--backend perf -o disk/p.svg -- sh -c 'cat /dev/zero > disk/filler'; echo $? $(ls -A disk) $(cat disk/p.svg)"
    local out, err = run(folder, "unshare --mount sh -c " .. support.quote(script))
    assert.equal("1 filler p.svg old\n", out)
    assert.matches("cannot write disk/p.svg: No space left on device", err)
    assert.is_true(rescued(folder, err))
  end)

  it("past the limit on a file's size, the profile is saved", function()
    sampling.need "perf"
    local folder <close> = support.folder()
    local _, err, status =
      run(folder, "TMPDIR=. prlimit --fsize=16000 " .. RECORD .. "--backend perf -o p.html -- true")
    assert.same({ 1, "File too large" }, { status, err:match "File too large" })
    assert.is_true(rescued(folder, err))
  end)

  it("into a closed pipe, prof ends as SIGPIPE would, but writes or rescues its files", function()
    sampling.need "perf"
    local folder <close> = support.folder()
    local closed = "rm -f pipe; mkfifo pipe; exec 4<>pipe >pipe 4<&-; "
    local _, err, status =
      run(folder, closed .. RECORD .. "--backend perf -o - -o p.pb.gz --format pprof -- true")
    assert.equal(141, status, err)
    assert(prof.load(folder / "p.pb.gz"))
    local spoil = "TMPDIR=. " .. RECORD .. "--backend perf -o - -o gone/p.svg -- rmdir gone"
    assert.is_true(rescued(folder, (select(2, run(folder, closed .. "mkdir gone; " .. spoil)))))
    local endless = sampling.lives() .. " work 600000"
    assert.equal(141, (select(3, run(folder, closed .. "$prof trace --backend perf -- " .. endless))))
  end)
end)

describe("a program file of 64 GiB of holes #host #unsanitized", function()
  it("is refused before its billion sections are counted", function()
    local folder <close> = support.folder()
    local header = "\127ELF\2\1\1" .. ("\0"):rep(9) .. string.pack("<I2I2I4I8I8I8I4", 3, 62, 1, 0, 0, 64, 0)
    header = header .. string.pack("<I2I2I2I2I2I2", 64, 56, 0, 64, 0, 0)
    support.write(folder / "holes", header .. string.pack("<c32I8", "", 1000000000))
    local _, err = run(folder, "truncate -s 64G holes && prlimit --as=268435456 $prof symbolize holes")
    assert.matches("holes is larger than 256 MiB, and nearly all holes", err)
  end)
end)

describe("input past a limit, under a cap of 256 MiB, #host #unsanitized", function()
  it("is refused for that limit, and not for want of memory", function()
    local folder <close> = support.folder()
    support.must { "truncate", "-s", "5G", folder / "large" }
    support.write(
      folder / "nested.json",
      '{"$schema":"https://www.speedscope.app/file-format-schema.json","a":' .. ("["):rep(1 << 22)
    )
    support.write(folder / "long.pb", "\x0a\x04\x08\x01\x10\x02\x12\xff\xff\xff\xff\xff\x0f")
    for name, cause in pairs {
      large = "larger than the limit of 4096 MiB",
      ["nested.json"] = "nested",
      ["long.pb"] = "cut short",
    } do
      local _, err, status = run(folder, "prlimit --as=268435456 $prof report " .. name)
      assert.matches(cause, (err:gsub("nested.json", "")))
      assert.equal(1, status)
    end
  end)
end)
