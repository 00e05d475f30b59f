-- `prof alloc` with its library in the target.

local allocating = require "spec.support.allocating"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local function takers(flags)
  local compiler = "gcc -O2 -fno-builtin -fno-optimize-sibling-calls -pthread "
  return support.fixture("probes/takers.c", compiler .. (flags or ""))
end

-- The bytes of the whole stacks that have a step of the fixture's, by their path from the first of those.
local function by_path(profile, label)
  local paths = {}
  for stack, weight, labels in profile:stacks() do
    local path = labels.status == "complete" and sampling.path(stack):match ";(by_.*);malloc;$"
    path = path and label and labels[label] or path
    if path then
      paths[path] = (paths[path] or 0) + weight
    end
  end
  return paths
end

local function alloc(flags, words, label)
  local profile, said = allocating.run(flags, takers() .. " " .. words)
  assert.not_matches("each call is probed", said)
  assert.equal(0, profile:stats().lost)
  return by_path(profile, label)
end

describe("prof alloc, with its library,", function()
  it("tells stacks apart that lie in the same place #pages", function()
    assert.same({
      ["by_left;take"] = 300,
      ["by_right;take"] = 500,
      ["by_sized;take"] = 700,
      ["by_sized;by_sized;take"] = 700,
    }, alloc("", "alternate"))
  end)

  it("crosses code that has only frame pointers", function()
    local profile = allocating.run("", takers "-fno-omit-frame-pointer" .. " generated")
    assert.same({ 300, 500 }, {
      sampling.weight(profile, ";main;generated;[^;]+;by_left;take;malloc;$", { status = "complete" }),
      (sampling.weight(profile, ";main;generated;[^;]+;by_right;take;malloc;$", { status = "complete" })),
    })
  end)

  it("names the functions of a Lua that come and go", function()
    allocating.expect_counted("lua5.4", "lua/counted.lua", support.guest and 10 or 150)
  end)
end)

