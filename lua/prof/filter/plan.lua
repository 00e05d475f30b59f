-- Which part of a filter runs in the kernel. The BPF program runs a few tests of the task and looks their results
-- up in a truth table, which says "drop" only where no outcome of the other tests could keep the sample.

local plan = {}

---The tests at the tree's leaves, from left to right.
---@param filter prof.Filter
---@param found prof.Filter[]?
---@return prof.Filter[]
function plan.leaves(filter, found)
  found = found or {}
  found[#found + 1] = filter.kind == "test" and filter or nil
  for _, part in ipairs(filter.parts) do
    plan.leaves(part, found)
  end
  return found
end

---@param conditions prof.Filter[]
---@return prof.Filter?
local function all_of(conditions)
  local joined = conditions[1]
  for at = 2, #conditions do
    joined = joined & conditions[at]
  end
  return joined
end

-- As in bpf/tables.h.
local MAX_TESTS, MAX_RANGES = 8, 8

---@param leaf prof.Filter
---@return prof.KernelTest[] tests none if the kernel cannot run it
local function kernel_tests(leaf)
  local tests = {}
  for _, test in ipairs(leaf.kernel and leaf.kernel() or {}) do
    tests[#tests + 1] = test.glob and test or nil
    for first = 1, #(test.ranges or {}), MAX_RANGES do
      local ranges = table.move(test.ranges, first, first + MAX_RANGES - 1, 1, {})
      tests[#tests + 1] = { field = test.field, name = test.name, ranges = ranges }
    end
  end
  return tests
end

---@param filter prof.Filter
---@return prof.KernelTest[] tests
---@return table<string, integer> bits those of each leaf that fits, by its text
local function place(filter)
  local tests, bits = {}, {}
  for _, leaf in ipairs(plan.leaves(filter)) do
    local own = bits[leaf.text] and {} or kernel_tests(leaf)
    if #own > 0 and #tests + #own <= MAX_TESTS then
      bits[leaf.text] = ((1 << #own) - 1) << #tests
      table.move(own, 1, #own, #tests + 1, tests)
    end
  end
  return tests, bits
end

---@param filter prof.Filter
---@param bits table<string, integer>
---@param results integer
---@return boolean? verdict nil if it depends on what the kernel does not know
local function decide(filter, bits, results)
  if filter.kind == "test" then
    return bits[filter.text] and bits[filter.text] & results ~= 0
  end
  local decisive, is_open = filter.kind == "any", false
  for _, part in ipairs(filter.parts) do
    local verdict = decide(part, bits, results)
    if verdict ~= nil and filter.kind == "not" then
      return not verdict
    elseif verdict == decisive then
      return decisive
    end
    is_open = is_open or verdict == nil
  end
  if not is_open then
    return not decisive
  end
end

---@class prof.Plan
---@field kernel table? as the session takes it
---@field settled prof.Filter[] the conditions that the kernel decides
---@field narrowed prof.Filter[] those of which it decides a part
---@field rest prof.Filter? what Lua has to test

---@param filter prof.Filter
---@param in_kernel boolean
---@return prof.Plan
function plan.split(filter, in_kernel)
  if not in_kernel then
    return { settled = {}, narrowed = {}, rest = filter }
  end
  local tests, bits = place(filter)
  local truth, settled, narrowed, rest = {}, {}, {}, {}
  -- The kernel may not know a value yet, so Lua tests those again.
  local so_far, bits_so_far = {}, {}
  for _, leaf in ipairs(plan.leaves(filter)) do
    bits_so_far[leaf.text] = not leaf.value and bits[leaf.text] or nil
  end
  for _, condition in ipairs(filter.kind == "all" and filter.parts or { filter }) do
    local drops, is_open = false, false
    for results = 0, (1 << #tests) - 1 do
      local verdict = decide(condition, bits, results)
      truth[results] = truth[results] ~= false and verdict ~= false
      local early = decide(condition, bits_so_far, results)
      so_far[results] = so_far[results] ~= false and early ~= false
      drops, is_open = drops or verdict == false, is_open or early == nil
    end
    table.insert(is_open and rest or settled, condition)
    narrowed[#narrowed + 1] = is_open and drops and condition or nil
  end
  return {
    kernel = #settled + #narrowed > 0 and { tests = tests, truth = truth, truth_so_far = so_far } or nil,
    settled = settled,
    narrowed = narrowed,
    rest = all_of(rest),
  }
end

---@param filter prof.Filter
---@param in_kernel boolean
---@return string
function plan.explain(filter, in_kernel)
  local split, kernel = plan.split(filter, in_kernel), {}
  kernel[1] = split.settled[1] and tostring(all_of(split.settled))
  kernel[#kernel + 1] = split.narrowed[1] and ("what it can of %s"):format(all_of(split.narrowed))
  return ("kernel: %s\nlua: %s"):format(
    kernel[1] and table.concat(kernel, ", and ") or "nothing",
    split.rest or "nothing"
  )
end

return plan
