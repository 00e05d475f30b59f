local bundle = require("prof").bundle

bundle.register {
  name = "caches",
  description = "Miss rates of the first and last levels of cache.",
  source = "core",
  events = { { "cache-references", "cache-misses" }, "instructions" },
  optional = {
    "L1-dcache-loads",
    "L1-dcache-load-misses",
    "L1-icache-load-misses",
    "LLC-loads",
    "LLC-load-misses",
  },
  metrics = {
    bundle.ratio("cache references missed", "cache-misses", "cache-references", "%"),
    bundle.ratio("L1 data loads missed", "L1-dcache-load-misses", "L1-dcache-loads", "%"),
    bundle.ratio("last-level loads missed", "LLC-load-misses", "LLC-loads", "%"),
    bundle.ratio("instructions per L1 instruction miss", "instructions", "L1-icache-load-misses"),
  },
}
