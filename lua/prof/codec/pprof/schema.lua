-- The messages of pprof's profile.proto. Fields from 1001 up are prof's own, for what the format has no place
-- for; other readers skip them. Names of things are indices into the string table.

local schema = {}

schema.ValueType = { { 1, "type" }, { 2, "unit" } }

schema.Label = {
  { 1, "key" },
  { 2, "str" },
  { 3, "num" },
  { 4, "num_unit" },
  { 1001, "is_json" }, -- str spells a boolean or a fraction
}

---@param count integer of a sample's locations, one of which may be the warning that it is incomplete
local function check_depth(count)
  require("prof.reading").check_depth(count - 1)
end

-- In a file of several measures, an item for each.
schema.SampleMeasures = {
  { 1, "count_plus_one", repeated = true }, -- 0 if the measure lacks this sample
  { 2, "exact_weight", "double", repeated = true }, -- if any is a fraction
}

schema.Sample = {
  { 1, "location_id", repeated = true, check = check_depth },
  { 2, "value", repeated = true },
  { 3, "label", schema.Label, repeated = true },
  { 1001, "exact_weight", "double" },
  { 1002, "measures", schema.SampleMeasures },
}

-- One with no address range only gives frames their module.
schema.Mapping = {
  { 1, "id" },
  { 2, "memory_start" },
  { 3, "memory_limit" },
  { 4, "file_offset" },
  { 5, "filename" },
  { 6, "build_id" },
  { 7, "has_functions" },
}

schema.Line = {
  { 1, "function_id" },
  { 2, "line" },
  { 1001, "kind" },
  { 1002, "short_name" },
  { 1003, "unknown" },
  { 1004, "module" }, -- if it is not the mapping's base name
  { 1005, "inlined" }, -- although it is the outermost
  { 1006, "in_vm" },
}

schema.Location = {
  { 1, "id" },
  { 2, "mapping_id" },
  { 3, "address" },
  { 4, "line", schema.Line, repeated = true },
}

schema.Function = {
  { 1, "id" },
  { 2, "name" },
  { 3, "system_name" },
  { 4, "filename" },
  { 5, "start_line" },
  { 1001, "fingerprint" },
  { 1002, "name_rank" },
}

-- A column for each property of the samples, in the order they were taken.
schema.Timeline = {
  { 1, "sample_index", repeated = true },
  { 2, "time_step", repeated = true },
  { 3, "weight", repeated = true },
  { 4, "cpu_plus_one", repeated = true },
  { 5, "duration", repeated = true }, -- 0 for an instant; older files lack the column
  { 6, "began" },
  { 7, "ended" },
}

schema.Profile = {
  { 1, "sample_type", schema.ValueType, repeated = true },
  { 2, "sample", schema.Sample, repeated = true },
  { 3, "mapping", schema.Mapping, repeated = true },
  { 4, "location", schema.Location, repeated = true },
  { 5, "function", schema.Function, repeated = true },
  { 6, "string_table", "string", repeated = true },
  { 9, "time_nanos" },
  { 10, "duration_nanos" },
  { 11, "period_type", schema.ValueType },
  { 12, "period" },
  { 14, "default_sample_type" },
  { 1001, "recording", "string" }, -- JSON: name, event, period, stats, exit_status
  { 1002, "timeline", schema.Timeline },
  -- In a file of several measures, these take the place of the last two, but for exit_status.
  { 1003, "measures", { { 1, "recording", "string" }, { 2, "timeline", schema.Timeline } }, repeated = true },
  { 1004, "version" }, -- files of version 1 lack it, and have no fingerprints
}

return schema
