-- The manual against the product. Its examples are run by spec/live/docs_spec.lua.
local options = require "prof.util.options"
local prof = require "prof"
local sorted_keys = require("prof.names").sorted_keys
local support = require "spec.support"

local pages = support.pages()

local function set_of(text, pattern)
  local set = {}
  for word in text:gmatch(pattern) do
    set[word] = true
  end
  return set
end

describe("the API reference", function()
  local page = support.read "docs/api.md"

  it("is what the annotations say", function()
    local current = support.must { support.prof, "spec/lint/api.lua" }
    assert(current == page, "docs/api.md is out of date: run `make docs`")
  end)

  for class, checker in pairs {
    SamplerOptions = "sampler",
    CounterOptions = "counters",
    SymbolizerOptions = "symbolizer",
    ProfileOptions = "profile",
    AggregateOptions = "aggregate",
    Format = function(given)
      return prof.format.register(given)
    end,
    BundleOptions = function(given)
      return prof.bundle.list() and prof.bundle.register(given)
    end,
    ReadOptions = function(given)
      return prof.load("-", given)
    end,
    NamingOptions = function(given)
      return prof.symbolize(prof.profile(), given)
    end,
    AgentOptions = function(given)
      return prof.agent({}, given)
    end,
    StatPlan = function(given)
      return require("prof.counting").run(given, print)
    end,
    Probe = function(given)
      return prof.sampler { self = true, probes = { given } }
    end,
    Scope = function(given)
      return prof.sampler { self = true, scopes = { given } }
    end,
    RingOptions = "ring",
    ProbeSearch = "probes",
  } do
    it(("has in %s the options that are taken, and no others"):format(class), function()
      local check, taken = options.check, nil
      finally(function()
        options.check = check
      end)
      function options.check(where, given, schema)
        taken = given and given.unheard_of and schema or taken
        return check(where, given, schema)
      end
      assert.is_false((pcall(prof[checker] or checker, { unheard_of = true })))
      local listed = set_of(page:match("\n### " .. class .. "\n(.-)\n#"), "\n| `([%w_]+)` |")
      assert.same(sorted_keys(taken), sorted_keys(listed))
    end)
  end
end)

describe("the manual", function()
  it("has each page in the README's table", function()
    local readme = support.read "README.md"
    for i = 2, #pages do
      assert.matches("](" .. pages[i] .. ")", readme, 1, true)
    end
  end)

  it("links only to files and headings that exist", function()
    for _, page in ipairs(pages) do
      for file, anchor in support.read(page):gsub("\n```.-\n```", ""):gmatch "%]%(([%w_./-]*)#?([%w_-]*)%)" do
        local text, anchors = support.read(file == "" and page or page:gsub("[^/]*$", "") .. file), {}
        for heading in text:gmatch "\n#+ ([^\n]*)" do
          anchors[heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-")] = true
        end
        assert(anchor == "" or anchors[anchor], ("%s links to %s#%s"):format(page, file, anchor))
      end
    end
  end)
end)

describe("each bundled command", function()
  local commands, man = support.read "docs/commands.md", support.read("docs/prof.1"):gsub("\\%-", "-")
  local all = { man }
  for i, page in ipairs(pages) do
    all[i + 1] = support.read(page)
  end

  for _, recipe in ipairs(require("prof.util.scripts").list "recipe") do
    local name = recipe.name
    if recipe.bundled then
      it(
        ("is in the manual, the man page and the completion with its real flags: %s"):format(name),
        function()
          local help = support.must { support.prof, name, "--help" }
          local linked = commands:match("\n|[^|\n]*`" .. name .. "`[^\n]*"):match "%(([%w.]+)[#)]"
          local described = commands .. (linked and support.read("docs/" .. linked) or "")
          local flags, long = {}, {}
          for label in help:gmatch "\n   (%-[^\n]*)" do
            local short = label:match "^(%-%a), "
            for flag in label:gsub("  .*", ""):gmatch "%-%-[%l-]+" do
              flags[flag], flags[short or flag], long[#long + 1] = true, true, flag
              local said = set_of(described, "%f[%w-](%-[%w-]+)")
              -- The agent's page lists settings, of which its flags are another spelling.
              local as_setting = name == "agent"
                and described:find("`" .. flag:sub(3):gsub("-", "_") .. "`", 1, true)
              assert(
                said[flag] or said[short] or as_setting,
                ("%s %s is not in the manual"):format(name, flag)
              )
            end
          end

          for words in table.concat(all, "\n"):gmatch("%f[%w]prof " .. name .. " ([^\n`|]*)") do
            for flag in pairs(set_of(" " .. words:gsub(" %-%- .*", ""), "[ []%f[%w-](%-%-?%a[%w-]*)")) do
              assert(flags[flag], ("the manual has `prof %s %s`"):format(name, words))
            end
          end

          assert.matches("\n%.BR? [^\n]*" .. name, man)
          if name == "record" then
            local listed = set_of(man:match "\n%.SH TARGETS(.*)\n%.SH EXIT", "%f[%w-](%-%-%a[%w-]*)")
            listed["--help"] = true
            assert.same(set_of(table.concat(long, " "), "%S+"), listed)
          end

          local complete =
            'source lua/bin/prof.bash; COMP_WORDS=("$@" --); COMP_CWORD=2; _prof "$1"; echo ${COMPREPLY[*]}'
          local offered = support.must { "bash", "-c", complete, "-", support.prof, name }
          assert.same(set_of(table.concat(long, " "), "%S+"), set_of(offered, "%S+"))
        end
      )
    end
  end
end)
