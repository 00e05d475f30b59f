local prof = require "prof"
local support = require "spec.support"

local is_root = prof.system.identity().uid == 0

-- Records a shell line in a scratch folder, and removes the perf maps that its processes leave.
local function record(line, options)
  local dir <close> = support.folder()
  options = options or {}
  options.command = { "sh", "-c", ("cd %s && exec %s"):format(dir.path, line) }
  local profile = assert(prof.record(options))
  for _, _, labels in profile:stacks() do
    os.remove(("/tmp/perf-%d.map"):format(labels.pid))
  end
  assert.equal(0, profile.exit_status)
  return profile
end

-- The share of the weight whose stack has a frame of that kind whose name matches.
local function share(profile, kind, pattern)
  local sum = 0
  for stack, weight in profile:stacks() do
    for _, frame in ipairs(stack) do
      if frame.kind == kind and frame.name:find(pattern) then
        sum = sum + weight
        break
      end
    end
  end
  return sum / profile:total()
end

local function generator()
  return support.fixture("symbols/generator.c", "gcc -O1 -g -w")
end

local function fixture(name)
  return support.quote(support.root .. "/spec/fixtures/symbols/" .. name)
end

describe("a recording names generated code", function()
  for _, kind in ipairs { "dump", "map" } do
    it("from a JIT " .. kind .. ", when one address holds two functions in turn #host", function()
      local profile = record(("%s %s 0.4"):format(generator(), kind))
      local named = share(profile, "jit", "_code$")
      assert.equal(share(profile, "jit", ""), named)
      assert.near(0.5, share(profile, "jit", "^first_code$") / named, 0.2)
    end)
  end

  for _, kind in ipairs { "dump", "map" } do
    it("from an ancestor's JIT " .. kind .. " as of the fork, until the child has its own #host", function()
      local profile = record(("%s %s 0.4 fork > /dev/null"):format(generator(), kind))
      local named = share(profile, "jit", "^first_code$") + share(profile, "jit", "^second_code$")
      assert.near(share(profile, "jit", ""), named, 1e-9)
      assert.near(0.5, share(profile, "jit", "^first_code$") / named, 0.2)
    end)
  end

  it("from an ancestor's map, in a child that was forked before it began #host", function()
    local child <close> = require("spec.support.scripts").launch { generator(), "map", "60", "fork" }
    local profile = require("spec.support.sampling").take("perf", { pid = child.pid }, 100)
    os.remove(("/tmp/perf-%d.map"):format(child.pid))
    assert.equal(share(profile, "jit", ""), share(profile, "jit", "^first_code$"))
    assert.is_true(share(profile, "jit", "^first_code$") > 0.5)
  end)

  it("in a container that has its own /tmp and pids, and has gone #host", function()
    if not is_root then
      return pending "namespaces need root"
    end
    local inside =
      "exec 3< %s; mount -t tmpfs none /tmp; cat <&3 > /tmp/g; chmod +x /tmp/g; exec /tmp/g map 0.3"
    local profile = record("unshare --mount --pid --fork sh -c " .. support.quote(inside:format(generator())))
    assert.is_true(share(profile, "jit", "_code$") > 0.7)
  end)

  it("or says how to get its names", function()
    local advice = require("prof.symbolizer").advice(record(generator() .. " none 0.2"))
    assert.matches("%[jit%] %(%d+%%%): no map of generated code", table.concat(advice, "\n"))
  end)

  for _, flag in ipairs { "--perf-basic-prof", "--perf-prof" } do
    it("of node " .. flag .. " #host", function()
      assert.is_true(
        share(record(("node %s %s"):format(flag, fixture "hot.js"), { runtime = false }), "jit", "hotLoop")
          > 0.3
      )
    end)
  end

  it("of the JVM, which writes its map as it exits #host", function()
    local classes = support.fixture("symbols/Hot.java", 'javac -d "$OUT" "$IN"')
    local flags = "-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
    assert.is_true(
      share(record(("java %s -cp %s Hot"):format(flags, classes), { runtime = false }), "jit", "Hot%.hotLoop")
        > 0.3
    )
  end)
end)

describe("a recording", function()
  it("names the kernel's functions, if it may sample them", function()
    if not is_root then
      return pending "kernel stacks need privileges"
    end
    local profile = record "dd if=/dev/urandom of=/dev/null bs=1M count=40 status=none"
    assert.is_true(share(profile, "kernel", "^vfs_read$") > 0.3)
  end)

  it("names a BPF program that came and went while it ran #host", function()
    if not is_root then
      return pending "loading a BPF program needs root"
    end
    assert.is_true(share(record(support.fixture "symbols/bpf_spin.c"), "kernel", "^bpf_prog_%x+_spin$") > 0)
  end)

  it("gives a caller the line of its call, unless lines are turned off", function()
    local function lines_of_main(options)
      local lines = {}
      for stack in record(generator() .. " none 0.1", options):stacks() do
        for depth, frame in ipairs(stack) do
          if frame.name == "main" and depth < #stack and stack[depth + 1].kind == "jit" then
            lines[frame.line or "none"] = true
          end
        end
      end
      return lines
    end
    local source = support.read(support.root .. "/spec/fixtures/symbols/generator.c")
    local _, before = source:match("^(.-)%(1000000%);"):gsub("\n", "")
    assert.same({ [before + 1] = true }, lines_of_main())
    assert.same({ none = true }, lines_of_main { lines = false })
  end)
end)
