-- The values of one session or ring: their names, which the C side knows by number, and which of them are labels.

local Plan = require "prof.capture.plan"
local calls = require "prof.capture.calls"
local expression = require "prof.capture.expression"
local names = require "prof.names"
local options = require "prof.util.options"
local tracepoints = require "prof.capture.tracepoints"

local TRACEPOINT, ADDRESS, MAPPING = 0, 1, 2
local OWN_LABELS = " pid tid comm status state probe event waker vm_state "

---@class prof.Captures
---@field names table<integer, string>
---@field numbers table<string, integer> of those that samples have among their values
---@field tracepoints string[] of globs, by the value that tells them apart
---@field private kinds table<string, { text: true?, number: true?, is_field: true? }> what each can be
---@field private fields table<string, true> those of the tracepoints, captured or not
---@field private scope_labels table<string, true>
---@field private by table<string, true>
---@field private where string
local Captures = { TRACEPOINT = TRACEPOINT }
Captures.__index = Captures

---@param where string the function to name in complaints
---@param by string|string[]|nil
---@return prof.Captures
function Captures.new(where, by)
  local self =
    { where = where, names = { [ADDRESS] = "address", [MAPPING] = "mapping" }, numbers = {}, by = {} }
  self.tracepoints, self.fields, self.scope_labels = {}, {}, {}
  self.kinds = names.memo(function()
    return {}
  end)
  for _, name in ipairs(type(by) == "table" and by or { by }) do
    self.by[options.argument(where, "by", name, "string")] = true
  end
  return setmetatable(self, Captures)
end

---@private
---@param name string
---@return integer flags
function Captures:flags(name)
  return self.by[name] and Plan.LABEL or 0
end

---@param name string
---@return integer number, integer flags
function Captures:number(name)
  if not self.numbers[name] then
    self.names[#self.names + 1] = name
    self.numbers[name] = #self.names
  end
  return self.numbers[name], self:flags(name)
end

---@private
---@param name string
---@param tree prof.Expression
function Captures:note_kind(name, tree)
  self.kinds[name][expression.is_text(tree) and "text" or "number"] = true
end

---@private
---@param name string
---@param text any
---@param message string?
---@return any # never: it raises
function Captures:refuse(name, text, message)
  return options.misuse("%s: cannot capture '%s' as '%s': %s", self.where, name, text:sub(1, 100), message)
end

---@param capture table<string, string>?
---@param check (fun(tree: prof.Expression): string?)? says what is wrong with one
---@return prof.WantedValue[]
function Captures:wanted(capture, check)
  local list, texts = {}, capture or {}
  for name, text in pairs(texts) do
    options.argument(self.where, "a captured value's name", name, "string")
    options.argument(self.where, "capture." .. name, text, "string")
  end
  for at, name in ipairs(names.sorted_keys(texts)) do
    local tree, message = expression.parse(texts[name])
    message = message or check and check(tree --[[@as prof.Expression]])
    local number, flags = self:number(name)
    list[at] = message and self:refuse(name, texts[name], message)
      or { name = name, number = number, flags = flags, tree = tree }
  end
  return list
end

---@param probe prof.Probe
---@return prof.WantedValue[]
function Captures:of_probe(probe)
  local list = self:wanted(probe.capture, function(tree)
    return calls.check(tree, probe.returns and not probe.to)
  end)
  for _, value in ipairs(list) do
    self:note_kind(value.name, value.tree)
  end
  return list
end

---A scope's value is only a label, so it shares no number with a captured one of its name.
---@param label string
---@param text string
---@return prof.WantedValue[]
function Captures:of_scope(label, text)
  local tree, message = expression.parse(text)
  if tree then
    message = expression.mentions(tree, "result") and "a scope has its label before there is a result"
      or calls.check(tree)
  end
  self.scope_labels[label] = true
  self.names[#self.names + 1] = message and self:refuse(label, text, message) or label
  return { { name = label, number = #self.names, flags = Plan.LABEL | Plan.HIDDEN, tree = tree } }
end

---For events whose samples have an address.
---@return integer address_flags, integer mapping_flags
function Captures:with_addresses()
  self.numbers.address, self.numbers.mapping =
    self.numbers.address or ADDRESS, self.numbers.mapping or MAPPING
  self.kinds.address.number, self.kinds.mapping.text = true, true
  return self:flags "address", self:flags "mapping"
end

---@param name string
---@return boolean
function Captures:is_label(name)
  return self.by[name] or false
end

---Gives each tracepoint its `plan`. An expression is left out of those that lack its fields, unless all do.
---@param list table[] of prof.Tracepoint, each with `is_member` if it is one of a glob's
---@param capture table<string, string>?
---@param all_fields boolean or else only those that are labels
function Captures:plan_tracepoints(list, capture, all_fields)
  local values, problems = self:wanted(capture), {}
  for _, tracepoint in ipairs(list) do
    local plan, captured = tracepoints.new_plan(tracepoint), {}
    if tracepoint.is_member then
      self.tracepoints[#self.tracepoints + 1] = tracepoint.name
      plan:value(expression.constant(#self.tracepoints), TRACEPOINT, Plan.LABEL | Plan.HIDDEN)
    end
    for _, value in ipairs(values) do
      local tree, message = expression.bind(value.tree, tracepoints.meanings(tracepoint))
      if tree then
        plan:value(tree, value.number, value.flags)
        self:note_kind(value.name, tree)
      end
      captured[value.name], problems[value] =
        tree, problems[value] ~= false and not tree and (problems[value] or message)
    end
    tracepoints.add_fields(plan, tracepoint, function(name, tree)
      self.fields[name] = true
      if not captured[name] and (all_fields or self.by[name]) then
        self:note_kind(name, tree)
        return self:number(name)
      end
    end)
    local steps, message = plan:finish()
    tracepoint.plan = steps
      or options.misuse("%s: cannot capture at %s: %s", self.where, tracepoint.name, message)
  end
  for _, value in ipairs(values) do
    local _ = problems[value] and self:refuse(value.name, (capture or {})[value.name], problems[value])
  end
end

---@private
---@param name string
---@param use string what wants it
---@return integer number
function Captures:require(name, use)
  local all = options.merged(self.fields, self.numbers)
  local known = table.concat(names.sorted_keys(all), ", "):sub(1, 300)
  local message = "%s: %s names '%s', but no such value is captured%s%s"
  return self.numbers[name]
    or options.misuse(
      message,
      self.where,
      use,
      name,
      options.hint(name, all),
      known == "" and "" or "; the values are " .. known
    ) --[[@as integer]]
end

---Raises unless samples can have a value that passes a filter.
---@param name string
---@param kind "text"|"number"|nil the only one that can
---@return integer number
function Captures:tested(name, kind)
  if self.scope_labels[name] and not self.numbers[name] then
    options.misuse("%s: '%s' is a scope's label: test it with label()", self.where, name)
  end
  local number = self:require(name, "the filter")
  if kind and not self.kinds[name][kind] then
    local remedy = kind == "number" and "give a glob, in quotes"
      or ("give an integer, or if it is a pointer, capture %s and test that"):format(
        self.fields[name] and ("str(%s)"):format(name) or "its str()"
      )
    options.misuse(
      "%s: the filter can match nothing, since '%s' is not a %s: %s",
      self.where,
      name,
      kind,
      remedy
    )
  end
  return number
end

---Raises unless each name of `by` is a value's, or is a label anyway.
function Captures:check_labels()
  for _, name in ipairs(names.sorted_keys(self.by)) do
    local _ = OWN_LABELS:find(" " .. name .. " ", 1, true) or self:require(name, "'by'")
  end
end

return Captures
