-- An interactive report in one file that needs no network. Its page, style and scripts are in view/html.

local drawing = require "prof.drawing"
local json = require "prof.json"
local names = require "prof.names"
local printable = require "prof.printable"
local prof = require "prof"
local writing = require "prof.writing"

local SCRIPTS = { "common", "tree", "model", "view", "graph", "table" }
local SITE_BITS = 28

---@param frame prof.Frame
---@param is_allocator (fun(name: string): boolean)?
---@return string
local function describe(frame, is_allocator)
  return json.encode {
    allocator = is_allocator and is_allocator(frame.name) or nil,
    name = printable(names.full(frame)),
    short = frame.short_name and printable(frame.short_name),
    module = frame.module and printable(frame.module),
    kind = names.drawn_kind(frame).key,
    colour = drawing.colour(frame),
    script = names.kind(frame).is_script or nil,
    start = frame.start_line,
    unnamed = frame.unknown and true or nil,
  }
end

---Numbers frames by their names, and sites by their frames and lines.
---@param data table
---@param is_allocator (fun(name: string): boolean)?
---@return table<prof.Frame, integer> site_of, prof.Frame[] lines a frame on each
local function number_sites(data, is_allocator)
  local latest, lines = { name = "" }, {}
  local frames, frame_of = writing.numbered(0, function()
    return describe(latest, is_allocator)
  end)
  local paths, file_of = writing.numbered(0)
  local sites, line_of, site_of = { frames = {}, lines = {} }, {}, {}
  data.frames, data.files, data.sites, data.lines =
    frames, paths, sites, { frames = {}, files = {}, numbers = {} }
  return names.memo(function(frame)
    latest = frame
    local number = frame_of[(frame.kind == "process" and "\0" or "") .. names.marked(frame)]
    local place = frame.file
      and (frame.line or 0) > 0
      and ("%d %s %s"):format(frame.line, names.of_function(frame), frame.file)
    if place and not line_of[place] then
      line_of[place], lines[#lines + 1] = #lines, frame
      data.lines.frames[#lines], data.lines.files[#lines], data.lines.numbers[#lines] =
        number, file_of[frame.file], frame.line
    end
    local key, count = ((line_of[place] or -1) + 1) << SITE_BITS | number, #sites.frames
    if not site_of[key] then
      site_of[key], sites.frames[count + 1], sites.lines[count + 1] = count, number, line_of[place] or -1
    end
    return site_of[key]
  end),
    lines
end

---All stacks are one tree. A node has its site, and how many nodes before it its caller is.
---@param data table
---@param site_of table<prof.Frame, integer>
---@return fun(caller: integer, frame: prof.Frame): integer
local function tree_builder(data, site_of)
  local steps, places, nodes, count = {}, {}, {}, 0
  data.steps, data.places = steps, places
  return function(caller, frame)
    local site = site_of[frame]
    local key = caller << SITE_BITS | site
    if not nodes[key] then
      count = count + 1
      nodes[key], steps[count], places[count] = count, count - caller, site
    end
    return nodes[key]
  end
end

---@param measure prof.Profile
---@param add fun(caller: integer, frame: prof.Frame): integer
---@return fun(stack: integer, labels: prof.Labels): integer
local function node_finder(measure, add)
  local tables, frames, stacks = measure:tables(), {}, {}
  local under_root = names.memo(function(root)
    return { [0] = root }
  end)
  local under = names.memo(function(labels)
    local thread = names.thread_frame(labels)
    return under_root[thread and add(0, thread) or 0]
  end)
  return function(stack, labels)
    local known, depth = under[labels], 0
    stack = tables:with_warning(stack == 0 and tables:number { names.NO_STACK } or stack, labels)
    while not known[stack] do
      depth = depth + 1
      stacks[depth], frames[depth], stack = stack, tables:top(stack)
    end
    local node = known[stack]
    for at = depth, 1, -1 do
      node = add(node, frames[at])
      known[stacks[at]] = node
    end
    return node
  end
end

---@param measure prof.Profile
---@param row_of table<prof.Labels, table<integer, integer>>
---@return table
local function timeline_of(measure, row_of)
  local origin, last = measure:time_range()
  local microseconds, lengths, rows, weights = {}, {}, {}, json.array {}
  for stack, weight, labels, _, time, _, duration in measure:tables():entries() do
    local at = #rows + 1
    microseconds[at], rows[at], weights[at] =
      (time - origin) // 1000, row_of[labels][stack], math.max(weight, 0)
    lengths[at] = (time + (duration or 0) - origin) // 1000 - microseconds[at]
  end
  return {
    length = (last - origin) // 1000,
    lengths = measure:has_durations() and json.joined(lengths) or nil,
    microseconds = json.joined(microseconds),
    rows = json.joined(rows),
    weights = weights,
  }
end

---@param measure prof.Profile
---@param find_node fun(stack: integer, labels: prof.Labels): integer
---@param set_of table<prof.Labels, integer>
---@return table
local function measure_of(measure, find_node, set_of)
  local nodes, sets, weights, counts, advice = {}, {}, json.array {}, {}, json.array {}
  local row_of, is_timed = names.memo(function()
    return {}
  end), measure:has_timeline()
  for stack, weight, labels, count in measure:tables():rows() do
    local at = #nodes + 1
    nodes[at], sets[at], weights[at], counts[at] =
      find_node(stack, labels), set_of[labels], math.max(weight, 0), count
    row_of[labels][stack] = is_timed and at - 1 or nil
  end
  for i, line in ipairs(require("prof.symbolizer").advice(measure)) do
    advice[i] = printable(line)
  end
  return {
    unit = measure.unit,
    is_wall = measure.event == "wall-clock" or measure.event == "off-cpu",
    summary = measure:summary(),
    advice = advice,
    nodes = json.joined(nodes),
    labels = json.joined(sets),
    weights = weights,
    counts = json.joined(counts),
    timeline = is_timed and timeline_of(measure, row_of) or nil,
    could_have_times = measure:stats().backend ~= nil and measure.unit == "nanoseconds",
  }
end

---@param labels prof.Labels
---@return string
local function spell_labels(labels)
  local shown = {}
  for name, value in pairs(labels) do
    shown[printable(name)] = name ~= "first_field" and printable(tostring(value)) or nil
  end
  return json.encode(shown)
end

---@param profile prof.Profile
---@param out prof.Output
---@param how prof.WriteOptions|{ source: boolean?, source_dir: string?, comparison: table? }
local function write(profile, out, how)
  local data = { measures = {}, kinds = {}, duration = profile.duration, comparison = how.comparison }
  local is_heap, is_allocator = drawing.table_rules(profile)
  local site_of, lines = number_sites(data, is_allocator)
  data.is_heap = is_heap
  local add, sets, set_of = tree_builder(data, site_of), writing.numbered(0, spell_labels)
  for i, type in ipairs(profile.types) do
    local measure = i == 1 and profile or profile:select(type.name)
    data.measures[i] = measure_of(measure, node_finder(measure, add), set_of)
    data.measures[i].name =
      printable(type.name ~= "weight" and type.name or type.unit == "count" and "total" or type.unit)
  end
  data.files = drawing.excerpts(
    profile,
    data.files,
    how.source ~= false and not how.comparison and lines or {},
    how.source_dir
  )
  data.frames, data.labels = json.joined(data.frames), json.joined(sets)
  data.steps, data.places = json.joined(data.steps), json.joined(data.places)
  for _, columns in ipairs { data.sites, data.lines } do
    for name, column in pairs(columns) do
      columns[name] = json.joined(column)
    end
  end
  data.started = profile.start_time and os.date("!%Y-%m-%d %H:%M:%S UTC", profile.start_time // 1000000000)
  for i, kind in ipairs(names.kinds) do
    data.kinds[i] = { key = kind.key, label = kind.label, colour = drawing.blend(kind.from, kind.to, 0.5) }
  end
  local kind, scripts = how.comparison and "diff" or "report", { drawing.asset "search.js" }
  for _, list in ipairs { SCRIPTS, how.comparison and {} or { "lanes", "time", "filters", "panes" }, { kind } } do
    for _, name in ipairs(list) do
      scripts[#scripts + 1] = drawing.asset("html/" .. name .. ".js")
    end
  end
  local controls, body = drawing.asset("html/" .. kind .. ".html"):match "^(.*)\n<!%-%- body %-%->\n(.*)\n$"
  out:write(
    (
      drawing.asset("html/page.html"):gsub("{{(%a+)}}", {
        title = drawing.markup(how.title or data.measures[1].summary.title),
        kind = kind,
        controls = controls,
        body = body,
        style = drawing.asset "html/style.css",
        script = table.concat(scripts, "\n"),
        data = json.encode(data):gsub("<", "\\u003c"), -- so that no name can end its element
      })
    )
  )
end

prof.format.register {
  name = "html",
  extension = { ".html", ".htm" },
  timeline = true,
  measures = true,
  write = write,
  options = { source = "boolean", source_dir = "string", comparison = "table" },
}
