local bundle = require("prof").bundle

bundle.register {
  name = "ipc",
  description = "Instructions per cycle, and the clock rate.",
  source = "core",
  events = { { "cycles", "instructions" }, "task-clock" },
  metrics = {
    bundle.ratio("instructions per cycle", "instructions", "cycles"),
    bundle.ratio("clock rate", "cycles", "task-clock", "GHz"),
  },
}
