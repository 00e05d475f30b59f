-- How a profile keeps its frames, stacks and label sets.
local prof = require "prof"
local profiles = require "spec.support.profiles"
local support = require "spec.support"

local function pick(...)
  return (select(math.random(select("#", ...)), ...))
end

local function copy(value)
  if type(value) ~= "table" then
    return value
  end
  local new = {}
  for key, item in pairs(value) do
    new[key] = copy(item)
  end
  return new
end

describe("a profile's store", function()
  local repeats = support.seed()
  print("store_spec: " .. repeats)

  -- Few enough that most recur, and always new tables. Some are deeper than what C unfolds in place.
  local function random_entry()
    local stack = {}
    for depth = 1, math.random(40) == 1 and math.random(250, 260) or math.random(0, 4) do
      stack[depth] = { name = pick("a", "b", "c"), kind = "native", line = pick(1, nil, nil, nil) }
      stack[depth].mapping = math.random(9) == 1 and { path = pick("/x", "/y") } or nil
    end
    return { stack = stack, labels = { n = pick(1, 1.0, "1", true, nil) }, weight = math.random(0, 9) }
  end

  local function random_entries()
    local entries = {}
    for i = 1, pick(0, 5, 150) do
      entries[i] = random_entry()
    end
    return entries
  end

  local function profile_of(entries, name)
    local profile = prof.profile { name = name }
    for _, entry in ipairs(entries) do
      profile:add(copy(entry.stack), entry.weight, copy(entry.labels), 1)
    end
    return profile
  end

  -- The model: a list of entries, and what it adds up to by their spelling.
  local function sums_of(entries)
    local sums = {}
    for _, entry in ipairs(entries) do
      local key = profiles.spelled(entry.stack, entry.labels)
      local sum = sums[key] or { 0, 0 }
      sums[key] = { sum[1] + entry.weight, sum[2] + 1 }
    end
    return sums
  end

  local function rows_of(profile)
    local rows = {}
    for stack, weight, labels, count in profile:stacks() do
      local key = profiles.spelled(stack, labels)
      assert.is_nil(rows[key], repeats)
      rows[key] = { weight, count }
    end
    return rows
  end

  local function restacked(entries, change)
    local changed = {}
    for _, entry in ipairs(entries) do
      local stack = change(copy(entry.stack))
      changed[#changed + 1] = stack and { stack = stack, labels = entry.labels, weight = entry.weight }
    end
    return changed
  end

  local TRANSFORMS = {
    drop = function(stack)
      for depth = #stack, 1, -1 do
        local _ = stack[depth].name == "b" and table.remove(stack, depth)
      end
      return stack
    end,
    focus = function(stack)
      while stack[1] and stack[1].name ~= "b" do
        table.remove(stack, 1)
      end
      return stack[1] and stack
    end,
    rename = function(stack)
      for _, frame in ipairs(stack) do
        frame.name = frame.name == "b" and "a" or frame.name
      end
      return stack
    end,
  }

  it("has a row for each distinct stack and labels of each measure, through merges and transforms", function()
    for _ = 1, 12 do
      local model, profile = { x = {}, y = {} }, prof.profile { name = "x" }
      for _ = 1, 5 do
        local x, y, method = random_entries(), random_entries(), pick("drop", "focus", "rename", nil, nil)
        assert(profile:merge(profile_of(x, "x"):add_measure(profile_of(y, "y"))))
        profile = method and profile[method](profile, "b", "a") or profile
        for name, added in pairs { x = x, y = y } do
          table.move(added, 1, #added, #model[name] + 1, model[name])
          model[name] = method and restacked(model[name], TRANSFORMS[method]) or model[name]
          assert.same(sums_of(model[name]), rows_of(profile:select(name)), repeats)
        end
      end
    end
  end)

  it("adds up by function and by node of the tree as its entries do", function()
    for _ = 1, 30 do
      local entries, least = random_entries(), pick(0, 0.01, 0.2)
      local functions, nodes, total = {}, {}, 0
      for _, entry in ipairs(entries) do
        local path, seen = "", {}
        local last
        for _, frame in ipairs(entry.stack[1] and entry.stack or { { name = "[no stack]" } }) do
          path, last = path .. ";" .. frame.name, functions[frame.name] or { self = 0, total = 0 }
          last.total = last.total + (seen[last] and 0 or entry.weight)
          functions[frame.name], seen[last] = last, true
          nodes[path] = entry.stack[1] and (nodes[path] or 0) + entry.weight
        end
        last.self, total = last.self + entry.weight, total + entry.weight
      end
      for path, weight in pairs(nodes) do
        nodes[path] = weight > 0 and weight >= total * least and weight or nil
      end
      local profile, found_functions, found_nodes = profile_of(entries), {}, {}
      for _, row in ipairs(profile:functions()) do
        found_functions[row.name] = { self = row.self, total = row.total }
      end
      local function visit(node, path)
        for _, callee in ipairs(node) do
          assert.same({ callee.name, node.depth + 1 }, { callee.frame.name, callee.depth })
          found_nodes[path .. ";" .. callee.name] = callee.total
          visit(callee, path .. ";" .. callee.name)
        end
        return node.total
      end
      assert.equal(total, visit(profile:tree(least), ""), repeats)
      assert.same({ functions, nodes }, { found_functions, found_nodes }, repeats)
    end
  end)

  it("numbers a text as it does the list of its pieces, whatever came before", function()
    local tables = prof.profile():tables()
    local stack_of, text = tables:splitter(";", string.upper), ""
    local roots = { 0, tables:number { "root" } }
    for _ = 1, 2000 do
      text = text:sub(1, math.random(0, #text))
      for _ = 1, math.random(0, 8) do
        text = text .. pick(";", ";", "a", "long name", "\0")
      end
      local pieces, root = {}, roots[math.random(5) == 1 and 2 or 1]
      for piece in text:gmatch "[^;]+" do
        pieces[#pieces + 1] = piece:upper()
      end
      local within = math.random(2) == 1 and stack_of("x;" .. text .. "y", root, 3, #text + 2)
      assert.equal(within or stack_of(text, root), tables:number(pieces, root), repeats)
    end
    assert.error_matches(function()
      stack_of("a;b", 0, 2, 4)
    end, "2 to 4 is no part of the text")
  end)

  it("gives the lines that joining, adding up and sorting would", function()
    for _, kinds in ipairs { 0, 0, 0, 0, 40000 } do
      local profile, expected, found = prof.profile(), {}, {}
      for number = 1, kinds do -- more pieces than two bytes can number
        profile:add({ "f" .. number }, 1)
        expected["f" .. number] = 1
      end
      for _ = 1, 400 do
        local stack, comm, weight = {}, pick("a", "a b", nil), pick(0, 1, 2, 0.5)
        for depth = 1, math.random(0, 4) do
          stack[depth] = { name = pick("a", "a b", "a:", "a<", "ab", "\xff"), line = math.random(2) }
        end
        local labels, pieces = { comm = comm, status = pick("complete", "truncated", nil) }, { comm }
        profile:add(stack, weight, labels)
        for _, frame in ipairs(require("prof.names").with_warning(stack, labels)) do
          pieces[#pieces + 1] = frame.name
        end
        local line = table.concat(pieces, ";")
        expected[line] = (expected[line] or 0) + weight
      end
      local function name_of(frame)
        return frame.name
      end
      local function comm_of(labels)
        return labels.comm
      end
      local last
      for line, weight in profile:tables():lines(name_of, ";", comm_of) do
        assert(not last or last < line, repeats)
        last, found[line] = line, weight
      end
      assert.same(expected, found, repeats)
    end
  end)

  it("finds a line's count as a pattern would", function()
    local reading = require "prof.reading"
    for _ = 1, 500 do
      local text = ""
      for _ = 1, math.random(0, 12) do
        text = text .. pick("a", " ", " ", "\t", "\n", "7", "1234567890", "\0")
      end
      local next_line = reading.counted_lines(text)
      for number, line in reading.lines(text) do
        local own, first, last, count, before = next_line()
        local words, digits = line:match "^(.*%S) (%d+)$"
        local is_counted = digits and #digits <= 18
        assert.same({ number, line }, { own, text:sub(first, last) }, repeats)
        assert.same(
          { is_counted and tonumber(digits) or nil, is_counted and words or nil },
          { count, count and text:sub(first, before) },
          repeats
        )
      end
      assert.is_nil((next_line()))
    end
  end)

  it("has no more entries for five loads of a file than for one", function()
    for _, format in ipairs { "pprof", "folded", "speedscope" } do
      local bytes = profiles.render(profiles.example(), format)
      local merged = assert(profiles.load(bytes))
      for _ = 2, 5 do
        assert(merged:merge(assert(profiles.load(bytes))))
      end
      assert.same({ 6, 500000000 }, { merged:size(), merged:total() })
    end
  end)

  it("gives plain tables, and the same ones for as long as they are held", function()
    local profile = prof.profile()
    profile:add({ "main", "f" }, 1, { comm = "a" })
    profile:add({ { name = "main", kind = "native" }, "f" }, 1, { comm = "b" })
    profile:add({ "main" }, 1, { comm = "b" })
    local next_row = profile:stacks()
    local stack = next_row()
    collectgarbage()
    local again, _, labels = next_row()
    local shorter, _, same_labels = next_row()
    assert.same({ true, true, true }, { again == stack, shorter[1] == stack[1], labels == same_labels })
    assert.same({ 2, 1, "comm" }, { rawlen(stack), (next(stack)), (next(labels)) })
  end)

  it("tells apart frames whose fields lie behind different metatables", function()
    local profile = prof.profile()
    for _, name in ipairs { "f", "g" } do
      profile:add({ setmetatable({}, { __index = { name = name } }) }, 1)
    end
    assert.equal("f 1\ng 1\n", profiles.render(profile, "folded"))
  end)

  it("keeps an inlined frame in its caller's location when the two came in different tables", function()
    local function frame(name, inlined)
      return { name = name, address = 8, inlined = inlined, mapping = { path = "/a", start = 0, limit = 9 } }
    end
    local profile = prof.profile()
    profile:add({ frame "outer", frame("inner", true) }, 1)
    local schema = require "prof.codec.pprof.schema"
    local message = require("prof.protobuf").decode(schema.Profile, require("prof.pprof").encode(profile))
    assert.same({ 1, 2 }, { #message.location, #message.location[1].line })
  end)

  it("takes less room than a list for each stack would, and a part holds on to nothing else", function()
    local function heap()
      collectgarbage()
      collectgarbage()
      return collectgarbage "count" * 1024
    end
    local before, held = heap(), { prof.profile() }
    local stack = {}
    for i = 1, 20000 do
      for depth = 1, 50 do
        stack[depth] = depth < 45 and "f" or tostring(i >> 3 * (50 - depth) & 7)
      end
      held[1]:add(stack, i)
    end
    assert.equal(20000 * 20001 // 2, held[1]:tree().total)
    assert.is_true(heap() - before < 20000 * 50 * 16 / 3)
    held[1] = held[1]:filter(prof.filter.min_weight(19990))
    assert.is_true(heap() - before < 500000 and held[1]:size() == 11)
  end)

  it("may be added to by a finalizer at any allocation, and read by one at the end #host", function()
    local paths = { "LUA_PATH_5_4=" .. package.path, "LUA_CPATH_5_4=" .. package.cpath }
    local out =
      support.must { "env", paths[1], paths[2], support.lua, "spec/fixtures/faults/profile_finalizer.lua" }
    assert.equal("true\nmain;f 2\n", out)
  end)

  it("raises on misuse of its numbers", function()
    local tables = profiles.example():tables()
    for message, call in pairs {
      ["99 is not the number of one of the profile's stacks"] = { tables.add, 99, 1 },
      ["%-1 is not the number"] = { tables.frames, -1 },
      ["nil is not the number"] = { tables.top },
      ["'weight' must be a finite number"] = { tables.add, 1, "1" },
      ["tables:number: frame 2 must be a string"] = { tables.number, { "f", {} } },
      ["a frame's text must be a string, not nil"] = { tables.join, 1, {}, ";" },
      ["'separator' must be one byte"] = { tables.splitter, "", print },
    } do
      assert.error_matches(function()
        call[1](tables, call[2], call[3], call[4])
      end, message)
    end
  end)
end)
