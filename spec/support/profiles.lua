-- Profiles made to order, and ways to look at them, for the specs of formats and views.

local prof = require "prof"
local support = require "spec.support"

local profiles = {}

profiles.HOSTILE = "</script><img src=x onerror=alert(1)>]]>&\"';\n\27[31m\0\xff\u{202e}é"

-- Two processes, with every kind of frame: 100 samples of 1 ms, one every 10 ms.
function profiles.example()
  local mapping = { path = "/srv/app", build_id = "abcd12", start = 0x1000, limit = 0x9000, offset = 0x1000 }
  local function native(name, address, line, more)
    local frame = { name = name, kind = "native", module = "app", build_id = "abcd12", mapping = mapping }
    frame.address, frame.file, frame.line, frame.start_line =
      address, line and "app.c", line, line and line - 1
    for key, value in pairs(more or {}) do
      frame[key] = value
    end
    return frame
  end
  local main, parse =
    native("main", 0x1100, 3), native("parse(char const*)", 0x1200, 11, { short_name = "parse" })
  local peek = native("peek", 0x1200, 21, { inlined = true })
  local unnamed = native("app+0x2000", 0x2040, nil, { unknown = "no symbol" })
  local read = { name = "vfs_read", kind = "kernel", module = "kernel", address = 0xffffffff81000010 }
  local handler = { name = "handler", kind = "lua", file = "site.lua", line = 9, start_line = 7 }
  local compiled = { name = "Hot.run", kind = "jit", module = "jit", address = 0x7f0000001000 }
  local app = { pid = 10, tid = 10, comm = "app", status = "complete" }
  local worker = { pid = 10, tid = 11, comm = "worker 1", status = "complete" }
  local java = { pid = 20, tid = 20, comm = "java", status = "truncated" }
  local profile = prof.profile {
    unit = "nanoseconds",
    event = "cpu-clock",
    period = 1000000,
    start_time = 1700000000123456789,
    duration = 1000000000,
    stats = {
      backend = "bpf",
      samples = 100,
      lost = 25,
      lost_by = { ring = 25 },
      status = { complete = 90, truncated = 10 },
    },
  }
  local time = 5000000000
  for _, run in ipairs {
    { 40, { main, parse, peek }, app },
    { 10, { main, parse }, app },
    { 20, { main, handler, read }, app },
    { 15, { main, handler, handler }, worker },
    { 5, { main, unnamed }, worker },
    { 10, { compiled }, java },
  } do
    for _ = 1, run[1] do
      profile:add_sample(time, run[2], 1000000, run[3], run[3].tid % 2)
      time = time + 10000000
    end
  end
  return profile
end

-- The example, and 7 samples of 10 page faults: 4 in a stack that also has CPU time, and 3 in one that has none.
function profiles.measured()
  local both, faults = profiles.example(), prof.profile { event = "page-faults", period = 10 }
  local next_row = both:stacks()
  next_row()
  local stack, _, labels = next_row()
  for i = 1, 7 do
    faults:add_sample(5000000000 + i * 10000000, i <= 4 and stack or { stack[1], "touch" }, 10, labels, 0)
  end
  return both:add_measure(faults)
end

-- A run of 4 s, in which one thread waits from 0.1 s to 2.1 s and from 2.5 s to 2.8 s.
function profiles.waits()
  local profile = prof.profile { unit = "nanoseconds", event = "off-cpu", start_time = 1700000000000000000 }
  local labels = { pid = 10, tid = 10, comm = "app", status = "complete", state = "S" }
  profile.began, profile.ended, profile.duration = 5000000000, 9000000000, 4000000000
  profile:add_sample(5100000000, { "main", "sleep" }, 2000000000, labels, 0, 2000000000)
  profile:add_sample(7500000000, { "main", "read" }, 300000000, labels, 0, 300000000)
  return profile
end

-- The hostile name in every place that a name can be.
function profiles.hostile()
  local name = profiles.HOSTILE
  local profile = prof.profile { unit = "nanoseconds", event = name }
  local frame = { name = name, short_name = name, module = name, file = name, line = 1, kind = "native" }
  profile:add_sample(
    1,
    { "main", frame },
    1000000,
    { comm = name, status = name, pid = 1, tid = 1, [name] = name }
  )
  return profile
end

-- A call tree like a large program's: stacks share their roots and part towards their leaves.
function profiles.large(count)
  local profile, frames = prof.profile { unit = "nanoseconds", event = "cpu-clock" }, {}
  for i = 1, 5000 do
    frames[i] = { name = ("module%d::Class%d::method_%d"):format(i % 37, i % 211, i), kind = "native" }
  end
  math.randomseed(1)
  local stacks, labels = { { frames[1] } }, { comm = "server" }
  for i = 2, count + 1 do
    local other = stacks[math.random(#stacks)]
    local stack = table.move(other, 1, math.min(math.random((#other + 1) * 2 // 3, #other), 50), 1, {})
    for _ = 1, math.random(2, 12) do
      stack[#stack + 1] = frames[math.random(#frames)]
    end
    stacks[i] = stack
    profile:add(stack, 1000000 * math.random(5), labels, 1)
  end
  return profile
end

local function spelled(value)
  local parts = {}
  for key, item in pairs(value) do
    parts[#parts + 1] = ("%s=%s"):format(key, type(item) == "table" and spelled(item) or ("%q"):format(item))
  end
  table.sort(parts)
  return "{" .. table.concat(parts, " ") .. "}"
end

-- A text that is the same for equal stacks with equal labels, and only for those.
function profiles.spelled(stack, labels)
  return spelled { stack, labels }
end

function profiles.by_function(profile)
  local rows = {}
  for _, row in ipairs(profile:functions()) do
    rows[row.name] = { row.self, row.total }
  end
  return rows
end

function profiles.render(profile, format)
  local dir <close> = support.folder()
  assert(profile:write(dir / "out", { format = format }))
  return support.read(dir / "out")
end

-- Loads bytes as a file named "in". Returns the profile and its notices, or nil and the message.
function profiles.load(bytes, how)
  local dir <close> = support.folder()
  local notices = {}
  how = how or {}
  function how.notice(notice)
    notices[#notices + 1] = notice:sub(#dir.path + 2)
  end
  local profile, message = prof.load(support.write(dir / "in", bytes), how)
  return profile, profile and notices or (message:gsub(dir.path:gsub("%p", "%%%0") .. "/", ""))
end

-- What some bytes hold, as folded stacks.
function profiles.folded(bytes, how)
  return profiles.render(assert(profiles.load(bytes, how)), "folded")
end

return profiles
