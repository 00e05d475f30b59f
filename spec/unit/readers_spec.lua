local files = require "prof.util.files"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local support = require "spec.support"

local function refusal(bytes, how)
  local profile, message = profiles.load(bytes, how)
  assert.is_nil(profile)
  return message
end

local FOLDED =
  "# interval: 100\n\nmy app 2;main;naïve 3\nmy app 2;main;read_[k]\t1.5\nmy app 2;main;naïve 4\n"

local PERF = [[
# ========
# captured on    : Thu Jan  1 00:00:00 2026
#
Web Content 2 100/101 [003]  50.000100:     250000 cpu-clock:u:
	ffffffff81000010 vfs_read+0x10 ([kernel.kallsyms])
	            1200 peek+0x4 (inlined)
	            1200 parse(char const*, int)+0x4 (/srv/my app (deleted))
	            1100 [unknown] (/srv/my app (deleted))

swapper     0/0     [000]  50.000200:          7 page-faults:
	ffffffff81000020 clear_page+0x1 ([kernel.kallsyms])

dd 7/7 [001]  50.000300: PERF_RECORD_LOST lost 12
dd 7/7 [001]  50.000400:     500000 cpu-clock:u:
	    7f0000001000 Lapp/A;::run->Lapp/B;::step+0x8 (/tmp/perf-7.map)
]]

local BPFTRACE = [[
Attaching 1 probe...
^C

@start[12]: 99
@[
    read+18
    main+40
,
    vfs_read+5
    entry_SYSCALL_64_after_hwframe+110
, my app, 42]: 7
@[
    0x7f12
, , my app, 42]: 2
@bytes[
    malloc+0
]: 4096
]]

local SPEEDSCOPE = [=[
{"$schema": "https://www.speedscope.app/file-format-schema.json",
 "shared": {"frames": [{"name": "a"}, {"name": "b", "file": "b.py", "line": 4}]},
 "profiles": [
  {"type": "evented", "name": "one", "unit": "milliseconds", "startValue": 0, "endValue": 9, "events": [
   {"type": "O", "frame": 0, "at": 0}, {"type": "O", "frame": 1, "at": 2},
   {"type": "C", "frame": 1, "at": 5}, {"type": "C", "frame": 0, "at": 9}]},
  {"type": "sampled", "name": "two", "unit": "seconds", "startValue": 0, "endValue": 1,
   "samples": [[0], [0, 1]], "weights": [0.25, 0.5]}]}
]=]

