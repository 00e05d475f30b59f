local lua_frames = require "spec.support.lua_frames"
local prof = require "prof"
local redis = require "spec.support.redis"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local SPIN = [[
local function spin(seconds)
  local deadline = os.clock() + seconds
  repeat
    for _ = 1, 20000 do end
  until os.clock() > deadline
end
]]

local function run(interpreter, code, given, backend)
  return lua_frames.record(backend or "bpf", given or {}, SPIN .. code, function(whole)
    return lua_frames.command(interpreter, "-e", whole)
  end)
end

-- For samples that have no Lua frames.
local function run_ungated(interpreter, code, given)
  given.command = lua_frames.command(interpreter, "-e", SPIN .. code)
  return sampling.record("bpf", given)
end

-- Code that runs a script, and keeps it from being collected. Its chunk leads to no source.
local function call(script, argument)
  return ("local script = assert((loadstring or load)(io.open(%q):read '*a', '=script')) script(%q)"):format(
    lua_frames.script(script),
    argument
  )
end

local function expect(profile, pattern, least)
  local _, samples = sampling.weight(profile, pattern)
  if samples < (least or 10) then
    local paths = {}
    for stack in profile:stacks() do
      paths[#paths + 1] = #paths < 8 and sampling.path(stack):sub(1, 400) or nil
    end
    error(("%d samples match %s; some have\n%s"):format(samples, pattern, table.concat(paths, "\n")), 2)
  end
end

local function expect_split(profile)
  local weights, total = {}, 0
  for _, name in ipairs { "half", "third", "fifth" } do
    weights[name] = sampling.weight(profile, ";" .. name .. ";")
    total = total + weights[name]
  end
  local account = ("%d of %d ns are in the three; %d samples lost"):format(
    total,
    profile:total(),
    profile:stats().lost
  )
  assert.near(0.5, weights.half / total, 0.02, account)
  assert.near(0.3, weights.third / total, 0.02, account)
  assert.near(0.2, weights.fifth / total, 0.02, account)
end

describe("Lua frames", function()
  it("follow coroutines and callbacks in Lua 5.4", function()
    local profile = lua_frames.attach("lua5.4", "bpf", support.guest and 200 or 2000)
    local share, worst, believable = lua_frames.share_true(profile, lua_frames.true_chains "lua5.4")
    -- An emulated guest is too slow to keep up with new code.
    assert(share >= (support.guest and 0.5 or 0.99), ("%.3f; the worst is %s"):format(share, worst))
    assert(
      believable <= 0.05,
      ("%.3f are wrong and do not say so; the worst is %s"):format(believable, worst)
    )
    expect(profile, ";round;coroutine.resume;outer_body;pcall;sorter;table.sort;before;spin;")
    expect(profile, ";coroutine.resume;outer_body;coroutine.resume;inner_body;visit;__index;spin;", 1)
  end)

  for _, interpreter in ipairs { "lua5.3", "lua5.2", "lua5.1", "luajit", "luajit -joff" } do
    it("are the debug library's in " .. interpreter .. " #host", function()
      local profile = lua_frames.attach(interpreter, "bpf", 1000)
      local share, worst = lua_frames.share_true(profile, lua_frames.true_chains(interpreter))
      assert(share >= 0.95, ("%.3f; the worst is %s"):format(share, worst))
      expect(profile, ";round;coroutine.resume;outer_body;pcall;sorter;table.sort;before;")
      assert(sampling.whole(profile) > 0.95)
    end)
  end

  it("are found in LuaJIT by the oldest kernel too", function()
    local profile = lua_frames.attach("luajit -joff", "bpf", 200)
    expect(profile, ";round;coroutine.resume;outer_body;pcall;sorter;table.sort;before;")
  end)

  it("split the time as the program's own clock does #host #unsanitized", function()
    expect_split(run("lua5.4", call("split", "2")))
  end)

  for _, interpreter in ipairs { "lua5.4", "lua5.1", "luajit -joff" } do
    it("never take the name of a collected chunk in " .. interpreter .. " #host", function()
      local command = lua_frames.command(interpreter, lua_frames.script "churn", "2500")
      local session <close> = assert(prof.sampler(sampling.options("bpf", { command = command })))
      local is_named, lasting, brief = {}, 0, 0
      assert(session:start())
      for sample in session:samples() do
        for _, frame in ipairs(sample.stack) do
          for _, text in ipairs(frame.kind == "lua" and { frame.name, frame.file } or {}) do
            local number = text:match "^[cfg](%d+)$"
            if number then
              assert.equal(sample.comm, number, sampling.path(sample.stack))
              is_named[tonumber(number)] = true
            end
          end
        end
      end
      for number in pairs(is_named) do
        lasting, brief = lasting + (number % 100 == 0 and 1 or 0), brief + (number % 100 == 0 and 0 or 1)
      end
      assert(lasting > 12, ("%d of the 25 lasting chunks have names, and %d others"):format(lasting, brief))
    end)
  end

  for _, interpreter in ipairs { "lua5.4", "lua5.3", "lua5.1", "luajit -joff" } do
    it("are named as the debug library names them in " .. interpreter .. " #host", function()
      local folder <close> = support.folder()
      local found, wanted = {}, {}
      for stack in run(interpreter, call("names", folder / "out")):stacks() do
        for depth, frame in ipairs(stack) do
          if frame.name == "spin" and stack[depth - 1].start_line then
            local caller = stack[depth - 1]
            found[("%d\t%s"):format(caller.start_line, caller.name)] = true
          end
        end
      end
      for line in io.lines(folder / "out") do
        wanted[line] = true
      end
      assert.same(wanted, found)
    end)
  end

  for _, interpreter in ipairs { "lua5.4", "luajit -joff" } do
    local function names_in(profile, file)
      local names = {}
      for stack in profile:stacks() do
        for _, frame in ipairs(stack) do
          if frame.kind == "lua" and (frame.file or ""):find(file) and frame.start_line > 0 then
            names[frame.start_line .. " " .. frame.name] = true
          end
        end
      end
      return names
    end

    it(
      "have the names that their source gives them, unless it has changed, in " .. interpreter .. " #host",
      function()
        local folder <close> = support.folder()
        local source = [[
        local spin, t = ..., {}
        function t:method(a) spin(0.03) end
        t["quoted"] = function(b, ...) spin(0.03) end
        local assigned = function() spin(0.03) end
        local function edited(c) spin(0.03) end
        return { t.method, t.quoted, assigned, edited, function() spin(0.03) end }]]
        local path = support.write(folder / "named.lua", (source:gsub("edited%(c%)", "other(d)")))
        local code = ("local all = (loadstring or load)(%q, %q)(spin) for i = 1, 5 do pcall(all[i]) end"):format(
          source,
          "@" .. path
        )
        assert.same({
          ["2 method"] = true,
          ["3 quoted"] = true,
          ["4 assigned"] = true,
          ["5 function"] = true,
          ["6 function"] = true,
        }, names_in(run(interpreter, code), "named%.lua$"))
      end
    )

    it("stay apart in chunks of one name, in " .. interpreter .. " #host", function()
      local code = [[
        for _, name in ipairs { "one", "two" } do
          local text = "local spin = ... local function NAME() spin(0.05) end\nreturn function() NAME() end"
          ;(loadstring or load)(text:gsub("NAME", name), "=plugin")(spin)()
        end]]
      local names = names_in(run(interpreter, code), "^plugin$")
      assert.same({ true, true }, { names["1 one"], names["1 two"] })
    end)
  end

  it("have the current line, and the chunk of a string or of stripped code #host", function()
    local profile = run(
      "lua5.4",
      [[
      local function busy()
        local sum = 0
        for i = 1, 1e7 do
          sum = sum + i // 3 * i // 5 * i // 7
        end
      end
      busy()
      load("local spin = ... spin(0.1)")(spin)
      load(string.dump(spin, true))(0.1)
      load("local spin = ...\nspin(0.05)")(spin)
      load("local spin = ...\nspin(0.06)")(spin)
    ]]
    )
    local lines, files, total = {}, {}, 0
    for stack, weight in profile:stacks() do
      for _, frame in ipairs(stack) do
        files[frame.kind == "lua" and frame.file or ""] = true
        if frame.name == "busy" then
          lines[frame.line], total = (lines[frame.line] or 0) + weight, total + weight
        end
      end
    end
    assert(lines[10] > total / 2)
    assert.is_true(files['[string "local spin = ... spin(0.1)"]'])
    assert.is_true(files["?"])
    local alike = 0
    for file in pairs(files) do
      alike = alike + (file:find '^%[string "local spin = %.%.%.%.%.%." %x+%]$' and 1 or 0)
    end
    assert.equal(2, alike)
  end)

  it("show the collector, a finalizer, and a pcall that a coroutine yielded across #host", function()
    local profile = run(
      "lua5.4",
      [[
      local function litter() for _ = 1, 3e6 do local _ = {} end end
      litter()
      setmetatable({}, { __gc = function() spin(0.1) end })
      collectgarbage()
      local resume = coroutine.wrap(function() pcall(function() coroutine.yield() spin(0.1) end) end)
      resume() resume()
    ]]
    )
    expect(profile, ";litter;%[garbage collector%];")
    expect(profile, ";collectgarbage;__gc;spin;")
    expect(profile, ";main chunk;resume;function[#2]*;pcall;function[#2]*;spin;")
  end)

  it("keep their names after a time when those could not be read #host", function()
    local host = support.fixture("lua/swapping.c", 'gcc -O2 -I/usr/include/lua5.4 "$IN" -llua5.4 -o "$OUT"')
    local profile = lua_frames.record("bpf", {}, SPIN .. "hide(100) spin(0.3)", function(code)
      return { host, code }
    end)
    expect(profile, ";main chunk;spin;", 120)
  end)

  it("say so when recursion is too deep #host", function()
    local profile = run(
      "lua5.4",
      [[
      local function down(depth) if depth > 0 then down(depth - 1) else spin(0.1) end end
      down(300) down(5000)
    ]]
    )
    expect(profile, ";main chunk;" .. ("down;"):rep(301) .. "spin;")
    expect(profile, ";%[lua: too deep%];down;down;.*;spin;")
  end)

  it("can keep the interpreter's frames, stand alone, or be left out #host", function()
    local code = "pcall(spin, 0.1)"
    expect(
      run("lua5.4", code, { lua = "full" }),
      ";lua_pcallk;.*;main chunk;.*pcall;.*lua_pcallk;.*;function;"
    )
    expect(run("lua5.4", code, { lua = "only" }), "^;main chunk;pcall;function;$")
    local native = run_ungated("lua5.4", code, { lua = false })
    expect(native, ";lua_pcallk;")
    assert.equal(0, (sampling.weight(native, "main chunk")))
    assert.error_matches(function()
      run("lua5.4", code, { lua = "some" })
    end, '"mixed", "full", "only" or false')
  end)

  it("are there for blocked time and for probes #host", function()
    local code = "local function nap() io.popen('sleep 0.3'):read 'a' end nap()"
    local blocked =
      sampling.weight(run("lua5.4", code, { wall = true }), ";main chunk;nap;read;", { state = "S" })
    assert(blocked > 0.1e9)
    local probes = { { name = "getenv", module = "libc" } }
    code = "local function ask() os.getenv 'X' spin(0.002) end for _ = 1, 100 do ask() end"
    expect(run("lua5.4", code, { probes = probes }), ";main chunk;ask;os.getenv;")
  end)

  it("are there for a thread that was blocked before sampling began #host", function()
    local folder <close> = support.folder()
    support.must { "mkfifo", folder / "fifo" }
    local code = ("local function await() io.open(%q) end await()"):format(folder / "fifo")
    local process <close> = sampling.spawn { "lua5.4", "-e", code }
    sampling.await(function()
      local wait = support.read(("/proc/%d/stat"):format(process.pid))
      return wait:find "%(lua5.4%) S"
    end, "the program to block")
    expect(
      sampling.record("bpf", { pid = process.pid, offcpu = true, duration = 0.1 }),
      ";main chunk;await;io.open;",
      1
    )
  end)

  for name, link in pairs {
    ["a shared library"] = "-llua5.4",
    ["a stripped host"] = "-s -l:liblua5.4.a -lm -ldl",
  } do
    it("tell apart the VMs of two threads in " .. name .. " #host", function()
      local host =
        support.fixture("lua/host.c", 'gcc -O2 -pthread -I/usr/include/lua5.4 "$IN" -o "$OUT" ' .. link)
      local profile = lua_frames.record("bpf", {}, SPIN .. "apply(function() spin(0.4) end)", function(whole)
        return { host, whole, "2" }
      end)
      for number = 1, 2 do
        assert(
          select(2, sampling.weight(profile, ";main chunk;apply;.*function;spin;", { lua_vm = number })) >= 10
        )
      end
      if link == "-llua5.4" then
        expect(profile, ";host_run;main chunk;apply;host_apply;function;spin;")
      end
    end)
  end

  describe("on the perf back end", function()
    it("are exact for a script that profiles itself #host #unsanitized", function()
      local session <close> = assert(prof.sampler(sampling.options("perf", { self = true })))
      assert(session:start())
      sampling.await(function()
        for _ = 1, 1e6 do
        end
        return sampling.weight(session:cut(), ";xpcall;") > 0
      end, "the VM to be found")
      local globals = setmetatable({ arg = { os.clock() + 1 } }, { __index = _G })
      local workload = assert(loadfile(lua_frames.script "mixed", "t", globals))
      do
        local _ <close> = session:label { phase = "work" }
        workload()
      end
      assert(session:stop())
      local profile = session:profile()
      local chains, own = lua_frames.true_chains "lua5.4", profile:blank()
      for stack, weight, labels in profile:stacks() do
        if labels.phase and stack[#stack] and stack[#stack].kind ~= "kernel" then
          own:add(stack, weight, labels)
        end
      end
      local share, worst = lua_frames.share_true(own, chains)
      assert(share >= 0.95, ("%.3f; the worst is %s"):format(share, worst))
    end)

    it("leave the signal as they found it #unsanitized #host", function()
      local function caught()
        return support.read("/proc/self/status"):match "SigCgt:%s*(%x+)"
      end
      sampling.record("perf", {}, caught) -- the first thread makes the C library catch signals of its own
      local before = caught()
      local _, during = sampling.record("perf", {}, caught)
      assert.not_equal(before, during)
      assert.equal(before, caught())
    end)

    for _, interpreter in ipairs { "lua5.1", "lua5.3", "lua5.4", "luajit -joff" } do
      it(
        "never have the name of another call that their caller makes: " .. interpreter .. " #host",
        function()
          local code = "local function a() for _ = 1, 20 do end end local function b() for _ = 1, 50 do end end "
            .. "local function work() for _ = 1, 1.5e6 do a() b() end end work()"
          local profile = run(interpreter, code, {}, "perf")
          expect(profile, ";work;", 1)
          assert.equal(0, (sampling.weight(profile, "#%d")))
        end
      )
    end

    it("are found for a launched program #host", function()
      expect(
        run("lua5.4", "local function work() spin(0.5) end work()", {}, "perf"),
        ";main chunk;work;spin;",
        100
      )
    end)
  end)
end)

describe("Lua frames in real hosts #host", function()
  it("busted", function()
    local folder <close> = support.folder()
    local silent =
      support.write(folder / "silent.lua", "return function() return { subscribe = function() end } end")
    local spec = support.write(folder / "a_spec.lua", SPIN .. 'it("spins", function() spin(0.2) end)')
    expect(
      sampling.record(
        "bpf",
        { command = { "env", "-C", folder.path, "lua5.4", "/usr/bin/busted", "-o", silent, spec } }
      ),
      ";xpcall;.*;spin;"
    )
  end)

  it("redis-server", function()
    local folder <close> = support.folder()
    local server <close> = sampling.spawn(redis.command(folder))
    local socket = redis.await(folder)
    local session <close> = assert(prof.sampler(sampling.options("bpf", { pid = server.pid })))
    assert(session:start())
    local script =
      "local function fill() for i = 1, ARGV[1] do redis.call('set', string.format('%d', i), i) end end fill()"
    sampling.await(function()
      support.must { "redis-cli", "-s", socket, "eval", script, "0", "10000" }
      return sampling.weight(session:cut(), ";fill;") > 0
    end, "the VM to be found")
    support.must { "redis-cli", "-s", socket, "eval", script, "0", "300000" }
    assert(session:stop())
    expect(session:profile(), ";evalGenericCommand;.*;fill;call;.*setCommand;")
    expect(session:profile(), ";fill;string.format;", 1)
    local sha, files = support.must { "redis-cli", "-s", socket, "script", "load", script }, {}
    for stack in session:profile():stacks() do
      for _, frame in ipairs(stack) do
        files[frame.name == "fill" and frame.file or ""] = true
      end
    end
    assert.same({ [""] = true, ["user_script:" .. sha:match "%x+"] = true }, files)
  end)

  it("Neovim", function()
    local folder <close> = support.folder()
    local code = "local function work() vim.cmd 'lua again()' end function again() spin(0.3) end work()"
    local function launch(whole)
      local script = "+luafile " .. support.write(folder / "work.lua", whole)
      return { "env", "HOME=" .. folder.path, "nvim", "--clean", "--headless", "-i", "NONE", script, "+q" }
    end
    expect(
      lua_frames.record("bpf", {}, SPIN .. code, launch),
      ";main chunk;work;.*;do_cmdline;.*;main chunk;again;spin;"
    )
  end)
end)
