-- Parts a profile into series, one for each set of labels, and those into requests that a server will take.

local names = require "prof.view.names"
local prof = require "prof"

local series = {}

---@class prof.Series
---@field labels table<string, string>
---@field profile prof.Profile its entries have no labels: a server would make a series of each pid

---What a file of prof/export, or of a user's export folder, returns.
---@class prof.Exporter
---@field path string is added to the server's address
---@field headers string[]
---@field encode fun(batch: prof.Series[]): string, integer a request's body, and the size that max_bytes limits
---@field max_bytes integer
---@field max_stacks integer?
---@field retried table<integer, boolean>? the statuses that are worth another try, if not the usual ones
---@field objection (fun(body: string): string?)? what the server refused, although it answered with success

---The labels with __name__, in the shape and the order that stores in the manner of Prometheus want.
---@param one prof.Series
---@return { name: string, value: string }[]
function series.label_pairs(one)
  local event = one.profile.event
  local all = { __name__ = event == "cpu" and "process_cpu" or event }
  for name, value in pairs(one.labels) do
    all[name] = value
  end
  local list = {}
  for i, name in ipairs(names.sorted_keys(all)) do
    list[i] = { name = name, value = all[name] }
  end
  return list
end

---@alias prof.SeriesEntry { labels: table<string, string>, stack: prof.Stack, weight: number, count: integer }

---The entries, with those of one series together. An incomplete stack says so in its root.
---@param profile prof.Profile
---@param labels_of table<prof.Labels, table<string, string>|false>
---@return prof.SeriesEntry[]
local function entries_of(profile, labels_of)
  local groups, by_labels = {}, {}
  local warnings = names.memo(function(status)
    return { name = names.prefix({ status = status })[1].name, kind = "native" }
  end)
  for stack, weight, sampled, count in profile:stacks() do
    local labels = labels_of[sampled]
    if labels then
      if not by_labels[labels] then
        by_labels[labels] = {}
        groups[#groups + 1] = by_labels[labels]
      end
      if sampled.status and sampled.status ~= "complete" then
        stack = table.move(stack, 1, #stack, 2, { warnings[sampled.status] })
      end
      stack = stack[1] and stack or { names.NO_STACK }
      table.insert(by_labels[labels], { labels = labels, stack = stack, weight = weight, count = count })
    end
  end
  local entries = {}
  for _, group in ipairs(groups) do
    table.move(group, 1, #group, #entries + 1, entries)
  end
  return entries
end

---The bodies of the requests that carry a profile.
---@param profile prof.Profile
---@param labels_of table<prof.Labels, table<string, string>|false> equal sets are the same table
---@param exporter prof.Exporter
---@return string[]
function series.requests(profile, labels_of, exporter)
  local entries, bodies = entries_of(profile, labels_of), {}
  local event = names.measure(profile.event or "events"):gsub("%W", "_")
  local span = { unit = profile.unit, event = event, period = profile.period }
  span.start_time, span.duration = profile.start_time, profile.duration

  local function encode(first, last)
    local batch = {}
    for i = first, last do
      local entry = entries[i]
      if i == first or entry.labels ~= entries[i - 1].labels then
        batch[#batch + 1] = { labels = entry.labels, profile = prof.profile(span) }
      end
      batch[#batch].profile:add(entry.stack, entry.weight, nil, entry.count)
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
  if entries[1] then
    split(1, #entries)
  end
  return bodies
end

return series
