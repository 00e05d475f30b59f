local bundle = require("prof").bundle

bundle.register {
  name = "tlb",
  description = "Misses of the data and instruction TLBs.",
  source = "core",
  events = { "dTLB-load-misses", "instructions" },
  optional = { "dTLB-loads", "iTLB-load-misses" },
  metrics = {
    bundle.ratio("data TLB loads missed", "dTLB-load-misses", "dTLB-loads", "%"),
    bundle.ratio("instructions per data TLB miss", "instructions", "dTLB-load-misses"),
    bundle.ratio("instructions per instruction TLB miss", "instructions", "iTLB-load-misses"),
  },
}
