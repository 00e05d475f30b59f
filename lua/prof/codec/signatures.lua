-- Files that people give by mistake, told by how they start, so that a refusal can say what they are.

---@param tool string
---@return string
local function unpack_with(tool)
  return ("unpack it with `%s -dc FILE | prof convert - -o OUT`"):format(tool)
end

local EXTRACT = "extract the profile from it first"
local DRAWN = "give the profile that it was made from"

-- A pattern, what such a file is, and what to do.
local SIGNATURES = {
  { "^PK[\3\5\7][\4\6\8]", "a zip archive", EXTRACT },
  { "^" .. ("."):rep(257) .. "ustar ? ?\0", "a tar archive", EXTRACT },
  { "^7z\xbc\xaf", "a 7-Zip archive", EXTRACT },
  { "^Rar!\x1a", "a RAR archive", EXTRACT },
  { "^\xfd7zXZ", "compressed with xz", unpack_with "xz" },
  { "^%(\xb5/\xfd", "compressed with zstd", unpack_with "zstd" },
  { "^BZh%d1AY&SY", "compressed with bzip2", unpack_with "bzip2" },
  { '^\4"M\x18', "compressed with lz4", unpack_with "lz4" },
  { "^\x1f\x8b", "gzipped twice", unpack_with "gzip" },
  {
    "^\x7fELF",
    "an ELF program, library or core dump",
    "to profile a program, use `prof record -- PROGRAM`",
  },
  { "^\x89PNG", "a PNG picture", DRAWN },
  { "^\xff\xd8\xff", "a JPEG picture", DRAWN },
  { "^GIF8[79]a", "a GIF picture", DRAWN },
  { "^%%PDF%-", "a PDF document", DRAWN },
  { "^SQLite format 3\0", "an SQLite database", "export its stacks as folded lines" },
  { "^FLR\0", "a Java Flight Recorder file", "convert it to folded stacks or pprof first" },
  { "^#.*\n# +Overhead  ", "the output of `perf report`", "give that of `perf script`" },
  { "^#.*\n# +Children +Self  ", "the output of `perf report`", "give that of `perf script`" },
}

---@param start string
---@return string?
local function markup_kind(start)
  local lower = start:lower()
  local tag = lower:match "^%s*<([!?]?[%a-]+)[%s>]"
  if not tag or not (tag == "svg" or tag == "html" or tag:find "^[!?]") or lower:find "^%s*<%a+>;" then
    return nil
  end
  local first = lower:match "<!doctype (%a+)" or lower:match "<(%a+)[%s>]"
  return first == "svg" and "an SVG picture" or first == "html" and "an HTML page" or "an XML document"
end

---What a file is and what to do about it, if it is a well-known kind that holds no profile as it stands.
---@param content string
---@return string?
return function(content)
  local start = content:sub(1, 4096)
  for _, signature in ipairs(SIGNATURES) do
    if start:find(signature[1]) then
      return ("this is %s: %s"):format(signature[2], signature[3])
    end
  end
  local markup = markup_kind(start)
  return markup and ("this is %s: %s"):format(markup, DRAWN)
end
