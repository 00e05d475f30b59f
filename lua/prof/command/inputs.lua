-- How commands read saved profiles: their shared options, merging, and time ranges of an agent's folder.

local cli = require "prof.cli"
local files = require "prof.util.files"
local first_field = require "prof.profile.first_field"
local measures = require "prof.profile.measures"
local plan = require "prof.filter.plan"
local prof = require "prof"
local runtime_stats = require "prof.profile.runtime_stats"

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
  parser
    :option("--runtime", "A VM's frames: in place of the interpreter's, beside them, alone, or not at all.")
    :choices { "mixed", "full", "only", "off" }
  parser:option("-e --event", "The event or measure to read, of a file that has several.")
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

---A measure that some files lack adds up over fewer of them than the others.
---@param merged prof.Profile
---@param holders table<string, integer> for each measure, how many files have it
---@param count integer of files
local function tell_of_gaps(merged, holders, count)
  for i, name in ipairs(measures.common_names(merged)) do
    if i > 1 and (holders[name] or count) < count then
      cli.say("%s is measured in only %d of the %d files", merged.types[i].name, holders[name], count)
    end
  end
end

---An empty file fits any unit.
---@param profile prof.Profile
---@return boolean
local function is_bare(profile)
  return profile:size() == 0 and not profile:states_unit() and #profile.types == 1
end

---@param merged prof.Profile?
---@param profile prof.Profile
---@param path string
---@return prof.Profile
local function merge(merged, profile, path)
  if not merged or is_bare(merged) then
    return profile
  elseif is_bare(profile) then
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
  for _, measure in ipairs(between and measures.of(profile) or {}) do
    if measure:size() > 0 and not measure:has_timeline() then
      cli.fail("--between needs a timeline, which %s lacks: record with --timeline", file.path)
    end
  end
  if file.share < 1 then
    local percent = require("prof.units").percent(file.share, 1)
    cli.say("%s of the time of %s is in the range, so that much of its weight counts", percent, file.path)
    return require("prof.agent.archive").part(profile, file.share)
  end
  return between and profile:between(between.from, between.to) or profile
end

---@param profile prof.Profile
---@param mode any
---@param path string
---@return prof.Profile
local function in_mode(profile, mode, path)
  local result, message = profile:runtime(mode)
  return cli.check(result, message and ("%s: %s"):format(path == "-" and "standard input" or path, message))
end

---Whether a filter has to wait for the merge, since another file may have better names for the functions.
---@param filter prof.Filter
---@param profile prof.Profile
---@return boolean
local function awaits_names(filter, profile)
  for _, leaf in ipairs(plan.leaves(filter)) do
    if leaf.by_name then
      return profile._store.naming.count > 0
    end
  end
  return false
end

---Reads, merges and filters profiles, or ends the command.
---@param words string[]
---@param args table what inputs.options declared
---@param keeps_all boolean? the command uses every measure; otherwise it gets the first, and says so
---@return prof.Profile
function inputs.load(words, args, keeps_all)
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
  local merged, holders, said, is_unfiltered = nil, {}, {}, false
  for _, file in ipairs(paths) do
    local path = file.path
    local profile = cli.check(prof.load(path, how))
    local left_out = not keeps_all and measures.left_out(profile)
    if left_out and not said[left_out] then
      cli.say(
        "%s: this shows %s; --event chooses another",
        path == "-" and "standard input" or path,
        left_out
      )
      said[left_out] = true
    end
    profile = narrowed(left_out and measures.alone(profile, profile) or profile, file, args.between)
    for _, name in ipairs(measures.common_names(profile)) do
      holders[name] = (holders[name] or 0) + 1
    end
    profile = args.runtime and in_mode(profile, args.runtime, path) or profile
    if filter then
      cli.check(filter:check(profile))
      local waits = paths[2] and awaits_names(filter, profile)
      profile, is_unfiltered = waits and profile or profile:filter(filter), is_unfiltered or waits
    end
    merged = merge(merged, profile, path)
  end
  if (args.runtime or "off") ~= "off" and not runtime_stats.of(merged, "weight") then
    cli.say "there are no frames of a VM here, so --runtime changes nothing"
  end
  merged = is_unfiltered and merged:filter(filter) or merged
  tell_of_gaps(merged, holders, #paths)
  if filter and merged:size() == 0 then
    cli.say "nothing matches the filter"
  end
  local has_first_fields, has_threads = first_field.survey(merged)
  return has_first_fields and has_threads and first_field.settle({ merged })[1] or merged
end

return inputs
