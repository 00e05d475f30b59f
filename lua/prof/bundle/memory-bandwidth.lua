local bundle = require("prof").bundle

---The kernel scales each of these events to MiB.
---@param reads string
---@param writes string
---@return table variant
local function traffic(reads, writes)
  return {
    events = { reads, writes, "duration_time" },
    metrics = {
      bundle.ratio("memory read", reads, "duration_time", "MiB/s"),
      bundle.ratio("memory written", writes, "duration_time", "MiB/s"),
    },
  }
end

bundle.register {
  name = "memory-bandwidth",
  description = "Traffic at the memory controllers, for the whole machine (Intel).",
  source = "uncore",
  variants = {
    traffic("uncore_imc/cas_count_read/", "uncore_imc/cas_count_write/"),
    traffic("uncore_imc_free_running/data_read/", "uncore_imc_free_running/data_write/"),
    traffic("uncore_imc/data_reads/", "uncore_imc/data_writes/"),
  },
}
