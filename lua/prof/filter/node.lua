-- A filter: a tree of tests, joined by &, | and ~.

local options = require "prof.util.options"
local plan = require "prof.filter.plan"

---A sample passes if this returns a true value. It can stand wherever a filter can.
---@alias prof.Test fun(sample: prof.Sample): any

---@alias prof.KernelTest { field: string, ranges: integer[][]?, glob: string?, name: string? }

---@class prof.FilterNode
---@field kind "all"|"any"|"not"|"test"
---@field test prof.Test
---@field parts prof.Filter[]
---@field text string? of a test, as it would be written
---@field needs string? the field that a saved profile must have for the test to mean anything
---@field value string? the name of the one that it tests
---@field value_kind "text"|"number"|nil the only kind of it that can pass
---@field by_name boolean? it asks for the names of functions, which a merge can change
---@field kernel (fun(): prof.KernelTest[]?)? tests of which any one must pass, if the BPF program can run them

---Filters combine with `&`, `|` and `~`, and `filter(sample)` tests a sample. Those of `pid`, `tid`, `uid`, `cpu`,
---`comm`, `cgroup`, `mode` and `value` [can run in the kernel](scripting.md#filters). In a glob, `*` is any text and
---`?` any one byte.
---@class prof.Filter: prof.FilterNode
---@operator band(prof.Filter|prof.Test): prof.Filter
---@operator bor(prof.Filter|prof.Test): prof.Filter
---@operator bnot: prof.Filter
---@operator call(prof.Sample): boolean
local Filter = {}

local meta = { __name = "prof.filter", __index = Filter }

local node = {}

---@param value any
---@return boolean
function node.is_filter(value)
  return getmetatable(value) == meta
end

---@param fields table its `text` and `test`, and any other of a node's fields
---@return prof.Filter
function node.test(fields)
  local self = fields --[[@as prof.Filter]]
  self.kind, self.parts = "test", {}
  return setmetatable(self, meta)
end

---@param where string
---@param value any a filter or a function
---@return prof.Filter
function node.from(where, value)
  if node.is_filter(value) then
    return value
  end
  options.argument(where, "filter", value, "callable")
  local info = type(value) == "function" and debug.getinfo(value, "S")
  local text = info and ("function (%s:%d)"):format(info.short_src, info.linedefined) or "function"
  return node.test { text = text, test = value, by_name = true }
end

---@param kind "all"|"any"
---@param items (prof.Filter|prof.Test)[]
---@return prof.Filter
function node.join(kind, items)
  local parts, tests, decisive = {}, {}, kind == "any"
  for _, item in ipairs(items) do
    local filter = node.from("prof.filter." .. kind, item)
    for _, part in ipairs(filter.kind == kind and filter.parts or { filter }) do
      parts[#parts + 1], tests[#tests + 1] = part, part.test
    end
  end
  local function test(sample)
    for i = 1, #tests do
      if (tests[i](sample) and true or false) == decisive then
        return decisive
      end
    end
    return not decisive
  end
  return #parts == 1 and parts[1] or setmetatable({ kind = kind, parts = parts, test = test }, meta)
end

---@param a any
---@param b any
---@return prof.Filter
function meta.__band(a, b)
  return node.join("all", { node.from("&", a), node.from("&", b) })
end

---@param a any
---@param b any
---@return prof.Filter
function meta.__bor(a, b)
  return node.join("any", { node.from("|", a), node.from("|", b) })
end

---@param filter prof.Filter
---@return prof.Filter
function meta.__bnot(filter)
  local function test(sample)
    return not filter.test(sample)
  end
  return setmetatable({ kind = "not", parts = { filter }, test = test }, meta)
end

---@param filter prof.Filter
---@param sample prof.Sample
---@return boolean
function meta.__call(filter, sample)
  return not not filter.test(options.argument("filter", "sample", sample, "table"))
end

---@param filter prof.Filter
---@return string
function meta.__tostring(filter)
  local texts = {}
  for i, part in ipairs(filter.parts) do
    texts[i] = (#part.parts > 1 and "(%s)" or "%s"):format(part)
  end
  return filter.text
    or filter.kind == "not" and "~" .. texts[1]
    or #texts == 0 and filter.kind .. " {}"
    or table.concat(texts, filter.kind == "all" and " & " or " | ")
end

---Two lines that say which part runs in the kernel and which in Lua.
---@param backend "bpf"|"perf"|"ptrace"|nil
---@return string
function Filter:explain(backend)
  options.argument("filter:explain", "backend", backend or "bpf", { "bpf", "perf", "ptrace" })
  return plan.explain(self, (backend or "bpf") == "bpf")
end

local REMEDIES = {
  cpu = "it needs a timeline with CPUs",
  uid = "record with task_labels = true",
  cgroup = "record with task_labels = true",
  state = "only blocked time has one",
}

---@param profile prof.Profile
---@param field string
---@return boolean
local function records(profile, field)
  local is_empty = true
  for _, measure in ipairs(require("prof.profile.measures").of(profile)) do
    is_empty = is_empty and measure:size() == 0
    local tables = measure:tables()
    if field == "cpu" and select(6, tables:entries()()) ~= nil then
      return true
    end
    for _, _, labels in tables:rows() do
      if labels[field] ~= nil then
        return true
      end
    end
  end
  return is_empty
end

---Whether a profile has each `pid`, `tid`, `uid`, `cpu`, `comm`, `cgroup` and `state` that the filter asks about;
---otherwise its answer would be a guess.
---@param profile prof.Profile
---@return true? ok, string? message
function Filter:check(profile)
  for _, leaf in ipairs(plan.leaves(self)) do
    if leaf.value and not records(profile, leaf.value) then
      return nil,
        ("cannot apply %s: the profile has no such label (record with --by %s)"):format(leaf, leaf.value)
    elseif leaf.needs and not records(profile, leaf.needs) then
      local remedy = REMEDIES[leaf.needs] or "pprof keeps it, folded stacks do not"
      return nil, ("cannot apply %s: the profile has no %s (%s)"):format(leaf, leaf.needs, remedy)
    end
  end
  return true
end

---@param number number
---@param ranges integer[][] each with its least and its greatest
---@return boolean
function node.is_within(number, ranges)
  for i = 1, #ranges do
    if number >= ranges[i][1] and number <= ranges[i][2] then
      return true
    end
  end
  return false
end

return node
