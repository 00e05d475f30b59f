-- The cookbook's scripts for servers, against the servers' own logs.
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"
local values = require "spec.support.values"

local ROOT = assert(os.getenv "PROF_LUAS", "run this with `make test-interop`") .. "/hosts"
local POSTGRESQL = "/usr/lib/postgresql/15/bin/"

local NGINX = [[
load_module @ROOT@/usr/lib/nginx/modules/ndk_http_module.so;
load_module @ROOT@/usr/lib/nginx/modules/ngx_http_lua_module.so;
daemon off; master_process off; pid @HERE@/pid; error_log stderr error;
events {}
http {
  log_format spent "$uri $spent";
  client_body_temp_path @HERE@; proxy_temp_path @HERE@; fastcgi_temp_path @HERE@;
  uwsgi_temp_path @HERE@; scgi_temp_path @HERE@;
  lua_package_path "@ROOT@/usr/share/lua/5.1/?.lua;;";
  server {
    listen unix:@HERE@/socket;
    access_log @HERE@/log spent;
    location / {
      set $spent 0;
      content_by_lua_block {
        local spent = 0
        for _ = 1, 2 do -- other requests run in between
          local start = os.clock()
          repeat until os.clock() > start + ngx.var.uri:sub(2) / 2000
          spent = spent + os.clock() - start
          ngx.sleep(0.001)
        end
        ngx.var.spent = spent
      }
    }
  }
}]]

describe("the cookbook, with BPF,", function()
  it("has the slow statements that PostgreSQL logs", function()
    sampling.need "bpf"
    local folder <close> = support.folder()
    local as_user = {
      "env",
      "-C",
      folder.path,
      "setpriv",
      "--reuid=nobody",
      "--regid=nogroup",
      "--clear-groups",
      "sh",
      "-c",
    }
    local function as_nobody(line)
      return table.move({ line }, 1, 1, #as_user + 1, { table.unpack(as_user) })
    end
    support.must { "chown", "nobody", folder.path }
    support.must(as_nobody(POSTGRESQL .. "initdb -N -U me -D data"))
    local flags = "-D data -k $PWD -c listen_addresses= -c log_min_duration_statement=50 -c fsync=off"
    local server <close> = sampling.spawn(as_nobody(("exec %spostgres %s 2>log"):format(POSTGRESQL, flags)))
    local psql = ("%spsql -X -h %s -U me postgres"):format(POSTGRESQL, folder.path)
    sampling.await(function()
      return support.run(psql .. " -c 'select 42'"):find "42"
    end, "PostgreSQL")
    support.write(
      folder / "work.sql",
      "select 1;\nselect pg_sleep(0.12);\nselect 1/0;\nselect count(*) from generate_series(1, 3000000);\n"
    )
    local script = [[
      { $prof %s %d 600 > answer & watcher=$!; }
      until grep -qs link_type:.[pu] /proc/$watcher/fdinfo/*; do kill -0 $watcher || exit; sleep 0.1; done
      sleep 2; %s -f work.sql; kill -INT %d; wait]]
    support.run_in(
      folder,
      script:format(values.recipe(folder, "Which PostgreSQL"), server.pid, psql, server.pid)
    )
    local logged, seen = {}, {}
    for ms, statement in support.read(folder / "log"):gmatch "duration: (%S+) ms  statement: ([^\n]*;)\n" do
      logged[#logged + 1], logged[statement] = statement, tonumber(ms)
    end
    for ms, statement in support.read(folder / "answer"):gmatch "(%S+) ms\t([^\n]*;)\n" do
      seen[#seen + 1] = statement
      assert.near(1, ms / logged[statement], 0.2)
    end
    assert.is_true(#seen >= 2)
    assert.same({ table.unpack(logged) }, seen)
  end)

  it("has the CPU time that nginx logs for each URI", function()
    sampling.need "bpf"
    local folder <close> = support.folder()
    local libraries = ("LD_LIBRARY_PATH=%s/usr/lib/%s"):format(
      ROOT,
      support.must("gcc -dumpmachine"):match "%S+"
    )
    local settings =
      support.write(folder / "nginx.conf", (NGINX:gsub("@(%u+)@", { ROOT = ROOT, HERE = folder.path })))
    local server <close> =
      sampling.spawn { "env", libraries, ROOT .. "/usr/sbin/nginx", "-e", "stderr", "-c", settings }
    sampling.await(function()
      return support.run({ "cat", folder / "pid" }):find "%d"
    end, "nginx")
    local ask = "while curl -sZ --unix-socket %s http://x/10 http://x/6 http://x/4 2>/dev/null; do :; done"
    local _ <close> = sampling.spawn { "sh", "-c", ask:format(folder / "socket") }
    local out, said =
      support.run_in(folder, ("$prof %s %d 8"):format(values.recipe(folder, "Which URIs"), server.pid))
    assert.matches("/10\n[^\n]*nginx.conf", out .. said)
    local function shares(weights)
      local total = weights["/10"] + weights["/6"] + weights["/4"]
      return { weights["/10"] / total, weights["/6"] / total, weights["/4"] / total }
    end
    local logged = {}
    for uri, seconds in support.read(folder / "log"):gmatch "(%S+) (%S+)\n" do
      logged[uri] = (logged[uri] or 0) + seconds
    end
    local sampled = shares(prof.aggregate { key = "uri" }(assert(prof.load(folder / "nginx.pb.gz"))))
    for at, share in ipairs(shares(logged)) do
      assert.near(share, sampled[at], 0.02)
    end
  end)
end)
