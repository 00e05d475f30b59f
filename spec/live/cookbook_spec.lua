-- The cookbook's scripts for real programs, each against what another tool or the program itself says.
local prof = require "prof"
local redis = require "spec.support.redis"
local sampling = require "spec.support.sampling"
local support = require "spec.support"
local values = require "spec.support.values"

local PYTHON = "/usr/bin/python3 -B"

local function answer(folder, heading, words)
  sampling.need "bpf"
  local out, said, status =
    support.run_in(folder, ("$prof %s %s"):format(values.recipe(folder, heading), words))
  assert.equal(0, status, said)
  return out, said
end

local function strace(folder, flags, words)
  support.run_in(folder, ("strace -f -qq -s 4096 -o traced %s %s"):format(flags, words))
  return support.read(folder / "traced")
end

local function tally(text, pattern)
  local counts = {}
  for key in text:gmatch(pattern) do
    counts[key] = (counts[key] or 0) + 1
  end
  return counts
end

local function sums(text, pattern)
  local counts = {}
  for count, key in ("\n" .. text):gmatch("\n(%d+)\t" .. pattern) do
    counts[key] = (counts[key] or 0) + tonumber(count)
  end
  return counts
end

describe("the cookbook, with BPF, #host #unsanitized", function()
  it("has the files that strace sees Python open", function()
    local folder <close> = support.folder()
    local words = PYTHON .. " -I -c 'import json, ssl, decimal'"
    local out = answer(folder, "Which files are opened", words)
    assert.same(tally(strace(folder, "-e openat", words), 'openat%(%S+ "(.-)"'), sums(out, "([^\t]*)"))
    assert.matches("/etc/ld.so.cache\t%S", out)
  end)

  it("has the bytes that strace sees tar write", function()
    local folder <close> = support.folder()
    local words = ("tar -v --index-file=names -C %s -cf out.tar docs"):format(support.root)
    local _, said = answer(folder, "How many bytes are written", words)
    local written = {}
    for fd, count in strace(folder, "-e write -s 0", words):gmatch "write%((%d+),[^\n]*= (%d+)\n" do
      written[fd] = (written[fd] or 0) + tonumber(count)
    end
    assert.same(written, sums(said, "fd (%d+)"))
    assert.is_true(written["3"] > 0 and written["4"] > 0)
  end)

  it("has the system calls that strace sees fail", function()
    local folder <close> = support.folder()
    local words = PYTHON .. ' -I -c \'import os, json; os.path.exists("/no"); os.access("/etc/passwd/x", 0)\''
    local out = answer(folder, "Which system calls fail", words)
    local expected =
      tally(strace(folder, "-Z", words):gsub("(%w+)%([^\n]*= %-1 (%u+)", "<%1\t%2>"), "<(%w+\t%u+)>")
    assert.same(expected, sums(out, "(%S+\t%u+)"))
    assert.is_true(next(tally(out, "ENOTDIR")) ~= nil)
  end)

  it("has the CPU time that redis itself counts for each command", function()
    local folder <close> = support.folder()
    local server <close> = sampling.spawn(redis.command(folder))
    local socket = redis.await(folder)
    support.must {
      "redis-cli",
      "-s",
      socket,
      "eval",
      "for i = 1, 20000 do redis.call('rpush', 'list', i * 7919 % 20011) end",
      "0",
    }
    support.write(folder / "commands", "SORT list LIMIT 0 1\nLPOS list none\nSORT_RO list ALPHA LIMIT 0 1\n")
    local load = ("while [ -S %s ]; do redis-cli -s %s < %s >/dev/null 2>&1 || exit; done"):format(
      socket,
      socket,
      folder / "commands"
    )
    local _ <close> = sampling.spawn { "sh", "-c", load }
    local out = answer(folder, "Which commands take redis", server.pid .. " 3")
    local counted = support.must { "redis-cli", "-s", socket, "info", "commandstats" }
    local function share(pattern, text)
      local numbers, alphabetic =
        tonumber(text:match(pattern:format "sort")), tonumber(text:match(pattern:format "sort_ro"))
      return numbers / (numbers + alphabetic)
    end
    assert.near(share("cmdstat_%s:calls=%%d+,usec=(%%d+)", counted), share("([%%d.]+) ms\t%s\n", out), 0.1)
  end)

  it("has the futexes that xz's threads wait on, and who ends the waits", function()
    local folder <close> = support.folder()
    support.must(("seq 1500000 > %s"):format(folder / "numbers"))
    local xz = "xz -k -f -0 -T2 --block-size=200000 numbers"
    local out =
      answer(folder, "Which futexes are contended", "strace -f -qq -e futex --seccomp-bpf -o traced " .. xz)
    assert.matches("\n[^\n]* xz +%S+ +xz +%S", out)
    local traced, waits = "\n" .. support.read(folder / "traced"), 0
    for _, _, labels, count in assert(prof.load(folder / "futexes.pb.gz")):stacks() do
      if labels.waker == "xz" and labels.comm == "xz" and labels.state == "S" then
        assert.matches(("\n%d +futex%%(%%S+ FUTEX_WAIT"):format(labels.tid), traced)
        assert.matches(("\n%d +futex%%(%%S+ FUTEX_WAKE"):format(labels.waker_tid), traced)
        waits = waits + count
      end
    end
    assert.is_true(waits > 5 and waits <= select(2, traced:gsub("FUTEX_WAIT", "")))
  end)

  it("has as many faults as the kernel counts, with those of a mapped file under its name", function()
    local folder <close> = support.folder()
    support.write(folder / "data", ("x"):rep(300 * prof.system.identity().page_size))
    support.write(
      folder / "touch.py",
      [[
import mmap, os, resource
m = mmap.mmap(os.open("data", os.O_RDONLY), 0, access=mmap.ACCESS_COPY)
for at in range(0, len(m), mmap.PAGESIZE): m[at] = 1
usage = resource.getrusage(resource.RUSAGE_SELF)
print("counted", usage.ru_minflt + usage.ru_majflt, flush=True)
os._exit(0)]]
    )
    local out = answer(folder, "Which mappings fault", PYTHON .. " touch.py")
    local faults, total = sums(out, "([^\n]*)"), 0
    for _, count in pairs(faults) do
      total = total + count
    end
    assert.same({ 300 }, { faults[folder / "data"], faults["[unknown]"] })
    assert.near(1, total / out:match "counted (%d+)", 0.2) -- whose count has those before the exec too
  end)

  it("has the collections that Python counts", function()
    local folder <close> = support.folder()
    local code = "import gc, os; x = [[i] for i in range(300000)]; gc.disable(); "
      .. 'print(*[s["collections"] for s in gc.get_stats()], flush=True); os._exit(0)'
    local out, found = answer(folder, "How long do Python", ("%s -c '%s'"):format(PYTHON, code)), {}
    for generation, count in out:gmatch "generation (%d).-\ncount ([%d,]+), " do
      found[generation + 1] = count:gsub(",", "")
    end
    assert.same({ out:match "^(%d+) (%d+) (%d+)\n" }, found)
  end)

  it("has the records of a user's own BPF program", function()
    local folder <close> = support.folder()
    local out, said = values.with_own_ring(
      folder,
      3,
      ("$prof %s bpf/records 0.05"):format(values.recipe(folder, "What does my own"))
    )
    assert.matches("^3 fitted\n0\t%d+\twriter\n1\t%d+\twriter\n2\t%d+\twriter\n$", out .. said)
  end)
end)
