-- The first field of a folded line is a thread's name in some tools' files and a function in others', and the
-- line does not say which. So it is read as both: it stays on the stack, and is the label `comm`. The label
-- `first_field` repeats it, which tells views that the two are one.

local measures = require "prof.profile.measures"
local names = require "prof.names"

local first_field = {}

---What some profiles show of names, as they are spelled in a folded line.
---@class prof.NameEvidence
---@field threads table<string, true>
---@field functions table<string, true> of frames that are no first field
---@field roots table<string, true> of the outermost frames of stacks that have no thread

---@param profiles prof.Profile[]
---@return prof.NameEvidence
local function evidence_of(profiles)
  local found, frames, spelled = { threads = {}, functions = {}, roots = {} }, {}, names.memo(names.folded)
  for _, profile in ipairs(profiles) do
    for stack, _, labels in profile:stacks() do
      -- Only a thread's name can stand before the warning that callers are missing.
      if names.thread(labels) or (labels.first_field and names.warning(labels)) then
        found.threads[spelled[tostring(labels.comm)]] = true
      elseif stack[1] and not labels.comm then
        found.roots[spelled[names.marked(stack[1])]] = true
      end
      for depth = names.has_first_field(stack, labels) and 2 or 1, #stack do
        frames[stack[depth]] = true
      end
    end
  end
  for frame in pairs(frames) do
    found.functions[spelled[names.marked(frame)]] = true
  end
  return found
end

---@param profile prof.Profile
---@param found prof.NameEvidence
---@return prof.Profile
local function with_threads(profile, found)
  local settled = names.memo(function(labels)
    local name = labels.first_field
    if not name or found.roots[name] or (found.functions[name] and not found.threads[name]) then
      return labels
    end
    local copy = {}
    for key, value in pairs(labels) do
      copy[key] = value
    end
    copy.first_field = nil
    return copy
  end)
  local store = profile._store:settled()
  return measures.copy(profile, {
    entry = function(_, stack, weight, labels, ...)
      local frames = settled[labels] ~= labels and store.views[stack]
      if frames and names.has_first_field(frames, labels) then
        stack = store:push(0, table.move(frames, 2, #frames, 1, {}))
      end
      return stack, weight, settled[labels], ...
    end,
  })
end

---Whether a profile has first fields, and whether it has threads that are not.
---@param profile prof.Profile
---@return boolean first_fields, boolean threads
function first_field.survey(profile)
  local first_fields, threads = false, false
  for _, _, labels in profile:tables():rows() do
    first_fields, threads = first_fields or labels.first_field ~= nil, threads or names.thread(labels) ~= nil
  end
  return first_fields, threads
end

---The profiles as they can be set side by side, with each name meaning the same in all. If any of them shows a
---thread, first fields are threads too, except those known only as functions.
---@param profiles prof.Profile[]
---@return prof.Profile[]
function first_field.settle(profiles)
  local settled, found = {}, nil
  for i, profile in ipairs(profiles) do
    local is_open = first_field.survey(profile)
    found = found or is_open and evidence_of(profiles) or nil
    settled[i] = is_open and found and next(found.threads) and with_threads(profile, found) or profile
  end
  return settled
end

return first_field
