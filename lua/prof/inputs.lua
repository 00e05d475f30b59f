-- What the commands that read have in common: saved profiles in their arguments, and addresses on standard input.

local options = require "prof.util.options"
local saved = require "prof.command.inputs"

local inputs = {}

---The description of an argument that names saved profiles.
---@type string
inputs.help = saved.HELP

---Declares how to read and narrow saved profiles: `--where`, `--between`, `-e`, `--unit` and so on.
---@param parser table
---@return table parser
function inputs.declare(parser)
  return saved.options(options.argument("inputs.declare", "parser", parser, "table"))
end

---Reads, merges and filters profiles, or ends the command.
---@param words string|string[] each a file, "-", or an agent's `FOLDER[@FROM..TO]`
---@param args table as parsed after `declare`
---@param keeps_all boolean? keep every measure; otherwise the first is kept, and the user is told of the others
---@return prof.Profile
function inputs.load(words, args, keeps_all)
  words = type(words) == "table" and words or { words }
  for i = 1, math.max(#words, 1) do
    options.argument("inputs.load", "words", words[i], "string")
  end
  return saved.load(words, options.argument("inputs.load", "args", args, "table"), keeps_all)
end

---Yields the hexadecimal numbers on standard input, in lists of as many as have arrived. Any other word ends the
---command.
---@return fun(): integer[]?
function inputs.addresses()
  return require "prof.command.addresses"()
end

return inputs
