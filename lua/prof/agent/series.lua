-- Parts a profile into series, one for each measure and set of labels, and those into requests that a server will take.

local measures = require "prof.profile.measures"
local names = require "prof.names"
local prof = require "prof"

local series = {}

local LEFT_OUT = "[frames left out]"

---One measure of one interval, for one set of labels.
---@class prof.Series
---@field labels table<string, string>
---@field label_pairs { name: string, value: string }[] the same with `__name__`, sorted, as Prometheus has them
---Its `event` names the measure. Its entries have no labels, since a server would make a series of each pid,
---@field profile prof.Profile and a stack that is not whole has `[incomplete: reason]` as its root

---What a file of an `export` folder returns.
---@class prof.Exporter
---@field path string is added to the server's address
---@field headers string[] each as `Name: value`
---@field encode fun(batch: prof.Series[]): string, integer a request's body, and the size that `max_bytes` limits
---@field max_bytes integer a batch that is larger is split
---@field max_stacks integer? and so is one with more stacks
---@field max_depth integer? a stack of more frames loses its middle, and not the end that the server would cut
---Each series has a request of its own, for a server that may take some series of a request and refuse the others.
---@field alone boolean? The parts of a series then follow each other in time, so that none is taken for a repeat.
---Makes smaller requests of one that the server finds too large: one for each series, or else, unless `by_series`,
---@field split (fun(body: string, by_series: boolean?): string[]?)? two halves. It returns nothing if it cannot.
---@field retried table<integer, boolean>? the statuses that are worth another try, if not the usual ones
---@field status (fun(status: integer, body: string): integer)? the status that the server should have answered with
---@field objection (fun(body: string): string?)? what the server refused, although it answered with success

---@param event string
---@param labels table<string, string>
---@return { name: string, value: string }[]
local function label_pairs(event, labels)
  local all = { __name__ = event == "cpu" and "process_cpu" or event }
  for name, value in pairs(labels) do
    all[name] = value
  end
  local list = {}
  for i, name in ipairs(names.sorted_keys(all)) do
    list[i] = { name = name, value = all[name] }
  end
  return list
end

---@alias prof.SeriesGroup { labels: table<string, string>, description: prof.ProfileOptions, first: integer }
---@alias prof.SeriesEntry { group: prof.SeriesGroup, stack: integer, weight: number, count: integer }

---@param tables prof.Tables
---@param stack integer
---@param most integer?
---@return integer
local function within_depth(tables, stack, most)
  local frames = most and tables:frames(stack)
  if not (most and frames and #frames > most) then
    return stack
  end
  local kept = table.move(frames, 1, most // 2, 1, {})
  kept[#kept + 1] = LEFT_OUT
  return tables:number(table.move(frames, #frames - (most - #kept) + 1, #frames, #kept + 1, kept))
end

---Adds a measure's entries to a list, with those of one series together. An incomplete stack says so in its root.
---@param entries prof.SeriesEntry[]
---@param measure prof.Profile
---@param description prof.ProfileOptions
---@param labels_of table<prof.Labels, table<string, string>|false>
---@param max_depth integer?
local function list_entries(entries, measure, description, labels_of, max_depth)
  local tables, groups = measure:tables(), {}
  local group_of = names.memo(function(labels)
    groups[#groups + 1] = { labels = labels, description = description }
    return groups[#groups]
  end)
  for stack, weight, sampled, count in tables:rows() do
    local group, warning = labels_of[sampled] and group_of[labels_of[sampled]], names.warning(sampled)
    if group then
      stack = warning and tables:number(tables:frames(stack), tables:number { warning.name }) or stack
      stack = stack == 0 and tables:number { names.NO_STACK } or within_depth(tables, stack, max_depth)
      group[#group + 1] = { group = group, stack = stack, weight = weight, count = count }
    end
  end
  for _, group in ipairs(groups) do
    group.first = #entries + 1
    table.move(group, 1, #group, #entries + 1, entries)
  end
end

---The bodies of the requests that carry a profile.
---@param profile prof.Profile
---@param labels_of table<prof.Labels, table<string, string>|false> equal sets are the same table
---@param exporter prof.Exporter
---@return string[]
function series.requests(profile, labels_of, exporter)
  local entries, bodies, events, store = {}, {}, measures.common_names(profile), profile._store
  for i, measure in ipairs(measures.of(profile)) do
    local description = { unit = measure.unit, event = events[i]:gsub("%W", "_"), period = measure.period }
    description.start_time, description.duration = profile.start_time, profile.duration
    list_entries(entries, measure, description, labels_of, exporter.max_depth)
  end
  local no_labels = store.label_numbers[{}]

  local function encode(first, last)
    local batch = {}
    for i = first, last do
      local entry, group = entries[i], entries[i].group
      if i == first or group ~= entries[i - 1].group then
        local part = prof.profile(group.description):_blank(store)
        if exporter.alone and part.start_time and part.duration then
          local from, to = (first - group.first) / #group, (last + 1 - group.first) / #group
          part.start_time = part.start_time + math.floor(from * part.duration)
          part.duration = math.floor(to * part.duration) - math.floor(from * part.duration)
        end
        batch[#batch + 1] = { labels = group.labels, profile = part }
        batch[#batch].label_pairs = label_pairs(part.event or "", group.labels)
      end
      batch[#batch].profile._rows:add(entry.stack, entry.weight, no_labels, entry.count)
    end
    return exporter.encode(batch)
  end

  local function split(first, last)
    if last - first < (exporter.max_stacks or math.huge) then
      local body, size = encode(first, last)
      if size <= exporter.max_bytes or first == last then
        bodies[#bodies + 1] = body
        return
      end
    end
    split(first, (first + last) // 2)
    split((first + last) // 2 + 1, last)
  end
  local first = 1
  while entries[first] do
    local last = exporter.alone and first + #entries[first].group - 1 or #entries
    split(first, last)
    first = last + 1
  end
  return bodies
end

return series
