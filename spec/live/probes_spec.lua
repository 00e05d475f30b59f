local prof = require "prof"
local sampling = require "spec.support.sampling"
local scripts = require "spec.support.scripts"
local support = require "spec.support"

local KNOWN =
  { [""] = true, [";left"] = true, [";right"] = true, [";left;hot"] = true, [";right;hot"] = true }

local function path_of(stack)
  local names = {}
  for _, frame in ipairs(stack) do
    names[#names + 1] = frame.kind ~= "kernel" and frame.name or nil
  end
  return table.concat(names, ";")
end

describe("a BPF probe", function()
  it("gives each call's arguments, result, latency and stack", function()
    sampling.need "bpf"
    local calls = scripts.samples {
      command = scripts.workload("hot=4", "sleep=50"),
      probes = { { name = "hot", returns = true }, { name = "nap", returns = true }, "nanosleep" },
    }
    assert.equal(6, #calls)
    for i = 1, 4 do
      local call = calls[i]
      assert.same({ "hot", 20000, i - 1, i }, { call.probe, call.args[1], call.args[2], call.result })
      assert.matches(
        i % 2 == 1 and ";main;call_hot;left;hot$" or ";main;call_hot;right;hot$",
        path_of(call.stack)
      )
    end
    assert.same({ "nanosleep", 1 }, { calls[5].probe, calls[5].weight })
    assert.matches(";main;nap;", path_of(calls[5].stack))
    assert.is_true(calls[6].weight >= 50e6)
  end)

  for _, returns in ipairs { false, true } do
    it(("and sampling share a hot function on one CPU (returns = %s)"):format(returns), function()
      sampling.need "bpf"
      local count = support.guest and 500 or 20000
      local samples, stats = scripts.samples {
        command = scripts.workload("hot=" .. count),
        hz = support.guest and 499 or 9999,
        probes = { { name = "hot", returns = returns } },
        buffer = 1 << 26,
      }
      local calls, inside, cut_short = 0, 0, 0
      for _, sample in ipairs(samples) do
        local path = path_of(sample.stack)
        if sample.probe then
          calls = calls + 1
          local caller = sample.args[2] % 2 == 0 and "left" or "right"
          assert(path:find("^_start;.*;main;call_hot;" .. caller .. ";hot$"), path)
        elseif sample.status ~= "complete" then
          -- While the kernel swaps a return address, the stack cannot be known; the sample must say so.
          cut_short = cut_short + 1
          assert(
            not path:find "%f[%w_]hot;" and not path:find "left;right" and not path:find "right;left",
            path
          )
        elseif path:find "%f[%w_]hot$" or path:find "%f[%w_]left" or path:find "%f[%w_]right" then
          inside = inside + 1
          assert(KNOWN[path:match "^_start;.*;main;call_hot(.*)$"], path)
        end
      end
      assert.same({ count, 0 }, { calls, stats.lost })
      assert.is_true(
        inside > 10 and cut_short < inside * (returns and 0.3 or 0.05),
        cut_short .. " of " .. inside
      )
    end)
  end

  it("finds a function in a running process's libraries, and sees all its threads #host", function()
    sampling.need "bpf"
    local process <close> = scripts.launch(scripts.workload("pid", "await", "threads", "allocate"))
    local session <close> =
      assert(prof.sampler { pid = process.pid, probes = { "hot", { name = "realloc", module = "libc" } } })
    assert(session:start())
    support.must { "kill", "-USR1", process.pid }
    session:wait()
    assert.equal(100, session:profile({ probe = "hot" }):total())
    assert.equal(3, scripts.weight(session:profile { probe = "realloc" }, "grow"))
  end)

  it("times a function of a running process that throws exceptions through it #host", function()
    sampling.need "bpf"
    local process <close> = scripts.launch { support.fixture("scripts/thrower.cc", "g++ -O2") }
    local session <close> =
      assert(prof.sampler { pid = process.pid, probes = { { name = "parser::check", returns = true } } })
    assert(session:start())
    local calls = 0
    for call in session:samples() do
      assert.equal("parser::check", call.probe)
      calls = calls + 1
      if calls == 20 then
        break
      end
    end
    assert(session:stop())
    assert.equal(20, calls)
    assert.is_true(session:stats().lost_by.unfinished > 0)
    support.must { "kill", "-0", process.pid }
  end)
end)

describe("the search for a probe", function()
  local resolve = scripts.resolve_probes

  it("looks into the interpreter of a script, and the libraries that it needs", function()
    local dir <close> = support.folder()
    local program = scripts.workload()[1]
    local script = support.write(dir / "script", "#!" .. program .. "\n")
    local found =
      assert(resolve({ "hot", "malloc", { name = "absent", optional = true } }, { command = { script } }))
    assert.same({ 2, program }, { #found, found[1].path })
    assert.matches("/libc%.so", found[2].path)
  end)

  it("takes each function of a list of symbols once, but for those in some libraries", function()
    local function names(except)
      local probe =
        { name = "some", symbols = { "absent", "malloc", "__libc_malloc", "hot" }, except = except }
      local found = {}
      for i, placed in ipairs(assert(resolve({ probe }, { command = scripts.workload() }))) do
        found[i] = placed.name
      end
      return found
    end
    assert.same({ "hot", "malloc" }, names { "ld-linux-x86-64", "ld-linux-aarch64" })
    assert.same({ "hot" }, names { "libc", "ld-linux-x86-64", "ld-linux-aarch64" })
  end)

  it("gives file offsets, not addresses #host", function()
    local program = support.fixture("scripts/workload.c", "gcc -O2 -pthread -no-pie")
    local listing = support.must { "objdump", "-F", "--disassemble=hot", program }
    local offset = tonumber(listing:match "<hot> %(File Offset: (0x%x+)%)")
    assert.equal(offset, assert(resolve({ "hot" }, { command = { program } }))[1].offset)
  end)

  it("says why a function cannot be probed", function()
    for cause, probe in pairs {
      ["no such function is in"] = "absent",
      ["there is no module libabsent"] = { name = "f", module = "libabsent" },
      ["picks one of several implementations"] = "memchr",
    } do
      local found, message = resolve({ probe }, { command = scripts.workload() })
      assert.is_nil(found)
      assert.matches(cause, message, 1, true)
    end
    assert.error_matches(function()
      resolve({ { name = "hot", retuns = true } }, {})
    end, "did you mean 'returns'")
  end)

  it("refuses an offset inside an instruction, and timing from inside a function #host #x86_64", function()
    local program = scripts.workload()[1]
    local function refusal(offset, returns)
      local probe = { name = "place", path = program, offset = offset, returns = returns }
      return select(2, resolve({ probe }, { command = { program } }))
    end
    local listing = support.must { "objdump", "--disassemble=main", "--no-show-raw-insn", program }
    local call = tonumber(listing:match "\n%s*(%x+):%s+call", 16)
    assert.is_nil(refusal(call))
    assert.matches("no instruction starts there", refusal(call + 1))
    assert.matches("calls do not start there", refusal(call, true))
    assert.matches("there is no code there", refusal(1 << 30))
  end)
end)
