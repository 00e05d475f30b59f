local prof = require "prof"
local support = require "spec.support"
local values = require "spec.support.values"

local function need_tracepoints()
  local event, reason = prof.events.resolve "syscalls:sys_enter_write"
  if not event then
    support.skip(reason)
  end
end

for _, backend in ipairs { "bpf", "perf" } do
  describe("values of events on the " .. backend:gsub("bpf", "BPF") .. " back end", function()
    it("are a tracepoint's fields, with texts that vary in length", function()
      need_tracepoints()
      local program = values.command("strings", 0)
      local samples = values.samples(
        { command = { "env", table.unpack(program) }, event = "sched:sched_process_exec", by = "pid" },
        backend
      )
      local last = samples[#samples]
      assert.same({ program[1], last.values.pid }, { last.values.filename, last.values.old_pid })
      assert.same({ last.values.pid, last.pid }, { last.labels["user.pid"], last.labels.pid })
    end)

    it("are a fault's address and its mapping", function()
      local folder <close> = support.folder()
      local page = prof.system.identity().page_size
      local path = support.write(folder / "data", ("x"):rep(20 * page))
      local line = ("exec %s > %s"):format(
        table.concat(values.command("touch", 20, path), " "),
        folder / "said"
      )
      local given = {
        command = { "sh", "-c", line },
        event = "page-faults",
        period = 1,
        by = "mapping",
        stacks = "user",
        buffer = 1 << 24,
      }
      given.buffer = (backend == "bpf" or prof.system.identity().uid == 0) and given.buffer or nil
      local samples, stats, profile = values.samples(given, backend)
      local file, plain = support.read(folder / "said"):match "(%S+) (%S+)"
      local found = {}
      for _, sample in ipairs(samples) do
        for name, start in pairs { file = tonumber(file), moved = tonumber(file) + 1, plain = tonumber(plain) } do
          local into = sample.address - start
          if
            into >= 0
            and into < 20 * page
            and into % page == 0
            and sample.comm == "values"
            and sample.mode == "user"
          then
            found[name .. " " .. sample.mapping] = (found[name .. " " .. sample.mapping] or 0) + 1
          end
        end
      end
      if stats.lost == 0 then
        assert.same({ 20, 20 }, { found["file " .. path], found["plain [anon]"] })
        assert.equal(backend == "bpf" and 20 or nil, found["moved [anon]"])
      end
      local by_mapping = prof.aggregate { key = "mapping" }(profile:filter(prof.filter.comm "values"))
      assert.is_true(backend == "perf" or by_mapping["[stack]"] > 0 and by_mapping["[heap]"] >= 65536 // page)
    end)
  end)
end

describe("tracepoints with BPF", function()
  it("take globs, each with its own fields and the captures that fit it", function()
    need_tracepoints()
    local folder <close> = support.folder()
    local line = ("echo hello > %s; cat /no/such 2>/dev/null"):format(folder / "out")
    local samples, stats, profile = values.samples {
      command = { "sh", "-c", line },
      event = { "syscalls:sys_e*", "sched:sched_process_ex??" },
      capture = { path = "str(filename)", text = "str(buf, min(count, 6))" },
      where = ~prof.filter.label("event", "*_read"),
    }
    local seen = {}
    for at, sample in ipairs(samples) do
      seen[sample.values.path or sample.values.text or sample.event] = at
    end
    local missing, written = samples[seen["/no/such"]], samples[seen["hello\n"]]
    assert.same({ "syscalls:sys_enter_openat", -100 }, { missing.event, missing.values.dfd })
    assert.same(
      { "syscalls:sys_exit_openat", -2 },
      { samples[seen["/no/such"] + 1].event, samples[seen["/no/such"] + 1].values.ret }
    )
    assert.same(
      { "syscalls:sys_enter_write", 1, 6 },
      { written.labels.event, written.values.fd, written.values.count }
    )
    assert.same({ true, 2 }, { seen["sched:sched_process_exit"] ~= nil, #profile.types })
    assert.equal(profile:total(), stats.weight)
  end)

  it("name each system call of a glob as its own tracepoint does #host", function()
    need_tracepoints()
    local function counts(events)
      local all = {}
      local command = { "sh", "-c", "exec uname > /dev/null" }
      local samples = values.samples { command = command, event = events, stacks = "kernel" }
      for _, sample in ipairs(samples) do
        all[sample.event] = (all[sample.event] or 0) + 1
      end
      return all
    end
    local shared = counts "syscalls:sys_enter_*"
    for name, count in
      pairs(counts { "syscalls:sys_enter_newuname", "syscalls:sys_enter_mmap", "syscalls:sys_enter_close" })
    do
      assert.equal(count, shared[name], name)
    end
    assert.equal(1, shared["syscalls:sys_enter_newuname"])
  end)

  it("refuse a field that none has, and a glob that matches none #host", function()
    need_tracepoints()
    assert.error_matches(function()
      prof.sampler { self = true, event = "syscalls:sys_enter_write", capture = { x = "str(buff)" } }
    end, "has no field 'buff' %(did you mean 'buf'%?%); it has .*count")
    assert.error_matches(function()
      prof.sampler { self = true, event = "syscalls:sys_enter_write", where = prof.filter.value("buf", "x*") }
    end, "can match nothing.*capture str%(buf%)")
    assert.matches(
      "no tracepoint matches",
      select(2, prof.sampler { self = true, event = "syscalls:nothing*" })
    )
    assert.matches(
      "needs the BPF back end",
      select(2, prof.sampler { self = true, event = "sched:*", backend = "perf" })
    )
  end)

  it("are counted one by one #host", function()
    need_tracepoints()
    local out, said =
      support.must { support.prof, "stat", "--json", "-e", "sched:sched_process_ex??", "--", "true" }
    assert.equal(
      1,
      require("prof.json").decode(out ~= "" and out or said).counters["sched:sched_process_exit"]
    )
  end)
end)
