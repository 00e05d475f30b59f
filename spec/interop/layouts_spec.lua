local layouts = require "spec.layouts"
local support = require "spec.support"

-- Debian has no source of these releases: see docs/testing.md.
local FROM_UPSTREAM =
  { lua520 = true, lua530 = true, lua531 = true, lua532 = true, lua540 = true, lua541 = true, lua55 = true }

describe("the layouts of the VMs", function()
  local sources
  setup(function()
    sources = layouts.sources()
  end)

  it("are what each VM's headers give, and so are the constants that the code has", function()
    local texts, faults = layouts.generate(sources)
    assert.same({}, faults)
    for path in support.must("ls csrc/runtime/*/generated/* bpf/runtime/*/generated/*"):gmatch "%S+" do
      texts[path] = texts[path] or FROM_UPSTREAM[path:match "(%w+)%.h$"] and support.read(path)
      assert.equal(texts[path], support.read(path), path .. " is out of date: run `make layouts`")
      texts[path] = nil
    end
    assert.same({}, texts)
  end)

  -- The faults of a source, followed by a copy that sed has changed.
  local function faults_of(package, file, script)
    local copy <close> = support.folder()
    for _, source in ipairs(sources) do
      if source.folder:find("bookworm/" .. package .. "/", 1, true) then
        support.must { "cp", "-r", source.folder .. "/.", copy.path }
        support.must { "sed", "-i", script, copy / file }
        return table.concat(select(2, layouts.generate { source, { folder = copy.path } }), "\n")
      end
    end
  end

  for _, case in ipairs {
    {
      "a field that has moved",
      "lua5.4",
      "lstate.h",
      "s/^  lu_byte status;/  lu_byte more, status;/",
      "state.status is 11",
    },
    { "a flag that has gone", "lua5.3", "lstate.h", "/define CIST_FIN/d", "call.is_finalizing is 0" },
    {
      "a field that has grown",
      "lua5.3",
      "lstate.h",
      "s/  lu_byte status;/  short status;/",
      "status",
    },
    {
      "a state that has outgrown its bound",
      "lua5.3",
      "lstate.h",
      "s/allowhook;/&char more[64];/",
      "PUC_MAIN_DISTANCE",
    },
    {
      "another C frame on arm64",
      "luajit",
      "lj_frame.h",
      "s/\\(OFS_NRES\\s*\\)40/\\144/",
      "JIT_RESULTS is 44",
    },
  } do
    it("are found not to suit a release with " .. case[1], function()
      assert.matches(case[5], faults_of(case[2], case[3], case[4]), nil, true)
    end)
  end
end)
