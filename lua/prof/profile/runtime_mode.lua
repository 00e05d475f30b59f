-- profile:runtime: a saved profile as another `runtime` would have recorded it, as far as it has the frames.

local Naming = require "prof.profile.naming"
local core = require "prof.core"
local measures = require "prof.profile.measures"
local names = require "prof.names"
local options = require "prof.util.options"
local runtime_stats = require "prof.profile.runtime_stats"

local ERRNO = require("prof.system").errno
local verdict_of = runtime_stats.verdict

local LEFT_OUT = { mixed = "the VM's own native frames", only = "native frames", off = "a VM's frames" }

---@param stack prof.Stack
---@param keeps fun(frame: prof.Frame): any
---@return prof.Stack
local function selected(stack, keeps)
  local kept = {}
  for _, frame in ipairs(stack) do
    kept[#kept + 1] = keeps(frame) and frame or nil
  end
  return kept
end

---@type table<string, fun(): prof.Changes>
local changes = {}

function changes.mixed()
  return {
    stack = function(stack)
      local is_in_vm = false ---@type any
      return selected(stack, function(frame)
        -- Generated code that a script's function runs with no C function in between is the VM's work too.
        local is_hidden = frame.in_vm or frame.kind == "jit" and is_in_vm
        is_in_vm = is_hidden or names.kind(frame).is_vm and (frame.file or frame.name:find "^%[")
        return not is_hidden
      end)
    end,
  }
end

function changes.only()
  local verdicts = names.memo(function(frame)
    return verdict_of(frame) or false
  end)
  local function is_of_vm(frame)
    return verdicts[frame]
  end
  return {
    stack = function(stack)
      for _, frame in ipairs(stack) do
        if verdicts[frame] == true then
          return selected(stack, is_of_vm)
        end
      end
      return stack
    end,
  }
end

function changes.off()
  local plain = names.memo(function(labels)
    local kept, is_in_vm = {}, false
    for name in pairs(labels) do
      is_in_vm = is_in_vm or core.runtime_labels[name] == "instance"
    end
    for name, value in pairs(labels) do
      if not (is_in_vm and core.runtime_labels[name]) then
        kept[name] = value
      end
    end
    return kept
  end)
  return {
    frame = function(frame)
      if not frame.in_vm then
        return not verdict_of(frame) and frame
      end
      local copy = Naming.copy(frame, frame.name)
      copy.in_vm = nil
      return copy
    end,
    entry = function(_, stack, weight, labels, ...)
      return stack, weight, plain[labels], ...
    end,
  }
end

---Whether a profile has a VM's frames, and whether they came with their kinds: text has only names, from which a
---VM's C functions cannot be told.
---@param profile prof.Profile
---@return boolean has_frames, boolean has_kinds
local function survey(profile)
  local has_frames, has_kinds = false, false
  for _, measure in ipairs(measures.of(profile)) do
    for _, frame in ipairs(profile._store:frames_of(measure._rows.stack)) do
      has_frames = has_frames or verdict_of(frame) ~= nil
      has_kinds = has_kinds or names.kind(frame).is_vm and (frame.line or not frame.file) and true or false
    end
  end
  return has_frames, has_kinds
end

---Why a profile cannot be shown in another mode than its own, if it cannot.
---@param profile prof.Profile
---@param recorded string?
---@param mode string
---@return string?
local function obstacle(profile, recorded, mode)
  local has_frames, has_kinds = survey(profile)
  if recorded ~= "off" and (not has_frames or recorded == "full" or mode == "only" and has_kinds) then
    return nil
  elseif LEFT_OUT[recorded] then
    return ("it was recorded with '%s', which leaves out %s"):format(recorded, LEFT_OUT[recorded])
  end
  return has_kinds
      and "it does not say which of its native frames are the VM's own, or whether it has them all"
    or "its format does not tell a VM's frames from native ones"
end

---@param profile prof.Profile
---@param mode "mixed"|"full"|"only"|"off"|false
---@return prof.Profile? profile, string? message, integer? errno
return function(profile, mode)
  mode = mode == false and "off" or mode
  options.argument("profile:runtime", "mode", mode, { "mixed", "full", "only", "off" })
  local recorded = profile:stats().runtime_mode
  local why = recorded ~= mode and obstacle(profile, recorded, mode --[[@as string]])
  if why then
    local message =
      "cannot show the profile with runtime '%s': %s; a .pb.gz recorded with 'full' gives every mode"
    return nil, message:format(mode, why), ERRNO.EINVAL
  end
  local result = measures.copy(profile, recorded ~= mode and changes[mode] and changes[mode]() or {})
  for _, measure in ipairs(measures.of(result)) do
    local stats = {}
    for name, value in pairs(measure:stats()) do
      stats[name] = value
    end
    stats.runtime, stats.runtime_mode = mode ~= "off" and stats.runtime or nil, mode
    measure:set_stats(stats)
  end
  return result
end
