-- An interactive report in one file that needs no network. Its page, style and scripts are in view/html.

local files = require "prof.util.files"
local json = require "prof.codec.json"
local markup = require "prof.codec.markup"
local names = require "prof.view.names"
local palette = require "prof.view.palette"
local printable = require "prof.printable"
local prof = require "prof"
local summary = require "prof.view.summary"
local tables = require "prof.codec.tables"

local SCRIPTS = { "common", "model", "graph", "heat", "tables", "main" }

---@param frame prof.Frame
---@return string
local function describe(frame)
  local category, full = names.category(frame), names.full(frame)
  return json.encode {
    name = printable(full),
    short = frame.short_name and printable(frame.short_name),
    module = frame.module and printable(frame.module),
    kind = category,
    colour = palette.colour(category, frame.name),
  }
end

---Each entry is a thread, a weight and a path of frames. To load fast the paths are one list, which has for each
---how many roots it shares with the one before, its depth, and its other frames.
---@param profile prof.Profile
---@return table data, table<prof.Labels, table<prof.Stack, integer>> entry_of
local function entries_of(profile)
  local first_named, entry_of = {}, {}
  local frames, number_of = tables.numbered(0, function(name)
    return describe(first_named[name])
  end)
  local numbers = names.memo(function(frame)
    local name = (frame.kind == "process" and "\0" or "") .. names.marked(frame)
    first_named[name] = first_named[name] or frame
    return tostring(number_of[name])
  end)
  local threads, thread_of = tables.numbered(0)
  local places = names.memo(function(labels)
    local comm = names.thread(labels) and printable(tostring(labels.comm))
    entry_of[labels] = {}
    return { names.prefix(labels), thread_of[json.encode { pid = labels.pid, tid = labels.tid, comm = comm }] }
  end)
  local entries = {}
  for stack, weight, labels in profile:stacks() do
    local prefix = places[labels][1]
    local shown = names.after_prefix(stack[1] and stack or { names.NO_STACK }, labels)
    local entry, skip = { stack = stack, labels = labels, weight = math.max(weight, 0) }, #prefix
    for i = 1, skip do
      entry[i] = numbers[prefix[i]]
    end
    for i = 1, #shown do
      entry[skip + i] = numbers[shown[i]]
    end
    entries[#entries + 1], entry.key = entry, table.concat(entry, ",") .. " " .. #entries
  end
  table.sort(entries, function(a, b)
    return a.key < b.key
  end)
  local paths, weights, owners = {}, json.array {}, {}
  for at, entry in ipairs(entries) do
    local shared = tables.shared_depth(entry, entries[at - 1] or {})
    paths[at] = shared
      .. ","
      .. #entry
      .. (shared < #entry and "," or "")
      .. table.concat(entry, ",", shared + 1)
    weights[at], owners[at], entry_of[entry.labels][entry.stack] =
      entry.weight, places[entry.labels][2], at - 1
  end
  local data = { frames = json.joined(frames), threads = json.joined(threads), weights = weights }
  data.paths, data.owners = json.joined(paths), json.joined(owners)
  return data, entry_of
end

---@param profile prof.Profile
---@param entry_of table<prof.Labels, table<prof.Stack, integer>>
---@return table
local function timeline_of(profile, entry_of)
  local origin, last = profile:time_range()
  local microseconds, lengths, entries, weights = {}, {}, {}, {}
  for time, stack, weight, labels, _, duration in profile:samples() do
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
  data.unit, data.summary, data.kinds = profile.unit, summary.of(profile), {}
  data.event = profile.event and printable(profile.event)
  data.started = profile.start_time and os.date("!%Y-%m-%d %H:%M:%S UTC", profile.start_time // 1000000000)
  data.duration = profile.duration
  for i, kind in ipairs(palette.kinds) do
    data.kinds[i] = { key = kind.key, label = kind.label, colour = palette.blend(kind.from, kind.to, 0.5) }
  end
  local scripts = { files.asset "view/search.js" }
  for i, name in ipairs(SCRIPTS) do
    scripts[i + 1] = files.asset("view/html/" .. name .. ".js")
  end
  out:write(
    (
      files.asset("view/html/page.html"):gsub("{{(%a+)}}", {
        title = markup(how.title or summary.title(profile)),
        style = files.asset "view/html/style.css",
        script = table.concat(scripts, "\n"),
        data = json.encode(data):gsub("<", "\\u003c"), -- so that no name can end its element
      })
    )
  )
end

prof.format.register { name = "html", extension = { ".html", ".htm" }, timeline = true, write = write }
