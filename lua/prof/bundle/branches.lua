local bundle = require("prof").bundle

bundle.register {
  name = "branches",
  description = "How often branches are mispredicted.",
  source = "core",
  events = { { "branches", "branch-misses" }, "instructions" },
  metrics = {
    bundle.ratio("branches mispredicted", "branch-misses", "branches", "%"),
    bundle.ratio("instructions per branch", "instructions", "branches"),
  },
}
