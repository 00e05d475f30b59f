local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"
local values = require "spec.support.values"

local function take(capture)
  return { { name = "take", capture = capture or { text = "str(arg1)", number = "arg2" } } }
end

describe("a BPF probe's captures", function()
  it("have each width, arguments on the stack, pointer chains and what the call returns", function()
    local many = {
      a = "i32(arg1)",
      unsigned = "u32(arg1)",
      b = "i16(arg2)",
      c = "u8(arg3)",
      sum = "arg5 * 2 - arg6 + -0x10",
      g = "arg7",
      h = "arg8",
      i = "min(arg9, 100)",
      j = "str(arg10)",
      count = "i16(at(arg4))",
      change = "i32(at(arg4 + 4))",
      item = "str(at(at(arg4 + 16) + 8))",
      start = "prefix(at(arg4 + 8), 3)",
      past = "at(at(at(arg4 + 16) + 16))",
    }
    local fill = { room = "arg2", got = "str(arg1, result)", left = "arg2 - result" }
    local calls, stats = values.samples {
      command = values.command("kinds", 0),
      probes = { { name = "many", capture = many }, { name = "fill", returns = true, capture = fill } },
    }
    assert.same({
      a = -1,
      unsigned = 0xffffffff,
      b = -2,
      c = 3,
      sum = -12,
      g = 7,
      h = -8,
      i = 9,
      j = "ten",
      count = -3,
      change = -40000,
      item = "pear",
      start = "app",
    }, calls[1].values)
    assert.same(
      { { room = 32, got = "a\0b", left = 29 }, { room = 0, left = 1 } },
      { calls[2].values, calls[3].values }
    )
    assert.matches(";main;many;$", sampling.path(calls[1].stack))
    assert.same({ 2, "complete" }, { stats.unread, calls[1].status })
  end)

  it(
    "are nil for bad pointers and strings with no end, and right for a constant that is not in memory",
    function()
      local calls, stats = values.samples { command = values.command("bad", 0), probes = take() }
      local texts = {}
      for _, call in ipairs(calls) do
        texts[call.values.number] = call.values.text
      end
      assert.same(
        { [5] = ("x"):rep(4096), [7] = "a cold constant", [8] = "", [9] = "\27[2J<b>\n\xff" },
        texts
      )
      assert.same({ 9, 5 }, { #calls, stats.unread })
    end
  )

  for name, buffer in pairs { ["the usual ring"] = false, ["a tiny ring"] = 65536 } do
    it("are each right or counted as lost, with " .. name .. " #host", function()
      local count = os.getenv "PROF_SANITIZER" and 20000 or 200000
      local calls, stats =
        values.samples { command = values.command("strings", count), probes = take(), buffer = buffer or nil }
      local last = -1
      for _, call in ipairs(calls) do
        assert(call.values.text == "/item/" .. call.values.number and call.values.number > last)
        last = call.values.number
      end
      assert.same({ count, count, 0 }, { stats.taken, #calls + stats.lost + stats.unqueued, stats.unread })
      assert.is_true(#calls > 100)
    end)
  end

  it("are filtered in the kernel as in Lua", function()
    local f = prof.filter
    local where = f.value("text", "*/1?", "/item/7") & ~f.value("number", { min = 12, max = 18 })
      | f.value("number", 40, -1)
    local calls, stats =
      values.samples { command = values.command("strings", 50), probes = take(), where = where }
    local numbers = {}
    for at, call in ipairs(calls) do
      numbers[at] = call.values.number
    end
    assert.same({ 7, 10, 11, 19, 40 }, numbers)
    assert.same({ 50, 45 }, { stats.taken, stats.filtered })
  end)

  it("that the kernel drops take no room in its ring #host", function()
    local where = prof.filter.value("text", "/item/19999")
    local given = {
      command = values.command("strings", 20000),
      probes = take(),
      where = where,
      buffer = 65536,
      queue = 1,
    }
    local calls, stats = values.samples(given)
    assert.same({ 1, 0 }, { #calls, stats.lost })
  end)

  it("that the kernel cannot know yet are left to Lua, and the rest of the filter is not #host", function()
    local f = prof.filter
    local function count(what, probes, where)
      return #values.samples { command = values.command(what, 0), probes = probes, where = where }
    end
    local fill = { { name = "fill", returns = true, capture = { size = "result" } } }
    assert.equal(1, count("kinds", fill, f.value("size", { max = -1 })))
    assert.equal(0, count("kinds", fill, f.value("size", 3) & f.comm "other"))
    assert.equal(1, count("bad", take(), f.value("text", "a cold*")))
    assert.equal(5, count("bad", take(), ~f.value "text"))
  end)

  it("are refused for a function whose arguments the compiler has changed #host", function()
    sampling.need "bpf"
    local given = {
      command = values.command("changed", 0),
      probes = { { name = "changed", capture = { text = "str(arg1)" } } },
    }
    given.probes[1].name = assert(select(2, prof.sampler(given)):match "compiler's copy (changed%S+),")
    assert.equal("changed", values.samples(given)[1].values.text)
  end)

  it("become labels only where asked, and only so many #host", function()
    local given = { command = values.command("strings", 30), probes = take(), by = "text", max_labels = 10 }
    local calls, stats, profile = values.samples(given)
    local counts = prof.aggregate { key = "text" }(profile)
    assert.same({ 20, 20, 1 }, { stats.label_overflow, counts["[other]"], counts["/item/9"] })
    assert.same({ "/item/29", "[other]" }, { calls[30].values.text, calls[30].labels.text })
    assert.is_nil(calls[1].labels.number)
    assert.equal(1, profile:filter(prof.filter.value("text", "*/3")):total())
  end)

  it("stay text in the terminal and in every format #host", function()
    sampling.need "bpf"
    local folder <close> = support.folder()
    local outputs = "-o p.pb.gz -o p.html -o p.jsonl -o p.svg -o p.speedscope.json -o p.gecko.json"
    local line =
      "$prof trace --probe take --capture 'text=str(arg1)' --by text %s -- %s && $prof report --by text p.pb.gz"
    local out, said, status =
      support.run_in(folder, line:format(outputs, table.concat(values.command("bad", 0), " ")))
    assert.equal(0, status, said)
    assert.matches(' text="\\x1b[2J<b>\\x0a\\xff"\n', out, 1, true)
    assert.matches("take text=nil\n.*5 values could not be read", out .. said)
    for _, text in ipairs {
      out,
      support.read(folder / "p.html"),
      support.read(folder / "p.jsonl"),
      support.read(folder / "p.svg"),
    } do
      assert.same({ false, true }, { text:find "\27" ~= nil, utf8.len(text) ~= nil })
    end
    assert.is_nil(support.read(folder / "p.html"):find("[2J<b>", 1, true))
  end)

  it("give `prof latency` its figures by label, and its slowest calls #host", function()
    sampling.need "bpf"
    local out = support.must {
      support.prof,
      "latency",
      "handle",
      "--capture",
      "name=str(arg1)",
      "--by",
      "name",
      "--",
      table.unpack(values.command("requests", 20)),
    }
    assert.matches('count 120,.* 40 [^\n]*/half\n.*slowest%s*\n[^\n]*name="/', out)
  end)
end)

describe("a USDT probe, with BPF,", function()
  it("raises its semaphore, has its arguments, and is timed to another", function()
    local capture = { small = "arg1", item = "str(arg2)", word = "arg3", constant = "arg4" }
    local probe = { usdt = "shop:sold", to = "usdt:paid", capture = capture }
    local marks = values.samples { command = values.command("marks", 2), probes = { probe } }
    assert.same({
      { small = -1, item = "apple", word = -100, constant = -5 },
      { small = -2, item = "apple", word = 200, constant = -5 },
    }, { marks[1].values, marks[2].values, marks[3] })
    assert.same(
      { "shop:sold", -2, 200 },
      { marks[2].probe, marks[2].args[1], marks[2].args[3], marks[2].result }
    )
    assert.is_true(marks[1].weight > 1.5e6)
    assert.matches("^;_start;.*;main;", sampling.path(marks[1].stack))
  end)

  it("is attached to a running process, whose semaphore it lowers again #host", function()
    sampling.need "bpf"
    local process <close> = sampling.running(values.command("marks", 1000000))
    local memory <close> = assert(prof.memory(process.pid))
    local semaphore = assert(memory:symbol "sold_semaphore")
    do
      local session <close> = assert(prof.sampler { pid = process.pid, probes = { "usdt:shop:sold" } })
      assert(session:start())
      assert.same({ -5, 1 }, { session:samples()().args[4], (memory:unpack("I2", semaphore)) })
    end
    assert.equal(0, memory:unpack("I2", semaphore))
  end)

  it("that is missing, or lacks an argument, is refused with the reason #host", function()
    sampling.need "bpf"
    local function refusal(probe)
      return (select(2, prof.sampler { command = values.command("marks", 1), probes = { probe } }))
    end
    assert.matches("no such USDT probe.*did you mean 'shop:sold'", refusal "usdt:shop:sould")
    assert.matches(
      "'x' at shop:sold: it has 4 arguments",
      refusal { usdt = "shop:sold", capture = { x = "arg5" } }
    )
    assert.matches("to itself", refusal { usdt = "shop:sold", to = "usdt:sold" })
    assert.matches("has only the first", refusal { usdt = "shop:sold", to = "usdt:shop:gone" })
  end)
end)

describe("prof list probes #host", function()
  it("shows the marks and functions of a program or a process", function()
    local process <close> = sampling.running(values.command("marks", 1000000))
    for _, target in ipairs { values.command()[1], tostring(process.pid) } do
      local out = support.must { support.prof, "list", "probes", target }
      assert.matches("^values +usdt:shop:paid  %(%)\nvalues +usdt:shop:sold  %(i8, u64, i32, i32%)\n", out)
      assert.matches("\nvalues +handle\n.*\nlibc.so.6 +malloc\n", out)
    end
    assert.same(
      { { name = "take", kind = "function", path = values.command()[1] } },
      prof.probes { command = values.command(), match = "tak?" }
    )
  end)
end)
