local cjson = require "cjson"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local support = require "spec.support"

local WRITERS = { "callgrind", "folded", "gecko", "html", "jsonl", "pprof", "speedscope", "svg", "text" }

local function contents(profile)
  local all =
    { profile.unit, profile.event, profile.period, profile.start_time, profile.duration, profile.exit_status }
  all.stats, all.stacks, all.samples = profile:stats(), {}, {}
  for stack, weight, labels, count in profile:stacks() do
    table.insert(all.stacks, { stack, weight, labels, count })
  end
  for time, stack, weight, labels, cpu in profile:samples() do
    table.insert(all.samples, { time, stack, weight, labels, cpu })
  end
  return all
end

describe("folded output", function()
  it("marks kinds, Lua definitions and incomplete stacks", function()
    assert.equal(
      [[
app;main;handler (site.lua:7);vfs_read_[k] 20000000
app;main;parse(char const*) 10000000
app;main;parse(char const*);peek_[i] 40000000
java;[incomplete: truncated];Hot.run_[j] 10000000
worker 1;main;app+0x2000 5000000
worker 1;main;handler (site.lua:7);handler (site.lua:7) 15000000
]],
      profiles.render(profiles.example(), "folded")
    )
  end)

  it("merges by name, and keeps separators out of names", function()
    local p = prof.profile()
    p:add({ { name = "a;b\nc", address = 1 } }, 1)
    p:add({ { name = "a;b\nc", address = 2 } }, 1.5)
    p:add({}, 1e-7)
    assert.equal("[no stack] 0.0000001\na:b c 2.5\n", profiles.render(p, "folded"))
  end)
end)

