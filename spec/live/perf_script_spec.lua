-- Real perf prints one recording with many lists of fields. Its plainest list, taken apart here, is the truth.

local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local NAMES =
  { "app", "Web Content 2", "tmux: server", "dd", "kworker/0:1", "7", "# x", "a;b", "pool-1 [io]" }
local SEED, ROUNDS = tonumber(os.getenv "PROF_SEED") or 1, tonumber(os.getenv "PROF_ROUNDS") or 8

local USUAL = "pid time cpu event period dso symoff"
local RARE = "misc tod flags insn insnlen ipc srcline srccode"
local MEMORY = "addr data_src weight ins_lat phys_addr data_page_size code_page_size iregs uregs"
local OPTIONS = "--header --ns --show-task-events --show-mmap-events --show-switch-events --show-round-events "
  .. "--show-namespace-events --show-cgroup-events --show-lost-events"
local FAULTS = "-e page-faults -c 1 -d -W --phys-data --data-page-size --code-page-size -I --user-regs "
  .. "--namespaces --all-cgroups --switch-events"

local function some(words, chance, chosen)
  for word in words:gmatch "%S+" do
    if math.random() < chance then
      chosen[#chosen + 1], chosen[word] = word, true
    end
  end
  return chosen
end

-- perf mounts tracefs if it misses that, so it gets mounts of its own. It keeps to one CPU, since with
-- --show-round-events it does not sort what the CPUs recorded, and then misses names.
local function record(dir, options, program)
  sampling.need "perf"
  sampling.need_root "a mount namespace"
  local line = ('perf record -q -N -P --sample-cpu -k mono -o %s %s -- "$@"'):format(dir / "data", options)
  local cpu = support.read("/proc/self/status"):match "Cpus_allowed_list:%s*(%d+)"
  support.must { "taskset", "-c", cpu, "unshare", "--mount", "sh", "-c", line, "sh", table.unpack(program) }
end

local function script(dir, options)
  support.must(("perf script -i %s %s > %s 2>&1"):format(dir / "data", options, dir / "text"))
  return dir / "text"
end

local function add(sums, key, count, weight)
  sums[key] = { count + (sums[key] or { 0 })[1], weight + (sums[key] or { 0, 0 })[2] }
end

-- For each thread's name and stack, the samples and the sum of their periods. Each field is printed by itself.
local function truth(dir, has_chains)
  local function field(name)
    return support.read(script(dir, "--no-inline -F " .. name))
  end
  local sums, periods, comms = {}, field("period"):gmatch "%d+", field("comm"):gmatch " *([^\n]-) \n"
  for frames in field("ip,sym"):gmatch(has_chains and "\n(.-)\n\n" or "[^\n]+") do
    local stack = ""
    for name in frames:gmatch "%x+ ([^\n]+)" do
      stack = name .. ";" .. stack
    end
    add(sums, comms() .. ";" .. stack, 1, tonumber(periods()))
  end
  return sums
end

local function as_read(path)
  local sums = {}
  for frames, weight, labels, count in assert(prof.load(path)):stacks() do
    local stack = ""
    for _, frame in ipairs(frames) do
      stack = stack .. (frame.unknown and "[unknown]" or frame.name) .. ";"
    end
    add(sums, labels.comm .. ";" .. stack, count, weight)
  end
  return sums
end

describe("the output of real perf script #host", function()
  local function names()
    return { support.fixture("formats/names.c", "gcc -O1 -g -fno-omit-frame-pointer"), table.unpack(NAMES) }
  end

  for _, kind in ipairs {
    { "a clock", "-e cpu-clock", "" },
    { "page faults", FAULTS, MEMORY },
    { "a tracepoint", "-e sched:sched_switch", "trace" },
    { "a system call", "-e syscalls:sys_enter_mmap", "trace" },
  } do
    for _, chains in ipairs { "", " -g" } do
      it(("reads the same with any fields: %s%s"):format(kind[1], chains), function()
        local dir <close> = support.folder()
        record(dir, kind[2] .. chains, names())
        local expected, unweighted = truth(dir, chains ~= ""), {}
        for key, sums in pairs(expected) do
          unweighted[key] = { sums[1], sums[1] }
        end
        assert.truthy(next(expected))
        math.randomseed(SEED)
        for _ = 1, ROUNDS do
          local fields = some(kind[3], 0.3, some(RARE, 0.1, some(USUAL, 0.5, { "comm,tid,ip,sym" })))
          local options = ("--no-inline -F %s %s"):format(
            table.concat(fields, ","),
            table.concat(some(OPTIONS, 0.15, {}), " ")
          )
          assert.same(fields.period and expected or unweighted, as_read(script(dir, options)), options)
        end
      end)
    end
  end

  it("has inlined calls, with their lines", function()
    local dir <close> = support.folder()
    record(dir, "-e cpu-clock -F 499 --call-graph dwarf,4096", names())
    for _, options in ipairs { "", "-F +srcline", "-F comm,ip,sym,srcline --full-source-path" } do
      local found
      for stack in assert(prof.load(script(dir, options))):stacks() do
        found = #stack > 0 and stack[#stack].name == "spin" and stack or found
      end
      local spin = found[#found]
      assert.same({ "main", "add" }, { found[#found - 2].name, found[#found - 1].name }, options)
      assert.is_true(spin.inlined, options)
      assert.is_true(options == "" or (spin.file:find "names%.c$" and spin.line >= 9 and spin.line <= 10))
    end
  end)

  it("has no timeline if its times are steps", function()
    local dir <close> = support.folder()
    record(dir, "-e page-faults -c 1", names())
    assert.is_true(prof.load(script(dir, "--reltime")):has_timeline())
    assert.is_false(prof.load(script(dir, "--deltatime")):has_timeline())
  end)

  for _, flags in ipairs { "", " -C symbol-mangling-version=v0" } do
    it("names Rust's functions, whatever perf makes of them" .. flags, function()
      local dir <close> = support.folder()
      record(dir, "-e cpu-clock", { support.fixture("stacks/nested.rs", "rustc -O" .. flags), "30000000" })
      for _, options in ipairs { "", "--no-demangle" } do
        local seen = ""
        for stack in prof.load(script(dir, options)):stacks() do
          seen = seen .. (stack[1].module == "nested" and stack[1].name .. "\n" or "")
        end
        assert.matches("nested::", seen)
        assert.is_nil(seen:match "%f[%w_]_[ZR]%u.*" or seen:match "::h%x+\n" or seen:match "%$LT%$")
      end
    end)
  end
end)
