-- .cpuprofile, Gecko and callgrind files that are written here. interop/readers_spec.lua has their producers'.

local json = require "prof.json"
local prof = require "prof"
local profiles = require "spec.support.profiles"

local function refusal(bytes)
  local profile, message = profiles.load(bytes)
  assert.is_nil(profile)
  return message
end

local function edited(text, old, new)
  local from, to = assert(text:find(old, 1, true))
  return text:sub(1, from - 1) .. new .. text:sub(to + 1)
end

describe("a .cpuprofile", function()
  local FILE = [[{"nodes":[{"id":1,"callFrame":{"functionName":"(root)","url":""},"children":[2,4]},
    {"id":2,"callFrame":{"functionName":"","url":"file:///my%20app/a.js","lineNumber":0},"children":[3]},
    {"id":3,"callFrame":{"functionName":"f","url":"node:fs","lineNumber":8}},
    {"id":4,"callFrame":{"functionName":"(idle)","url":"","lineNumber":-1}}],
    "startTime":100,"endTime":120,"samples":[3,4,2],"timeDeltas":[2,8,-3]}]]

  it("gives each sample the time until the next, in the order of time", function()
    assert.equal(
      "(anonymous) (/my app/a.js:1) 3000\n(anonymous) (/my app/a.js:1);f (node:fs:9) 5000\n(idle) 10000\n",
      profiles.folded(FILE)
    )
    local time, stack = assert(profiles.load(FILE)):samples()()
    assert.same({ 102000, "javascript" }, { time, stack[2].kind })
    local as_gecko = profiles.render(assert(profiles.load(FILE)), "gecko")
    assert.same(
      profiles.by_function(assert(profiles.load(FILE))),
      profiles.by_function(assert(profiles.load(as_gecko)))
    )
  end)

  it("is refused with the cause", function()
    assert.matches("node 9, which it does not have", refusal(edited(FILE, "[3,4,2]", "[3,4,9]")))
    assert.matches("2 samples but 3 timeDeltas", refusal(edited(FILE, "[3,4,2]", "[3,4]")))
    assert.matches("among its own callers", refusal(edited(FILE, '"children":[3]', '"children":[3,1]')))
    assert.matches("^in:5: not valid JSON", refusal(FILE:sub(1, -9)))
    assert.matches("a .heapprofile", refusal '{"head":{"callFrame":{}}}')
    local nodes = {}
    for id = 1, 65537 do
      nodes[id] = ('{"id":%d,"callFrame":{"functionName":"f"},"children":[%d]}'):format(id, id + 1)
    end
    local deep = '{"nodes":[%s],"startTime":0,"endTime":1,"samples":[65537],"timeDeltas":[0]}'
    assert.matches("limit of 65536 frames", refusal(deep:format(table.concat(nodes, ","))))
  end)
end)

describe("a Gecko file", function()
  it("of prof's gives back its unit, threads, kinds, statuses and weights", function()
    local back = assert(profiles.load(profiles.render(profiles.example(), "gecko")))
    local expected = profiles.render(profiles.example(), "folded"):gsub("_%[i%]", "")
    assert.equal(expected, profiles.render(back, "folded"))
    assert.same({ "nanoseconds", profiles.example().event }, { back.unit, back.event })
    local bytes = prof.profile { unit = "bytes" }
    bytes:add({ "grow" }, 4096)
    back = assert(profiles.load(profiles.render(bytes, "gecko")))
    assert.same({ "bytes", 4096, false }, { back.unit, back:total(), back:has_timeline() })
  end)

  it("has its child processes, each with its own start", function()
    local function process(start, name, ...)
      local thread = {
        name = name,
        stringTable = { "(root)", "run (https://a.test/b.js:3:14)[7]", "read (in [kernel.kallsyms])" },
        frameTable = { schema = { location = 0 }, data = { { 0 }, { 1 }, { 2 } } },
        stackTable = { schema = { frame = 0, prefix = 1 }, data = { { 0, json.null }, { 1, 0 }, { 2, 1 } } },
        samples = { schema = { stack = 0, time = 1 }, data = { { 2, 1.5 }, { json.null, 2 } } },
      }
      return {
        meta = { interval = 1, startTime = start },
        threads = { thread },
        processes = json.array { ... },
      }
    end
    local text = json.encode(process(1000, "parent", process(1002, "child")))
    local stack = ";run (https://a.test/b.js:3);read_[k] 1\n"
    assert.equal("child" .. stack .. "parent" .. stack, profiles.folded(text))
    assert.same({ 1500000, 3500000 }, { assert(profiles.load(text)):time_range() })
  end)

  local PROCESSED = [[{"meta":{"interval":1},"libs":[{"name":"app"}],
    "shared":{"stringArray":["main","f","a.js","0x10"],"sources":{"length":1,"filename":[2]},
      "stackTable":{"length":3,"frame":[0,1,2],"prefixOffset":[0,1,2]},
      "frameTable":{"length":3,"func":[0,1,2],"address":[1,-1,16]},"resourceTable":{"length":1,"lib":[0]},
      "funcTable":{"length":3,"name":[0,1,3],"isJS":[false,true,false],"resource":[0,-1,0],
        "source":[null,0,null],"lineNumber":[null,4,null]}},
    "threads":[{"name":"t","pid":"5","samples":{"length":2,"stack":[1,2],"timeDeltas":[1,2],"weight":[3,1]}}]}]]

  it("in the processed form may share its tables between threads", function()
    assert.equal("t;main;app+0x10 1\nt;main;f (a.js:4) 3\n", profiles.folded(PROCESSED))
    assert.same({ 1000000, 3000000 }, { assert(profiles.load(PROCESSED)):time_range() })
  end)

  it("is refused with the cause", function()
    assert.matches("row 7 of 'stackTable'", refusal(edited(PROCESSED, '"stack":[1,2]', '"stack":[1,7]')))
    assert.matches("negative weights", refusal(edited(PROCESSED, "[3,1]", "[3,-1]")))
    assert.matches("no column of callers", refusal(edited(PROCESSED, "prefixOffset", "other")))
    assert.matches("but fewer times", refusal(edited(PROCESSED, '"length":2', '"length":2000000000')))
  end)
end)

