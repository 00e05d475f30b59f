local agent = require "spec.support.agent"
local cjson = require "cjson"
local pprof = require "prof.pprof"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local protobuf = require "prof.protobuf"
local schema = require "prof.codec.pprof.schema"
local support = require "spec.support"

local TYPES = { { name = "cpu-clock", unit = "nanoseconds" }, { name = "page-faults", unit = "count" } }

local function contents(profile)
  local all = { profile.types[1], profile.event, profile.period, profile.start_time, profile.duration }
  all.stats, all.entries = profile:stats(), {}
  for stack, weight, labels, count, time, cpu, duration in profile:entries() do
    table.insert(
      all.entries,
      ("%s %q %d %s %s %s"):format(profiles.spelled(stack, labels), weight, count, time, cpu, duration)
    )
  end
  table.sort(all.entries)
  return all
end

local function totals(profile)
  local found = {}
  for _, type in ipairs(profile.types) do
    found[#found + 1] = type.name .. " " .. profile:select(type.name):total()
  end
  return table.concat(found, ", ")
end

local function one(given, weight)
  local profile = prof.profile(given)
  profile:add({ "f" }, weight, nil, 1)
  return profile
end

describe("a profile of two measures", function()
  it("is the first to whatever asks for one", function()
    local both = profiles.measured()
    assert.same(TYPES, both.types)
    assert.same(contents(profiles.example()), contents(both))
    assert.same({ TYPES[1] }, both:blank().types)
    both.event, both.unit = nil, "ticks"
    assert.same({ name = "weight", unit = "ticks" }, both.types[1])
  end)

  it("gives either as a profile of its own, by its name, its common name or its unit", function()
    local both = profiles.measured()
    local faults = both:select "page-faults"
    assert.same({ { TYPES[2] }, 10, 70, 2 }, { faults.types, faults.period, faults:total(), faults:size() })
    assert.same({ 7, both.start_time }, { faults:stats().samples, faults.start_time })
    faults:add({ "more" }, 1)
    assert.equal(70, both:select("count"):total())
    assert.same(contents(profiles.example()), contents(both:select "cpu"))
  end)

  it("raises on misuse", function()
    local both = profiles.measured()
    assert.error_matches(function()
      both:select "page-fault"
    end, "no measure 'page%-fault' %(did you mean 'page%-faults'%?%); it has cpu%-clock, page%-faults")
    assert.error_matches(function()
      both:add_measure(both:select "page-faults")
    end, "there is a measure 'page%-faults' already")
    assert.error_matches(function()
      both:add_measure(one({ name = "untimed" }, 1)):between(0, 1)
    end, "the measure 'untimed' has no timeline")
  end)

  for method, arguments in pairs {
    filter = { prof.filter.func "parse*" },
    scale = { 0.5 },
    focus = { "main" },
    drop = { "main" },
    rename = { "main", "start" },
    fold_recursion = {},
    label = { { host = "a" } },
    between = { 0.015, 0.5 },
  } do
    it("has both after " .. method .. ", as each would be alone", function()
      local both = profiles.measured()
      both.began, both.ended = both:time_range()
      local changed = both[method](both, table.unpack(arguments))
      assert.same(TYPES, changed.types)
      for _, type in ipairs(TYPES) do
        local alone = both:select(type.name)
        assert.same(
          contents(alone[method](alone, table.unpack(arguments))),
          contents(changed:select(type.name))
        )
        assert.is_true(changed:select(type.name):total() > 0)
      end
    end)
  end

  it("has both after it is named again", function()
    assert.equal("cpu-clock 100000000, page-faults 70", totals(assert(prof.symbolize(profiles.measured()))))
  end)

  it("converts only what has the first's unit to a new one", function()
    local scaled = profiles.measured():scale(1e-6, "ms")
    assert.equal("cpu-clock 100, page-faults 70", totals(scaled))
    assert.same(
      { "ms", "count", 10 },
      { scaled.unit, scaled.types[2].unit, scaled:select("page-faults").period }
    )
  end)

  it("is compared by its first", function()
    local other = profiles.example():add_measure(one({ event = "page-faults", unit = "pages" }, 1))
    assert.same({}, assert(prof.diff(profiles.measured(), other)):regressions())
  end)
end)

describe("merging measures", function()
  it("goes by their names, in any order, and adds up each one's statistics", function()
    local both = profiles.measured()
    assert(both:merge(both:select("page-faults"):add_measure(profiles.example())))
    assert(both:merge(both))
    assert.equal("cpu-clock 400000000, page-faults 280", totals(both))
    local faults = both:select "page-faults"
    assert.same(
      { 400, 28, 10, 2 },
      { both:stats().samples, faults:stats().samples, faults.period, faults:size() }
    )
  end)

  it("keeps one that only one side has", function()
    assert.equal("cpu-clock 200000000, page-faults 70", totals(profiles.example():merge(profiles.measured())))
    assert.equal("cpu-clock 200000000, page-faults 70", totals(profiles.measured():merge(profiles.example())))
  end)

  it("takes two clocks for one only if that leaves no doubt", function()
    local function clocks(...)
      local profile = one({ event = "faults" }, 1)
      for i, event in ipairs { ... } do
        profile:add_measure(one({ event = event }, 10 ^ i // 1 | 0))
      end
      return profile
    end
    assert.equal("faults 2, cpu-clock 20", totals(clocks("cpu-clock"):merge(clocks "cpu")))
    assert.equal(
      "faults 2, cpu-clock 110, task-clock 10",
      totals(clocks("cpu-clock"):merge(clocks("task-clock", "cpu-clock")))
    )
  end)

  it("changes nothing if any two do not add up", function()
    local both = profiles.measured()
    local other = profiles.example():add_measure(one({ event = "page-faults", unit = "pages" }, 1))
    assert.same({ nil, "the units differ: count and pages", 22 }, { both:merge(other) })
    assert.equal("cpu-clock 100000000, page-faults 70", totals(both))
    local _, message = one({ name = "f", event = "calls" }, 1):merge(one({ name = "g", event = "calls" }, 1))
    assert.equal("the measures differ: f and g", message)
  end)
end)

describe("measures in pprof", function()
  it("lose nothing", function()
    local all = profiles.measured():add_measure(one({ name = "malloc", event = "calls" }, 0.25))
    all
      :add_measure(one({ event = "task-clock", unit = "nanoseconds" }, 0))
      :add_measure(prof.profile { name = "samples" })
    all.exit_status = 3
    local read, notices = profiles.load(profiles.render(all, "pprof"))
    assert.same({ all.types, 3, {} }, { read.types, read.exit_status, notices })
    for _, type in ipairs(all.types) do
      local chosen = assert(profiles.load(profiles.render(all, "pprof"), { event = type.name }))
      assert.same({ type }, chosen.types)
      assert.same(contents(all:select(type.name)), contents(chosen))
      assert.same(contents(all:select(type.name)), contents(read:select(type.name)))
    end
  end)

  it("do not include the column of counts, unless that is asked for", function()
    assert.same({ TYPES[1] }, profiles.load(profiles.render(profiles.example(), "pprof")).types)
    local bytes = profiles.render(profiles.measured(), "pprof")
    assert.equal("samples 100", totals(profiles.load(bytes, { event = "samples" })))
    assert.matches("there is no measure 'cycles'", (select(2, profiles.load(bytes, { event = "cycles" }))))
  end)

  local function foreign(default, ...)
    return protobuf.encode(schema.Profile, {
      string_table = { "", "objects", "count", "space", "bytes", "delay", "microseconds" },
      sample_type = { { type = 1, unit = 2 }, { type = 3, unit = 4 }, { type = 5, unit = 6 } },
      default_sample_type = default,
      location = { { id = 1, address = 1 }, { id = 2, address = 2 } },
      sample = { { location_id = { 1 }, value = { 2, 64, 0 } }, { location_id = { 2 }, value = { ... } } },
    })
  end

  it("of another tool's file start with the one that pprof shows", function()
    local read = assert(profiles.load(foreign(nil, 1, 8, 5)))
    assert.same({ "delay 5000, objects 3, space 72", 1 }, { totals(read), read:size() })
    assert.equal("space 72, objects 3, delay 5000", totals(profiles.load(foreign(3, 1, 8, 5))))
    assert.equal("objects 3", totals(profiles.load(foreign(3, 1, 8, 5), { event = "objects" })))
  end)

  it("leave out a further column that cannot be kept, and say so", function()
    for value, reason in pairs {
      [-1] = "sample 2 is negative",
      [math.maxinteger] = "the weights add up to more",
    } do
      local read, notices = profiles.load(foreign(nil, 1, value, 5))
      assert.equal("delay 5000, objects 3", totals(read))
      assert.matches("^in: left out the measure space: " .. reason, notices[1])
    end
  end)

  it("are read as plain columns once another tool has changed the samples", function()
    local message = protobuf.decode(schema.Profile, pprof.encode(profiles.measured()))
    table.insert(message.sample, { location_id = { 1 }, value = { 1, 5, 6 } })
    local read = assert(profiles.load(protobuf.encode(schema.Profile, message)))
    assert.same({ "cpu 100000005, page-faults 76", false }, { totals(read), read:has_timeline() })
  end)

  it("are read from a damaged file, or refused in words", function()
    local repeats, bytes = support.seed(), pprof.encode(profiles.measured():between(0, 0.05))
    local dir <close> = support.folder()
    for _ = 1, 1000 do
      local at = math.random(#bytes)
      local damaged = bytes:sub(1, at - 1) .. string.char(math.random(0, 255)) .. bytes:sub(at + 1)
      local read, message = prof.load(support.write(dir / "in", damaged), { format = "pprof" })
      local problem = not read and (message:match "%.lua:%d+: .*" or message:match "prof[.%a]*:%a.*")
      assert.is_nil(problem or nil, repeats)
      assert.is_true(not read or #pprof.encode(read) > 0, repeats)
    end
  end)
end)

describe("a format of one measure", function()
  it("writes the first and tells of the rest, or writes the one that is chosen", function()
    local dir <close> = support.folder()
    local both, told = profiles.measured(), {}
    local function write(name, event)
      assert(both:write(dir / name, {
        event = event,
        notice = function(message)
          told[#told + 1] = message:sub(#dir.path + 2)
        end,
      }))
      return support.read(dir / name)
    end
    assert.equal(profiles.render(profiles.example(), "folded"), write "a.folded")
    assert.equal("app;main;parse(char const*) 40\napp;main;touch 30\n", write("b.folded", "page-faults"))
    write "c.pb.gz"
    assert.equal(1, #told)
    assert.matches("^a.folded has cpu%-clock and leaves out page%-faults;", told[1])
    assert.matches("no measure 'x'", (select(2, both:write(dir / "d.svg", { event = "x" }))))
  end)

  it("does so from the command line, where pprof keeps all", function()
    local dir <close> = support.folder()
    assert(profiles.measured():write(dir / "both.pb.gz"))
    assert(profiles.example():write(dir / "one.pb.gz"))
    local function run(words)
      local out, err, status = support.run_in(dir, "$prof " .. words)
      assert(status == 0, err)
      return out, err
    end
    assert.same({ "", "" }, { run "convert both.pb.gz both.pb.gz --where 'func(\"parse*\")' -o out.pb.gz" })
    assert.equal("cpu-clock 100000000, page-faults 80", totals(assert(prof.load(dir / "out.pb.gz"))))
    assert.matches(
      "^prof: out.svg has cpu%-clock and leaves out",
      (select(2, run "convert both.pb.gz -o out.svg"))
    )
    assert.same({ "app;main;parse(char const*) 80\n", "" }, { run "convert out.pb.gz -e page-faults -o -" })
    assert.matches("^70 page%-faults, 7 samples\n", (run "report both.pb.gz -e page-faults"))
    assert.equal(
      "prof: both.pb.gz: this shows cpu-clock and leaves out page-faults; --event chooses another\n",
      (select(2, run "report both.pb.gz both.pb.gz"))
    )
    assert.equal(
      "prof: page-faults is measured in only 1 of the 2 files\n",
      (select(2, run "convert one.pb.gz both.pb.gz -o out.pb.gz"))
    )
  end)
end)

describe("the agent keeps every measure", function()
  local SET = { service_name = "app" }
  local labels_of = setmetatable({}, {
    __index = function()
      return SET
    end,
  })
  local function request(exporter)
    local series = require "prof.agent.series"
    -- Two protocol buffers in a row read as one.
    return table.concat(
      series.requests(profiles.measured(), labels_of, dofile("lua/prof/export/" .. exporter .. ".lua"))
    )
  end

  it("in its folder, and in a share of an interval", function()
    local dir <close> = support.folder()
    local sink =
      assert(require "prof.agent.keep"({ folder = dir.path, max_size = 1e9, max_age = 1e10 }, error))
    sink:put(profiles.measured(), labels_of)
    sink:close()
    local archive = require "prof.agent.archive"
    local kept = assert(prof.load(archive.list(dir.path)[1].path))
    assert.equal("cpu-clock 100000000, page-faults 70", totals(kept))
    assert.equal("app", select(3, kept:select("page-faults"):stacks()()).service_name)
    assert.equal("cpu-clock 50000000, page-faults 35", totals(archive.part(kept, 0.5)))
  end)

  it("in its count of samples", function()
    local health = require "prof.agent.health"()
    health:count(profiles.measured())
    assert.same({ 107, { ring = 25 } }, { health.samples, health.lost })
  end)

  it("for Pyroscope", function()
    local found = {}
    for _, series in ipairs(agent.pyroscope_series(request "pyroscope")) do
      found[series.labels.__name__] = { totals(series.profile), series.profile.period }
    end
    assert.same({ process_cpu = { "cpu 100000000", 1000000 }, page_faults = { "page_faults 70", 10 } }, found)
  end)

  it("for Parca #host", function()
    local found = {}
    for _, series in ipairs(cjson.decode(request "parca").series) do
      local raw = support.must(("echo %s | base64 -d"):format(series.samples[1].rawProfile))
      found[series.labels.labels[1].value] = totals(profiles.load(raw))
    end
    assert.same({ process_cpu = "cpu 100000000", page_faults = "page_faults 70" }, found)
  end)
end)
