-- The labels of a series: where a sample was taken, as a fleet names it.

local core = require "prof.core"
local files = require "prof.util.files"
local interned = require "prof.profile.interned"
local names = require "prof.names"
local printable = require "prof.printable"
local system = require "prof.system"

local labels = { container_logs = "/var/log/containers" }

local LONGEST_VALUE = 2048

---Pyroscope takes 30 labels, one of which is the profile's name. Past that, those that say least are left out.
local MOST_LABELS, SAID_BY_OTHERS = 29, { "cgroup", "systemd_unit", "pod_id", "container_id" }
local HEX, UUID = ("%x"):rep(64), ("%x"):rep(8) .. ("[_-]" .. ("%x"):rep(4)):rep(4) .. ("%x"):rep(8)

---What the sampler tells of a task, and of what its VM is doing. As labels of series, these would make too many.
local OF_THE_TASK = { pid = true, tid = true, comm = true, status = true, uid = true }
for name, sort in pairs(core.runtime_labels) do
  OF_THE_TASK[name] = sort == "activity"
end

---What a cgroup's path tells, under systemd, Docker, Podman, containerd or CRI-O.
---@param path string
---@return table<string, string>
function labels.of_cgroup(path)
  local found = { cgroup = path }
  for part in path:gmatch "[^/]+" do
    local pod = part:match("pod(" .. UUID .. ")")
    found.pod_id = pod and pod:gsub("_", "-") or found.pod_id
    found.container_id = not part:find "conmon" and part:match("%f[%x](" .. HEX .. ")%f[%X]")
      or found.container_id
    found.systemd_unit = (part:find "%.service$" or part:find "%.scope$") and part or found.systemd_unit
  end
  return found
end

---The names of a node's containers, by their ids. The kubelet has a link to the log of each, named
---POD_NAMESPACE_CONTAINER-ID.log, so that no right to its API is needed.
---@return table<string, table<string, string>>
local function containers_of_node()
  local found = {}
  for _, name in ipairs(system.list(labels.container_logs) or {}) do
    local pod, namespace, container, id = name:match("^([^_]+)_([^_]+)_(.+)%-(" .. HEX .. ")%.log$")
    if id then
      found[id] = { pod = pod, namespace = namespace, container = container }
      found[id].service_name = namespace .. "/" .. container
    end
  end
  return found
end

---@param sampled prof.Labels
---@return any
local function process_name(sampled)
  local still_there = sampled.pid ~= sampled.tid
    and files.status(("/proc/%d/task/%d"):format(sampled.pid, sampled.tid))
  return still_there and system.read(("/proc/%d/comm"):format(sampled.pid)) or sampled.comm
end

---Names and values that every server takes.
---@param set table
---@return table<string, string>
local function tidy(set)
  local result = {}
  for name, value in pairs(set) do
    if value and value ~= "" then
      local plain = tostring(name):gsub("[^%w_]", "_"):gsub("^%d", "_%0")
      result[plain] = printable(printable(tostring(value)):sub(1, LONGEST_VALUE - 16))
    end
  end
  result.service_name = result.service_name or "unknown"
  for _, name in ipairs(SAID_BY_OTHERS) do
    if #names.sorted_keys(result) <= MOST_LABELS then
      break
    end
    result[name] = nil
  end
  return result
end

---For one interval: a table from a sample's labels to those of its series, or to false if it is to be left out.
---@param settings prof.AgentSettings
---@param complain fun(message: string)
---@return table
function labels.for_interval(settings, complain)
  local host, sets, number_of = system.identity().host, interned()
  local containers
  return names.memo(function(sampled)
    local set = sampled.cgroup and labels.of_cgroup(tostring(sampled.cgroup)) or {}
    set.host, set.process = host, process_name(sampled)
    set.service_name = (set.systemd_unit or ""):match "^([^@]+).*%.service$" or set.process
    containers = containers or set.pod_id and containers_of_node()
    for name, value in pairs(set.pod_id and containers[set.container_id] or {}) do
      set[name] = value
    end
    for name, value in pairs(sampled) do
      set[name] = not OF_THE_TASK[name] and value or set[name]
    end
    for name, value in pairs(settings.labels) do
      set[name] = value
    end
    if settings.relabel then
      local ok, result = pcall(settings.relabel, set, sampled)
      if not ok then
        complain("relabel failed: " .. tostring(result))
      elseif result == false then
        return false
      end
      set = ok and type(result) == "table" and result or set
    end
    return sets[number_of[tidy(set)]]
  end)
end

return labels
