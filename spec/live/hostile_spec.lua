-- What a profiled program might try on a privileged prof.
local files = require "prof.util.files"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local run = support.run_in

local function secret_keeper()
  local frame_pointer = prof.system.identity().machine == "x86_64" and "rbp" or "x29"
  return support.fixture("faults/secret.c", "gcc -O2 -fomit-frame-pointer -ffixed-" .. frame_pointer)
end

local function writers()
  local names = {}
  for _, format in ipairs(prof.format.list()) do
    names[#names + 1] = format.write and format.name or nil
  end
  return names
end

-- Each spelling of a number, less its lowest bits: hexadecimal, decimal, as bytes, and as protobuf's varint.
local function spellings(word)
  local varint = ""
  for shift = 7, 35, 7 do
    varint = varint .. string.char(word >> shift & 0x7f | 0x80)
  end
  local hex = ("%x"):format(word >> 8)
  return { hex, hex:upper(), tostring(word // 1000), string.pack("<I5", word >> 8), varint }
end

local function formats_that_show(profile, word, folder)
  local names = {}
  for _, name in ipairs(writers()) do
    assert(profile:write(folder / "out", { format = name }))
    local bytes, shows = assert(files.read(folder / "out")), false
    for _, spelling in ipairs(spellings(word)) do
      shows = shows or bytes:find(spelling, 1, true)
    end
    names[#names + 1] = shows and name or nil
  end
  return names
end

describe("a target #host", function()
  it("cannot have a FIFO, a device or a file of the kernel's opened as its jitdump", function()
    sampling.need "perf"
    local folder <close> = support.folder()
    local dump = support.write(folder / "jit-1.dump", "x")
    local target <close> = sampling.spawn { support.fixture "faults/mapper.c", dump }
    sampling.await(function()
      return not files.status(dump)
    end, "the dump to be mapped")
    support.must { "mkfifo", folder / "fifo" }
    local function is_opened(destination)
      support.must { "ln", "-sfn", destination, dump .. " (deleted)" } -- which is how /proc now spells it
      local _ <close> = assert(prof.sampler { pid = target.pid, backend = "perf" })
      local held = support.run { "ls", "-l", ("/proc/%d/fd"):format(prof.system.identity().pid) }
      return held:find(destination, 1, true) ~= nil
    end
    assert.is_true(is_opened(support.write(folder / "regular", "x")))
    for _, destination in ipairs {
      folder / "fifo",
      "/dev/zero",
      "/proc/version",
      "/sys/devices/system/cpu/online",
    } do
      assert.is_false(is_opened(destination), destination)
    end
  end)

  it("cannot steer root's output with a link or a FIFO of its own", function()
    sampling.need_root "another user's files"
    local folder <close> = support.folder()
    local precious = support.write(folder / "precious", "kept")
    for _, plant in ipairs { "ln -s precious p.folded", "mkfifo p.folded" } do
      local script = ("%s; chown -h 65534 p.folded"):format(plant)
      os.remove(folder / "p.folded")
      local _, err, status =
        run(folder, ("TMPDIR=. $prof record --backend perf -o p.folded -- sh -c '%s'"):format(script))
      assert.matches("cannot write p.folded: it is another user's link or FIFO\nThe profile is saved in", err)
      assert.same({ 1, "kept" }, { status, support.read(precious) })
    end
    local line = "ln -s precious mine.folded; chown -h 65534 mine.folded; SUDO_UID=65534 SUDO_GID=65534 "
    run(folder, line .. "$prof record --backend perf -o mine.folded -o new.svg --stats s -- true")
    for _, name in ipairs { "precious", "new.svg", "s" } do
      assert.equal(65534, files.status(folder / name).owner, name)
    end
  end)

  it("cannot put a control sequence on the terminal through its name", function()
    sampling.need "perf"
    local folder <close> = support.folder()
    local name = "x\27]0;y\7\u{9b}"
    support.must { "cp", secret_keeper(), folder / name }
    local sampled = " --backend perf -e page-faults -c 1 --buffer 16777216"
    for _, command in ipairs { "record -o - -o p.svg" .. sampled, "trace" .. sampled, "top" .. sampled } do
      local out, err = run(folder, ("$prof %s -- ./%s 0"):format(command, support.quote(name)))
      assert.matches("x\\x1b]0", out .. err, 1, true, command)
      assert.not_matches("[\7\27\x9b]", out .. err)
    end
  end)

  it("is never handed to a shell, even as a script with no interpreter line", function()
    sampling.need "perf"
    local folder <close> = support.folder()
    support.write(folder / "script", "touch ran\n")
    local _, err, status = run(folder, "chmod +x script; $prof record --backend perf -- ./script")
    assert.same({ "prof: cannot run ./script: Exec format error\n", 126 }, { err, status })
    assert.is_nil(files.status(folder / "ran"))
  end)

  for _, backend in ipairs { "bpf", "perf" } do
    it("has no word of its stack in any output, even posing as a return address: " .. backend, function()
      local folder <close> = support.folder()
      local secret = 0x1ec2e7c0de48
      for _, unwind in ipairs { "auto", "fp" } do
        local profile = sampling.record(backend, {
          command = { secret_keeper(), ("%x"):format(secret) },
          event = "page-faults",
          period = 1,
          buffer = 1 << 24,
          stacks = "user",
          unwind = unwind,
          timeline = true,
        })
        assert.is_true(select(2, sampling.weight(profile, ";keep_secret;$")) >= 8)
        -- A caller's address is one before where it returns to.
        for stack in profile:stacks() do
          for _, frame in ipairs(stack) do
            assert.is_true(math.abs((frame.address or 0) - secret) > 8)
          end
        end
        assert.same({}, formats_that_show(profile, secret, folder))
        -- The search is shown to work, on a word that is there.
        local leaky = profile:rename("keep_secret", ("%x"):format(secret))
        assert.is_true(#writers() >= 8)
        assert.same(writers(), formats_that_show(leaky, secret, folder))
      end
    end)
  end
end)

describe("a profile #host", function()
  it("is never run, whatever it is called and holds", function()
    local folder <close> = support.folder()
    local code = "io.open('ran', 'w')"
    for name, bytes in pairs { ["p.lua"] = code, ["p.json"] = "return " .. code, p = string.dump(load(code)) } do
      support.write(folder / name, bytes)
      assert.equal(1, (select(3, run(folder, "$prof report " .. name))))
    end
    assert.is_nil(files.status(folder / "ran"))
  end)
end)
