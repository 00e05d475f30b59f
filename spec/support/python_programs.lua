-- Real Python programs, and py-spy beside prof on one of them.

local prof = require "prof"
local python = require "spec.support.python"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local programs = {}

programs.BIN = os.getenv "PROF_PYTHON_PROGRAMS" .. "/bin/"
local PYTHON = programs.BIN .. "python"

-- Each gives a command that works for about so many seconds, or for as long as its `load` does.
programs.list = {
  {
    name = "gunicorn with Flask",
    command = function(folder)
      local chdir = python.SCENES:match "(.*)/"
      return {
        PYTHON,
        "-B",
        "-m",
        "gunicorn",
        "--chdir",
        chdir,
        "-b",
        "127.0.0.1:0",
        "--log-file",
        folder / "log",
        "shop:app",
      }
    end,
    -- Returns the worker's pid too.
    load = function(folder, seconds)
      local port, worker
      sampling.await(function()
        port, worker = (prof.system.read(folder / "log") or ""):match "127%.0%.0%.1:(%d+).*worker with pid: (%d+)"
        return worker
      end, "the server")
      return { "sh", "-c", ("exec wrk -t1 -c2 -d%ds http://127.0.0.1:%d/40 >/dev/null"):format(seconds, port) },
        tonumber(worker)
    end,
  },
  {
    name = "pandas",
    command = function(_, seconds)
      return { PYTHON, python.fixture "tables", tostring(seconds) }
    end,
  },
  {
    name = "pytest on NetworkX",
    command = function()
      local line = "exec %s -m pytest -q -p no:cacheprovider --pyargs networkx.algorithms.flow "
        .. "networkx.classes networkx.generators >/dev/null"
      return { "sh", "-c", line:format(PYTHON) }
    end,
  },
}

local function key_of(name, file)
  return name:match "[^.]*$" .. " " .. file:match "[^/]*$"
end

local function top_ten(weights)
  return { table.unpack(require("prof.names").ranked(weights), 1, 10) }
end

-- Both watch a running process. Returns prof's profile, and how many of py-spy's ten hottest functions it has among its
-- own ten.
local function compare(folder, backend, pid, seconds)
  local line = "exec %spy-spy record --nonblocking --nolineno -r 997 -d %d -f raw -o %s -p %d >/dev/null"
  local spy <close> = sampling.spawn { "sh", "-c", line:format(programs.BIN, seconds, folder / "spy", pid) }
  local profile = sampling.record(backend, { pid = pid, duration = seconds })
  spy.child:wait(true)
  local ours, theirs, shared = {}, {}, 0
  for stack, weight in profile:stacks() do
    local key
    for _, frame in ipairs(stack) do
      key = frame.kind == "python" and frame.file and key_of(frame.name, frame.file) or key
    end
    ours[key or "none"] = (ours[key or "none"] or 0) + weight
  end
  for name, file, count in support.read(folder / "spy"):gmatch "([^;\n]+) %(([^;\n]*)%) (%d+)\n" do
    theirs[key_of(name, file)] = (theirs[key_of(name, file)] or 0) + tonumber(count)
  end
  ours, theirs = top_ten(ours), top_ten(theirs)
  for _, one in ipairs(ours) do
    for _, other in ipairs(theirs) do
      shared = shared + (one == other and 1 or 0)
    end
  end
  return profile, shared, table.concat(ours, ", ") .. "\n" .. table.concat(theirs, ", ")
end

-- Calls `watch` with a scratch folder and the pid of a program that is at work.
function programs.while_running(program, seconds, watch)
  local folder <close> = support.folder()
  local process <close> = sampling.running(program.command(folder, 1000))
  local load, pid = (program.load or function()
    return { "true" }, process.pid
  end)(folder, seconds + 5)
  local _ <close> = sampling.spawn(load)
  local _ <close> = setmetatable({}, {
    __close = function() -- a worker would outlive its master
      process.child:kill(program.load and 2 or 9)
      process.child:wait(true)
    end,
  })
  prof.system.wait(1)
  return watch(folder, pid)
end

function programs.attached(program, backend, seconds)
  return programs.while_running(program, seconds, function(folder, pid)
    return compare(folder, backend, pid, seconds)
  end)
end

function programs.launched(program, backend, seconds)
  local folder <close> = support.folder()
  local session <close> =
    assert(prof.sampler(sampling.options(backend, { command = program.command(folder, seconds) })))
  assert(session:start())
  if program.load then
    support.must((program.load(folder, seconds)))
  else
    session:wait { duration = seconds + 1 }
  end
  session:finish()
  return session:profile()
end

-- The shares of its samples that are whole, and of those in Python that are named.
function programs.quality(profile)
  local stats = profile:stats()
  return stats.status.complete / stats.samples, stats.runtime.named / stats.runtime.samples
end

return programs
