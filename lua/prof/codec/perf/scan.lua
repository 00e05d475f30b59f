-- Groups the lines of `perf script` into samples, and passes over all else that it prints.

local heading = require "prof.codec.perf.heading"
local reading = require "prof.reading"

local scan = {}

local PADDED_FRAME = "^\t" .. ("[ %x]"):rep(15) .. "%x%f[%s\0]"
local LONE_FRAME_END = 18 -- past the address of a sample that has no other field and no call chain

---@class prof.PerfSample: prof.PerfHeading
---@field [integer] string its frames, leaf first: `address symbol (module)`, then perhaps "\n" and the source line

-- Source code, metrics, the output of BPF programs, and the instructions between branches.
local ASIDES = {
  "^|%d+%s",
  "\tmetric: ",
  "^ +BPF %a+: ",
  "^ +%x%x%x%x: %x%x ",
  "^\t%S+:$",
  "^\t%S+:\t",
  "^\t" .. ("%x"):rep(16) .. "\t.*\t#",
  "^\t0" .. ("%x"):rep(15) .. "\t",
}

---@param line string
---@return boolean
local function is_aside(line)
  for _, pattern in ipairs(ASIDES) do
    if (pattern:find "^^" or line:find("\t", 1, true)) and line:find(pattern) then
      return true
    end
  end
  return false
end

---`file:line`, or `module[address]` where that is not known.
---@param line string
---@return string?
local function source_line(line)
  local source = heading.without_trailers(line)
  local bare = reading.trim(source:match "^(.*)%(inlined%)%s*$" or source)
  local has_shape = bare:find ":%d+$" or bare:find ":%?$" or bare:find "%[%x+%]$" or bare == "??"
  -- A frame's symbol can end like that too.
  return has_shape
      and not bare:find "^%x+%s"
      and not bare:find "%s%s%x+%s"
      and not bare:find "%d: "
      and source
    or nil
end

---Whether a line that has lost its tab is a frame.
---@param line string
---@param parsed prof.PerfHeading the same line
---@param sample prof.PerfSample
---@param after_blank boolean
---@return boolean
local function is_loose_frame(line, parsed, sample, after_blank)
  local has_tabs = sample[1] and sample[1]:find "^\t" and not line:find "^%s"
  if not line:find "^%s*%x+%f[%s\0]" or sample.frame or has_tabs then
    return false
  elseif sample.anchor > 0 then
    return parsed.anchor < sample.anchor
  end
  return parsed.anchor == 0
    and not after_blank
    and not (parsed.fits and parsed.task:find "%S")
    and line:find "^%s+%x+ [^%s%d]" ~= nil
    and not line:find "^%s+%x+ %[%d"
end

---Whether some text still has the runs of spaces that perf prints.
---@param text string
---@return boolean
function scan.is_as_printed(text)
  return text:find("     ", 1, true) ~= nil
end

