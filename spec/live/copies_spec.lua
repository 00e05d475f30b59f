-- The bundled scripts are examples to copy: each must work under another name, from a user's folder.
local prof = require "prof"
local sampling = require "spec.support.sampling"
local scripts = require "spec.support.scripts"
local support = require "spec.support"

local HOT = ";main;early;burn;hot[^\n]* %d+\n"
local IDLE = [[mkfifo ready && { lua5.4 -e "kept = ('x'):rep(1e6) io.open('ready', 'w'):close() while true do end" &]]
  .. " idle=$!; } && cat ready && "

-- For each recipe, a shell line in which $copy is its copy and $work the workload, and what that prints.
local USES = {
  agent = { "$copy -o kept -F 499 -- $work early=100 && $prof convert kept -o -", HOT },
  alloc = { "$copy --unfreed -o - -- $work allocate", ";main;leak;[%w_]+ 3000\n", needs = "bpf" },
  convert = { "$copy a.folded b.folded -o -", "main;parse 1500\n" },
  diff = { "$copy a.folded b.folded --unit samples", "%+9%.%d+[^\n]* parse" },
  doctor = { "$copy", "\nperf back end +works" },
  dump = {
    IDLE .. "$copy -p $idle; kill $idle",
    "^1 thread, [^\n]* lua5.4\n.* main chunk ",
    needs = "ptrace",
  },
  faults = { "$copy -o - -- $work touch=300", ";main;touch[^\n]* %d%d%d\n" },
  flight = { "$copy --file absent -o - -- $work early=100", HOT },
  heap = { IDLE .. "$copy -p $idle; kill $idle", "retaining path\n[^\n]* _G;kept\n", needs = "ptrace" },
  latency = { "$copy nap -- $work sleep=1 sleep=1", "count 2, ", needs = "bpf" },
  list = { "$copy software", "\ntask%-clock +software +works\n" },
  offcpu = { "$copy -o - -- $work sleep=50", ";main;nap;", needs = "bpf" },
  record = { "$copy -o - -- $work early=100", HOT },
  report = { "$copy a.folded --tree", "60%.0%% +600 +├─ parse\n" },
  stat = { "$copy --csv -e page-faults -- $work touch=300", "\n,,page%-faults[:u]*,%d%d%d+," },
  symbolize = { [[nm $work | awk '$3 == "main" { print $1 }' | $copy --json $work]], '"name":"main"' },
  top = { "$copy -i 10 -- $work early=100", "workload +hot\n" },
  trace = { "$copy -- $work early=100", ";main;early;burn;hot\n" },
  wall = { "$copy -o - -- $work sleep=50", ";main;nap;", needs = "bpf" },
}

local function run_copy(kind, name, text, line)
  local dir <close> = support.folder()
  support.must { "mkdir", dir / kind }
  support.write(dir / ("%s/my-%s.lua"):format(kind, name), text)
  support.write(dir / "a.folded", "main;parse 600\nmain;render 400\n")
  support.write(dir / "b.folded", "main;parse 900\nmain;render 400\n")
  local setting = 'export PROF_PATH=$PWD && copy="$prof my-%s" work=%s && '
  local out, err, status = support.run_in(dir, setting:format(name, scripts.workload()[1]) .. line)
  assert(status == 0, err)
  return out
end

describe("a copy in a user's folder #host", function()
  for _, file in ipairs(prof.system.list "lua/prof/recipe") do
    local name = file:match "^(.*)%.lua$"
    it("works, of the recipe " .. name, function()
      local use = assert(USES[name], "it has no line in USES")
      sampling.need(use.needs or "perf")
      assert.matches(use[2], run_copy("recipe", name, support.read("lua/prof/recipe/" .. file), use[1]))
    end)
  end

  for _, file in ipairs(prof.system.list "lua/prof/bundle") do
    local name = file:match "^(.*)%.lua$"
    if name ~= "init" then
      it("works wherever the original does, of the bundle " .. name, function()
        sampling.need "perf"
        local text, renamed = support.read("lua/prof/bundle/" .. file):gsub('\n  name = "', "%0my-")
        assert.equal(1, renamed)
        local listing, pattern =
          "\n" .. run_copy("bundle", name, text, "$prof list bundle"), name:gsub("%p", "%%%0")
        local verdict = assert(listing:match("\n" .. pattern .. " +bundle +([^\n]*)"))
        assert.equal(verdict, listing:match("\nmy%-" .. pattern .. " +bundle +([^\n]*)"))
        if verdict:find "^works" then
          local counted =
            run_copy("bundle", name, text, "$prof stat --csv --bundle my-" .. name .. " -- $work early=20")
          assert.matches("\n,," .. prof.bundle.choose(name).metrics[1].name .. ",%d", counted)
        end
      end)
    end
  end
end)
