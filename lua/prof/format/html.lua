-- An interactive report in one file that needs no network. Its page, style and scripts are in view/html.

local drawing = require "prof.drawing"
local json = require "prof.json"
local names = require "prof.names"
local printable = require "prof.printable"
local prof = require "prof"
local writing = require "prof.writing"

local SCRIPTS = { "common", "model", "graph", "heat", "tables", "main" }

---@param frame prof.Frame
---@return string
local function describe(frame)
  return json.encode {
    name = printable(names.full(frame)),
    short = frame.short_name and printable(frame.short_name),
    module = frame.module and printable(frame.module),
    kind = names.drawn_kind(frame).key,
    colour = drawing.colour(frame),
  }
end

---How many roots two paths share.
---@param a string[]
---@param b string[]
---@return integer
local function shared_depth(a, b)
  for depth = 1, #a do
    if a[depth] ~= b[depth] then
      return depth - 1
    end
  end
  return #a
end

---Each entry is a thread, a weight and a path of frames. To load fast the paths are one list, which has for each
---how many roots it shares with the one before, its depth, and its other frames.
---@param profile prof.Profile
---@return table data, table<prof.Labels, table<integer, integer>> entry_of
local function entries_of(profile)
  local tables, first_named, entry_of = profile:tables(), {}, {}
  local frames, number_of = writing.numbered(0, function(name)
    return describe(first_named[name])
  end)
  local numbers = names.memo(function(frame)
    local name = (frame.kind == "process" and "\0" or "") .. names.marked(frame)
    first_named[name] = first_named[name] or frame
    return tostring(number_of[name])
  end)
  local threads, thread_of = writing.numbered(0)
  local places = names.memo(function(labels)
    local comm = names.thread(labels) and printable(tostring(labels.comm))
    entry_of[labels] = {}
    local thread = names.thread_frame(labels)
    local owner = thread_of[json.encode { pid = labels.pid, tid = labels.tid, comm = comm }]
    return { labels = labels, root = thread and numbers[thread], owner = owner }
  end)
  -- Sorting texts takes no comparison in Lua. Each ends with its row.
  local keys, stacks, shown, place_of, weight_of = {}, {}, {}, {}, {}
  for stack, weight, labels in tables:rows() do
    local row, place = #keys + 1, places[labels]
    shown[row] = tables:with_warning(stack == 0 and tables:number { names.NO_STACK } or stack, labels)
    stacks[row], place_of[row], weight_of[row] = stack, place, math.max(weight, 0)
    keys[row] = (place.root and place.root .. "," or "")
      .. tables:join(shown[row], numbers, ",")
      .. " "
      .. row - 1
  end
  table.sort(keys)
  local paths, weights, owners, previous = {}, json.array {}, {}, {}
  for at, key in ipairs(keys) do
    local row = tonumber(key:sub(key:find(" ", 1, true) + 1)) + 1
    local place, path = place_of[row], tables:frames(shown[row], numbers)
    if place.root then
      table.insert(path, 1, place.root)
    end
    local shared = shared_depth(path, previous)
    paths[at] = shared
      .. ","
      .. #path
      .. (shared < #path and "," or "")
      .. table.concat(path, ",", shared + 1)
    weights[at], owners[at], entry_of[place.labels][stacks[row]] = weight_of[row], place.owner, at - 1
    previous = path
  end
  local data = { frames = json.joined(frames), threads = json.joined(threads), weights = weights }
  data.paths, data.owners = json.joined(paths), json.joined(owners)
  return data, entry_of
end

---@param profile prof.Profile
---@param entry_of table<prof.Labels, table<integer, integer>>
---@return table
local function timeline_of(profile, entry_of)
  local origin, last = profile:time_range()
  local microseconds, lengths, entries, weights = {}, {}, {}, {}
  for stack, weight, labels, _, time, _, duration in profile:tables():entries() do
    local at = #entries + 1
    microseconds[at], entries[at], weights[at] =
      (time - origin) // 1000, entry_of[labels][stack], math.max(weight, 0)
    lengths[at] = (time + (duration or 0) - origin) // 1000 - microseconds[at]
  end
  return {
    length = (last - origin) // 1000,
    lengths = profile:has_durations() and json.joined(lengths) or nil,
    microseconds = json.joined(microseconds),
    entries = json.joined(entries),
    weights = json.joined(weights),
  }
end

---@param profile prof.Profile
---@param out prof.Output
---@param how prof.WriteOptions
local function write(profile, out, how)
  local data, entry_of = entries_of(profile)
  data.timeline = profile:has_timeline() and timeline_of(profile, entry_of) or nil
  local summary = profile:summary() --[[@as table]]
  local title = how.title or summary.title
  data.unit, data.summary, data.kinds, summary.title, summary.line = profile.unit, summary, {}, nil, nil
  data.event = profile.event and printable(profile.event)
  data.started = profile.start_time and os.date("!%Y-%m-%d %H:%M:%S UTC", profile.start_time // 1000000000)
  data.duration = profile.duration
  for i, kind in ipairs(names.kinds) do
    data.kinds[i] = { key = kind.key, label = kind.label, colour = drawing.blend(kind.from, kind.to, 0.5) }
  end
  local scripts = { drawing.asset "search.js" }
  for i, name in ipairs(SCRIPTS) do
    scripts[i + 1] = drawing.asset("html/" .. name .. ".js")
  end
  out:write(
    (
      drawing.asset("html/page.html"):gsub("{{(%a+)}}", {
        title = drawing.markup(title),
        style = drawing.asset "html/style.css",
        script = table.concat(scripts, "\n"),
        data = json.encode(data):gsub("<", "\\u003c"), -- so that no name can end its element
      })
    )
  )
end

prof.format.register { name = "html", extension = { ".html", ".htm" }, timeline = true, write = write }
