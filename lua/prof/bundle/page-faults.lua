local bundle = require("prof").bundle

bundle.register {
  name = "page-faults",
  description = "Page faults, and how many had to wait for the disk.",
  source = "kernel",
  events = { "page-faults", "minor-faults", "major-faults", "duration_time" },
  metrics = {
    bundle.ratio("fault rate", "page-faults", "duration_time", "/s"),
    bundle.ratio("faults that were major", "major-faults", "page-faults", "%"),
  },
}
