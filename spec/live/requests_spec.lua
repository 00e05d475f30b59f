-- Scopes: labels from a target's own calls.
local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"
local values = require "spec.support.values"

local REQUEST = { label = "request", probe = "handle", value = "str(arg1)" }

local function record(what, count, scope)
  return sampling.record("bpf", { command = values.command(what, count), scopes = { scope or REQUEST } })
end

-- The labels of the samples in each of the fixture's kinds of work.
local function labels_by_work(profile)
  local found = {}
  for stack, _, labels in profile:stacks() do
    local work = sampling.path(stack):match ";(%l+_%l+);burn;"
    found[work or ""] = found[work or ""] or {}
    found[work or ""][labels.request or "none"] = labels.status == "complete"
      or found[work or ""][labels.request or "none"]
  end
  found[""] = nil
  return found
end

describe("a scope, with BPF,", function()
  it("splits the time of two threads 50/30/20 among their requests #host", function()
    local profile = record("requests", 200)
    local by_request = prof.aggregate { key = "request" }(profile)
    for name, share in pairs { ["/half"] = 0.5, ["/three_tenths"] = 0.3, ["/one_fifth"] = 0.2 } do
      assert.near(share, by_request[name] / profile:total(), 0.02)
    end
    assert.equal(1, #profile.types)
  end)

  it("nests, and ends with a longjmp, even if the same place then calls another", function()
    assert.same(
      { inner_work = { inner = true }, outer_work = { outer = true }, no_request = { none = true } },
      labels_by_work(record("nested", sampling.ms(60)))
    )
  end)

  it("may last until the next call #host", function()
    local found = labels_by_work(
      record("nested", 30, { label = "request", probe = "handle", to = "handle", value = "str(arg1)" })
    )
    assert.same({ { inner = true }, { thrown = true } }, { found.inner_work, found.no_request })
  end)

  it("stays with its fiber #host", function()
    assert.same(
      { outer_work = { fiber0 = true }, inner_work = { fiber1 = true }, no_request = { none = true } },
      labels_by_work(record("fibers", 100))
    )
  end)

  it("goes with its goroutine #host #unsanitized", function()
    local program = support.fixture("values/requests.go", 'go build -o "$OUT" "$IN"')
    local scope = { label = "request", probe = "main.handle", value = "str(arg1, arg2)" }
    local profile, counts = sampling.record("bpf", { command = { program }, scopes = { scope } }), {}
    for stack, _, labels, count in profile:stacks() do
      local work = sampling.path(stack):match ";main%.(%l+)Work;main%.spin;$"
      assert(not work or (labels.request or work) == work, work)
      counts[work and labels.request or ""] = (counts[work and labels.request or ""] or 0) + count
    end
    assert.is_true(counts.red > 50 and counts.blue > 50)
  end)

  it("lasts from one probe to another, in a command and in the agent #host", function()
    sampling.need "bpf"
    local folder <close> = support.folder()
    local words = "--scope 'item=usdt:sold..usdt:paid:str(arg2)' -- "
      .. table.concat(values.command("marks", 200), " ")
    local out, said = support.run_in(folder, "$prof record " .. words)
    assert(tonumber(out:match "\n *([%d.]+)%% [^\n]* apple\n") > 90, out .. said)
    support.run_in(folder, "$prof agent -F 499 -o kept " .. words)
    assert.matches(" apple\n", (support.run_in(folder, "$prof report --by item kept")))
  end)

  it("labels other probes' samples and waits, and outlives a cut #host", function()
    sampling.need "bpf"
    local scope = { label = "turns", probe = "producer", value = "arg1" }
    local given =
      { command = values.command("pipe", 10), scopes = { scope }, probes = { "write" }, offcpu = true }
    local session <close> = assert(prof.sampler(given))
    assert(session:start())
    local total, is_over = {}, false
    while not is_over do
      is_over = session:wait { duration = 0.03 }
      local part = session:cut()
      for name, measure in pairs { waits = part, writes = part:select "write" } do
        total[name] = (total[name] or 0) + sampling.weight(measure, ";producer;", { turns = 10 })
      end
    end
    assert.same({ 10, true }, { total.writes, total.waits > 0.19e9 })
  end)

  it("that is never entered is said to be #host", function()
    sampling.need "bpf"
    local folder <close> = support.folder()
    local line = "$prof record -o p.folded --scope 'r=take:arg1' -- "
      .. table.concat(values.command("nested", 20), " ")
    assert.matches("no sample has the label 'r'", (select(2, support.run_in(folder, line))))
  end)
end)