describe("a runtime's frames", function()
  it("say where a script's function is defined, have colours of their own, and survive pprof", function()
    local p, colours = prof.profile(), {}
    for _, kind in ipairs { "lua", "python", "java", "javascript", "unheard of" } do
      p:add({ { name = "f", kind = kind, file = kind, start_line = 3, line = 5 } }, 1)
      colours[require("prof.drawing").colour { name = "f", kind = kind }] = true
    end
    assert.equal("f 2\nf (javascript:3) 1\nf (lua:3) 1\nf (python:3) 1\n", profiles.render(p, "folded"))
    assert.equal(5, #require("prof.names").sorted_keys(colours))
    assert.same(contents(p), contents(assert(profiles.load(profiles.render(p, "pprof")))))
    assert.matches(">Python<", profiles.render(p, "svg"))
  end)
end)

describe("the table", function()
  it("counts a recursive function once, and says what is missing", function()
    local text = profiles.render(profiles.example(), "text")
    assert.matches(
      "^100 ms of cpu%-clock, 100 samples, 25 lost, 10.0%% incomplete, 5.0%% unnamed, 35 of 35 in a VM named\n",
      text
    )
    assert.matches("15.0%% +15.0 ms +35.0%% +35.0 ms +handler %(site.lua:7%)\n", text)
    assert.matches(" 0.0%% +0 +90.0%% +90.0 ms +app +main\n", text)
  end)
end)

describe("the flame graph", function()
  it("gives each frame its share of the width", function()
    local svg = profiles.render(profiles.example(), "svg")
    assert.matches(
      'data%-at="0.2 0.5 3" data%-short="parse"><title>parse%(char const%*%)\n50.0 ms, 50.00%%',
      svg
    )
    assert.matches('<title>peek\n[^<]*</title><rect x="247.20" y="%d+" width="469.80"', svg)
  end)
end)

describe("pprof", function()
  it("loses nothing of a recording", function()
    local profile = profiles.example()
    profile.exit_status = 3
    assert.same(contents(profile), contents(assert(profiles.load(profiles.render(profile, "pprof")))))
  end)

  it("loses nothing of random profiles, which also survive as folded stacks and in speedscope", function()
    math.randomseed(8)
    local function pick(...)
      return (select(math.random(select("#", ...)), ...))
    end
    local mapping = { path = "/lib/x.so", start = 0, limit = 4096, offset = 0 }
    for _ = 1, 25 do
      local profile = prof.profile {
        unit = pick("bytes", "count"),
        event = pick("faults", nil),
        period = pick(1, 2.5, nil),
      }
      for entry = 1, math.random(0, 12) do
        local stack = {}
        for depth = 1, math.random(6) do
          stack[depth] = {
            name = pick("f", "g h", "é<T>", "7"),
            kind = pick("native", "kernel", "jit", "lua"),
            inlined = pick(true, nil, nil),
            address = pick(0, 64, -1, nil),
            mapping = pick(mapping, nil),
            module = pick("x.so", "other", nil),
            file = pick("a.lua", nil),
            line = pick(5, nil),
            start_line = pick(0, 2, nil),
          }
        end
        local labels = { comm = "c", entry = entry, own = pick(true, false, 0, -4, 0.25, "", "text", nil) }
        profile:add(stack, pick(1, 1 << 40, 0.5), labels, pick(0, 3))
      end
      assert.same(contents(profile), contents(assert(profiles.load(profiles.render(profile, "pprof")))))
      local folded = profiles.render(profile, "folded")
      assert.equal(folded, profiles.folded(folded))
      assert.equal(folded, profiles.folded(profiles.render(profile, "speedscope")))
    end
  end)
end)

describe("Gecko output", function()
  it("repeats a sample by its weight, as the format has none", function()
    local p = prof.profile { unit = "nanoseconds" }
    p:add_sample(9000000, { "short" }, 2000000)
    p:add_sample(15000000, { "long" }, 6000000)
    local file = cjson.decode(profiles.render(p, "gecko"))
    assert.equal(2, file.meta.interval)
    assert.same({ { 0, 2, 0 }, { 1, 4, 0 }, { 1, 6, 0 }, { 1, 8, 0 } }, file.threads[1].samples.data)
  end)

  it("keeps shares when the weights have no common divisor", function()
    local p = prof.profile { unit = "bytes" }
    p:add({ "small" }, 1000000007)
    p:add({ "large" }, 3000000000)
    local counts = { [0] = 0, 0 }
    for _, sample in ipairs(cjson.decode(profiles.render(p, "gecko")).threads[1].samples.data) do
      counts[sample[1]] = counts[sample[1]] + 1
    end
    assert.near(3, counts[1] / counts[0], 0.001)
  end)
end)

describe("JSON Lines", function()
  it("has a line for each sample", function()
    local lines = {}
    for line in profiles.render(profiles.example(), "jsonl"):gmatch "[^\n]+" do
      lines[#lines + 1] = cjson.decode(line)
    end
    assert.equal(100, #lines)
    local sample = lines[51]
    assert.same(
      { 5500000000, 1000000, 0, "app" },
      { sample.time, sample.weight, sample.cpu, sample.labels.comm }
    )
    assert.same(
      { name = "vfs_read", kind = "kernel", module = "kernel", address = "0xffffffff81000010" },
      sample.stack[3]
    )
  end)
end)

for _, format in ipairs(WRITERS) do
  describe(format, function()
    it("is the same from one process to the next", function()
      local dir <close> = support.folder()
      assert(profiles.example():write(dir / "in.pb.gz"))
      local written =
        support.must { support.prof, "convert", dir / "in.pb.gz", "--format", format, "-o", "-" }
      assert.equal(profiles.render(profiles.example(), format), written)
    end)

    it("takes an empty profile and an empty stack", function()
      local p = prof.profile()
      local empty = profiles.render(p, format)
      p:add({}, 1)
      assert.not_equal(empty, profiles.render(p, format))
    end)

    if format ~= "text" and format ~= "jsonl" then -- a table has no roots, and JSON Lines has the label
      it("marks a stack that was cut", function()
        local dir <close> = support.folder()
        local cut = prof.profile()
        cut:add({ "f" }, 1, { status = "short_copy" })
        for _, profile in ipairs { cut, (profiles.load "app;[incomplete: short_copy];f 1") } do
          assert(profile:write(dir / "out", { format = format }))
          assert.truthy(
            require("prof.util.files").read(dir / "out"):find("[incomplete: short_copy]", 1, true)
          )
        end
      end)
    end

    if format ~= "pprof" then
      it("keeps a hostile name as text", function()
        local text = profiles.render(profiles.hostile(), format)
        assert.truthy(utf8.len(text))
        assert.falsy(text:find "[\0-\8\11-\31]" or text:find "\u{202e}")
        assert.matches("onerror", text)
        if format == "svg" or format == "html" then
          assert.not_matches("<img", text)
        end
      end)
    end
  end)
end

describe("writing", function()
  local function write_csv(profile, out)
    out:write("total,", profile:total()):write "\n"
  end

  it("uses a registered format by its extension, and compresses for .gz", function()
    local dir <close> = support.folder()
    prof.format.register { name = "csv", extension = ".csv", write = write_csv }
    assert(profiles.example():write(dir / "a.CSV.gz"))
    assert.equal("total,100000000\n", (support.must { "gzip", "-dc", dir / "a.CSV.gz" }))
  end)

  it("finds a user's format in their folder, even beside a broken one", function()
    local dir <close> = support.folder()
    support.must { "mkdir", dir / "format" }
    support.write(dir / "format/broken.lua", "error 'oops'")
    support.write(
      dir / "format/sum.lua",
      "require('prof').format.register { name = 'sum', write = function(p, out) out:write(p:total()) end }"
    )
    local input = support.write(dir / "in", "a 2\nb 3\n")
    local command =
      { "env", "PROF_PATH=" .. dir.path, support.prof, "convert", input, "-o", "-", "--format", "sum" }
    assert.equal("5", (support.must(command)))
    command[#command] = "broken"
    assert.matches("broken.lua:1: oops", (select(2, support.run(command))))
  end)

  it("leaves the old file, and nothing else, if the writer or the disk fails", function()
    local dir <close> = support.folder()
    local path = support.write(dir / "a.svg", "old")
    prof.format.register {
      name = "failing",
      write = function(_, out)
        out:write "half"
        error "failed"
      end,
    }
    assert.has_error(function()
      prof.profile():write(path, { format = "failing" })
    end)
    local limited = "trap '' XFSZ; ulimit -f 1; echo 'a 1' | %s convert - -o %s"
    assert.matches(
      "cannot write .*a.svg: File too large",
      (select(2, support.run(limited:format(support.prof, path))))
    )
    assert.equal("old", support.read(path))
    assert.same({ "a.svg" }, prof.system.list(dir.path))
  end)

  it("writes through a link, and keeps the file's mode", function()
    local dir <close> = support.folder()
    support.must(("cd %s; touch real; chmod 600 real; ln -s real link.folded"):format(dir.path))
    assert(profiles.example():write(dir / "link.folded"))
    assert.matches("^app;main", support.read(dir / "real"))
    assert.equal("600\n", (support.must { "stat", "-c", "%a", dir / "real" }))
  end)

  it("gives the file to the user who ran sudo", function()
    if prof.system.identity().uid ~= 0 then
      return pending "only root can give a file away"
    end
    local dir <close> = support.folder()
    support.must(
      ("echo 'a 1' | SUDO_UID=1234 SUDO_GID=567 %s convert - -o %s"):format(support.prof, dir / "a.txt")
    )
    assert.equal("1234:567\n", (support.must { "stat", "-c", "%u:%g", dir / "a.txt" }))
  end)

  it("says why a path or a format will not do", function()
    local dir <close> = support.folder()
    assert.equal("html", prof.format.check(dir / "a.html").name)
    assert.same({}, prof.system.list(dir.path))
    assert.same(
      { nil, "cannot write /no/such/a.svg: No such file or directory", 2 },
      { prof.format.check "/no/such/a.svg" }
    )
    assert.matches("Is a directory", (select(2, prof.format.check(dir.path, { format = "svg" }))))
    assert.matches("cannot tell a format .* pprof %(.pb.gz%)", (select(2, prof.format.check "a.png")))
    assert.matches("did you mean 'folded'", (select(2, prof.format.check("a", { format = "foldd" }))))
    assert.matches("No space left", (select(2, profiles.example():write("/dev/full", { format = "text" }))))
  end)

  it("can rescue a profile to a temporary folder", function()
    local path = assert(prof.format.rescue(profiles.example()))
    local saved = prof.load(path)
    os.remove(path)
    assert.equal(100000000, saved:total())
  end)
end)
