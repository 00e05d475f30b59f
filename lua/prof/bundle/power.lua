local bundle = require("prof").bundle

bundle.register {
  name = "power",
  description = "Power drawn by the whole machine's processors and memory (RAPL).",
  source = "uncore",
  events = { "power/energy-pkg/", "duration_time" },
  optional = { "power/energy-cores/", "power/energy-ram/" },
  metrics = {
    bundle.ratio("package power", "power/energy-pkg/", "duration_time", "W"),
    bundle.ratio("core power", "power/energy-cores/", "duration_time", "W"),
    bundle.ratio("memory power", "power/energy-ram/", "duration_time", "W"),
  },
}
