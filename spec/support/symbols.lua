-- Compares prof's names with llvm-symbolizer's, for specs and the benchmark.

local cjson = require "cjson"
local support = require "spec.support"

local symbols = {}

function symbols.libc()
  return support.read("/proc/self/maps"):match "/%S*/libc%.so%.6"
end

-- The address and size of a section.
function symbols.section(path, name)
  local pattern = "%] " .. name:gsub("%p", "%%%0") .. " +%S+ +(%x+) %x+ (%x+)"
  local address, size = support.must({ "readelf", "-SW", path }):match(pattern)
  return tonumber(assert(address, name), 16), tonumber(size, 16)
end

function symbols.random_addresses(path, count)
  local start, size = symbols.section(path, ".text")
  local addresses = {}
  math.randomseed(6)
  for i = 1, count do
    addresses[i] = start + math.random(size) - 1
  end
  return addresses
end

function symbols.write_addresses(path, addresses)
  local lines = {}
  for i, address in ipairs(addresses) do
    lines[i] = ("0x%x\n"):format(address)
  end
  return support.write(path, table.concat(lines))
end

-- A file's debug file in the system's folder, or else the file itself.
function symbols.debug_file(path)
  local first, rest = support.must({ "readelf", "-n", path }):match "Build ID: (%x%x)(%x+)"
  local debug_path = first and ("/usr/lib/debug/.build-id/%s/%s.debug"):format(first, rest)
  local file <close> = debug_path and io.open(debug_path)
  return file and debug_path or path
end

-- Each function's address, by its symbol, from nm.
function symbols.addresses(path)
  local addresses = {}
  for address, name in support.must({ "nm", path }):gmatch "(%x+) [tTwWi] ([^\n]+)" do
    addresses[name] = tonumber(address, 16)
  end
  return addresses
end

-- A compiler's copies and pieces of a function count as that function.
local function source_name(name)
  name = name:sub(1, (name:find(" [clone ", 1, true) or 0) - 1)
  if not name:find(".", 1, true) then
    return name
  end
  for _, mark in ipairs { "cold", "part", "isra", "constprop", "lto_priv", "llvm" } do
    name = name:gsub("%." .. mark .. "%f[%W][%w._]*$", "")
  end
  return name
end

-- For each demangled name, the set of addresses that bear it.
local function places_of(path)
  local places = {}
  local listing = support.must(("nm %s | c++filt -i"):format(support.quote(symbols.debug_file(path))))
  for address, name in listing:gmatch "(%x+) [tTwWi] ([^@\n]+)" do
    name = source_name(name)
    places[name] = places[name] or {}
    places[name][address] = true
  end
  return places
end

local function are_aliases(places, a, b)
  for address in pairs(places[a] or {}) do
    if (places[b] or {})[address] then
      return true
    end
  end
  return false
end

local function describe(frames)
  local words = {}
  for i, frame in ipairs(frames) do
    local line = frame.line or 0
    words[i] = ("%s at %s:%d"):format(
      frame.name or "?",
      line > 0 and (frame.file:match "^.*/(.*)" or frame.file) or "",
      line
    )
  end
  return table.concat(words, " > ")
end

local function paragraphs(text)
  local at = 1
  return function()
    local from = at
    at = assert(text:find("\n\n", from, true)) + 2
    return text:sub(from, at - 2)
  end
end

-- For each address a paragraph with two lines for each frame, innermost first.
local function their_frames(paragraph)
  local frames = {}
  for name, file, line in paragraph:gmatch "([^\n]+)\n([^\n]*):(%d+):%d+\n" do
    name = name ~= "??" and source_name(name:match "^[^@]+") or nil
    table.insert(frames, 1, { name = name, file = file, line = tonumber(line) })
  end
  return frames
end

-- The share of addresses at which function, file, line and inline chain all agree, and the differences. Two
-- symbols at one address are one function. llvm-symbolizer reads `reference`, by default the debug file.
function symbols.agreement(path, count, reference)
  reference = reference or symbols.debug_file(path)
  local dir <close> = support.folder()
  local addresses = symbols.random_addresses(path, count)
  local input = support.quote(symbols.write_addresses(dir / "addresses", addresses))
  local oracle = "llvm-symbolizer --no-demangle --obj=%s < %s | c++filt -i"
  local theirs = paragraphs(support.must(oracle:format(support.quote(reference), input)))
  local ours = support.must(("%s symbolize --json %s < %s"):format(support.prof, support.quote(path), input))
  local places, differences, inlined, next_line = nil, {}, 0, ours:gmatch "[^\n]+"
  for _, address in ipairs(addresses) do
    local expected, got = their_frames(theirs()), cjson.decode(next_line())
    if got[1].unknown then
      got[1].name = nil
    elseif got[1].name ~= expected[1].name then
      places = places or places_of(reference)
      got[1].name = are_aliases(places, got[1].name, expected[1].name) and expected[1].name or got[1].name
    end
    inlined = inlined + (#got > 1 and 1 or 0)
    if describe(got) ~= describe(expected) then
      differences[#differences + 1] = ("0x%x\n  prof: %s\n  llvm: %s"):format(
        address,
        describe(got),
        describe(expected)
      )
    end
  end
  return 1 - #differences / count, differences, inlined / count
end

-- The frames at an address of a file.
function symbols.frames(path, address, options)
  options = options or {}
  options.path = path
  local symbolizer <close> = assert(require("prof").symbolizer(options))
  return symbolizer:lookup(address)
end

function symbols.chain(frames)
  local names = {}
  for i, frame in ipairs(frames) do
    names[i] = frame.name
  end
  return table.concat(names, ">")
end

symbols.LIBRARY = "gcc -O1 -g -shared -fPIC -fno-toplevel-reorder -Wl,--build-id"

-- The library fixture, the addresses of its functions, and one at which `twice` is inlined into `hidden`.
function symbols.library(command)
  local path = support.fixture("symbols/library.c", command or symbols.LIBRARY)
  local call = support.must({ "objdump", "-d", "--disassemble=hidden", path }):match "(%x+):[^\n]*<rand@plt>"
  return path, symbols.addresses(path), tonumber(call, 16)
end

-- Runs shell lines in a folder.
function symbols.shell(dir, lines, ...)
  return support.must(("set -e; cd %s\n%s"):format(support.quote(dir.path), lines:format(...)))
end

return symbols
