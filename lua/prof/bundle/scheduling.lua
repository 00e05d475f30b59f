local bundle = require("prof").bundle

bundle.register {
  name = "scheduling",
  description = "CPUs kept busy, context switches and migrations.",
  source = "kernel",
  events = { "task-clock", "duration_time" },
  optional = { "context-switches", "cpu-migrations", "user_time", "system_time" },
  metrics = {
    bundle.ratio("CPUs busy", "task-clock", "duration_time"),
    bundle.ratio("context switch rate", "context-switches", "duration_time", "/s"),
    bundle.ratio("migration rate", "cpu-migrations", "duration_time", "/s"),
    bundle.ratio("CPU time per switch", "task-clock", "context-switches", "nanoseconds"),
  },
}