describe("reading", function()
  local function utf16(text, order)
    return order:pack(0xfeff)
      .. text:gsub(utf8.charpattern, function(character)
        return order:pack(utf8.codepoint(character))
      end)
  end
  local savings = {
    CRLF = function(text)
      return (text:gsub("\n", "\r\n"))
    end,
    ["a byte-order mark"] = function(text)
      return "\xef\xbb\xbf" .. text
    end,
    ["UTF-16LE"] = function(text)
      return utf16(text, "<I2")
    end,
    ["UTF-16BE"] = function(text)
      return utf16(text, ">I2")
    end,
    ["gzip in two parts"] = function(text)
      return files.gzip(text:sub(1, 30)) .. files.gzip(text:sub(31))
    end,
    ["blank lines first and no last line break"] = function(text)
      return "\n\n" .. text:sub(1, -2)
    end,
  }
  for name, save in pairs(savings) do
    it("takes each text format with " .. name, function()
      for _, text in ipairs { FOLDED, PERF, BPFTRACE, SPEEDSCOPE } do
        assert.equal(profiles.folded(text), profiles.folded(save(text)))
      end
    end)
  end

  it("never raises or hangs on a damaged file", function()
    math.randomseed(11)
    local pprof = require "prof.codec.pprof.encode"(profiles.example())
    local dir <close> = support.folder()
    for _, bytes in ipairs { FOLDED, PERF, BPFTRACE, SPEEDSCOPE, pprof } do
      for _ = 1, 150 do
        local at = math.random(#bytes)
        local damaged = bytes:sub(1, at)
          .. string.char(math.random(0, 255))
          .. bytes:sub(at + math.random(1, 9))
        local profile, message = prof.load(support.write(dir / "in", damaged))
        assert.truthy(
          profile and profile:write("/dev/null", { format = "text" }) or not message:find "%.lua:%d+: ",
          message
        )
      end
    end
  end)

  it("says what it cannot read", function()
    assert.matches("^in: not a profile in a format that prof reads: bpftrace, callgrind,", refusal "\1\2\0\0")
    assert.matches("^in: not a profile", refusal '{"a": "b;c"}')
    assert.matches(
      "^in: not a profile",
      refusal "            CPU0       CPU1       \n  24:   5   7   timer\n"
    )
    assert.matches("^in: not a profile", refusal "Changes in this release:\n\tadd a thing\n")
    assert.equal("cannot read in: the gzip data is cut short", refusal(files.gzip(FOLDED):sub(1, 30)))
    assert.same({ nil, "cannot read /no/such: No such file or directory", 2 }, { prof.load "/no/such" })
    assert.same({ nil, "cannot read /: Is a directory", 21 }, { prof.load "/" })
  end)

  it("names a file of another kind, even if it is gzipped or said to be a profile", function()
    local dir <close> = support.folder()
    support.write(dir / "p.folded", FOLDED)
    local function output(command)
      return (support.run_in(dir, command))
    end
    for kind, bytes in pairs {
      ["a zip archive"] = "PK\3\4\x14\0\0\0\8\0",
      ["a tar archive"] = output "tar c p.folded",
      ["compressed with xz"] = output "xz -c p.folded",
      ["compressed with zstd"] = "\x28\xb5\x2f\xfd\x24\8",
      ["compressed with bzip2"] = "BZh91AY&SY;\8 1",
      ["an ELF program"] = output "head -c 4096 /bin/sh",
      ["a PNG picture"] = "\x89PNG\r\n\x1a\n\0\0",
      ["a PDF document"] = "%PDF-1.7\n/Length 5\n",
      ["an HTML page"] = profiles.render(profiles.example(), "html"),
      ["an SVG picture"] = profiles.render(profiles.example(), "svg"),
      ["the output of `perf report`"] = "# Samples: 5\n#\n# Overhead  Symbol\n  50.00%  f\nmain;f 3\n",
    } do
      assert.matches("^in: this is " .. kind, refusal(bytes))
      assert.matches("^in: this is " .. kind, refusal(files.gzip(bytes), { format = "pprof" }))
    end
    assert.equal("<html>;<body> 2\n", profiles.folded "<html>;<body> 2\n")
  end)

  it("refuses what is past its limits", function()
    assert.equal("in: a stack has more than the limit of 65536 frames", refusal(("f;"):rep(65536) .. "g 1"))
    assert.matches(
      "more than the limit of 2^63",
      refusal "a 9000000000000000000\nb 9000000000000000000",
      1,
      true
    )
    local dir <close> = support.folder()
    support.must { "truncate", "-s", "5G", dir / "sparse" }
    assert.matches("larger than the limit of 4096 MiB", (select(2, prof.load(dir / "sparse"))))
  end)

  it("refuses a gzip bomb without keeping it #host #unsanitized", function()
    local dir <close> = support.folder()
    local bomb = support.write(dir / "bomb.gz", files.gzip(("a"):rep(1 << 20)):rep(1025))
    local script = "print(select(2, require('prof').load(arg[1])), collectgarbage 'count' < 300000)"
    local out = support.must { support.prof, support.write(dir / "load.lua", script), bomb }
    assert.matches("unpacks to more than the limit of 1024 MiB\ttrue", out)
  end)
end)

describe("folded input", function()
  it("takes comments, tabs, fractions, and spaces and digits in names", function()
    assert.equal("my app 2;main;naïve 7\nmy app 2;main;read_[k] 1.5\n", profiles.folded(FOLDED))
  end)

  it("names the line that it cannot read", function()
    assert.equal(
      "in:2: expected frames joined by ';', then a space and a weight\n  a;\\x1bc",
      refusal "a;b 1\na;\27c\n"
    )
    assert.matches("^in:1: the weight '1,5' is ambiguous", refusal "a;b 1,5\n")
    assert.matches("^in:1: the weight %-2 is negative", refusal "a;b -2\n")
    assert.matches("^in:1: expected", refusal "a;b 0x10\n")
  end)

  it("tells a name that starts with # from a comment", function()
    local stacks = "#<Class:Foo>#bar 5\n#private;f 2\nmain;f 3\n"
    local profile, notices =
      profiles.load("# run 1\n#interval: 100\n## Part 2\n#\n#note\n# a;b 9\n" .. stacks)
    assert.same({ stacks, {} }, { profiles.render(profile, "folded"), notices })
    assert.matches("^in:2: the weight '1,5' is ambiguous", refusal "a 1\n#<Class:Foo>#bar 1,5\n")
    profile, notices = profiles.load "a 1\n#run 2\n"
    assert.equal(3, profile:total())
    assert.matches("line 2 is read as a stack", notices[1])
  end)

  it("loses no line of its own as a comment", function()
    local profile = prof.profile()
    profile:add({ "f" }, 2, { comm = "# 1" })
    assert.equal("\\x23 1;f 2\n", profiles.folded(profiles.render(profile, "folded")))
  end)

  it("remarks on two columns of weights", function()
    assert.matches("every line ends in two numbers", select(2, profiles.load "a;b 1 2\na;c 3 4\n")[1])
    assert.same({}, (select(2, profiles.load "a;worker 1 2\na;c 4\n")))
  end)

  it("takes the unit that the file cannot state", function()
    local profile = profiles.load("a 2\nb 0.5", { unit = "ms" })
    assert.same({ "nanoseconds", 2500000 }, { profile.unit, profile:total() })
    assert.equal(5, profiles.load("a 2\nb 3", { unit = "samples" }):stats().samples)
  end)
end)

describe("perf script input", function()
  it("sums the periods of the first event, and says that there are others", function()
    local profile, notices = profiles.load(PERF)
    assert.equal(
      "Web Content 2;[my app];parse(char const*, int);peek_[i];vfs_read_[k] 250000\n"
        .. "dd;Lapp/A:::run_[j];Lapp/B:::step_[j] 500000\n",
      profiles.render(profile, "folded")
    )
    assert.same({ "in: reading cpu-clock, of cpu-clock, page-faults; --event chooses another" }, notices)
    local time, _, _, labels, cpu = profile:samples()()
    assert.same({ 50000100000, { comm = "Web Content 2", pid = 100, tid = 101 }, 3 }, { time, labels, cpu })
    assert.same({ "nanoseconds", 12 }, { profile.unit, profile:stats().lost })
  end)

  it("reads the event that is chosen", function()
    assert.equal("swapper;clear_page_[k] 7\n", profiles.folded(PERF, { event = "page-faults" }))
    assert.equal(
      "in: there is no event 'cycles'; it has cpu-clock, page-faults",
      refusal(PERF, { event = "cycles" })
    )
  end)

  it("takes other choices of fields", function()
    for text, folded in pairs {
      ["  cc 5 1.5: 9 cycles:  40 main+0x4 (/cc)\n  cc 5 1.6: 1 cycles:  4 f (/cc)"] = "cc;f 1\ncc;main 9\n",
      ["a 1 2 3\n\t10 f\n\t20 main\n\n"] = "a 1 2;main;f 1\n",
      ["a 5 1000 cycles:\n\t10 f (/a)\n  a.c:3\n\t20 main (/a)\n  a[20]\n  :0\n"] = "a;main;f 1000\n",
      ["a 5 [0] K 1.5: sched:sched_switch: prev_comm=a prev_pid=5\n\t10 f (/a)\n"] = "a;f 1\n",
    } do
      assert.equal(folded, profiles.folded(text))
    end
  end)

  it("names the line that it cannot read", function()
    assert.matches("^in:16: expected a sample's heading or a frame", refusal(PERF .. "what is this?\n"))
  end)
end)

describe("bpftrace input", function()
  it("puts the kernel's stack above the user's, whatever their order in the key", function()
    assert.equal(
      "my app;0x7f12 2\nmy app;main;read;entry_SYSCALL_64_after_hwframe_[k];vfs_read_[k] 7\n",
      profiles.folded(BPFTRACE)
    )
    assert.same(
      { "in: reading @, of @, @bytes; --event chooses another" },
      (select(2, profiles.load(BPFTRACE)))
    )
    assert.equal("malloc 4096\n", profiles.folded(BPFTRACE, { event = "@bytes" }))
  end)

  describe("of a map that is printed twice", function()
    local function printed(...)
      return ("@[\n    %s+1\n]: %d\n"):rep(select("#", ...) // 2):format(...)
    end
    local function read(text)
      local profile, notices = profiles.load(text)
      return profiles.render(profile, "folded"), table.concat(notices)
    end

    it("reads the last printing if the map only grew", function()
      for _, gap in ipairs { "", "\n" } do
        local folded, notice = read(printed("f", 2, "g", 6) .. gap .. printed("h", 1, "f", 5, "g", 6))
        assert.equal("f 5\ng 6\nh 1\n", folded)
        assert.matches("@ is printed 2 times .* only the last is read", notice)
      end
    end)

    it("adds up printings of a map that was cleared, and says so", function()
      local folded, notice = read(printed("f", 2, "g", 6) .. "\n" .. printed("g", 4, "f", 5))
      assert.equal("f 7\ng 10\n", folded)
      assert.matches("they are added up", notice)
    end)

    it("does not take two processes' equal stacks for that", function()
      assert.equal("f 7\n", (read(printed("f", 2, "f", 5))))
      assert.same({ "f 2\ng 1\n", "" }, { read(printed("f", 2, "g", 1)) })
    end)
  end)

  it("refuses an entry that is cut short", function()
    assert.matches("^in:18: this entry does not end", refusal(BPFTRACE .. "@[\n    f+1\n"))
  end)
end)

describe("speedscope input", function()
  it("reads evented and sampled profiles, in nanoseconds", function()
    assert.equal(
      "one;a 6000000\none;a;b 3000000\ntwo;a 250000000\ntwo;a;b 500000000\n",
      profiles.folded(SPEEDSCOPE)
    )
  end)

  it("says what is wrong", function()
    assert.matches("^in:8: not valid JSON", refusal((SPEEDSCOPE:gsub("0.25,", "0.25"))))
    assert.matches("^in:1: not valid JSON.*\n  ```json$", refusal("```json\n" .. SPEEDSCOPE .. "```\n"))
    assert.equal(
      "in: it refers to frame null, which it does not have",
      refusal((SPEEDSCOPE:gsub("%[0, 1%]", "[0, null, 1]")))
    )
    assert.equal("in: a profile has 2 samples but 1 weights", refusal((SPEEDSCOPE:gsub("0.25,", ""))))
    assert.equal(
      "in: it refers to frame 7, which it does not have",
      refusal((SPEEDSCOPE:gsub("%[0, 1%]", "[7]")))
    )
  end)
end)

describe("pprof input", function()
  local function foreign(location_id)
    return require("prof.protobuf").encode(require("prof.codec.pprof.schema").Profile, {
      string_table = { "", "objects", "count", "delay", "microseconds", "/lib/a.so" },
      sample_type = { { type = 1, unit = 2 }, { type = 3, unit = 4 } },
      mapping = {
        { id = 9, memory_start = 0x7000, memory_limit = 0x8000, file_offset = 0x1000, filename = 5 },
      },
      location = { { id = 4, mapping_id = 9, address = 0x7010 } },
      sample = { { location_id = { location_id }, value = { 2, 30 } } },
    })
  end

  it(
    "reads the column that pprof shows, or the one chosen, and names bare addresses by their file",
    function()
      assert.equal("a.so+0x1010 30000\n", profiles.folded(foreign(4)))
      assert.equal("a.so+0x1010 2\n", profiles.folded(foreign(4), { event = "objects" }))
    end
  )

  it("refuses stacks that are too many and too deep before it makes them", function()
    local lines, samples = {}, {}
    for i = 1, 20000 do
      lines[i], samples[i] = { line = 1 }, { location_id = { 1 }, value = { 1 } }
    end
    local bytes = require("prof.protobuf").encode(require("prof.codec.pprof.schema").Profile, {
      string_table = { "", "objects" },
      sample_type = { { type = 1 } },
      location = { { id = 1, line = lines } },
      sample = samples,
    })
    assert.equal(
      "in: its stacks have 400000000 frames in all, more than the limit of 268435456",
      refusal(bytes)
    )
  end)

  it("says what is wrong", function()
    assert.equal("in: it refers to location 5, which it does not have", refusal(foreign(5)))
    assert.equal("in: the protocol buffer is damaged or cut short", refusal(foreign(4):sub(1, -3)))
  end)
end)

describe("a stack of millions of frames, under a cap of 256 MiB, #unsanitized", function()
  local DEPTH = 12 << 20
  local speedscope =
    '{"shared":{"frames":[{"name":"f"}]},"profiles":[{"type":"sampled","weights":[1],"samples":[[%s0]]}]}'
  for name, make in pairs {
    folded = function()
      return ("f;"):rep(DEPTH) .. "g 1\n"
    end,
    perf = function()
      return "a 1 1.0: 1 cycles:\n" .. ("\t 1 f (m)\n"):rep(1 << 17) .. "never read\n"
    end,
    bpftrace = function()
      return "@[\n" .. ("    f+1\n"):rep(1 << 17) .. "]: never read\n"
    end,
    speedscope = function()
      return speedscope:format(("0,"):rep(DEPTH))
    end,
    pprof = function()
      local sample = require("prof.protobuf").encode({ { 1, "ids", "bytes" } }, { ids = ("\1"):rep(DEPTH) })
      return require("prof.protobuf").encode({ { 2, "sample", "bytes" } }, { sample = sample })
    end,
  } do
    it("is refused for its depth before it is read whole: " .. name, function()
      local dir <close> = support.folder()
      local path = support.write(dir / "deep", make())
      local _, err = support.run { "prlimit", "--as=268435456", support.prof, "report", "--from", name, path }
      assert.matches("more than the limit of 65536 frames", err)
    end)
  end
end)
