-- One name for a function, and the count of named samples, in real VMs.
local lua_frames = require "spec.support.lua_frames"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local ALIASES = [[

local function encode(n)
  for i = 1, n do local _ = i % 7 end
end
local function apply(fn) fn(1e5) end
local two = { function() for _ = 1, 2e5 do end end, function() for _ = 1, 2e5 do end end }
local began = os.clock()
while os.clock() < began + 0.3 do pcall(encode, 1e5) apply(encode) encode(1e5) pcall(two[1]) pcall(two[2]) end
]]

local function counted(profile)
  local copy = prof.profile()
  for stack, weight, labels, count in profile:stacks() do
    copy:add(stack, weight, labels, count)
  end
  return copy:stats().runtime
end

-- With no source to name it.
local spin = load(("\n"):rep(5000) .. "return function() for _ = 1, 1e6 do end end", "=spin")()

describe("a function with several names", function()
  for _, interpreter in ipairs { "lua5.4", "lua5.1", "luajit -joff" } do
    it("is one row in " .. interpreter .. ", and two on a line are two #host", function()
      local profile = lua_frames.record("bpf", {}, ALIASES, function(code)
        return lua_frames.command(interpreter, "-e", code)
      end)
      local found = {}
      for _, row in ipairs(profile:functions()) do
        local name, line = row.name:match "^(%S+) .*:([26])%)$"
        found[#found + 1] = name and line .. " " .. name
      end
      table.sort(found)
      assert.same({ "2 encode", "6 function", "6 function#2" }, found)
      assert.same(counted(profile), profile:stats().runtime)
    end)
  end

  it("keeps its best one in later samples and cuts #unsanitized", function()
    local session <close> = assert(prof.sampler(sampling.options("perf", { self = true })))
    local start_line = debug.getinfo(spin, "S").linedefined
    -- A sample that was read late may have lost the caller that names its function.
    local function name_in(stack)
      local leaf = not sampling.path(stack):find "%[lua: " and stack[#stack]
      return leaf and leaf.start_line == start_line and leaf.kind == "lua" and leaf.name
    end
    local function next_name(work)
      local began = prof.system.now()
      while true do
        work()
        for _, sample in ipairs((session:poll())) do
          if sample.time > began and name_in(sample.stack) then
            return name_in(sample.stack)
          end
        end
      end
    end
    local function nameless()
      pcall(spin)
    end
    assert(session:start())
    assert.equal("function", next_name(nameless))
    assert.equal(
      "spin",
      next_name(function()
        spin()
      end)
    )
    assert.equal("spin", next_name(nameless))
    session:cut()
    assert.equal("spin", next_name(nameless))
    assert.is_true(session:cut():filter(prof.filter.leaf "spin"):total() > 0)
  end)
end)

describe("stats.runtime #unsanitized", function()
  -- Deeper than a walk goes.
  local function deep(levels)
    if levels == 0 then
      spin()
    else
      deep(levels - 1)
    end
  end

  local function work(session, count)
    local function counts()
      local runtime = session:stats().runtime
      return runtime.named, runtime.missing_by["too deep"] or 0
    end
    local named, too_deep = counts()
    while counts() < named + count or select(2, counts()) < too_deep + count do
      spin()
      deep(700)
      session:poll()
    end
  end

  for name, given in pairs {
    totals = {},
    filter = { where = ~prof.filter.leaf "spin" | prof.filter.func "deep" },
  } do
    it("of a session is the sum of its cuts', with " .. name, function()
      local session <close> =
        assert(prof.sampler(sampling.options("perf", { self = true, where = given.where })))
      assert(session:start())
      work(session, 20)
      local first = session:cut()
      work(session, 20)
      assert(session:stop())
      local second = session:cut()
      assert.same(counted(second), second:stats().runtime)
      local all = assert(first:merge(second)):stats().runtime
      assert.is_true(all.missing_by["too deep"] > 20)
      assert.same(all, session:stats().runtime)
    end)
  end

  it("is counted without totals, and absent without frames", function()
    local session <close> = assert(prof.sampler(sampling.options("perf", { self = true, keep = false })))
    assert(session:start())
    work(session, 20)
    local stats = session:stats()
    assert.is_true(stats.runtime.named > 10 and stats.runtime.missing_by["too deep"] > 10)
    assert.is_true(stats.runtime.samples <= stats.samples)
    assert.is_nil(sampling.record("perf", { runtime = false }, spin):stats().runtime)
  end)

  for _, command in ipairs { "record -o /dev/null --format folded", "trace", "top" } do
    it("is in the last line of prof " .. command:match "%S+" .. " #host", function()
      sampling.need "bpf"
      local code = "local function f(n) if n > 0 then f(n - 1) else "
        .. "while os.clock() < 0.3 do for _ = 1, 1e5 do end end end end f(700)"
      local _, err =
        support.run(("%s %s -F 199 -- lua5.4 -e %s"):format(support.prof, command, support.quote(code)))
      assert.matches("%d+ of %d+ in a VM named %([^\n]*too deep %d+[^\n]*\n$", err)
    end)
  end
end)
