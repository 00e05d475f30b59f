-- Filters: tests of a sample's task, CPU, stack or labels, which combine with &, | and ~.

local glob = require "prof.util.glob"
local node = require "prof.filter.node"
local options = require "prof.util.options"

local filter = {}

local COMM_LENGTH = 15

---Arguments that may be given one by one or as a list, and the call as it would be written.
---@param name string
---@param expected prof.Expected
---@param ... any
---@return any[] values, string text
local function values_of(name, expected, ...)
  local is_list = select("#", ...) == 1 and type((...)) == "table"
  local given, values, texts = is_list and (...) or { ... }, {}, {}
  for i = 1, math.max(is_list and #given or select("#", ...), 1) do
    values[i] = options.argument("prof.filter." .. name, name, given[i], expected)
    texts[i] = type(values[i]) == "string" and ("%q"):format(values[i]) or tostring(values[i])
  end
  return values, ("%s(%s)"):format(name, table.concat(texts, ", "))
end

---@param value any
---@return integer[]? range
local function range_of(value)
  local low, high = value, value
  if type(value) == "string" then
    low, high = value:match "^(%d+)%-(%d+)$"
    low, high = tonumber(low or value), tonumber(high or value)
  end
  low, high = math.tointeger(low), math.tointeger(high)
  return low and high and low >= 0 and low <= high and high < 1 << 32 and { low, high } or nil
end

---@param value any
---@return string?
local function id_or_range(value)
  return not range_of(value) and 'a whole number or a range such as "0-3"' or nil
end

---@param field string
---@return fun(...: integer|string|(integer|string)[]): prof.Filter
local function by_number(field)
  return function(...)
    local values, text = values_of(field, id_or_range, ...)
    local ranges = {}
    for i, value in ipairs(values) do
      ranges[i] = range_of(value)
    end
    local function test(sample)
      return node.is_within(tonumber(sample[field]) or -1, ranges)
    end
    local function kernel()
      return { { field = field, ranges = ranges } }
    end
    return node.test { text = text, needs = field, test = test, kernel = kernel }
  end
end

---The process is one of these, or in a range such as "10-20".
---@type fun(...: integer|string|(integer|string)[]): prof.Filter
filter.pid = by_number "pid"
---The thread is one of these, or in a range.
---@type fun(...: integer|string|(integer|string)[]): prof.Filter
filter.tid = by_number "tid"
---The user is one of these, or in a range.
---@type fun(...: integer|string|(integer|string)[]): prof.Filter
filter.uid = by_number "uid"
---The CPU is one of these, or in a range such as "0-3".
---@type fun(...: integer|string|(integer|string)[]): prof.Filter
filter.cpu = by_number "cpu"

---The thread's name, of which the kernel keeps 15 bytes, matches one of the globs.
---@param ... string|string[]
---@return prof.Filter
function filter.comm(...)
  local globs, text = values_of("comm", "string", ...)
  for i = 1, #globs do
    -- The kernel keeps only the start of a long name.
    local start = globs[i]:match "^[^*]*"
    globs[#globs + 1] = #start > COMM_LENGTH and start:sub(1, COMM_LENGTH) or nil
  end
  local matches, tests = glob.any(globs), {}
  for i, each in ipairs(globs) do
    tests[i] = { field = "comm", glob = each }
  end
  return node.test {
    text = text,
    needs = "comm",
    test = function(sample)
      return matches(sample.comm)
    end,
    kernel = function()
      return tests
    end,
  }
end

---The task is in one of these cgroups, or below it.
---@param ... string|string[]
---@return prof.Filter
function filter.cgroup(...)
  local paths, text = values_of("cgroup", "string", ...)
  for i, path in ipairs(paths) do
    path = ("/" .. path .. "/"):gsub("/+", "/")
    paths[i] = path:match "^/sys/fs/cgroup/unified(/.*)" or path:match "^/sys/fs/cgroup(/.*)" or path
  end
  local function test(sample)
    for _, path in ipairs(sample.cgroup and paths or {}) do
      if (sample.cgroup .. "/"):sub(1, #path) == path then
        return true
      end
    end
    return false
  end
  local function kernel()
    local ranges = {}
    for i, path in ipairs(paths) do
      local id = require("prof.util.cgroup").id(path)
      if not id then
        return nil -- it may yet be made, and then only its path is known
      end
      ranges[i] = { id, id }
    end
    return { { field = "cgroup", ranges = ranges } }
  end
  return node.test { text = text, needs = "cgroup", test = test, kernel = kernel }
end

---The sample was taken in that mode.
---@param mode "user"|"kernel"
---@return prof.Filter
function filter.mode(mode)
  local bit = options.argument("prof.filter.mode", "mode", mode, { "user", "kernel" }) == "kernel" and 1 or 0
  return node.test {
    text = ("mode(%q)"):format(mode),
    test = function(sample)
      return sample.mode == mode
    end,
    kernel = function()
      return { { field = "kernel", ranges = { { bit, bit } } } }
    end,
  }
end

---@param text string
---@param matches fun(frame: prof.Frame): boolean
---@param by_name boolean?
---@return prof.Filter
local function on_stack(text, matches, by_name)
  local holds = glob.remembering(function(stack)
    for depth = #stack, 1, -1 do
      if matches(stack[depth]) then
        return true
      end
    end
    return false
  end)
  return node.test {
    text = text,
    by_name = by_name,
    test = function(sample)
      return holds(sample.stack)
    end,
  }
end

---A function whose full or short name matches one of the globs is anywhere on the stack.
---@param ... string|string[]
---@return prof.Filter
function filter.func(...)
  local globs, text = values_of("func", "string", ...)
  return on_stack(text, glob.frames(globs), true)
end

---A function that matches one of the globs is at the top of the stack.
---@param ... string|string[]
---@return prof.Filter
function filter.leaf(...)
  local globs, text = values_of("leaf", "string", ...)
  local matches = glob.frames(globs)
  return node.test {
    text = text,
    by_name = true,
    test = function(sample)
      local leaf = sample.stack[#sample.stack]
      return leaf and matches(leaf)
    end,
  }
end

---Code of an executable or library whose name or path matches one of the globs is on the stack.
---@param ... string|string[]
---@return prof.Filter
function filter.module(...)
  local globs, text = values_of("module", "string", ...)
  local matches = glob.any(globs)
  return on_stack(text, function(frame)
    return matches(frame.module) or matches(frame.mapping and frame.mapping.path)
  end)
end

---A frame whose source file matches one of the globs is on the stack. A glob may match the whole path, or its end
---from a `/` on: "util.lua" and "pl/*" both match `/usr/share/lua/5.1/pl/util.lua`.
---@param ... string|string[]
---@return prof.Filter
function filter.file(...)
  local globs, text = values_of("file", "string", ...)
  for i = 1, #globs do
    globs[#globs + 1] = "*/" .. globs[i]
  end
  local matches = glob.any(globs)
  return on_stack(
    text,
    glob.remembering(function(frame)
      return matches(frame.file)
    end)
  )
end

---@param field string
---@param needs string?
---@param default string?
---@return fun(...: string|string[]): prof.Filter
local function by_word(field, needs, default)
  return function(...)
    local globs, text = values_of(field, "string", ...)
    local matches = glob.any(globs)
    return node.test {
      text = text,
      needs = needs,
      test = function(sample)
        return matches(sample[field] or default)
      end,
    }
  end
end

---The stack's status matches one of the globs, as "complete".
---@type fun(...: string|string[]): prof.Filter
filter.status = by_word("status", nil, "complete")
---The blocked thread's state matches one of the globs, as "D".
---@type fun(...: string|string[]): prof.Filter
filter.state = by_word("state", "state")
---The probe's name matches one of the globs.
---@type fun(...: string|string[]): prof.Filter
filter.probe = by_word "probe"

---The sample weighs at least this much, in the event's unit.
---@param least number
---@return prof.Filter
function filter.min_weight(least)
  options.argument("prof.filter.min_weight", "least", least, "number")
  return node.test {
    text = ("min_weight(%.14g)"):format(least),
    test = function(sample)
      return sample.weight >= least
    end,
  }
end

---The sample has the label, and if a value or a glob is given, one that matches it.
---@param name string
---@param value string|number|boolean|nil
---@return prof.Filter
function filter.label(name, value)
  options.argument("prof.filter.label", "name", name, "string")
  options.argument("prof.filter.label", "value", value, "string|number|boolean|nil")
  local matches = glob.compile(value == nil and "*" or tostring(value))
  return node.test {
    text = (value == nil and "label(%q)" or "label(%q, %q)"):format(name, tostring(value)),
    test = function(sample)
      local found = sample.labels[name]
      return found ~= nil and matches(tostring(found))
    end,
  }
end

---The sample has that [value](values.md), and if any are given, it is one of these: a glob for a text, and for a number
---an integer or a range such as `{ max = -1 }`. A saved profile has only the values that are labels.
---@param name string
---@param ... string|integer|{ min: integer?, max: integer? }|(string|integer)[]
---@return prof.Filter
function filter.value(name, ...)
  return require "prof.filter.value"(name, ...)
end

---All of them pass: the same as `&`.
---@param parts (prof.Filter|prof.Test)[]
---@return prof.Filter
function filter.all(parts)
  return node.join("all", (values_of("all", "callable", parts)))
end

---Any of them passes: the same as `|`.
---@param parts (prof.Filter|prof.Test)[]
---@return prof.Filter
function filter.any(parts)
  return node.join("any", (values_of("any", "callable", parts)))
end

---Makes a filter of any function of a sample.
---@param test prof.Test|prof.Filter
---@return prof.Filter
function filter.test(test)
  return node.from("prof.filter.test", test)
end

local vocabulary = {}
for name, make in pairs(filter) do
  vocabulary[name] = make
end

---Reads an expression such as `comm "worker*" & ~cpu(0)`.
---@param text string
---@return prof.Filter? filter, string? message
function filter.parse(text)
  return require "prof.filter.parse"(
    options.argument("prof.filter.parse", "text", text, "string"),
    vocabulary
  )
end

---Splits a filter into a table for the BPF program and a function for what remains.
---@param where prof.Filter|prof.Test
---@param in_kernel boolean whether the back end can filter
---@param number_of (fun(value: string, kind: string?): integer)? what the kernel knows a value by
---@return table? kernel, prof.Test? rest
function filter.plan(where, in_kernel, number_of)
  local planner, whole = require "prof.filter.plan", node.from("prof.sampler", where)
  local plan, numbers = planner.split(whole, in_kernel), {}
  for _, leaf in ipairs(number_of and planner.leaves(whole) or {}) do
    numbers[leaf.value or leaf] = leaf.value and number_of and number_of(leaf.value, leaf.value_kind)
  end
  for at, test in ipairs(plan.kernel and plan.kernel.tests or {}) do
    plan.kernel.tests[at] = test.name and options.merged(test, { number = numbers[test.name] }) or test
  end
  return plan.kernel, plan.rest and plan.rest.test
end

return filter
