-- Holds a profile of node to what the VM says of itself.

local busted = require "busted"
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"

local assert, it, expect = busted.assert, busted.it, sampling.expect_most

local javascript = {}

local SCENES = support.root .. "/spec/fixtures/javascript/scenes.js"

-- The command that plays a scene, with any flags for the VM.
function javascript.command(node, scene, amount, ...)
  local addon =
    support.fixture("javascript/across.c", 'gcc -O2 -shared -fPIC "$IN" -o "$OUT.node" && touch "$OUT"')
  local command = { node, ... }
  return table.move({ SCENES, scene, tostring(amount), addon .. ".node" }, 1, 4, #command + 1, command)
end

-- The fixture's own functions and any notes, as "name:defined:line;...".
function javascript.chain(stack)
  local parts = {}
  for _, frame in ipairs(stack) do
    if frame.file == SCENES or frame.name:find "^%[javascript" then
      parts[#parts + 1] = ("%s:%d:%d"):format(frame.name, frame.start_line or 0, frame.line or 0)
    end
  end
  return table.concat(parts, ";")
end

-- Of the samples in the scene `mixed`: the share that are whole, and have functions that the VM confirms, and either
-- its lines for their calls or their first.
function javascript.confirmed(profile, node)
  local truth, lines, all, good, example = {}, {}, 0, 0, "none"
  for chain in support.must(javascript.command(node, "mixed", 0)):gmatch "[^\n]+" do
    local path = ""
    for name, line in chain:match "play:.*":gmatch "([^;]+):(%d+)" do
      path = path .. name .. ";"
      truth[path], lines[path .. line], lines[path .. name:match "%d+$"] = true, true, true
    end
  end
  for stack, _, labels, count in profile:stacks() do
    local chain = javascript.chain(stack)
    if chain:find "mixed:" or chain:find "%[javascript" then
      local path, last, is_good = "", nil, labels.status == "complete"
      for name, line in (chain:match "play:.*" or "none:0"):gmatch "([^;]+):(%d+)" do
        is_good = is_good and (not last or lines[path .. last])
        path, last = path .. name .. ";", line
      end
      is_good = is_good and truth[path]
      all, good, example = all + count, good + (is_good and count or 0), is_good and example or chain
    end
  end
  return good / all, all, ("%d of %d are not confirmed, such as %s"):format(all - good, all, example)
end

function javascript.confirms(profile, node)
  local share, count, message = javascript.confirmed(profile, node)
  assert(count >= 100 and share >= 0.95 - 2 / count, message)
end

-- Of the samples in functions that came and went: how many have a name, and how many of those are another's.
function javascript.churned(profile)
  local named, wrong = 0, 0
  for stack, _, labels, count in profile:stacks() do
    local path = sampling.path(stack)
    local has_depth = labels.status == "complete" and not path:find "%[javascript: [^r]"
    for _, frame in ipairs(stack) do
      local number = frame.name:match "^made(%d+)$"
      if number then
        local is_right = frame.file == frame.name .. ".js"
          and (not has_depth or number % 7 == select(2, path:gsub(";nest", "")) - 1)
        named, wrong = named + count, wrong + (is_right and 0 or count)
      end
    end
  end
  return named, wrong
end

function javascript.record(backend, node, scene, samples, ...)
  return sampling.record(backend, { command = javascript.command(node, scene, samples / sampling.hz, ...) })
end

function javascript.start_waits(folder, node)
  local words = javascript.command(node, "waits", 1)
  local process = sampling.spawn { "sh", "-c", 'exec "$@" > ' .. folder / "out", "sh", table.unpack(words) }
  sampling.await(function()
    local has_told = (prof.system.read(folder / "out") or ""):find "waits"
    return has_told and (prof.system.read(("/proc/%d/wchan"):format(process.pid)) or ""):find "futex"
  end, "its wait")
  return process
end

function javascript.expect_waits(profile)
  assert.is_true(
    sampling.weight(profile, ";Module%._compile;%(anonymous%);waits;.*Wait", { status = "complete" }) > 0
  )
end

-- Declares what holds of every version, on a back end that reads it at the sample.
function javascript.specs(backend, node)
  it("has the chains and lines that the VM shows, through builtins and an addon", function()
    local profile = sampling.take(backend, { command = javascript.command(node, "mixed", 1000) }, 1200)
    javascript.confirms(profile, node)
    expect(profile, ";back;", ";mixed;.*;call_back;napi_call_function;.*;back;")
    expect(profile, ";compare;", ";mixed;sort;compare;")
    assert.is_true(sampling.weight(profile, ";mixed;", { vm_state = "compiled" }) > 0)
  end)

  it("has the inlined callers of code that awaits its deoptimization", function()
    local command = javascript.command(node, "deoptimized", 1000, "--allow-natives-syntax")
    expect(sampling.take(backend, { command = command }, 300), ";innermost;", ";outer;middle;innermost;")
  end)

  it("never names a function after an earlier one at its address", function()
    local command = javascript.command(node, "churn", os.getenv "PROF_FUNCTIONS" or 1500)
    local named, wrong = javascript.churned(sampling.record(backend, { command = command }))
    assert.same({ true, 0 }, { named > 20, wrong })
  end)
end

function javascript.lines_spec(node)
  it("has the lines of baseline code, once the VM has those of the bytecode", function()
    local flags =
      { "--max-optimized-bytecode-size=0", "--always-sparkplug", "--no-enable-lazy-source-positions" }
    local command = javascript.command(node, "mixed", 1000, table.unpack(flags))
    local profile = sampling.take("bpf", { command = command }, 600, ";mixed;")
    javascript.confirms(profile, node)
    local all, at_start = 0, 0
    for stack, _, _, count in profile:stacks() do
      local start, line = javascript.chain(stack):match ";mixed:(%d+):(%d+);"
      all, at_start = all + (line and count or 0), at_start + (line and line == start and count or 0)
    end
    assert(all >= 100 and at_start <= 0.05 * all, ("%d of %d have no line"):format(at_start, all))
  end)
end

function javascript.dump_spec(node)
  it("has the stack of a waiting thread in a dump", function()
    sampling.need "ptrace"
    local folder <close> = support.folder()
    local process <close> = javascript.start_waits(folder, node)
    javascript.expect_waits(assert(prof.dump { pid = process.pid }))
  end)
end

return javascript
