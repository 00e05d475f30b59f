-- The forms of `perf script` that this machine's perf cannot be made to print. live/perf_script_spec.lua has the rest.

local profiles = require "spec.support.profiles"

local function read(text, how)
  local profile, notices = assert(profiles.load(text, how))
  return profiles.render(profile, "folded"), table.concat(notices, "\n"), profile
end

local function sample(event, period, ...)
  local frames = ""
  for i, frame in ipairs { ... } do
    frames = frames .. ("\t%16x %s\n"):format(i * 16, frame)
  end
  return ("app   100 [001]    50.000100: %10d %s: \n%s\n"):format(period, event, frames)
end

local function leaf(frame)
  local stack = assert(profiles.load(sample("cycles", 1, frame))):stacks()()
  return stack[#stack]
end

describe("a frame of perf script", function()
  it("loses its offset and its module, even one that is no path", function()
    assert.equal(
      "app;bpf_prog_f_[k] 3\n",
      (read "app 1 5.0: 3 cycles:\n\tffffffffc0001000 bpf_prog_f+0x10 (bpf_prog_f)\n")
    )
    for text, expected in pairs {
      ["f(int) (/my (old) dir/app)"] = { "f(int)", "app" },
      ["f+0x4 (/lib/a.so+0x1234)"] = { "f", "a.so" },
      ["operator()(int)"] = { "operator()(int)" },
      ["run (app.js:3)"] = { "run (app.js:3)" },
      ["JS:*run /srv/app.js:3:9+0x20 (/tmp/perf-7.map)"] = { "JS:*run /srv/app.js:3:9", "perf-7.map" },
    } do
      assert.same(expected, { leaf(text).name, leaf(text).module })
    end
  end)

  it("is unnamed if it has only a module, also after folding", function()
    local folded, _, profile = read "app 1 5.0: 3 cycles:\n\t7f10  (/lib/libc.so)\n"
    assert.equal("app;[libc.so] 3\n", folded)
    assert.equal("no_symbol", profile:stacks()()[1].unknown)
    assert.equal("no_symbol", profiles.load(folded):stacks()()[2].unknown)
  end)

  it("needs no indentation", function()
    assert.equal("app;work 1\n", (read "app 12 cycles:\n4005d0 work (/bin/app)\n"))
    assert.equal(
      "app;main;add 1\ndd;f 1\n",
      (read "app 12 cycles:\n4005d0 add (/bin/app)\n4005e0 main (/bin/app)\ndd 13 cycles:\n10 f (/dd)\n")
    )
  end)

  it("is demangled where perf has left that undone, or half done", function()
    for symbol, name in pairs {
      ["_ZN5words5tally17h0123456789abcdefE"] = "words::tally",
      ["_RNvCs1234_5words5tally"] = "words::tally",
      ["_$LT$a..B$u20$as$u20$c..D$GT$::run::h0123456789abcdef"] = "<a::B as c::D>::run",
      ["_ZN2ns5parseEPKc"] = "ns::parse(char const*)",
      ["_Read"] = "_Read",
      ["ns::h0123"] = "ns::h0123",
    } do
      assert.equal(name, leaf(symbol .. "+0x1 (/app)").name)
    end
  end)
end)

describe("the events of perf script", function()
  local hybrid = sample("cpu_core/cycles:P/", 700, "f (/a)")
    .. sample("cpu_atom/cycles:P/", 300, "g (/a)")
    .. sample("cpu_atom/cycles:P/", 5, "f (/a)")

  it("are added up over a hybrid CPU's kinds of core", function()
    local folded, notice, profile = read(hybrid)
    assert.same({ "app;f 705\napp;g 300\n", "cycles" }, { folded, profile.event })
    assert.equal("in: adding up cpu_atom/cycles:P/ and cpu_core/cycles:P/; --event chooses one", notice)
    assert.equal(folded, (read(hybrid:gsub(":P/", "/P"), { event = "cycles" })))
  end)

  it("can be had for one kind", function()
    assert.equal("app;f 5\napp;g 300\n", (read(hybrid, { event = "cpu_atom/cycles/" })))
    assert.equal("app;f 700\n", (read(hybrid, { event = "cpu_core/cycles:P/" })))
  end)

  it("stay apart if they are raw codes, or of other PMUs", function()
    for _, pair in ipairs { { "cpu_core/r3c/", "cpu_atom/r3c/" }, { "imc_0/reads/", "imc_1/reads/" } } do
      local folded, notice = read(sample(pair[1], 2, "f") .. sample(pair[2], 3, "f"))
      assert.equal("app;f 2\n", folded)
      assert.matches("--event chooses another", notice, 1, true)
    end
  end)
end)

describe("a heading of perf script", function()
  it("is read with the wider ids of later versions", function()
    local _, _, profile = read(("Web Content 2 %7d/%-7d %10d cycles: \n\t%16x f\n\n"):format(10, 11, 9, 16))
    local _, weight, labels = profile:stacks()()
    assert.same({ 9, { comm = "Web Content 2", pid = 10, tid = 11 } }, { weight, labels })
  end)

  it("is read with branches, or a cgroup, after its frame", function()
    local flat = ("%16s   100 %10d cycles:  %16x f (/a)"):format("app", 4, 16)
    for _, after in ipairs {
      " 0x10/0x20/P/-/-/0  0x30/0x40/M/-/-/2 ",
      " N/A 4K /user.slice",
      "\t IPC: 0.50 (1/2) ",
    } do
      assert.equal("app;f 4\n", (read(flat .. after .. "\n")))
      assert.equal("app;f 8\n", (read(sample("cycles", 4, "f (/a)"):gsub("\n$", after .. "\n"):rep(2))))
    end
  end)
end)

describe("perf script's output, as an editor or a mail has left it,", function()
  local chain = "\t            11b5 add (/a)\n  a.c:9\n\tffffffff81000010 f (k)\n  k[10]\n\n"
  for name, change in pairs {
    ["with tabs as spaces"] = { "\t", "        " },
    ["with no space at the ends of lines"] = { " +\n", "\n" },
    ["with runs of spaces squeezed"] = { "  +", " " },
    ["with no blank lines"] = { "\n\n", "\n" },
  } do
    it("reads the same " .. name, function()
      for _, fields in ipairs { "  50.000100:    1001001 cycles: ", "   1001001 cycles: ", "" } do
        local text = ("Web Content 2 16680 " .. fields .. "\n" .. chain):rep(2)
        local expected = ("Web Content 2;f_[k];add %d\n"):format(fields == "" and 2 or 2002002)
        assert.equal(expected, (read((text:gsub(change[1], change[2])))), fields)
      end
    end)
  end

  it("reads the same when it is indented or double-spaced", function()
    local text = ("app 16680 50.000100: 4 cycles: \n" .. chain):rep(2)
    assert.equal("app;f_[k];add 8\n", (read((text:gsub("\n", "\n\n")))))
    assert.equal("app;f_[k];add 8\n", (read((text:gsub("[^\n]+", "    %0")))))
  end)
end)

describe("perf's warnings", function()
  local clean = sample("cycles", 3, "work (/app)", "main (/app)"):rep(2)

  it("are passed on as notices, wherever in a line they land", function()
    local warning = "Failed to open /lib/gone.so, continuing without symbols\n"
    for at = 0, #clean do
      local folded, notice = read(clean:sub(1, at) .. warning .. clean:sub(at + 1))
      assert.same({ "app;main;work 6\n", "in: perf said: " .. warning:sub(1, -2) }, { folded, notice })
    end
  end)

  it("count as lost what they say is, but not twice", function()
    local warning = "Warning:\nProcessed 8 samples and lost 75.00%!\n\n"
    assert.equal(6, select(3, read(clean .. warning)):stats().lost)
    local record = "app   100 [001]    50.000100: PERF_RECORD_LOST lost 6\n"
    assert.equal(6, select(3, read(record .. clean .. warning)):stats().lost)
  end)

  it("do not shift the number of a bad line", function()
    local _, message = profiles.load("Warning:\n3 out of order events recorded.\n" .. clean .. "what?\n")
    assert.matches("^in:11: expected .*\n  what%?$", message)
  end)

  it("are joined by one about stacks that are as deep as perf goes", function()
    local frames = {}
    for i = 1, 127 do
      frames[i] = "f (/a)"
    end
    assert.matches("roots may be missing", (select(2, read(sample("cycles", 1, table.unpack(frames))))))
    assert.equal("", (select(2, read(sample("cycles", 1, table.unpack(frames, 2))))))
  end)
end)

describe("periods with no event", function()
  it("are not taken for counts of samples", function()
    local weighed = assert(profiles.load(("   1001001 \n\t          4005d0 work\n\n"):rep(2)))
    assert.same({ 2002002, 2, "unnamed events" }, { weighed:total(), weighed:stats().samples, weighed.event })
  end)
end)

describe("perf script's text that starts with the end of a round", function()
  it("is not taken for folded lines", function()
    local line = ("%16s %5d  %16x %s\n"):format("app", 100, 16, "f")
    assert.equal("app;f 2\n", (read("PERF_RECORD_FINISHED_ROUND\n" .. line .. line)))
  end)
end)
