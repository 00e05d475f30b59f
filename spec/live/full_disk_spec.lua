local agent = require "spec.support.agent"
local archive = require "prof.agent.archive"
local overflow = require "prof.agent.overflow"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local WORK = support.fixture "agent/burn.c" .. " 10 10000 30000"
local AGENT = "$prof agent --backend perf -F 999 --interval 0.1 --metrics health.prom "

-- Runs a script with a full file system in disk/, and its temporary files in tmp/.
local function on_full_disk(folder, script)
  sampling.need_root "mounting a small disk"
  local prelude = "mkdir disk tmp && mount -t tmpfs -o size=2m none disk && echo old > disk/old || exit 99\n"
    .. "cat /dev/zero > disk/filler 2> /dev/null; export TMPDIR=$PWD/tmp\n"
  return support.run_in(folder, "unshare --mount sh -c " .. support.quote(prelude .. script))
end

local function samples_in(folder)
  local count = 0
  for _, file in ipairs(assert(archive.list(folder))) do
    count = count + assert(prof.load(file.path)):stats().samples
  end
  return count
end

describe("on a full disk, the agent #host", function()
  it("says so once, saves every sample elsewhere, and fails", function()
    local dir <close> = support.folder()
    local _, err, status = on_full_disk(dir, AGENT .. "-o disk/kept -- " .. WORK)
    assert.equal(1, status, err)
    assert.equal(1, select(2, err:gsub("cannot write to disk/kept: No space left on device", "")), err)
    local health = agent.metrics(dir / "health.prom")
    assert.is_true(health.samples_total > 0)
    assert.equal(health.samples_total, samples_in(err:match "saved in (%S+):"))
    assert.equal(health.intervals_total, health['dropped_intervals_by_cause_total{cause="disk"}'])
  end)

  it("loses nothing, and succeeds, if room is made", function()
    local dir <close> = support.folder()
    local command = "until grep -qs '^prof_agent_spooled_intervals [3-9]' health.prom; do sleep 0.01; done"
      .. "; rm disk/filler"
    local _, err, status = on_full_disk(
      dir,
      AGENT .. "-o disk/kept -- timeout 60 sh -c " .. support.quote(command) .. " && cp -r disk/kept ."
    )
    assert.equal(0, status, err)
    local health = agent.metrics(dir / "health.prom")
    assert.same({ health.samples_total, 0 }, { samples_in(dir / "kept"), health.dropped_intervals_total })
    assert.equal(health.intervals_total, #archive.list(dir / "kept"))
  end)

  it("says what is lost if no disk has room, and passes on a command's own failure", function()
    local dir <close> = support.folder()
    local nowhere = "mount --bind disk /var/tmp && mount --bind disk /dev/shm && TMPDIR=disk "
    local out, err =
      on_full_disk(dir, nowhere .. AGENT .. "-o disk/kept -- sh -c 'exit 7'; echo $? $(ls -A disk)")
    assert.equal("7 filler kept old\n", out, err)
    assert.matches("or to a temporary folder, are lost: %d", err)
  end)

  it("still sends; and what it cannot send, a later run does", function()
    local dir <close> = support.folder()
    local server <close> = agent.server(dir, { "503" })
    local push = AGENT .. "--push pyroscope --timeout 2 --url " .. server.url
    local _, err, status = on_full_disk(dir, push .. " --spool disk/spool -- " .. WORK)
    assert.equal(1, status, err)
    assert.not_matches("for the next run", err)
    local saved, count = err:match "saved in (%S+): (%d+)"
    server.answer { "200" }
    local before = #server.requests()
    assert.equal(0, (select(3, support.run_in(dir, push .. " --timeout 60 --spool " .. saved .. " -- true"))))
    assert.is_true(#server.requests() - before >= tonumber(count))
    assert.same({ "ledger.json" }, prof.system.list(saved))

    local other <close> = support.folder()
    _, err, status = on_full_disk(other, push .. " --timeout 60 --spool disk/spool -- " .. WORK)
    assert.equal(0, status, err)
    assert.equal(0, agent.metrics(other / "health.prom").dropped_intervals_total)
  end)

  it("fails if its metrics are out of date, and leaves the old ones", function()
    local dir <close> = support.folder()
    local out, err = on_full_disk(dir, AGENT .. "--metrics disk/old -o kept -- true; echo $? $(cat disk/old)")
    assert.equal("1 old\n", out, err)
    assert.matches("cannot write disk/old: No space left on device", err)
  end)

  it("holds only so much in memory", function()
    local dir <close> = support.folder()
    local said, room = {}, overflow.ROOM
    local settings = { folder = dir / "kept", max_size = 1 << 30, max_age = 1e10 }
    local sink = assert(require "prof.agent.keep"(settings, function(message)
      said[#said + 1] = message
    end))
    finally(function()
      overflow.ROOM = room
      sink:close()
    end)
    os.remove(dir / "kept")
    sink:put(profiles.example(), {})
    overflow.ROOM = sink.held_bytes * 5 // 2
    for _ = 1, 3 do
      sink:put(profiles.example(), {})
    end
    assert.same({ 2, { disk = 2 } }, { sink:health().waiting, sink:health().outcomes })
    assert.matches("intervals are dropped", said[4])
  end)
end)

describe("output that does not fit #host", function()
  local function prepare(dir)
    assert(profiles.example():write(dir / "p.pb.gz"))
    support.write(dir / "prints.lua", "print('a', 1, nil)")
    support.write(dir / "writes.lua", "io.write 'a'")
  end

  for _, words in ipairs {
    "",
    "--version",
    "record --help",
    "doctor",
    "list",
    "prints.lua",
    "writes.lua",
    "report p.pb.gz",
    "convert p.pb.gz -o -",
    "diff p.pb.gz p.pb.gz",
    "stat --json -- true",
    "record -- true",
    "top -- true",
  } do
    it(("on standard output fails 'prof %s'"):format(words), function()
      local dir <close> = support.folder()
      prepare(dir)
      local _, err, status = support.run_in(dir, "TMPDIR=. $prof " .. words .. " > /dev/full")
      assert.equal(1, status, err)
      assert.matches("No space left on device", err)
    end)
  end

  it("on standard error fails 'prof stat'", function()
    assert.equal(1, (select(3, support.run(support.prof .. " stat -- true 2> /dev/full"))))
  end)

  it("is all that changes about print", function()
    local dir <close> = support.folder()
    prepare(dir)
    assert.same({ "a\t1\tnil\n", "", 0 }, { support.run_in(dir, "$prof prints.lua") })
  end)

  for _, words in ipairs {
    "convert p.pb.gz --format svg -o disk/old",
    "diff p.pb.gz p.pb.gz --format text -o disk/old",
    "stat -o disk/old -- true",
    "record --backend perf -o p.svg --stats disk/old -- true",
    "flight --backend perf --format svg -o disk/old -- true",
  } do
    it(("in a file fails 'prof %s', and the old file stays"):format(words), function()
      local dir <close> = support.folder()
      prepare(dir)
      local out, err = on_full_disk(dir, "$prof " .. words .. "; echo $? $(ls -A disk) $(cat disk/old)")
      assert.equal("1 filler old old\n", out, err)
      assert.matches("cannot write disk/old: No space left on device", err)
    end)
  end
end)