---Calls `take` with each sample, and `take_record` with each line that tells of another kind of record.
---@param lines fun(): integer?, string
---@param as_printed boolean
---@param take fun(sample: prof.PerfSample)
---@param take_record fun(text: string)
---@return integer? bad_line
function scan.samples(lines, as_printed, take, take_record)
  local sample ---@type prof.PerfSample?
  local first_line, first_text ---@type integer, string those of the sample's heading
  local previous = "blank" ---@type "blank"|"frame"|"record"|"other"
  local comment ---@type string? the line before, if it was one
  local in_command = false -- whether the last comment was the header's command line
  local ended = false -- whether there was a blank line since the last frame
  local known_frames, is_anchored, unanchored_line = {}, false, nil

  -- Any text would pass for a heading with no anchor, so one has to have frames or end as perf's fields do, and
  -- be in a file whose headings are all like that.
  local function finish()
    if not sample then
      return nil
    elseif sample.anchor == 0 then
      unanchored_line = unanchored_line or first_line
      local is_likely = (sample[1] or first_text:find "[%d ]$") and not first_text:find "^%s"
      if not (is_likely or sample.frame or sample.fits) then
        return first_line
      end
    end
    is_anchored = is_anchored or sample.anchor > 0
    if is_anchored and unanchored_line then
      return unanchored_line
    end
    sample[1] = sample[1] or sample.frame
    take(sample)
    sample = nil
  end

  local function start(parsed, number, line)
    local bad_line = finish()
    sample, first_line, first_text = parsed, number, line
    comment, in_command, ended = nil, false, false
    return bad_line
  end

  local function add_frame(number, line)
    local bad_line
    if comment and (not sample or ended) then -- it was a thread's name that starts with #
      local parsed = heading.parse(comment, as_printed)
      if parsed.anchor > 0 or parsed.fits or comment:find " $" then
        bad_line = start(parsed, number - 1, comment)
      end
    end
    comment, ended = nil, false
    if not sample or (previous == "blank" and first_text == "") then -- -F has asked for no heading
      bad_line = start({ task = "", anchor = 0 }, number, "")
    end
    sample[#sample + 1], previous = line, "frame"
    reading.check_depth(#sample)
    return bad_line
  end

  local function take_line(number, line)
    if line:find "^#%s" or line == "#" then
      comment, in_command = line, line:find "^# cmdline " ~= nil
      return
    elseif in_command and not line:find "%d: " then -- the recorded command had line breaks
      return
    elseif not line:find "%S" then
      previous, ended = "blank", true
      return
    elseif is_aside(line) then
      return
    elseif line:find "^\t%s*%x+%f[%s\0]" and not line:find "%s%d+%.%d+:%s" then
      known_frames[line] = true
      return add_frame(number, line)
    end
    local record = line:find("PERF_RECORD_", 1, true)
    if record and not heading.parse(line:sub(1, record - 1), as_printed).event then
      previous = "record"
      take_record(line:sub(record))
      return finish()
    end
    local parsed = heading.parse(line, as_printed)
    -- Where headings have no anchor, only its place and its indentation tell a source line from one.
    local is_below = sample
      and parsed.anchor == 0
      and (sample[1] or sample.frame)
      and (sample.anchor > 0 or (previous == "frame" and line:find "^%s%s?%s?%s?%S"))
    local source = is_below and source_line(line)
    if sample and source then
      local at = math.max(#sample, 1)
      local frame = sample[at] or sample.frame or ""
      sample[at] = frame:find("\n", 1, true) and frame or frame .. "\n" .. source
      return
    elseif previous == "record" and (line:find "^%s+%[?%d/%a+: " or line:find "^%s+%a+ bytes: ") then
      return
    elseif not heading.without_trailers(line):find "%S" then
      previous, ended = "blank", true -- the fields that follow a call chain stand where its blank line would
      return
    end
    local has_wide_tab = parsed.anchor == 0 and (line:match "^ +%x+()%f[%s\0]" or 0) > LONE_FRAME_END
    if has_wide_tab or (sample and is_loose_frame(line, parsed, sample, previous == "blank")) then
      return add_frame(number, line)
    elseif parsed.anchor == 0 and not parsed.fits and line:find "^%s*#" then
      return
    end
    previous = parsed.frame and "frame" or "other"
    return start(parsed, number, line)
  end

  for number, line in lines do
    local bad_line
    if known_frames[line] then
      bad_line = add_frame(number, line)
    else
      bad_line = take_line(number, line)
    end
    if bad_line then
      return bad_line
    end
  end
  return finish()
end

---Whether a line, with the one before it, can only be from `perf script`.
---@param line string
---@param previous string empty for the first
---@return any
function scan.is_telltale(line, previous)
  local parsed = heading.parse(line, false)
  if line:find(PADDED_FRAME) or (line:find "%f[^%s\0]PERF_RECORD_%u" and not line:find ";") then
    return true
  elseif parsed.anchor == 2 then
    return heading.task(parsed.task).tid or (line:find "%.%d%d%d%d%d%d+:" and not parsed.task:find ";")
  end
  local is_first = previous == ""
  local has_id = is_first and parsed.fits and heading.task(parsed.task).tid and not line:find ";"
  if heading.without_trailers(line):find "%S%s+[%d.]+%s*$" then -- as a folded line ends
    return has_id and (parsed.frame or line:find "^ .* $")
  elseif is_first then -- with no call chains, every line is a whole sample
    return (has_id and (parsed.event or line:find "^ "))
      or (parsed.frame and (parsed.fits or heading.task(parsed.task).tid))
  elseif line:find "^%s*%x+%s+%S" and parsed.anchor == 0 then
    local before = heading.parse(previous, false)
    return heading.task(before.task).tid and (before.anchor > 0 or line:find "^\t" or line:find "^%s.*%)%s*$")
  end
  return false
end

return scan
