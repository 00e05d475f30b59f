-- Random input to the readers of text. PROF_SEED picks the seed, and PROF_ROUNDS how many files each gets.

local perf_data = require "spec.support.perf_data"
local prof = require "prof"
local profiles = require "spec.support.profiles"
local support = require "spec.support"

local SEED, ROUNDS = tonumber(os.getenv "PROF_SEED") or 1, tonumber(os.getenv "PROF_ROUNDS") or 300

local function pick(list)
  return list[math.random(#list)]
end

local SEEDS = {
  perf = {
    "# ========\n# cmdline : perf record\n#\napp 16680 [001] K     20647.173310:    1001001 cpu_core/cycles:P/: \n"
      .. "\t            11b5 _ZN1a1b17h0123456789abcdefE+0x3c\n  a.c:9 (inlined)\n"
      .. "\t            1236 La::b->Lc::d+0x39 (/tmp/perf-1.map)\n ABI:2    AX:0x0 \n|9   spin();\n"
      .. "app 16680 [001] 20647.2: PERF_RECORD_LOST lost 4\nWarning:\nProcessed 8 samples and lost 75.00%!\n\n",
    "    tmux: server 16643/16643 [001]          1 page-faults:      7f56b195c000 [unknown] (//anon)"
      .. "     562a06ad11b5 add+0x3c (/a (deleted)) insn: c6 00 N/A 4K\n  a[11b5]\n",
    "app 12 cycles:\n4005d0 work (/bin/app)\nFailed to open /a, continuing without symbols\n",
    "\n\t            11b5 add\n\tffffffff81000010 [unknown]\n\n",
  },
  bpftrace = { "@[\n    f+1\n,\n    asm_g+2\n, app, 3]: 7\n\n@[\n\t7f12 f+1 (/a)\n, , app, 3]: 9\n" },
  folded = { "# a: 1\n#<A>#b 5\napp;[incomplete: x];f (a.lua:3);g_[k] 1.5\n" },
  ["perf-data"] = { perf_data.file(perf_data.example()) },
  callgrind = {
    "events: Ir Dr\nob=(1) /a\nfl=(1) a.c\nfn=(1) f\n1 5 1\ncfn=(2) g\ncalls=2 9\n+1 8\n"
      .. "fn=(2)\n* 8\ncfn=(1)\ncalls=1 1\n-1 2\njump=1 3\n4\ntotals: 13 1\n",
  },
  cpuprofile = {
    '{"nodes":[{"id":1,"callFrame":{"functionName":"(root)"},"children":[2]},{"id":2,"callFrame":{"functionName":'
      .. '"f","url":"file:///a","lineNumber":0}}],"startTime":5,"endTime":9,"samples":[2,1],"timeDeltas":[2,-1]}',
  },
  gecko = {
    '{"meta":{"interval":1,"startTime":5,"categories":[{"name":"Kernel"}]},"processes":[],"threads":[{"name":"t",'
      .. '"tid":3,"stringTable":["f (a:1:2)"],"frameTable":{"schema":{"location":0,"category":1},"data":[[0,0]]},'
      .. '"stackTable":{"schema":{"prefix":0,"frame":1},"data":[[null,0],[0,0]]},'
      .. '"samples":{"schema":{"stack":0,"time":1},"data":[[1,0.5]]}}]}',
    '{"meta":{"interval":1},"libs":[{"name":"a","path":"/a","codeId":"ab"}],"threads":[{"stringArray":["0x1"],'
      .. '"frameTable":{"length":1,"func":[0],"address":[1]},"funcTable":{"length":1,"name":[0],"resource":[0]},'
      .. '"resourceTable":{"length":1,"lib":[0]},"stackTable":{"length":1,"prefix":[null],"frame":[0]},'
      .. '"samples":{"length":1,"stack":[0],"time":[1],"weight":[2],"weightType":"bytes"}}]}',
  },
  speedscope = {
    '{"exporter":"prof@1","shared":{"frames":[{"name":"a"},{"name":"[incomplete: x]"}]},"profiles":['
      .. '{"type":"evented","unit":"seconds","endValue":9,"events":[{"type":"O","frame":0,"at":0},'
      .. '{"type":"O","frame":1,"at":2},{"type":"C","frame":1,"at":5}]},'
      .. '{"type":"sampled","name":"b (thread 2)","unit":"seconds","samples":[[1,0]],"weights":[2]}]}',
  },
}

-- stylua: ignore
local PIECES = {
  "", " ", "\t", "\n", "\n\n", ":", ": ", "(", ")", "[", "]", "{}", "[]", "/", "#", ";", ",", ".", "-", "0", "-1",
  "0.5", "1e999", "NaN", "null", "true", '"', "99999999999999999999", "9223372036854775807", "\xff", "+0x", "%",
}

local function damaged(text)
  for _ = 1, math.random(4) do
    local at = math.random(0, #text)
    local from = math.random(#text + 1)
    local piece = math.random(3) == 1 and text:sub(from, from + math.random(40)) or pick(PIECES)
    local word_end = text:match("^[%w.]*()", at + 1)
    text = text:sub(1, at) .. piece .. text:sub(pick { at + 1, word_end, word_end, at + math.random(20) })
  end
  return text
end

describe("random input", function()
  before_each(function()
    math.randomseed(SEED)
  end)

  for format, seeds in pairs(SEEDS) do
    it("is read as " .. format .. " and can be stored, or is refused in words", function()
      local dir <close> = support.folder()
      for _, text in ipairs(seeds) do
        assert.is_true(assert(profiles.load(text)):total() > 0)
      end
      for _ = 1, ROUNDS do
        local text = damaged(pick(seeds))
        local path = support.write(dir / "in", text)
        local profile, message = prof.load(path, { format = pick { format, false } or nil })
        if profile then
          assert(profile:write(dir / "out", { format = "pprof" }))
          assert.near(profile:total(), assert(prof.load(dir / "out")):total(), profile:total() * 1e-9, text)
        else
          assert.is_nil(message:match "^[^\n]*%.lua:%d+: .*" or message:match "profile:add.*", text)
        end
      end
    end)
  end

  it("of speedscope's events gives each stack the time for which it was open", function()
    for _ = 1, ROUNDS // 10 do
      local events, open, at, expected = {}, {}, 0, prof.profile()
      for i = 1, pick { 5, 50, 5000 } do
        local opens = #open < 12 and (not open[1] or math.random(2) == 1)
        open[#open + 1] = opens and pick { "0", "1", "2" } or nil
        local frame, step = opens and open[#open] or table.remove(open), math.random(0, 2)
        events[i] = ('{"type":"%s","frame":%s,"at":%d}'):format(opens and "O" or "C", frame, at)
        at = at + step
        if open[1] and step > 0 then
          expected:add(open, step)
        end
      end
      local text = '{"shared":{"frames":[{"name":"0"},{"name":"1"},{"name":"2"}]},'
        .. ('"profiles":[{"type":"evented","endValue":%d,"events":[%s]}]}'):format(
          at,
          table.concat(events, ",")
        )
      assert.equal(profiles.render(expected, "folded"), profiles.folded(text))
    end
  end)

  it("of folded lines is never taken for another format", function()
    local words = { "add", "7", "12345", "cycles:", "[001]", "(/a)", "5.0", "f+0x1", "a::b", "     " }
    local dir <close> = support.folder()
    for _ = 1, ROUNDS do
      local text = ""
      for _ = 1, 3 do
        text = text .. pick { "app", "dd", "12345" }
        for _ = 1, math.random(0, 4) do
          text = text .. pick { " ", ";" } .. pick(words)
        end
        text = text .. " 10\n"
      end
      assert.equal(30, assert(prof.load(support.write(dir / "in", text))):total(), text)
    end
  end)
end)
