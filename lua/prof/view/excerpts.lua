-- The lines of source that a page carries: those that were sampled, and a few around them.

local json = require "prof.json"
local printable = require "prof.printable"
local source_file = require "prof.view.source_file"

local CONTEXT, LONGEST_HEAD, LONGEST_LINE, MOST_BYTES = 2, 40, 240, 2 << 20

-- A page is passed on, and a target can give any file as its source. So only what looks like code goes into it.
local IS_CODE = {}
for extension in
  ([[c h cc cpp cxx c++ hh hpp hxx tcc inc inl def s asm m mm y l rs go zig d f f90 swift
  lua py pyx java kt scala js mjs cjs ts rb php]]):gmatch "%S+"
do
  IS_CODE[extension] = true
end

---@param path string
---@param text string[]?
---@param folder string?
---@return string? why it is left out
local function objection(path, text, folder)
  if not text then
    return source_file.absence(folder)
  end
  local is_code = IS_CODE[path:lower():match "%.([%w+]+)$"]
    or path:find "/c%+%+/"
    or (text[1] or ""):find "^#!"
  return not is_code and "not shown, since it is no known kind of source" or nil
end

---@param profile prof.Profile
---@param paths string[]
---@param frames prof.Frame[]
---@param folder string?
---@return { path: string, text: table<string, string>, remark: string? }[]
return function(profile, paths, frames, folder)
  local wanted, excerpts, bytes = {}, json.array {}, 0
  for _, frame in ipairs(frames) do
    local numbers, line, start = wanted[frame.file] or {}, frame.line or 0, frame.start_line or 0
    start = start > 0 and line - start <= LONGEST_HEAD and start or line
    for number = math.min(start, line - CONTEXT), line + CONTEXT do
      numbers[number] = true
    end
    wanted[frame.file] = numbers
  end
  for i, path in ipairs(paths) do
    local excerpt, text, modified = { path = printable(path), text = {} }, nil, nil
    if wanted[path] and bytes < MOST_BYTES then
      text, modified = source_file.read(path, folder)
      excerpt.remark = objection(path, text, folder)
    else
      excerpt.remark = "its text was left out"
    end
    for number in pairs(not excerpt.remark and wanted[path] or {}) do
      local line = text and text[number] and printable(text[number]:sub(1, LONGEST_LINE))
      excerpt.text[tostring(number)], bytes = line, bytes + #(line or "")
    end
    excerpt.remark = excerpt.remark
      or source_file.is_newer(modified, profile) and "changed since the recording"
      or nil
    excerpts[i] = excerpt
  end
  return excerpts
end
