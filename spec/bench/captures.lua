-- What an event with a captured string costs its target, beside bpftrace. The target times its own loop.

local measure = require "spec.support.measure"
local support = require "spec.support"

local COUNT = 200000
local program = support.fixture "bench/events.c"
local folder <close> = support.folder()

local function with_prof(options)
  local script = [[
    local s <close> = assert(require("prof").sampler { command = arg, %s })
    assert(s:start())
    for sample in s:samples() do assert(sample.values == nil or sample.values.path) end
    io.stderr:write("lost ", s:stats().lost, "\n")]]
  return ("$prof %s %%s"):format(support.write(folder / (#options .. ".lua"), script:format(options)))
end

local function with_bpftrace(probe, text, stack)
  local code = ('%s /pid == cpid/ { printf("%%%%s%s\\n", str(%s)%s); }'):format(
    probe,
    stack and " %%s" or "",
    text,
    stack and ", ustack" or ""
  )
  return ("BPFTRACE_PERF_RB_PAGES=8192 bpftrace -o /dev/null -e %s -c '%%s'"):format(support.quote(code))
end

local CALL, PATH =
  'probes = { { name = "take", stack = %s, capture = { path = "str(arg1)" } } }',
  'event = "syscalls:sys_enter_chdir", capture = { path = "str(filename)" }'
local UPROBE, TRACEPOINT = "uprobe:" .. program .. ":take", "tracepoint:syscalls:sys_enter_chdir"
local cases = {
  { "A call", "call", with_prof(CALL:format(false)), with_bpftrace(UPROBE, "arg0") },
  { "A call and its stack", "call", with_prof(CALL:format(true)), with_bpftrace(UPROBE, "arg0", true) },
  {
    "A system call and its stack",
    "chdir",
    with_prof(PATH .. ', stacks = "user"'),
    with_bpftrace(TRACEPOINT, "args->filename", true),
  },
  {
    "A system call, bpftrace with no stack",
    "chdir",
    with_prof(PATH .. ', stacks = "user"'),
    with_bpftrace(TRACEPOINT, "args->filename"),
  },
  {
    "A scope's entry and return",
    "call",
    with_prof 'scopes = { { label = "x", probe = "take", value = "str(arg1)" } }',
  },
}

local function nanoseconds(line, what)
  local out, said = support.run_in(folder, line:format(("%s %s %d"):format(program, what, COUNT)))
  return assert(tonumber(out:match "each (%S+)"), said), tonumber(said:match "lost (%d+)")
end

print(("%-40s %9s %9s %6s %6s"):format("Added to an event, ns", "prof", "bpftrace", "ratio", "lost"))
for _, case in ipairs(cases) do
  local runs, lost = {}, 0
  for i = 1, measure.runs do
    local alone, ours, missing = nanoseconds("%s", case[2]), nanoseconds(case[3], case[2])
    runs[i], lost =
      { ours = ours - alone, theirs = case[4] and nanoseconds(case[4], case[2]) - alone or 0 }, lost + missing
  end
  local ours, theirs = measure.median(runs, "ours"), measure.median(runs, "theirs")
  print(
    ("%-40s %9.0f %9s %6s %6d"):format(
      case[1],
      ours,
      case[4] and theirs // 1 | 0 or "",
      case[4] and ("%.2f"):format(ours / theirs) or "",
      lost
    )
  )
end
