-- Which modules of a profile lack names, and what to do about it.

local names = require "prof.names"
local runtime_stats = require "prof.profile.runtime_stats"

local MIN_SHARE = 0.02
local MAX_MODULES = 4

local DEBUG_FILES =
  "install debug packages (-dbgsym, -debuginfo), set DEBUGINFOD_URLS, or give --debug-dir to record or symbolize"

---How a runtime is made to write a map and to keep frame pointers, by patterns of its programs and libraries.
local JIT_FLAGS = {
  { "node", "^l?i?b?node", "--perf-basic-prof --interpreted-frames-native-stack" },
  { "java", "^libjvm%.", "-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit" },
  { "ruby", "^l?i?b?ruby", "--yjit-perf" },
  { "php", "^l?i?b?php", "-d opcache.jit_debug=16" },
  { ".NET", "^libcoreclr%.", "DOTNET_PerfMapEnabled=1 DOTNET_EnableWriteXorExecute=0" },
}

---For each reason that the user can mend: how to say it, and the remedy.
---@type table<string, string[]>
local remedies = {
  ["no symbols"] = { "no symbols", DEBUG_FILES },
  ["not looked up"] = { "no names yet", "run 'prof symbolize PROFILE -o OUT --debug-dir FOLDER'" },
  ["debug file of another build"] = { "a debug file of another build", "get the one that was built with it" },
  ["file changed"] = { "the file changed before it was read", "record again, and leave it in place" },
  ["kernel symbols hidden"] = { "hidden symbols", "run as root, or set kernel.kptr_restrict=0" },
  ["no JIT map"] = { "no map of generated code" },
  ["not in the JIT map"] = { "code that its map leaves out", "have the runtime write its map again, later" },
  ["JIT map of another process"] = {
    "a map left by another process or user",
    "remove the old /tmp/perf-PID.map",
  },
  ["JIT map too large"] = { "a map that is too large", "record a younger process" },
}
remedies.no_symbol = remedies["no symbols"] -- as read from another tool's file

local OF_A_VM = {
  "code that was compiled as the program ran",
  "its VM writes no names for it, so only the VM's own frames can tell what it was",
}

---Whether a frame or a thread's name shows a VM that writes no map of the code that it compiles.
---@param frame prof.Frame
---@return boolean
local function shows_compiler(frame)
  for _, kind in ipairs(names.kinds) do
    for _, pattern in ipairs(kind.compilers or {}) do
      local is_own = frame.kind == kind.key
        or runtime_stats.reason(frame.name) and frame.name:find(kind.key) == 2
      if is_own or (frame.module or ""):find(pattern) then
        return true
      end
    end
  end
  return false
end

---For a sample's labels, whether its process has such a VM.
---@param profile prof.Profile
---@return fun(labels: prof.Labels): boolean
local function compiler_test(profile)
  local stacks_of = names.memo(function()
    return {}
  end)
  local has_one = names.memo(function(pid)
    for _, frame in ipairs(profile._store:frames_of(stacks_of[pid])) do
      if shows_compiler(frame) then
        return true
      end
    end
    return false
  end)
  return function(labels)
    if not next(stacks_of) then
      for stack, _, each in profile:tables():rows() do
        table.insert(stacks_of[each.pid or 0], stack)
      end
    end
    return has_one[labels.pid or 0] or shows_compiler { name = "", module = tostring(labels.comm) }
  end
end

---The weight of the stacks that have unnamed frames, by reason and module. Nearly every stack starts with a
---few that matter to no one, so only those near the leaf count.
---@param profile prof.Profile
---@return table<string[], table<string, number>> weights, table<string, prof.Frame> examples by module
local function weigh(profile)
  local weights, examples, has_compiler = {}, {}, compiler_test(profile)
  local frames, stacks = profile._store:settled().frames, profile._store.stacks
  local is_passed, is_lacking, top = {}, {}, stacks.top
  for number, frame in ipairs(frames) do
    is_passed[number] = frame.kind == "kernel" and not frame.unknown
    is_lacking[number] = remedies[frame.unknown] and frame.module and frame.module ~= "[vdso]" or nil
  end
  local function add(frame, weight, labels)
    local remedy, module = remedies[frame.unknown], frame.module
    remedy = frame.unknown == "no JIT map" and has_compiler(labels) and OF_A_VM or remedy
    weights[remedy], examples[module] = weights[remedy] or {}, frame
    weights[remedy][module] = (weights[remedy][module] or 0) + weight
    return module
  end
  for stack, weight, labels in next(is_lacking) and profile:tables():rows() or next, {} do
    local leaf, callers = top(stacks, stack)
    while is_passed[leaf] and callers ~= 0 do
      leaf, callers = top(stacks, callers)
    end
    local seen, caller = is_lacking[leaf] and add(frames[leaf], weight, labels), leaf and top(stacks, callers)
    if is_lacking[caller] and frames[caller].module ~= seen then
      add(frames[caller], weight, labels)
    end
  end
  return weights, examples
end

---@param weights table<string, number>
---@param total number
---@return string? words, string[] modules
local function list_modules(weights, total)
  local modules = {}
  for _, module in ipairs(names.ranked(weights)) do
    local weight = weights[module]
    modules[#modules + 1] = weight > 0 and weight >= total * MIN_SHARE and module or nil
  end
  local words = {}
  for i = 1, math.min(#modules, MAX_MODULES) do
    words[i] = ("%s (%.0f%%)"):format(modules[i], 100 * weights[modules[i]] / total)
  end
  local others = #modules > MAX_MODULES and (" and %d more"):format(#modules - MAX_MODULES) or ""
  return words[1] and table.concat(words, ", ") .. others, table.move(modules, 1, #words, 1, {})
end

---For the runtimes that a profile shows, or else for all.
---@param profile prof.Profile
---@return string
local function jit_flags(profile)
  local seen, all = {}, {}
  for _, runtime in ipairs(JIT_FLAGS) do
    all[#all + 1] = ("%s with %s"):format(runtime[1], runtime[3])
    for _, frame in ipairs(profile._store.frames) do
      if (frame.module or ""):find(runtime[2]) then
        seen[#seen + 1] = all[#all]
        break
      end
    end
  end
  return "run " .. table.concat(seen[1] and seen or all, ", or ")
end

---@param profile prof.Profile
---@param names_packages boolean?
---@return string[]
return function(profile, names_packages)
  local lines, total, all, examples = {}, profile:total(), weigh(profile)
  for remedy, weights in pairs(all) do
    local words, modules = list_modules(weights, total)
    local frames = {}
    for i, module in ipairs(names_packages and remedy[2] == DEBUG_FILES and modules or {}) do
      frames[i] = examples[module]
    end
    local packages = frames[1] and require "prof.symbolizer.packages"(frames)
    local cure = packages or remedy[2] or jit_flags(profile)
    lines[#lines + 1] = words and ("%s: %s; %s"):format(words, remedy[1], cure)
  end
  table.sort(lines)
  return lines
end
