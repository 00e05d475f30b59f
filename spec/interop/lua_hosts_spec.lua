local lua_frames = require "spec.support.lua_frames"
local nginx = require "spec.support.nginx"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local ROOT = assert(os.getenv "PROF_LUAS", "run this with `make test-interop`") .. "/hosts"
local FIXTURES = support.root .. "/spec/fixtures/hosts/"

local function expect(profile, pattern)
  assert(select(2, sampling.weight(profile, pattern)) >= 3, "no samples have " .. pattern)
end

describe("Lua frames in", function()
  it("nginx under load", function()
    local folder <close> = support.folder()
    local server <close>, url = nginx.start(folder)
    local _ <close> = sampling.spawn { "wrk", "-t1", "-c8", "-d60s", url }
    local profile = sampling.take("bpf", { pid = server.pid }, 3000)
    lua_frames.expect_named(profile, 0.98)
    expect(profile, ";ngx_http_lua_run_thread;main chunk;[%a.]*serve;list_items;[%a.]*encode;")
    expect(profile, "serve;find_order;.*;pcre_exec;.*;%[regular expression%];")
    expect(profile, "serve;ask_stock;send;")
    expect(profile, ";ngx_event_expire_timers;.*;[%a.]*tidy;")
  end)

  it("a fiber of Tarantool's are not those of its neighbour", function()
    local folder <close> = support.folder()
    local command = { "env", "-C", folder.path, ROOT .. "/usr/bin/tarantool", FIXTURES .. "remote.lua" }
    local profile = sampling.record("bpf", { command = command })
    expect(profile, ";fiber_loop;.*;luamp_encode;")
    assert.equal(0, (sampling.weight(profile, ";rest;.*luamp_encode")))
  end)

  it("Tarantool's fibers", function()
    local folder <close> = support.folder()
    local command = { "env", "-C", folder.path, ROOT .. "/usr/bin/tarantool", FIXTURES .. "store.lua", "2" }
    local profile = sampling.record("bpf", { command = command })
    lua_frames.expect_named(profile, 0.97)
    expect(profile, ";fiber_loop;.*;put;.*;box_replace;.*memtx_space_execute_replace;")
    expect(profile, ";fiber_loop;.*;get;[%a.]*decode;")
  end)
end)
