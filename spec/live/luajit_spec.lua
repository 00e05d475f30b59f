local lua_frames = require "spec.support.lua_frames"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local function attach(samples, ...)
  local process <close> = sampling.running(lua_frames.command(...))
  return sampling.take("bpf", { pid = process.pid }, samples)
end

-- Runs the body of a loop for ever.
local function attach_to_loop(interpreter, setup, body)
  return attach(
    300,
    interpreter,
    "-e",
    ("%s while true do for i = 1, 1000 do %s end end"):format(setup, body)
  )
end

local function share(profile, pattern, labels)
  return sampling.weight(profile, pattern, labels) / profile:total()
end

describe("LuaJIT's compiled code", function()
  for _, kind in ipairs { "branching", "straight" } do
    it(("is divided among the %s functions of one trace, and their lines"):format(kind), function()
      local profile = attach(support.guest and 300 or 3000, "luajit", lua_frames.script "inlined", kind)
      lua_frames.expect_named(profile, 0.97)
      local lines = {}
      for stack, weight in profile:stacks() do
        local leaf = stack[#stack]
        if leaf.file == "inlined" and leaf.line then
          lines[leaf.name .. ":" .. leaf.line] = (lines[leaf.name .. ":" .. leaf.line] or 0)
            + weight / profile:total()
        end
      end
      -- An emulator interrupts only at branches, and fused multiplications leave less to go by.
      if support.guest then
        assert.is_true(share(profile, ";main chunk;", { vm_state = "compiled" }) > 0.8)
        assert.is_true(
          kind == "straight" or share(profile, ";main chunk;half;") > share(profile, ";main chunk;fifth;")
        )
        return
      end
      for name, steps in pairs { half = { 2, 6 }, third = { 9, 11 }, fifth = { 14, 15 } } do
        assert.near((steps[2] - steps[1] + 1) / 10, share(profile, ";main chunk;" .. name .. ";"), 0.07, name)
        for line = steps[1], steps[2] do
          assert.near(0.1, lines[name .. ":" .. line] or 0, 0.07, name .. ":" .. line)
        end
      end
    end)
  end

  it("names the functions that share code which cannot be divided #host", function()
    local setup = "local bit, x = require 'bit', 1 local rol, xor = bit.rol, bit.bxor "
      .. "local function one(y) y = xor(rol(xor(rol(y, 3), y), 5), y) return y end "
      .. "local function two(y) y = xor(rol(xor(rol(y, 7), y), 9), y) return y end"
    local profile = attach_to_loop("luajit", setup, "x = two(one(x))")
    assert.is_true(share(profile, ";main chunk;%[shared: [^;]*one") > 0.3)
    assert.is_true(share(profile, ";main chunk;%[shared: [^;]*two") > 0.3)
  end)

  it("tells apart functions that only call C, or only read C data #host", function()
    local setup = [[
      local ffi = require "ffi"
      ffi.cdef "size_t strlen(const char *); size_t strspn(const char *, const char *);"
      local C, text, links, at = ffi.C, ("x"):rep(9000), ffi.new "int32_t[1]", 0
      local function measure() local size = C.strlen(text) return size end
      local function span() local size = C.strspn(text, "xy") return size end
      local function follow(index) return links[index] end
      local function wrap(index) local next = bit.band(index, 0) return next end]]
    local profile = attach_to_loop("luajit", setup, "measure() span()")
    assert.is_true(share(profile, ";measure;[^;]*strlen") + share(profile, ";span;[^;]*strspn") > 0.8)
    profile = attach_to_loop("luajit", setup:gsub("index, 0", "index, 7"), "at = wrap(follow(at))")
    assert.is_true(share(profile, "follow") > 0.1)
  end)

  it("has pcall and metamethods in their places #host", function()
    local setup = "local x = 1 local function step() x = (x * 3 + 1) % 1000003 x = (x * 5 + 1) % 999983 end "
      .. "local lazy = setmetatable({}, { __index = function() step() end })"
    assert.is_true(
      share(attach_to_loop("luajit", setup, "pcall(step)"), ";main chunk;pcall;function;$") > 0.6
    )
    assert.is_true(
      share(attach_to_loop("luajit", setup, "local _ = lazy.x"), ";main chunk;__index;step;$") > 0.6
    )
  end)

  it("is labelled with the VM's state and its trace #host", function()
    local profile = attach_to_loop("luajit", "local x = 1", "x = (x * 3 + i) % 1000003")
    assert.is_true(share(profile, "", { vm_state = "compiled", trace = "1 ((command line):1)" }) > 0.9)
    profile = attach_to_loop(
      "luajit -joff",
      "local t",
      "for _ = 1, 20 do t = { i, {} } end t = ('x'):rep(50):gsub('x', 'y')"
    )
    for _, state in ipairs { "interpreted", "C", "collector" } do
      assert.is_true(share(profile, "", { vm_state = state }) > 0.02, state)
    end
    assert.equal(0, share(profile, "", { vm_state = "compiled" }))
  end)

  it("keeps its frames right while traces are flushed and made anew #host", function()
    local code = [[
      local function define(name, factor)
        return load(("local function %s(x) return (x * %d + 1) %% 1000003 end "):format(name, factor)
          .. ("return function() local x = 1 for _ = 1, 2e6 do x = %s(x) end end"):format(name), "=" .. name)()
      end
      local first, second = define("odd", 3), define("even", 5)
      while true do first() jit.flush() second() jit.flush() end]]
    local profile = attach(600, "luajit", "-e", code)
    assert.is_true(share(profile, ";first;odd;") > 0.1 and share(profile, ";second;even;") > 0.1)
    assert.equal(0, share(profile, ";first;even;") + share(profile, ";second;odd;"))
  end)

  it("makes only calls that the program makes, on real libraries #host", function()
    local script, calls, sites = lua_frames.script "library", {}, {}
    for site in support.must({ "luajit", "-joff", script, "0", "calls" }):gmatch "[^\n]+" do
      sites[site], calls[site:gsub(":%d+ ", " ")] = true, true
    end
    local profile = sampling.record("bpf", { command = { "luajit", script, "1.5" } })
    lua_frames.expect_named(profile, 0.97)
    local checked, misplaced, false_calls = 0, 0, {}
    for stack, _, _, count in profile:stacks() do
      local caller
      for _, frame in ipairs(stack) do
        if frame.kind == "lua" and frame.file and caller then
          local site = ("%s:%d:%d %s:%d"):format(
            caller.file,
            caller.start_line,
            caller.line or 0,
            frame.file,
            frame.start_line
          )
          false_calls[#false_calls + 1] = not calls[site:gsub(":%d+ ", " ")] and site or nil
          checked, misplaced = checked + count, misplaced + (caller.line and not sites[site] and count or 0)
        end
        caller = frame.kind == "lua" and frame.file and (caller or frame.name == "work") and frame or caller
      end
    end
    assert.same({}, false_calls)
    assert(
      checked > 1000 and misplaced < 0.005 * checked,
      ("%d of %d calls have another line"):format(misplaced, checked)
    )
  end)
end)

describe("LuaJIT's frames", function()
  it("are said to be missing in compiled code, on the perf back end #host", function()
    local process <close> =
      sampling.running { "luajit", "-e", "local x = 1 while true do x = (x * 3 + 1) % 1000003 end" }
    local runtime = sampling.take("perf", { pid = process.pid }, 100):stats().runtime
    assert.is_true(runtime.missing_by["compiled code needs another back end"] > 50)
  end)

  for _, interpreter in ipairs { "luajit", "luajit -joff" } do
    it("are there in its math library, in " .. interpreter, function()
      local profile = attach_to_loop(
        interpreter,
        "local x = 0",
        "x = x + math.sin(i) + math.exp(1 / i) + math.floor(i / 3) + i ^ 0.3 + i % 7"
      )
      lua_frames.expect_named(profile, support.guest and 0.9 or 0.97)
      assert.is_true(share(profile, ";main chunk;") > 0.9)
    end)

    it("are there in a compiled pattern that the FFI has called, in " .. interpreter, function()
      local setup = [[
        local ffi = require "ffi"
        ffi.cdef "void *pcre2_compile_8(const char *, size_t, int, int *, size_t *, void *);"
        ffi.cdef "int pcre2_jit_compile_8(void *, int);"
        ffi.cdef "void *pcre2_match_data_create_8(int, void *);"
        ffi.cdef "int pcre2_match_8(void *, const char *, size_t, size_t, int, void *, void *);"
        local pcre, text = ffi.load "libpcre2-8.so.0", ("some words "):rep(300) .. "a@b.org"
        local pattern = pcre.pcre2_compile_8("(\\w+)@(\\w+)", 11, 0, ffi.new "int[1]", ffi.new "size_t[1]", nil)
        assert(pcre.pcre2_jit_compile_8(pattern, 1) == 0)
        local found = pcre.pcre2_match_data_create_8(4, nil)
        local function match() assert(pcre.pcre2_match_8(pattern, text, #text, 0, 0, found, nil) > 0) end]]
      local profile = attach_to_loop(interpreter, setup, "match()")
      lua_frames.expect_named(profile, support.guest and 0.9 or 0.97)
      assert.is_true(share(profile, ";main chunk;match;.*pcre2_match_8;.*;%[regular expression%];") > 0.5)
    end)
  end

  it("are there in a callback of the FFI #host", function()
    local setup = [[
      local ffi = require "ffi"
      ffi.cdef "void qsort(void *, size_t, size_t, int (*)(int *, int *));"
      local numbers = ffi.new "int[100]"
      local compare = ffi.cast("int (*)(int *, int *)", function(a, b)
        for _ = 1, 500 do a[0] = a[0] + 1 end
        return a[0] - b[0]
      end)
      local function sort() ffi.C.qsort(numbers, 100, 4, compare) end jit.off(sort)]]
    local profile = attach_to_loop("luajit", setup, "sort()")
    lua_frames.expect_named(profile, 0.95)
    assert.is_true(share(profile, ";main chunk;sort;.*qsort.*;function;") > 0.3)
    assert.is_true(share(profile, ";main chunk;sort;.*qsort.*;%[ffi callback%];") > 0.01)
  end)

  it("are there while coroutines take short turns #host", function()
    local setup = "local next = coroutine.wrap(function() while true do coroutine.yield(1) end end)"
    lua_frames.expect_named(attach_to_loop("luajit", setup, "next()"), 0.97)
  end)

  it("have the name of the function that a tail call has led to #host", function()
    local setup = "local function inner() for _ = 1, 1e4 do end end local function middle() return inner() end "
      .. "local function outer() return middle() end local function run() outer() end"
    assert.is_true(share(attach_to_loop("luajit -joff", setup, "run()"), ";main chunk;run;inner;$") > 0.8)
  end)

  for name, wait in pairs {
    ["io.read"] = "io.read()",
    ["a call that a trace makes"] = "for i = 1, 1000 do ffi.C.poll(nil, 0, math.floor(i / 1000) * 1e6) end",
  } do
    it("are there for a thread that was already blocked in " .. name .. " #host", function()
      local folder <close> = support.folder()
      support.must { "mkfifo", folder / "fifo" }
      local code = "local ffi = require 'ffi' ffi.cdef 'int poll(void *, long, int);' io.input(io.open(%q, 'r+')) "
        .. "local function await() %s end await()"
      local process <close> = sampling.spawn { "luajit", "-e", code:format(folder / "fifo", wait) }
      sampling.await(function()
        return support.read(("/proc/%d/stat"):format(process.pid)):find "%(luajit%) S"
      end, "the program to block")
      local profile = sampling.record("bpf", { pid = process.pid, offcpu = true, duration = 0.1 })
      assert.equal(1, share(profile, ";main chunk;await;", { status = "complete" }))
    end)
  end
end)

describe("a script of 20 ms #host #unsanitized", function()
  local CODE = "local function spin() for _ = 1, 1e4 do end end "
    .. "local last = os.clock() + 0.02 while os.clock() < last do spin() end"

  for _, launcher in ipairs { "luajit", "lua5.4", "env lua5.1" } do
    it("has Lua frames under " .. launcher, function()
      sampling.need "bpf"
      -- Without its walker loaded beforehand, no run has more than half. A busy machine can spoil any one.
      local best = 0
      for _ = 1, 10 do
        local runtime =
          assert(prof.record { command = lua_frames.command(launcher, "-e", CODE) }):stats().runtime
        best = math.max(best, runtime and runtime.named / runtime.samples or 0)
        if best >= 0.95 then
          return
        end
      end
      error(("at best %.2f is named"):format(best))
    end)
  end
end)
