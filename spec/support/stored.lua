-- All that a stored file says, as lines of text. The release wrote the lines in spec/fixtures/released with this,
-- so it calls only what the release had.

local stored = {}

local FRAME = "name short_name kind inlined file line start_line module build_id address unknown"

local function shown(value)
  if type(value) ~= "table" then
    return (("%q"):format(value):gsub("\n", "n"))
  end
  local parts = {}
  for key, item in pairs(value) do
    parts[#parts + 1] = ("%s=%s"):format(key, shown(item))
  end
  table.sort(parts)
  return "{" .. table.concat(parts, " ") .. "}"
end

local function shown_stack(stack)
  local frames = {}
  for depth, frame in ipairs(stack) do
    local fields, mapping = {}, frame.mapping
    for name in FRAME:gmatch "%S+" do
      fields[name] = frame[name]
    end
    fields.mapping = mapping
      and { mapping.path, mapping.build_id, mapping.start, mapping.limit, mapping.offset }
    frames[depth] = shown(fields)
  end
  return table.concat(frames, ";")
end

local function add_figures(lines, prefix, figures)
  for name, value in pairs(figures) do
    if type(value) == "table" then
      add_figures(lines, prefix .. name .. ".", value)
    else
      lines[#lines + 1] = ("%s%s %s"):format(prefix, name, shown(value))
    end
  end
end

-- Sorted, and with equal stacks summed, so that neither the order of entries nor their sharing shows.
function stored.profile_lines(profile)
  local lines, sums, number = { "total " .. shown(profile:total()) }, {}, 0
  for name in ("unit event period start_time duration exit_status"):gmatch "%S+" do
    lines[#lines + 1] = name .. " " .. shown(profile[name])
  end
  add_figures(lines, "stats.", profile:stats())
  for stack, weight, labels, count in profile:stacks() do
    local key = shown(labels) .. " " .. shown_stack(stack)
    local sum = sums[key] or { 0, 0 }
    sums[key] = { sum[1] + weight, sum[2] + count }
  end
  for key, sum in pairs(sums) do
    lines[#lines + 1] = ("stack weight=%s count=%d %s"):format(shown(sum[1]), sum[2], key)
  end
  for time, stack, weight, labels, cpu in profile:samples() do
    number = number + 1
    local own = shown { time = time, weight = weight, cpu = cpu }
    lines[#lines + 1] = ("sample %04d %s %s %s"):format(number, own, shown(labels), shown_stack(stack))
  end
  table.sort(lines)
  return lines
end

return stored
