-- How commands read saved profiles: their shared options, merging, and time ranges of an agent's folder.

local cli = require "prof.cli"
local files = require "prof.util.files"
local first_field = require "prof.codec.first_field"
local prof = require "prof"
local reading = require "prof.codec.reading"

local inputs = {}

inputs.HELP = "Profiles in any format that prof reads, - for standard input, or an agent's FOLDER[@FROM..TO]."

---@param text string
---@return { from: number?, to: number? }? range, string? message
local function seconds_range(text)
  local first, last = text:match "^(.-)%.%.(.*)$"
  local from, to = tonumber(first == "" and 0 or first or ""), tonumber(last == "" and 1e9 or last or "")
  if from and to and 0 <= from and from < to and to <= 1e9 then
    return { from = from, to = to }
  end
  return nil, ("'%s' is not a range of seconds, such as 0.5..2, ..2 or 0.5.."):format(text)
end

---@param parser table
---@return table parser
function inputs.options(parser)
  parser:option("--where", "Keep only what matches a filter."):argname "EXPRESSION"
  parser
    :option("--between", "Keep only these seconds of a timeline.")
    :argname("FROM..TO")
    :convert(seconds_range)
  parser:option("-e --event", "The event to read, of a file that has several.")
  parser:option("--unit", "What the weights are, of a file that does not say: samples, ns, us, ms, bytes...")
  parser:flag("--thread-first", "The first field of a folded line is a thread's name, not a function.")
  parser:option("--from", "The format of the input, if it is not to be detected."):argname "FORMAT"
  return parser
end

---The files that an argument stands for.
---@param word string
---@return { path: string, share: number }[]
local function expand(word)
  local folder, range = word, ""
  if not files.status(word) then
    folder, range = word:match "^(.+)@([^@/]*)$"
  end
  if word == "-" or not folder or (files.status(folder) or {}).kind ~= "folder" then
    return { { path = word, share = 1 } }
  end
  return (cli.check(require("prof.agent.archive").select(folder, range)))
end

---@param merged prof.Profile?
---@param profile prof.Profile
---@param path string
---@return prof.Profile
local function merge(merged, profile, path)
  if not merged or (merged:size() == 0 and not merged:states_unit()) then
    return profile
  elseif profile:size() == 0 and not profile:states_unit() then -- an empty file fits any unit
    return merged
  end
  local ok, why = merged:merge(profile)
  if not ok then
    local stated = profile:states_unit() and merged:states_unit()
    cli.fail(
      "cannot merge %s: %s%s",
      path,
      why,
      stated and "" or "\nIf a file does not state its unit, --unit does."
    )
  end
  return merged
end

---@param profile prof.Profile
---@param file { path: string, share: number }
---@param between { from: number, to: number }?
---@return prof.Profile
local function narrowed(profile, file, between)
  if between and profile:size() > 0 and not profile:has_timeline() then
    cli.fail("--between needs a timeline, which %s lacks: record with --timeline", file.path)
  elseif file.share < 1 then
    local percent = require("prof.view.units").percent(file.share, 1)
    cli.say("%s of the time of %s is in the range, so that much of its weight counts", percent, file.path)
    return require("prof.agent.archive").part(profile, file.share)
  end
  return between and profile:between(between.from, between.to) or profile
end

---Reads, merges and filters profiles, or ends the command.
---@param words string[]
---@param args table what inputs.options declared
---@return prof.Profile
function inputs.load(words, args)
  local filter, paths = args.where and cli.check(prof.filter.parse(args.where)), {}
  for _, word in ipairs(words) do
    local more = expand(word)
    table.move(more, 1, #more, #paths + 1, paths)
  end
  local how = {
    format = args.from,
    event = args.event,
    unit = args.unit,
    thread_first = args.thread_first,
    notice = cli.say,
  }
  local share, merged = reading.shared_profiles(), nil
  for _, file in ipairs(paths) do
    local path = file.path
    local profile = narrowed(cli.check(prof.load(path, how)), file, args.between)
    if filter then
      cli.check(filter:check(profile))
      profile = profile:filter(filter)
    end
    merged = merge(merged, #paths > 1 and not profile:has_timeline() and share(profile) or profile, path)
  end
  if filter and merged:size() == 0 then
    cli.say "nothing matches the filter"
  end
  local has_first_fields, has_threads = first_field.survey(merged)
  return has_first_fields and has_threads and first_field.settle({ merged })[1] or merged
end

return inputs
