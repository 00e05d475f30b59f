-- Real programs, and truths from outside: gdb's backtrace, and the workload's own clock.
local prof = require "prof"
local redis = require "spec.support.redis"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local ms = sampling.ms

local function expect_whole(profile)
  local share, rest = sampling.whole(profile)
  -- An emulated exec can take several ticks, in the middle of which the registers are the old program's.
  local samples, in_exec = profile:stats().samples, support.guest and 4 or 0
  assert.is_true(samples >= sampling.fewest(profile, 100) and share >= 0.99 - in_exec / samples, rest)
end

-- Whole stacks must also start where a thread does: few distinct roots, none of them in the middle of things.
local function roots(profile)
  local found = {}
  for stack, _, labels in profile:stacks() do
    if labels.status == "complete" and stack[1] and stack[1].kind ~= "kernel" then
      found[stack[1].module] = true
    end
  end
  return found
end

local PYTHON = [[
import json, re, time, zlib
while time.process_time() < 0.5:
    text = json.dumps([{"n": i, "s": str(i) * 5} for i in range(2000)])
    sorted(re.findall(r"\d+", text), key=int), json.loads(text), zlib.compress(text.encode())
]]

local NODE = [[
const fib = (n) => (n < 2 ? n : fib(n - 1) + fib(n - 2));
while (process.cpuUsage().user < 1e6)
  JSON.parse(JSON.stringify(Array.from({ length: 2000 }, (_, i) => ({ i, f: fib(i % 18) }))));
]]

local TEMPLATES = [[
#include <map>
#include <algorithm>
#include <string>
#include <vector>
template <int N> struct Chain {
  std::map<int, typename Chain<N - 1>::type> m;
  using type = std::pair<Chain<N - 1>, int>;
};
template <> struct Chain<0> { using type = int; };
Chain<12> chain;
void f(std::vector<std::map<std::string, int>> &all) { std::stable_sort(all.begin(), all.end()); }
]]

