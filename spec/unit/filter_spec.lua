local f = require("prof").filter
local scripts = require "spec.support.scripts"
local support = require "spec.support"

local function sample(fields)
  local stack = {}
  for depth, name in ipairs(fields) do
    stack[depth] = { name = name, module = depth == 1 and "app" or "libc.so.6" }
  end
  fields.stack, fields.labels = stack, fields.labels or {}
  return fields
end

describe("a filter", function()
  it("tests the task, the CPU and the mode", function()
    local one = sample { pid = 7, tid = 8, uid = 0, cpu = 3, mode = "user", cgroup = "/a/bc" }
    for _, passing in ipairs { f.pid(7), f.tid { 1, 8 }, f.uid(0), f.cpu "2-3", f.mode "user", f.cgroup "a/" } do
      assert.is_true(passing(one), tostring(passing))
    end
    for _, failing in ipairs { f.pid(8, 9), f.uid(1), f.cpu "0-2", f.mode "kernel", f.cgroup "/a/b" } do
      assert.is_false(failing(one), tostring(failing))
    end
    assert.is_true(f.cgroup "/sys/fs/cgroup/a/bc"(one))
  end)

  it("matches names by globs, in which nothing else is special", function()
    assert.is_true(f.comm "work*-?"(sample { comm = "worker-1" }))
    assert.is_false(f.comm "work"(sample { comm = "worker" }))
    assert.is_false(f.comm "a.c"(sample { comm = "abc" }))
    assert.is_false(f.comm "ab*ba"(sample { comm = "aba" }))
    assert.is_true(f.comm "[a]%d^$"(sample { comm = "[a]%d^$" }))
    assert.is_true(f.comm "a_name_that_the_kernel_cuts"(sample { comm = "a_name_that_the" }))
    assert.is_false(f.func(("*a"):rep(30) .. "b")(sample { ("a"):rep(5000) }))
  end)

  it("matches any bytes as the definition of a glob does", function()
    local function defined(glob, name)
      local first = glob:sub(1, 1)
      if first == "*" then
        return defined(glob:sub(2), name) or name ~= "" and defined(glob, name:sub(2))
      elseif first == "" or name == "" then
        return glob == name
      end
      return (first == "?" or first == name:sub(1, 1)) and defined(glob:sub(2), name:sub(2))
    end
    local repeats, matched = support.seed(), 0
    for _ = 1, 5000 do
      local name = scripts.random_name(8, "\0")
      local glob = scripts.glob_near(name)
      local matches = f.label("x", glob)(sample { labels = { x = name } })
      assert(matches == defined(glob, name), ("%s: %q on %q"):format(repeats, glob, name))
      matched = matched + (matches and 1 or 0)
    end
    assert.near(2500, matched, 1500, repeats)
  end)

  it("tests the stack, the status, the weight and labels", function()
    local one =
      sample { "main", "parse", "malloc", weight = 5, state = "D", labels = { route = "/users", id = 4 } }
    local all = f.all { f.func "par*", f.leaf "malloc", f.module "libc*", f.status "complete", f.state "D" }
    assert.is_true((all & f.min_weight(5) & f.label("route", "/u*") & f.label("id", 4) & f.label "id")(one))
    assert.is_false(
      f.any { f.leaf "parse", f.module "libm*", f.min_weight(6), f.label "x", f.probe "*" }(one)
    )
  end)

  it("combines with plain functions on either side", function()
    local function is_heavy(each)
      return each.weight > 10 or nil
    end
    assert.is_true((is_heavy | f.cpu(1))(sample { weight = 1, cpu = 1 }))
    assert.is_false((f.cpu(1) & is_heavy)(sample { weight = 1, cpu = 1 }))
    assert.is_true((~f.test(is_heavy))(sample { weight = 1 }))
  end)

  it("raises on misuse", function()
    for message, misuse in pairs {
      ["'pid' must be a whole number"] = { f.pid, "me" },
      ["'cpu' must be a whole number"] = { f.cpu, {} },
      ["'comm' must be a string, not nil"] = { f.comm },
      ["did you mean 'kernel'"] = { f.mode, "kernal" },
      ["must be a function, not 'x'"] = { f.all, { "x" } },
    } do
      assert.matches(message, select(2, pcall(table.unpack(misuse))), 1, true)
    end
  end)

  it("explains which part runs where", function()
    local filter = f.comm "db*" & f.func "parse" & ~f.cpu(0)
    assert.equal('kernel: comm("db*") & ~cpu(0)\nlua: func("parse")', filter:explain())
    assert.equal("kernel: nothing\nlua: " .. tostring(filter), filter:explain "perf")
    assert.equal('kernel: nothing\nlua: pid(1) | leaf("a")', (f.pid(1) | f.leaf "a"):explain())
    assert.matches("^kernel: what it can of", (f.pid(1) & f.leaf "a" | f.pid(2)):explain())
  end)
end)

describe("filter.parse", function()
  it("reads the same expressions as Lua, and the usual spellings of the operators", function()
    for _, text in ipairs {
      [[comm "a and b" & ~cpu(0) | pid(1, 2)]],
      [[f.comm "a and b" and not f.cpu(0) or prof.filter.pid { 1, 2 }]],
      [[comm 'a and b' && !cpu(0) || pid(1, 2)]],
    } do
      assert.equal('(comm("a and b") & ~cpu(0)) | pid(1, 2)', tostring(assert(f.parse(text))))
    end
  end)

  it("leaves the inside of a function alone", function()
    local filter = assert(f.parse "cpu(1) and function(s) return s.weight > 1 and not s.gap end")
    assert.is_true(filter(sample { cpu = 1, weight = 2 }))
    assert.is_false(filter(sample { cpu = 0, weight = 2 }))
  end)

  it("says what is wrong", function()
    for text, cause in pairs {
      ['com "a"'] = "did you mean 'comm'",
      ["comm == 'a'"] = "not a filter",
      ["comm"] = "not a filter",
      [""] = "not a filter",
      ["pid(1), pid(2)"] = "not a filter",
      ['comm "a'] = "unfinished string",
      ["pid 'x'"] = "whole number",
      ["os.exit(3)"] = "unknown name 'os'",
    } do
      local filter, message = f.parse(text)
      assert.is_nil(filter, text)
      assert.matches(cause, message, 1, true)
    end
  end)
end)
