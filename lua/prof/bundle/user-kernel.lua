local bundle = require("prof").bundle

---@param name string
---@param event string
---@return prof.Metric
local function share(name, event)
  local function value(counts)
    return 100 * counts[event] / (counts.user_time + counts.system_time)
  end
  return { name = name, unit = "%", value = value }
end

bundle.register {
  name = "user-kernel",
  description = "The split of CPU time between user space and the kernel.",
  source = "kernel",
  events = { "user_time", "system_time" },
  metrics = { share("time in user space", "user_time"), share("time in the kernel", "system_time") },
}
