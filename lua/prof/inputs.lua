-- How commands read saved profiles: their shared options, merging, and time ranges of an agent's folder.

local cli = require "prof.cli"
local files = require "prof.files"
local prof = require "prof"

local inputs = {}

inputs.HELP = "Profiles in any format that prof reads, - for standard input, or an agent's FOLDER[@FROM..TO]."

---@param parser table
---@return table parser
function inputs.options(parser)
  parser:option("--where", "Keep only what matches a filter."):argname "EXPRESSION"
  parser:option("-e --event", "The event to read, of a file that has several.")
  parser:option("--unit", "What the weights are, of a file that does not say: samples, ns, us, ms, bytes...")
  parser:option("--from", "The format of the input, if it is not to be detected."):argname "FORMAT"
  return parser
end

---An argparse converter for a number of rows.
---@param text string
---@return integer? rows, string? message
function inputs.rows(text)
  local rows = math.tointeger(tonumber(text))
  return rows and rows > 0 and rows or nil, ("'%s' is not a number of rows"):format(text)
end

---The files that an argument stands for.
---@param word string
---@return string[]
local function expand(word)
  local folder, range = word, ""
  if not files.status(word) then
    folder, range = word:match "^(.+)@([^@/]*)$"
  end
  if word == "-" or not folder or (files.status(folder) or {}).kind ~= "folder" then
    return { word }
  end
  return (cli.check(require("prof.archive").select(folder, range)))
end

---Reads, merges and filters profiles, or ends the command.
---@param words string[]
---@param args table what inputs.options declared
---@return prof.Profile
function inputs.load(words, args)
  local filter = args.where and cli.check(prof.filter.parse(args.where))
  local how, merged = { format = args.from, event = args.event, unit = args.unit, notice = cli.say }, nil
  for _, word in ipairs(words) do
    for _, path in ipairs(expand(word)) do
      local profile = cli.check(prof.load(path, how))
      if filter then
        cli.check(filter:check(profile))
        profile = profile:filter(filter)
      end
      if merged and merged:size() > 0 and profile:size() > 0 then
        local ok, why = merged:merge(profile)
        local unstated = not (profile:states_unit() and merged:states_unit())
        if not ok then
          cli.fail(
            "cannot merge %s: %s%s",
            path,
            why,
            unstated and "\nIf a file does not state its unit, --unit does." or ""
          )
        end
      elseif not merged or profile:size() > 0 then
        merged = profile
      end
    end
  end
  if filter and merged:size() == 0 then
    cli.say "nothing matches the filter"
  end
  return merged
end

return inputs