describe("a callgrind file", function()
  -- Which of a and b reaches which of x and y is not in it.
  local FILE = "events: Ir Dr\nfn=(1) main\n1 5\ncfn=(2) a\ncalls=1 9\n+1 30 2\ncfn=(3) b\ncalls=1 9\n* 10\n"
    .. "fn=(2)\ncfn=(4) shared\ncalls=1 9\n-1 30 2\nfn=(3)\ncfn=(4)\ncalls=1 9\n0x1 10\n"
    .. "fn=(4)\ncfn=(5) x\ncalls=1 9\n1 20 2\ncfn=(6) y\ncalls=1 9\n1 20\nfn=(5)\n1 20 2\nfn=(6)\n1 20\n"

  it("has stacks that are marked where they are estimated", function()
    local profile, notices = profiles.load(FILE)
    local lines = { " 5", ";a;shared;x 15", ";a;shared;y 15", ";b;shared;x 5", ";b;shared;y 5" }
    local root = "[incomplete: estimated];main"
    assert.equal(root .. table.concat(lines, "\n" .. root) .. "\n", profiles.render(profile, "folded"))
    assert.matches("the stacks are estimated", notices[1])
    assert.equal("main;a;shared;x 2\n", profiles.folded(FILE, { event = "Dr" }))
  end)

  it("adds up its parts, by the names of their events", function()
    local profile = assert(profiles.load(FILE .. "part: 2\nevents: Dr\nfn=(5)\n1 7\n"))
    assert.same({ 45, 9 }, { profile:total(), profile:select("Dr"):total() })
  end)

  it("keeps the totals of functions that call each other, and counts recursion once", function()
    local profile, notices = profiles.load(
      "events: Ir\nfn=main\ncfn=a\ncalls=1 1\n1 7\ncfn=b\ncalls=1 1\n1 3\nfn=a\n1 3\ncfn=b\ncalls=1 1\n1 7\n"
        .. "fn=b\n1 7\ncfn=a\ncalls=1 1\n1 3\nfn=c\n1 4\ncfn=c\ncalls=2 1\n1 5\n"
    )
    assert.same(
      { main = { 0, 10 }, a = { 3, 10 }, b = { 7, 10 }, c = { 4, 4 } },
      profiles.by_function(profile)
    )
    assert.matches("2 functions call each other", notices[2])
  end)

  it("of prof's gives back each function's self and total, however many paths there are", function()
    local original = prof.profile { unit = "nanoseconds", event = "cpu-clock" }
    for _ = 1, 300 do
      local stack = {}
      for depth = 1, math.random(40) do
        stack[depth] = "f" .. math.random(60)
      end
      original:add(stack, math.random(1000000), { comm = "app" })
    end
    local back = assert(profiles.load(profiles.render(original, "callgrind")))
    local found = profiles.by_function(back)
    for name, row in pairs(profiles.by_function(original)) do
      local self = 0
      for level = 1, 40 do
        self = self + (found[level == 1 and name or name .. "'" .. level] or { 0 })[1]
      end
      assert.same(row, { self, found[name][2] }, name)
    end
    assert.same({ "nanoseconds", "cpu-clock", "app" }, { back.unit, back.event, back:summary().title })
  end)

  it("is refused with the cause and the line", function()
    assert.matches(
      "^in:10: no name has been given the number 8",
      refusal(edited(FILE, "\nfn=(2)", "\nfn=(8)"))
    )
    assert.matches("^in:3: there are more costs than events", refusal(edited(FILE, "1 5", "1 5 5 5")))
    assert.matches("^in:3: a cost must be a whole number", refusal(edited(FILE, "1 5", "1 -5")))
    assert.matches("^in:6: expected the cost of the call", refusal(edited(FILE, "+1 30 2", "fn=z")))
    assert.matches("no line `events:`", refusal "# callgrind format\n")
    assert.matches("cut short", select(2, profiles.load("creator: callgrind-3\n" .. FILE))[1])
  end)
end)
