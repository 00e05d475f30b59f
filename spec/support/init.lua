-- What specs share: running commands, scratch folders and compiled fixtures.

local support = {}

function support.quote(word)
  return "'" .. tostring(word):gsub("'", "'\\''") .. "'"
end

function support.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

function support.write(path, text)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
  return path
end

local function command_line(command)
  if type(command) == "string" then
    return command
  end
  local words = {}
  for i, word in ipairs(command) do
    words[i] = support.quote(word)
  end
  return table.concat(words, " ")
end

-- Runs a shell line or a list of words; returns its output, its error output and its status.
function support.run(command)
  local errors = os.tmpname()
  local pipe = assert(io.popen(("{ %s\n} 2>%s </dev/null"):format(command_line(command), errors)))
  local out = pipe:read "a"
  local _, how, status = pipe:close()
  local err = support.read(errors)
  os.remove(errors)
  return out, err, how == "signal" and 128 + status or status
end

-- Like run, for a command that must succeed.
function support.must(command)
  local out, err, status = support.run(command)
  assert(status == 0, ("%s: status %d\n%s%s"):format(command_line(command), status, out:sub(-2000), err))
  return out, err
end

support.root = support.must("pwd"):gsub("\n$", "")
support.build = os.getenv "PROF_BUILD" or support.root .. "/build"
support.prof = support.build .. "/bin/prof"
-- The name of the QEMU guest that the specs are running in, if any.
support.guest = os.getenv "PROF_GUEST"
-- An interpreter that can load the module under test; a sanitized module needs a sanitized one.
support.lua = os.getenv "PROF_LUA" or "lua5.4"

function support.has(program)
  return select(3, support.run("command -v " .. support.quote(program))) == 0
end

-- A scratch folder that goes with its variable: `local dir <close> = support.folder()`, then `dir / "name"`.
function support.folder()
  return setmetatable({ path = support.must("mktemp -d"):gsub("\n$", "") }, {
    __div = function(folder, name)
      return folder.path .. "/" .. name
    end,
    __close = function(folder)
      support.must { "rm", "-rf", folder.path }
    end,
  })
end

-- Runs a shell line in a scratch folder, with the command under test in $prof.
function support.run_in(folder, line)
  return support.run(("cd %s && export prof=%s && %s"):format(folder.path, support.prof, line))
end

-- Seeds math.random, anew for each run unless PROF_SEED is set. Returns what to print so that a run can be repeated.
function support.seed()
  local seed = tonumber(os.getenv "PROF_SEED") or string.unpack("I4", (support.must "head -c 4 /dev/urandom"))
  math.randomseed(seed)
  return "PROF_SEED=" .. seed
end

-- The README, then the pages of the manual.
function support.pages()
  local pages = {}
  for page in support.must("echo README.md docs/*.md"):gmatch "%S+" do
    pages[#pages + 1] = page
  end
  return pages
end

-- Guests have no compiler: spec/vm/run runs the script on the host, with the guest's cross compilers on PATH.
local function run_on_host(script)
  local request = "/run/host/fixture.request"
  assert(os.rename(support.write("/run/host/draft", script), request))
  support.must(("while [ -e %s ]; do sleep 0.05; done"):format(request))
  assert(support.read(request .. ".status") == "0\n", script .. "\n" .. support.read(request .. ".log"))
end

-- Builds spec/fixtures/SOURCE unless that is done, and returns the path. The command, "gcc -O2" unless one is
-- given, gets the source and the output at its end or in place of $IN and $OUT.
function support.fixture(source, command)
  command = command or "gcc -O2"
  local hash = 0
  for i = 1, #command do
    hash = (hash * 131 + command:byte(i)) & 0xffffffff
  end
  local input = support.root .. "/spec/fixtures/" .. source
  local folder = ("%s/fixtures/%08x"):format(support.build, hash)
  local output = folder .. "/" .. source:match "([^/]*)%.%w+$"
  local line = command:find "%$OUT" and command or command .. ' "$IN" -o "$OUT"'
  -- The lock keeps another copy of the suite from running a file that is half written.
  local script = "IN=%s OUT=%s FOLDER=%s; "
    .. 'mkdir -p "$FOLDER" && { flock 9 && [ -e "$OUT" ] && [ ! "$IN" -nt "$OUT" ] || { %s; } 9<&-; } 9<"$FOLDER"'
  local run = support.guest and run_on_host or support.must
  run(script:format(support.quote(input), support.quote(output), support.quote(folder), line))
  return output
end

return support