for _, backend in ipairs { "bpf", "perf", "ptrace" } do
  describe("on the " .. backend:gsub("bpf", "BPF") .. " back end #unsanitized", function()
    it("a 50/30/20 split is reported so, and the weights add up to the CPU time #host", function()
      local total = tonumber(ms(2000)) * 1e6
      local profile = sampling.record(backend, { command = { sampling.shapes(), "split", ms(2000) } })
      local all = sampling.weight(profile, ";split;")
      -- Stops are at random times, and fewer on a busy machine.
      local within = backend == "ptrace" and 4.5 * math.sqrt(0.25 / profile:stats().samples) or 0.02
      for name, share in pairs { half = 0.5, three_tenths = 0.3, one_fifth = 0.2 } do
        assert.near(share, sampling.weight(profile, ";" .. name .. ";") / all, within)
      end
      assert.near(1, all / total, 0.1)
    end)

    it("xz is whole #pages", function()
      local folder <close> = support.folder()
      -- The work is fixed, so it must give enough samples on a fast machine too.
      local bytes = support.guest and 1e6 or 3e6
      support.must(("cat /usr/bin/* 2>/dev/null | head -c %d > %s"):format(bytes, folder / "big"))
      local profile = sampling.record(backend, { command = { "xz", "-6", folder / "big" } })
      expect_whole(profile)
      assert.is_nil(roots(profile)["liblzma.so.5.4.1"])
      assert.is_true(roots(profile).xz)
    end)

    it("python3 is whole #host", function()
      local profile =
        sampling.record(backend, { command = { "/usr/bin/python3", "-c", PYTHON }, runtime = "full" })
      expect_whole(profile)
      sampling.expect(profile, "_PyEval_EvalFrameDefault", "^;_start;.*;Py_BytesMain;")
    end)

    it("redis-server under load is whole #host", function()
      local folder <close> = support.folder()
      local server = redis.command(folder)
      local session <close> = assert(prof.sampler(sampling.options(backend, { command = server })))
      assert(session:start())
      local socket = redis.await(folder)
      support.must {
        "redis-benchmark",
        "-s",
        socket,
        "-n",
        "300000",
        "-P",
        "32",
        "-r",
        "9999",
        "-t",
        "set,zadd,lpush",
      }
      session:finish()
      expect_whole(session:profile())
      sampling.expect(session:profile(), ";processCommand;", "^;_start;.*;main;aeMain;")
    end)

    it("hand-written assembly in libcrypto is whole #host", function()
      local folder <close> = support.folder()
      local line = "cd %s; head -c 60000000 /dev/zero > z; openssl dgst -sha512 z z >/dev/null; "
        .. "openssl enc -aes-256-ctr -K 00 -iv 00 -in z -out /dev/null 2>/dev/null; openssl genrsa -out k 2048"
      local stats = sampling.record(backend, { command = { "sh", "-c", line:format(folder.path) } }):stats()
      -- Its SHA-512 keeps the way back below the stack pointer, where perf's copy does not reach.
      local out_of_reach = backend == "perf" and stats.status.short_copy or 0
      assert.is_true(stats.samples >= 100 and stats.status.complete + out_of_reach >= 0.99 * stats.samples)
    end)

    it("node is whole #host", function()
      local profile = sampling.record(backend, { command = { "node", "-e", NODE } })
      local share, rest = sampling.whole(profile)
      assert.is_true(share >= (backend == "bpf" and 0.98 or 0.95), rest)
    end)

    it("g++ on templates is whole #host", function()
      local folder <close> = support.folder()
      local source = support.write(folder / "t.cc", TEMPLATES)
      expect_whole(sampling.record(backend, { command = { "g++", "-c", source, "-o", folder / "t.o" } }))
    end)

    it("a shell loop of short processes is whole #host", function()
      local loop = "for i in $(seq 200); do ls /usr/bin >/dev/null; done"
      local share, rest = sampling.whole(sampling.record(backend, { command = { "bash", "-c", loop } }))
      assert.is_true(share >= (backend == "bpf" and 0.99 or 0.97), rest)
    end)
  end)
end

describe("on the BPF and perf back ends #unsanitized", function()
  for _, shape in ipairs { "signalled", "realigned", "deep" } do
    it("the callers are those of gdb's backtrace: " .. shape .. " #host", function()
      sampling.need_root "attaching gdb"
      local process <close> = sampling.spawn { sampling.shapes(), shape, "60000", "40" }
      local profiles =
        { sampling.take("bpf", { pid = process.pid }, 50), sampling.take("perf", { pid = process.pid }, 50) }
      local commands = {
        "set debug-file-directory",
        "set backtrace past-main",
        "attach " .. process.pid,
        "break spin",
        "continue",
        "frame apply all -q p/x $pc",
      }
      local gdb, theirs = { "gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off" }, {}
      for _, command in ipairs(commands) do
        table.move({ "-ex", command }, 1, 2, #gdb + 1, gdb)
      end
      -- Loading moves code by whole pages, so the low bits of an address are those of its file address.
      for pc in support.must(gdb):gmatch "%$%d+ = 0x%x-(%x%x%x)\n" do
        table.insert(theirs, 1, tonumber(pc, 16))
      end
      for _, profile in ipairs(profiles) do
        local compared = 0
        for stack, _, labels in profile:stacks() do
          if stack[#stack] and stack[#stack].name == "spin" then
            assert.same({ "complete", #theirs }, { labels.status, #stack })
            for depth = 1, #stack - 1 do
              local made_no_call = stack[depth].name:find "kill$" or stack[depth + 1].name == "handler"
              assert.equal(theirs[depth], (stack[depth].address + (made_no_call and 0 or 1)) & 0xfff)
            end
            compared = compared + 1
          end
        end
        assert.is_true(compared > 0)
      end
    end)
  end
end)