describe("prof alloc, with its library, #host", function()
  it("walks through a signal's handler, and to the root of a fiber", function()
    assert.same({ ["by_handler;take"] = 110, ["by_fiber;take"] = 130 }, alloc("", "odd"))
  end)

  it("counts each thread's blocks, and follows those that another frees", function()
    assert.same({ odd = 4 * 20000 * 17, even = 4 * 20000 * 17 }, alloc("", "threads", "comm"))
    assert.same({ by_thread = 17 }, alloc("--unfreed", "threads"))
  end)

  it("follows a child that no handler sees forked, and one that borrows its memory", function()
    assert.same({ ["by_left;take"] = 3, ["by_right;take"] = 5 }, alloc("", "children"))
  end)

  it("loses nothing of the threads that it is not to follow", function()
    assert.same({}, alloc("--no-follow", "threads"))
  end)

  it("does not add a program's blocks to the peak of the next", function()
    for _, flags in ipairs { "", "--no-preload", "--every 64k" } do
      local profile = allocating.run("--peak " .. flags, takers() .. " first")
      local first, second = sampling.weight(profile, ";by_first_"), sampling.weight(profile, ";by_second_")
      assert.same({ 5 << 20, 0 }, { first, second }, flags)
    end
    assert.same({ by_first_program = 5 << 20, by_second_program = 3 << 20 }, alloc("--unfreed", "first"))
  end)

  it("counts the blocks of a LuaJIT that nobody foresaw", function()
    local source = "local function grow() for _ = 1, 20000 do local _ = {} end end io.open '/dev/null' grow()"
    local profile, said =
      allocating.run("", "sh -c " .. support.quote(('l=lua; ${l}jit -joff -e "%s"'):format(source)))
    assert.not_matches("LuaJIT", said)
    assert.near(20000, select(2, sampling.weight(profile, ";grow;")), 10)
  end)

  it("does not walk a library by the rules of one that was there before", function()
    local first = takers "-shared -fPIC -fomit-frame-pointer -DPLUGIN=first -DROOM=1000"
    local second = takers "-shared -fPIC -fomit-frame-pointer -DPLUGIN=second -DROOM=2000"
    local paths = alloc("", ("plugins %s %s"):format(first, second))
    assert.same({ 3000, 6000 }, { paths["by_plugin;first"], paths["by_plugin;second"] })
  end)

  for _, interpreter in ipairs { "lua5.1", "lua5.2", "lua5.3" } do
    it("names the functions that come and go in " .. interpreter, function()
      allocating.expect_counted(interpreter, "lua/counted.lua", 150)
    end)
  end

  for _, variables in ipairs { "", "PYTHONMALLOC=malloc" } do
    it("names those of Python, which ends with a thread still allocating " .. variables, function()
      allocating.expect_counted(("env %s /usr/bin/python3"):format(variables), "python/counted.py", 150)
    end)
  end

  -- Signals prof while the target is at rest, and returns once the target has done all its work.
  local function outlast(signal, after)
    sampling.need "bpf"
    local dir <close> = support.folder()
    local command = { support.prof, "alloc", "-o", dir / "a.pb.gz", "--", takers(), "outlast", dir / "gate" }
    local process <close> =
      sampling.spawn { "sh", "-c", 'exec "$@" 2>/dev/null', "sh", table.unpack(command) }
    local function is_there()
      return os.rename(dir / "gate", dir / "gate")
    end
    sampling.await(is_there, "the first block")
    support.must(("kill -%s %d"):format(signal, process.pid))
    os.remove(dir / "gate")
    sampling.await(is_there, "the last block")
    return after and after(process, dir / "a.pb.gz")
  end

  it("lets the target go on if prof is killed", function()
    assert.has_no_error(function()
      outlast "KILL"
    end)
  end)

  it("lets it go on if prof is stopped, and counts the blocks that are lost", function()
    local profile = outlast("STOP", function(process, path)
      support.must(("kill -CONT %d"):format(process.pid))
      process.child:wait(true)
      return assert(prof.load(path))
    end)
    local kept, lost = (by_path(profile)["by_right;take"] or 0) // 5, profile:stats().lost
    assert.is_true(lost > 0)
    assert.near(1500000, kept + lost, 10) -- the C library takes a few for the file
  end)

  it("loses nothing of a target that is faster than prof", function()
    local profile = outlast("CONT", function(process, path)
      process.child:wait(true)
      return assert(prof.load(path))
    end)
    assert.same({ 1500000 * 5, 0 }, { by_path(profile)["by_right;take"], profile:stats().lost })
  end)

  it("samples LuaJIT's own blocks with no probe on the others", function()
    local source = "local long = ('a'):rep(4000) for i = 1, 20000 do local _ = long .. i end"
    local dir <close> = support.folder()
    local command = "luajit -joff " .. support.write(dir / "a.lua", source)
    local profile, said = allocating.run("--every 64k", command)
    assert.not_matches("probed", said)
    assert.not_matches("LuaJIT", said)
    local exact = sampling.weight(allocating.run("", command), ";main chunk;")
    assert.is_true(exact > 20000 * 4000)
    assert.near(1, allocating.in_lua(profile) / exact, 0.03)
  end)

  it("leaves no heap of a LuaJIT behind when its state is closed", function()
    local source = [[
      local ffi = require "ffi"
      ffi.cdef "void *luaL_newstate(void); void lua_close(void *); void luaL_openlibs(void *); void *malloc(size_t);"
      local function pages() return tonumber(io.open "/proc/self/statm":read "*n") end
      local before = pages()
      for _ = 1, 500 do
        local state = ffi.C.luaL_newstate()
        ffi.C.malloc(1)
        ffi.C.luaL_openlibs(state)
        ffi.C.lua_close(state)
      end
      print(pages() - before)]]
    local profile, _, out = allocating.run("--every 4k", "luajit -e " .. support.quote(source))
    assert.is_true(profile:total() > 500 * ((128 << 10) + 10000))
    assert.is_true(tonumber(out) < 500)
  end)

  it("probes each call if it is told to, or a filter has to see them", function()
    local profile, said = allocating.run("--no-preload", takers() .. " alternate")
    assert.same({ 300, false }, { by_path(profile)["by_left;take"], said:find "probed" ~= nil })
    profile, said = allocating.run("--where 'min_weight(7)'", takers() .. " alternate")
    assert.same({ ["by_sized;take"] = 700, ["by_sized;by_sized;take"] = 700 }, by_path(profile))
    assert.matches("each call is probed, which slows the target, since a filter is to see it", said)
  end)

  it("refuses to cut a session that counts blocks", function()
    sampling.need "bpf"
    local blocks = prof.allocations { command = { "true" } }
    local session <close> = assert(prof.sampler { command = blocks.command, probes = blocks.probes })
    assert.error_matches(function()
      session:cut()
    end, "neither cut nor filtered")
  end)
end)
