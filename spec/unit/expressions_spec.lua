local Captures = require "prof.capture"
local arguments = require "prof.capture.arguments"
local calls = require "prof.capture.calls"
local expression = require "prof.capture.expression"
local fields = require "prof.capture.fields"
local prof = require "prof"
local support = require "spec.support"

local function complaint(given)
  given.command = { "true" }
  local ok, message = pcall(prof.sampler, given)
  assert.is_false(ok)
  return message
end

describe("a bad expression", function()
  for text, reason in pairs {
    [""] = "expected a name or a number at the end",
    ["str(arg1"] = "expected ')' at the end",
    ["arg1 arg2"] = "'arg2' is out of place",
    ["arg1->name"] = "expected a name or a number before '>name'",
    ["strr(arg1)"] = "no function 'strr' (did you mean 'str'?)",
    ["at(arg1, 2)"] = "at takes 1 argument",
    ["arg0"] = "a probe has no 'arg0'",
    ["result"] = "only a function's probe with 'returns' has a result",
    ["1.5"] = "'1.5' is not a whole number",
    ["99999999999999999999"] = "not a whole number of 64 bits",
    ["str(arg1, 5000)"] = "a length must be from 0 to 4096",
    ["str(arg1) + 1"] = "a text cannot stand for a number",
    [("("):rep(40) .. "1" .. (")"):rep(40)] = "it nests too deeply",
    [("1+"):rep(1e6)] = "longer than 1000 characters",
  } do
    it("is refused before anything runs: " .. reason, function()
      assert.matches(reason, complaint { probes = { { name = "read", capture = { x = text } } } }, 1, true)
    end)
  end
end)

describe("options for values", function()
  it("are checked against each other", function()
    local probes = { { name = "read", capture = { fd = "arg1" } } }
    assert.matches("'by' names 'df'.*did you mean 'fd'", complaint { probes = probes, by = "df" })
    assert.matches("'capture' is for tracepoints", complaint { capture = { x = "1" } })
    assert.matches("'wakers' goes with", complaint { wakers = true })
    assert.matches(
      "does not return",
      complaint { scopes = { { label = "x", probe = "usdt:a:b", value = "arg1" } } }
    )
    assert.matches(
      "before there is a result",
      complaint { scopes = { { label = "x", probe = "f", value = "result" } } }
    )
    assert.matches("'value' must be a string", complaint { scopes = { { label = "x", probe = "f" } } })
    assert.matches("a list of at most 4", complaint { scopes = { label = "x" } })
    assert.matches("could hang the machine", complaint { probes = { "kernel:_raw_spin_unlock_irqrestore" } })
    assert.error_matches(function()
      prof.filter.value("x", 1.5)
    end, "a glob, an integer or a range")
  end)
end)

describe("a tracepoint's format", function()
  local format = [[
	field:unsigned short common_type;	offset:0;	size:2;	signed:0;
	field:int dfd;	offset:16;	size:8;	signed:0;
	field:const char * name;	offset:24;	size:8;	signed:0;
	field:char comm[TASK_COMM_LEN];	offset:32;	size:16;	signed:1;
	field:unsigned long args[6];	offset:48;	size:48;	signed:0;
	field:__data_loc char[] text;	offset:96;	size:4;	signed:0;]]

  it("gives numbers, texts and bytes", function()
    local found = {}
    for _, field in ipairs(fields.parse(format, false)) do
      found[field.name] = fields.meaning(field).operation
    end
    assert.same({ dfd = "load", name = "load", comm = "prefix", args = "bytes", text = "prefix" }, found)
    local of_call = fields.parse(format, true)
    assert.same(
      { 4, "cut_signed", 64 },
      { #of_call, fields.meaning(of_call[1]).operation, fields.meaning(of_call[4], 2)[1].operand }
    )
    assert.same({ nil, "args has no item 6" }, { fields.meaning(of_call[4], 6) })
  end)
end)

describe("random text", function()
  local function soup(pieces)
    local words = {}
    for at = 1, math.random(12) do
      words[at] = pieces[math.random(#pieces)]
    end
    return table.concat(words)
  end

  it("is an expression, a USDT argument or a format, or is refused", function()
    local seed, compiled = support.seed(), 0
    for _ = 1, 20000 do
      local text = soup {
        "arg1",
        "arg9",
        "result",
        "str(",
        "at(",
        "i8(",
        "min(",
        "(",
        ")",
        ")",
        ",",
        "+",
        "-",
        "*",
        "7",
        "0x",
        "[",
        "]",
        " ",
        "\0",
      }
      local tree, message = expression.parse(text)
      assert(tree or type(message) == "string", seed)
      if tree and not calls.check(tree, true) then
        local wanted = { values = Captures.new("spec"):wanted { x = text } }
        compiled = compiled + (calls.plans { name = "f", wanted = wanted } and 1 or 0)
      end
      local word = soup {
        "-",
        "4@",
        "8f@",
        "%rax",
        "%r8d",
        "%",
        "$",
        "5",
        "(",
        ")",
        ",",
        "+",
        "name",
        "%rip",
        "[",
        "]",
        "x1",
        "sp",
        "#",
      }
      tree, message = arguments.of_note(word, function()
        return 16
      end)
      assert(tree or type(message) == "string", seed)
      local declared = soup { "char", " ", "x", "[", "]", "4", "0", "__data_loc ", "__rel_loc ", "*" }
      for _, field in
        ipairs(
          fields.parse(("field:%s; offset:8; size:%d; signed:1"):format(declared, math.random(0, 9)), false)
        )
      do
        assert(fields.meaning(field), seed)
      end
    end
    assert.is_true(compiled > 100)
  end)
end)
