-- The lint rule that holds bundled scripts to the public API.
local support = require "spec.support"

local function lint(path, source)
  local dir <close> = support.folder()
  support.must { "mkdir", "-p", dir / path:match "^(.*)/" }
  local out, err, status = support.run { "lua5.4", "spec/lint/layers.lua", support.write(dir / path, source) }
  assert.same({ "", out == "" and 0 or 1 }, { err, status })
  return (out:gsub("[^\n]*%.lua:", ""))
end

local PRELUDE = 'local prof, cli = require "prof", require "prof.cli"\n'

describe("the lint of a bundled script", function()
  for _, source in ipairs {
    "return cli.check(prof.load(arg[1])):focus('main'):write '-'",
    "local f = prof.filter; return f.pid(1) & f['tid'](2), prof.system.errno.EPIPE, prof.version",
    "return prof.aggregate { key = 'comm' }, prof.aggregate.top, (require 'prof.cli').say",
    "return ('x'):gsub('.', require 'prof.printable'), require('prof.symbolizer').advice",
    "return require('cjson').anything, cli.parser('a', 'b'):flag('-x'):count '*'",
    '-- require "prof.core"\nreturn "dofile", [[package.loaded]]',
    "local function f(load, prof) return load(prof.anything) end return f, { package = 1 }",
    "local Own = { _size = 1 } function Own:grow() return self._size end return Own:grow()",
  } do
    it("allows " .. source, function()
      assert.equal("", lint("lua/prof/recipe/mine.lua", PRELUDE .. source))
    end)
  end

  for source, complaint in pairs {
    ['require "prof.core"'] = "prof.core is not a public module",
    ["require('prof.util.files')"] = "prof.util.files is not a public module",
    ["return function() return require [[prof.view.tree]] end"] = "prof.view.tree is not a public module",
    ['require "prof/core"'] = "prof/core is not a public module",
    ['require "lfs"'] = "lfs is not a public module",
    ['pcall(require, "prof.core")'] = "require is refused",
    ['require("prof." .. "core")'] = "require is refused",
    ["local get = require"] = "require is refused",
    ['return package.loaded["prof.core"]'] = "package is refused",
    ['dofile "lua/prof/util/files.lua"'] = "dofile is refused",
    ['loadfile "lua/prof/util/files.lua"'] = "loadfile is refused",
    ['load "return require"'] = "load is refused",
    ["return _G.require"] = "_G is refused",
    ['return _ENV["require"]'] = "_ENV is refused",
    ["return debug.getupvalue(cli.say, 1)"] = "debug is refused",
    ["return cli.secret"] = "cli.secret is not in docs/api.md",
    ["return prof.format.secret()"] = "prof.format.secret is not in docs/api.md",
    ["local a = prof.filter; local b = a; return b['secret']"] = "prof.filter.secret is not in docs/api.md",
    ["return require('prof.symbolizer').open"] = "symbolizer.open is not in docs/api.md",
    ["return prof.system()"] = "prof.system is not a function",
    ["return cli[arg[1]]"] = "a member of cli is named by an expression",
    ["return rawget(cli, 'secret')"] = "cli is passed on whole",
    ["return ({ prof.format })[1].secret"] = "prof.format is passed on whole",
    ["local m; m = cli; return m.secret"] = "cli is passed on whole",
    ["return (arg[1] and cli).secret"] = "cli is passed on whole",
    ["function cli.say() end"] = "cli.say is assigned to",
    ["return prof.profile():secret()"] = "the method secret is not in docs/api.md",
    ["return prof.profile()._entries"] = "the field _entries is private",
    ["return return"] = "expected expression",
  } do
    it("refuses " .. source, function()
      assert.matches("2: " .. complaint, lint("lua/prof/recipe/mine.lua", PRELUDE .. source), 1, true)
    end)
  end

  it("covers bundles, but not their registry or a private folder", function()
    assert.matches("not a public module", lint("lua/prof/bundle/mine.lua", 'require "prof.core"'))
    assert.equal("", lint("lua/prof/bundle/init.lua", 'require "prof.core"'))
    assert.equal("", lint("lua/prof/util/mine.lua", 'require "prof.core"'))
  end)

  it("keeps private modules out of lua/prof", function()
    assert.matches("only public modules", lint("lua/prof/mine.lua", ""))
    assert.equal("", lint("lua/prof/cli.lua", "") .. lint("lua/prof/system.lua", ""))
  end)
end)
