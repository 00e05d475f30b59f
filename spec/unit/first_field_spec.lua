local cjson = require "cjson"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local support = require "spec.support"

local WHOLE = "app;main;f 600\napp;main;g 400\n"
local MARKED = "app;[incomplete: short_copy];g 1\n" .. WHOLE
local FOREIGN = "_start;main;f 3\nclone;work 2\n"

local function run(line)
  local dir <close> = support.folder()
  for name, text in pairs { whole = WHOLE, marked = MARKED, foreign = FOREIGN } do
    support.write(dir / name, text)
  end
  assert(profiles.example():write(dir / "p.pb.gz"))
  return support.run_in(dir, line)
end

local function loaded(text, how)
  return (assert(profiles.load(text, how)))
end

-- The functions whose share differs by more than half a point, in either order of the profiles.
local function changed(a, b)
  local found = {}
  for _, diff in ipairs { assert(prof.diff(a, b)), assert(prof.diff(b, a)) } do
    for _, row in ipairs(diff:regressions(0.5)) do
      found[#found + 1] = row.name
    end
  end
  table.sort(found)
  return found
end

describe("the first field of a folded line", function()
  it("is read the same whatever the other lines are", function()
    local alone = { loaded("app;main;f 600"):stacks()() }
    for _, other in ipairs { "app;[incomplete: short_copy];g 1", "[incomplete: truncated];g 1", "g 1" } do
      assert.same(alone, { loaded("app;main;f 600\n" .. other):stacks()() })
    end
  end)

  it("answers to comm, with or without a mark in the file", function()
    assert.equal(MARKED, (run [[cat marked foreign | $prof convert - --where 'comm "app"' -o -]]))
    assert.equal(WHOLE, (run [[cat whole foreign | $prof convert - --where 'comm "app"' -o -]]))
    assert.equal(1001, loaded(MARKED .. FOREIGN):filter(prof.filter.comm "app"):total())
  end)

  it("stays a function, and makes no thread, in another tool's file", function()
    assert.matches("60.0%% +3  _start\n", (run "$prof report foreign"))
    assert.equal("clone;work 2\n", (run [[$prof convert foreign --where 'func "clone"' -o -]]))
    assert.equal(1, #cjson.decode(profiles.render(loaded(FOREIGN), "speedscope")).profiles)
    assert.same({ "_start", "begin" }, changed(loaded(FOREIGN), loaded((FOREIGN:gsub("_start", "begin")))))
  end)

  it("is only a thread if the user says so", function()
    assert.not_matches("app", (run "$prof report marked --thread-first"))
    assert.equal(MARKED, profiles.folded(MARKED, { thread_first = true }))
  end)

  it("is written once, before the mark", function()
    local text = "[incomplete: truncated];f 2\napp 4\napp;[incomplete: no_mapping] 5\n" .. MARKED
    assert.equal(text, profiles.folded(text))
    for _, format in ipairs { "pprof", "speedscope" } do
      assert.equal(text, profiles.folded(profiles.render(loaded(text), format)))
    end
    local svg = profiles.render(loaded((MARKED:gsub("g 1\n", "g 100\n", 1))), "svg")
    assert.matches('"0 1 1"><title>app\n.-2"><title>%[incomplete: short_copy%]\n.-3"><title>g\n', svg)
    assert.equal(
      1,
      prof.aggregate.tree(loaded(MARKED)).children.app.children["[incomplete: short_copy]"].total
    )
  end)

  it("goes as any frame does in a transform", function()
    assert.equal("main;f 3\n", profiles.render(loaded(FOREIGN):focus "main", "folded"))
    assert.equal("[incomplete: short_copy];g 1\ng 400\n", profiles.render(loaded(MARKED):focus "g", "folded"))
    assert.equal("job;a;b 1\n", profiles.render(loaded("a;b 1"):label { comm = "job" }, "folded"))
  end)

  it("is a thread when merged with a recording of that thread", function()
    assert.not_matches("  app\n", (run "$prof report p.pb.gz whole --unit ms"))
  end)
end)

describe("a diff of folded stacks", function()
  it("sees no change in one incomplete sample", function()
    assert.equal(0, select(3, run "$prof diff marked whole --fail-above 1"))
    assert.equal(0, select(3, run "$prof diff whole marked --fail-above 1"))
    assert.equal(3, select(3, run "$prof diff whole foreign --fail-above 1"))
  end)

  it("sees none between a recording and its own folded stacks", function()
    local odd = prof.profile()
    odd:add({ "main", "<[u8; 32] as Hash>::hash" }, 5, { comm = "a;b" })
    odd:add({ "start", "worker" }, 5, { comm = "worker" })
    odd:add({}, 5, { comm = "worker" })
    local whole = profiles.example():filter(prof.filter.status "complete")
    for _, recording in ipairs { profiles.example(), whole, odd, profiles.hostile() } do
      assert.same({}, changed(recording, loaded(profiles.render(recording, "folded"))))
    end
    local svg = profiles.render(prof.diff(whole, loaded(profiles.render(whole, "folded"))), "svg")
    assert.not_matches("%), vanished", svg)
  end)

  it("tells a renamed program from a root function, beside a recording", function()
    local recording = loaded("old;_start;main 5", { thread_first = true })
    assert.same({}, changed(recording, loaded "new;_start;main 5"))
    assert.same({}, changed(recording, loaded "_start;main 5"))
  end)

  it("keeps a first field that the other profile has as a root with no thread", function()
    local bare = prof.profile()
    bare:add({ "app", "main", "f" }, 600)
    bare:add({ "app", "main", "g" }, 400)
    assert.same({}, changed(bare, loaded(MARKED)))
  end)
end)

describe("a folded line with a weight and no frames", function()
  it("is a sample with no stack", function()
    assert.equal(
      "[no stack] 2\nmain;f 3\n",
      profiles.render(assert(profiles.load "main;f 3\n 2\n"), "folded")
    )
  end)
end)
