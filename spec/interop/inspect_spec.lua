local inspecting = require "spec.support.inspecting"
local nginx = require "spec.support.nginx"
local prof = require "prof"
local redis = require "spec.support.redis"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local TARANTOOL = assert(os.getenv "PROF_LUAS", "run this with `make test-interop`")
  .. "/hosts/usr/bin/tarantool"

local function get(url)
  return (support.must { "curl", "-sf", "--noproxy", "*", url })
end

local function heap(pid)
  return sampling.await(function()
    local profile = assert(prof.heap { pid = pid })
    assert.equal(0, profile:stats().faults)
    return not profile:stats().is_midway and profile
  end, "a snapshot")
end

local function top_row(before, after)
  return assert(prof.diff(before, after)).rows[1].name
end

describe("in nginx", function()
  it("a dump has 1,000 waiting requests", function()
    local folder <close> = support.folder()
    local server <close>, url = nginx.start(folder)
    local _ <close> = sampling.spawn {
      "sh",
      "-c",
      "ulimit -n 4096; exec wrk -t1 -c1000 -d600s --timeout 600s $0",
      url .. "waits/long",
    }
    local line = sampling.await(function()
      return get(url .. "waits"):match "^1000 (%d+)"
    end, "the requests")
    local waiting = 0
    for stack, weight, labels in assert(prof.dump { pid = server.pid }):stacks() do
      if sampling.path(stack):find ";long_poll;" then
        assert.matches("^;main chunk;[%a.]*serve;long_poll;[%a.]*sleep;$", sampling.path(stack))
        assert.same({ "suspended", tonumber(line) }, { labels.state, stack[2].line })
        waiting = waiting + weight
      end
    end
    assert.equal(1000, waiting)
  end)

  for _, backend in ipairs { "bpf", "ptrace" } do
    it("waits of 30 and 10 ms are 75 and 25%, on the " .. backend .. " back end", function()
      local folder <close> = support.folder()
      local server <close>, url = nginx.start(folder)
      local _ <close> = sampling.spawn { "wrk", "-t1", "-c16", "-d600s", url .. "waits/both" }
      local given = { pid = server.pid, wall = true, coroutines = true, hz = 99 }
      local session <close> = assert(prof.sampler(sampling.options(backend, given)))
      assert(session:start())
      sampling.await(function()
        return session:stats().looks >= 400
      end, "looks")
      local profile = session:profile()
      local long = sampling.weight(profile, ";ask_database;", { coroutine = true })
      local short = sampling.weight(profile, ";ask_cache;", { coroutine = true })
      -- Its timers are late by a millisecond or so each, and requests go in step.
      assert.near(0.75, long / (long + short), 0.1)
    end)
  end

  it("a leak is the top row of a diff, under load", function()
    local folder <close> = support.folder()
    local server <close>, url = nginx.start(folder)
    local _ <close> = sampling.spawn { "wrk", "-t1", "-c8", "-d600s", url }
    get(url .. "waits/leak")
    local before = heap(server.pid)
    get(url .. "waits/leak")
    assert.equal("package.loaded;waits;serve;upvalue visits;[values]", top_row(before, heap(server.pid)))
  end)
end)

describe("a leak is the top row of a diff", function()
  it("in Neovim", function()
    local folder <close> = support.folder()
    local socket = folder / "socket"
    local editor <close> = sampling.spawn { "nvim", "--clean", "--headless", "-n", "--listen", socket }
    local function run(code)
      local words = { "nvim", "--clean", "--headless", "--server", socket, "--remote-expr" }
      words[#words + 1] = ("luaeval('(function() %s end)()')"):format(code)
      return select(3, support.run(words)) == 0
    end
    sampling.await(function()
      local callback = "function(e) seen[#seen + 1] = e end"
      return run(
        ("local seen = {} vim.api.nvim_create_autocmd([[User]], { callback = %s })"):format(callback)
      )
    end, "the editor")
    local before = heap(editor.pid)
    assert.is_true(run "for _ = 1, 2000 do vim.cmd [[doautocmd User Leak]] end")
    assert.matches("^%[registry%];%[values%];upvalue seen;%[values%]", top_row(before, heap(editor.pid)))
  end)

  it("in Redis", function()
    local folder <close> = support.folder()
    local server <close> = sampling.spawn(redis.command(folder))
    local socket = redis.await(folder)
    local library = "#!lua name=x\nlocal kept = {} redis.register_function('keep', function() "
      .. "for i = 1, 5000 do kept[#kept + 1] = { i } end end)"
    support.must { "redis-cli", "-s", socket, "function", "load", library }
    local before = heap(server.pid)
    support.must { "redis-cli", "-s", socket, "fcall", "keep", "0" }
    assert.matches(";upvalue kept;%[values%]$", top_row(before, heap(server.pid)))
  end)
end)

describe("a dump of Tarantool", function()
  it("has its sleeping fibers", function()
    local folder <close> = support.folder()
    local code = "local fiber = require 'fiber' local function rest() fiber.sleep(600) end "
      .. "for _ = 1, 20 do fiber.create(function() rest() end) end io.open('ready', 'w'):close() fiber.sleep(600)"
    local server <close> =
      sampling.spawn { "env", "-C", folder.path, TARANTOOL, support.write(folder / "s.lua", code) }
    sampling.await(function()
      return prof.system.read(folder / "ready")
    end, "the server")
    inspecting.await_asleep(server.pid)
    assert.equal(20, (sampling.weight(assert(prof.dump { pid = server.pid }), ";rest;[%a.]*sleep;$")))
    local profile = heap(server.pid)
    assert.near(1, profile:total() / profile:stats().heap_bytes, 0.02)
  end)
end)
