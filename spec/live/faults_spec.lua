-- One thing goes wrong, at each point in turn.
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local FIXTURES = support.root .. "/spec/fixtures/faults/"

local function host()
  return support.fixture(
    "faults/failing_host.c",
    'gcc -O2 -I/usr/include/lua5.4 "$IN" -llua5.4 -rdynamic -o "$OUT"'
  )
end

describe("a session's set-up #host #unsanitized", function()
  it("fails clearly and leaves nothing behind, whichever call fails, on perf and on BPF", function()
    sampling.need "perf"
    sampling.need "bpf"
    local bystander <close> = sampling.spawn { "sleep", "1d" }
    local reach = os.getenv "PROF_FAULTS"
    local out = support.must {
      "env",
      "GLIBC_TUNABLES=glibc.pthread.stack_cache_size=0", -- a cached stack keeps blocks of the heap
      "LUA_PATH_5_4=" .. package.path,
      "LUA_CPATH_5_4=" .. package.cpath,
      host(),
      FIXTURES .. "set_up.lua",
      reach or "places",
      bystander.pid,
      "perf",
      "self",
      "bpf",
      reach and "blocked",
    }
    io.write(reach and out or "")
    assert.equal("", (out:gsub("%l+: %d+ faults, %d+ refusals\n", "")))
    assert.matches("^perf: %d%d+ faults, %d%d+ refusals\n.*bpf: %d%d+ faults, %d%d+ refusals\n", out)
  end)
end)

describe("a profile #host #unsanitized", function()
  it("says that memory ran out, and keeps whole rows, whichever of the store's allocations fails", function()
    local paths = { "LUA_PATH_5_4=" .. package.path, "LUA_CPATH_5_4=" .. package.cpath }
    local out = support.must { "env", paths[1], paths[2], host(), FIXTURES .. "profile.lua" }
    assert.matches("^36 820 36 300 after %d%d+ faults\n$", out)
  end)
end)

describe("a finalizer #host", function()
  it("may close a sampler or a symbolizer in the middle of a call to it", function()
    sampling.need "perf"
    assert.equal(
      "true\n",
      (support.must { "env", "MALLOC_PERTURB_=165", support.prof, FIXTURES .. "finalizer.lua" })
    )
  end)
end)

for _, backend in ipairs { "bpf", "perf", "ptrace" } do
  describe(
    "at each step of a recording on the " .. backend:gsub("bpf", "BPF") .. " back end #host",
    function()
      -- The run is over only when nothing holds its output any more, so a command that was left held would show.
      local function record(step, line, output, ...)
        sampling.need(backend)
        local killing = FIXTURES .. "killing.lua"
        return support.run {
          support.prof,
          killing,
          step,
          line,
          "--backend",
          backend,
          "--stacks",
          "user",
          "-o",
          output,
          ...,
        }
      end

      it("prof is killed: its command runs whole or not at all, and its file is whole or absent", function()
        local folder <close> = support.folder()
        local ran, written = {}, {}
        for step = 1, 7 do
          local out, _, status =
            record(step, "kill -9 $PPID", folder / "p.pb.gz", "--", "sh", "-c", "echo a; echo b")
          assert.equal(137, status)
          ran[step], written[step] = out, #prof.system.list(folder.path)
        end
        local whole = "a\nb\n"
        assert.same({ "", "", "", "", whole, whole, whole }, ran)
        assert.same({ 0, 0, 0, 0, 0, 0, 1 }, written)
        assert(prof.load(folder / "p.pb.gz"))
      end)

      it("the target is killed: prof says so, or writes what it has", function()
        local folder <close> = support.folder()
        for step = 1, 3 do
          local target <close> = sampling.spawn { sampling.lives(), "work", "600000" }
          local line = ("kill -9 %d; until grep -q zombie /proc/%d/status; do sleep 0.01; done"):format(
            target.pid,
            target.pid
          )
          local _, err, status = record(step, line, folder / "p.pb.gz", "-p", target.pid)
          assert.equal(0, status, err)
          assert(prof.load(folder / "p.pb.gz"))
        end
        local line = "kill -9 $(cut -d ' ' -f 1 /proc/$PPID/task/$PPID/children)"
        for step = 1, 5, 2 do
          local _, err, status = record(step, line, folder / "p.pb.gz", "--", "sleep", "1d")
          assert.same({ 137, "wrote" }, { status, err:match "wrote" })
        end
      end)

      it("a process that prof was attached to runs on when prof is killed", function()
        local folder <close> = support.folder()
        local target <close> = sampling.held(folder, { sampling.lives(), "work", "1" })
        assert.equal(137, (select(3, record(3, "kill -9 $PPID", folder / "p.pb.gz", "-p", target.pid))))
        target.go()
        assert.equal(0, (target.child:wait(true)))
      end)
    end
  )
end
