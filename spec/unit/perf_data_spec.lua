-- perf.data, in files that are made here. interop/readers_spec.lua has real perf's.

local made = require "spec.support.perf_data"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local support = require "spec.support"

local function refusal(bytes)
  local profile, message = profiles.load(bytes)
  assert.is_nil(profile)
  return message
end

local function folded(records)
  local profile, notices = profiles.load(made.file(records))
  return profiles.render(assert(profile, notices), "folded"), table.concat(notices, "\n")
end

describe("a perf.data", function()
  it("has its mappings, names and forks applied in the order of time", function()
    local text, notices = folded(made.example())
    assert.equal("app;[incomplete: no_mapping];plugin+0x30 7\napp;main+0x20;main+0x10 5\n", text)
    assert.matches("no names or unwind rules for /no/such/main, /no/such/plugin", notices)
    assert.matches("follow frame pointers", notices)
    local profile = assert(profiles.load(made.file(made.example())))
    local time, _, weight, labels = profile:samples()()
    assert.same({ 40, 5, { pid = 8, tid = 8, comm = "app" } }, { time, weight, labels })
    assert.same({ "cpu-clock", "nanoseconds", 3 }, { profile.event, profile.unit, profile:stats().lost })
  end)

  it("names the kernel only from the build that it had, wherever that was loaded", function()
    local dir <close> = support.folder()
    local id, text = ("ab"):rep(20), 0xffffffff92000000
    support.must { "mkdir", "-p", dir / (".debug/.build-id/ab/" .. id:sub(3)) }
    local records = {
      made.build_id("[kernel.kallsyms]", id),
      made.mapping(0, -1, text, 0x10000, text, "[kernel.kallsyms]_text"),
      made.sample(1, 0, 1, made.KERNEL, text + 0x110),
    }
    support.write(dir / "in", made.file(records))
    local out, err = support.run_in(dir, "HOME=$PWD $prof convert in -o -")
    assert.equal("swapper;[kernel]+0xffffffff92000110_[k] 1\n", out)
    assert.matches("kernel frames have no names", err)
    support.write(
      dir / (".debug/.build-id/ab/%s/kallsyms"):format(id:sub(3)),
      "ffffffff81000000 T _text\nffffffff81000100 T idle\nffffffff81000200 T _etext\n"
    )
    assert.equal("swapper;idle_[k] 1\n", (support.run_in(dir, "HOME=$PWD $prof convert in -o -")))
  end)

  it("names generated code from its own machine's map, where that has one name", function()
    local pid = 0x7f000000 + prof.system.identity().pid
    local path = support.write(("/tmp/perf-%d.map"):format(pid), "1000 20 hot\n1020 20 old\n1020 10 new\n")
    finally(function()
      os.remove(path)
    end)
    local function read_from(host)
      return (
        folded {
          made.text_feature(3, host),
          made.exec(1, pid, "vm"),
          made.mapping(2, pid, 0x1000, 0x1000, 0, "//anon"),
          made.sample(3, pid, 1, made.USER, 0x1010, 0x1025),
        }
      )
    end
    assert.equal("vm;[jit]_[j];hot_[j] 1\n", read_from(prof.system.identity().host))
    assert.equal("vm;[jit]_[j];[jit]_[j] 1\n", read_from "another machine")
  end)

  it("is read as far as it goes if it is cut short", function()
    local records = made.example()
    records[#records + 1] = made.sample(80, 8, 100, made.USER, 0x1010):sub(1, -9)
    local text, notices = folded(records)
    assert.equal((folded(made.example())), text)
    assert.matches("it is cut short", notices)
  end)

  it("is refused with the cause", function()
    assert.matches("big%-endian", refusal "2ELIFREP\0\0\0\0\0\0\0\x68")
    assert.matches("header is damaged or cut short", refusal "PERFILE2\x68\0\0\0\0\0\0\0\x90")
    assert.matches("no record at byte 152", refusal(made.file { ("\0"):rep(64) }))
    assert.matches("too short for its event's fields", refusal(made.file { made.record(9, 2, "12345678") }))
    assert.matches("zstd data is damaged", refusal(made.file { made.record(81, 0, "not zstd") }))
    assert.matches("2^63", refusal(made.file { made.sample(1, 1, -1, made.USER, 1) }), 1, true)
    local foreign = { made.text_feature(6, "riscv64") }
    assert.matches("stack copies are of riscv64", refusal(made.file(foreign, made.FIELDS | 3 << 12)))
    assert.truthy(profiles.load(made.file(foreign)))
    assert.matches("limit of 4096 events", refusal(made.file { made.file({}):sub(17):rep(4096) }))
  end)
end)
