-- Finds where a script goes beyond the public API: the modules of public.lua, and what docs/api.md lists of them.
-- It refuses what it cannot follow, such as a computed name or a module that is passed on.

package.path = package.path .. ";/usr/share/lua/5.1/?.lua;/usr/share/lua/5.1/?/init.lua" -- Debian's luacheck

local public = require "spec.lint.public"
local reference = require "spec.support.reference"

local function set_of(words)
  local set = {}
  for word in words:gmatch "%S+" do
    set[word] = true
  end
  return set
end

-- The globals that lead to any module.
local LOADERS = set_of "require package dofile loadfile load debug _G _ENV"
-- Those of files, and of argparse's parsers and their elements.
local methods = set_of [[close flush lines read seek setvbuf write
  argument option flag command mutex group parse pparse error action argname args choices convert count default
  description epilog hidden target]]
for name in pairs(string) do
  methods[name] = true
end

-- Names are as the reference spells them: "prof.filter.pid", "cli.check". A table is one that has members there.
local documented, is_table, spelling = {}, {}, { prof = "prof" }
for _, module in ipairs(public.modules) do
  spelling[module.name] = module.name:match "%.(.*)"
end
local is_library = set_of(table.concat(public.libraries, " "))
do
  local page <close> = assert(io.open "docs/api.md")
  for name in pairs(reference.names(page:read "a")) do
    if not name:find " " then
      documented[name] = true
      is_table[name:match "^(.*)%." or ""] = true
      methods[name:match "^%l+:(.*)" or name:match "^%u%w*%.(.*)" or ""] = true -- a field may hold a method
    end
  end
end
for _, name in pairs(spelling) do
  is_table[name] = is_table[name] or not documented[name]
end

-- The syntax tree, in which each use of a local variable has that variable as `var`.
local function parse(source)
  local state = require("luacheck.check_state").new(source)
  for _, stage in ipairs { "parse", "unwrap_parens", "linearize" } do
    require("luacheck.stages." .. stage).run(state)
  end
  return state.ast
end

local function each_node(node, visit)
  visit(node)
  for _, child in ipairs(node) do
    if type(child) == "table" then
      each_node(child, visit)
    end
  end
end

local function text_of(node)
  return node and node.tag == "String" and node[1] or nil
end

-- The keys that a script sets itself, which are its own to use.
local function own_keys(tree)
  local keys = {}
  each_node(tree, function(node)
    if node.tag == "Pair" then
      keys[text_of(node[1]) or ""] = true
    end
    for _, target in ipairs(node.tag == "Set" and node[1] or {}) do
      keys[target.tag == "Index" and text_of(target[2]) or ""] = true
    end
  end)
  return keys
end

local Check = {}
Check.__index = Check

function Check:fault(node, message, ...)
  table.insert(self.faults, { line = node.line, message = message:format(...) })
end

-- Checks an expression that is used as a value, or a statement.
function Check:value(node)
  local name = self:follow(node)
  if is_table[name] then
    self:fault(node, "%s is passed on whole, so its use cannot be checked", name)
  end
end

function Check:values(nodes, first)
  for i = first or 1, #nodes do
    if type(nodes[i]) == "table" then
      self:value(nodes[i])
    end
  end
end

function Check:Id(node)
  if not node.var and LOADERS[node[1]] then
    self:fault(node, '%s is refused: a script loads code only by require "NAME"', node[1])
  end
  return node.var and self.names[node.var]
end

function Check:Paren(node)
  return self:follow(node[1])
end

function Check:Index(node)
  local owner, key = self:follow(node[1]), text_of(node[2])
  self:value(node[2])
  if not is_table[owner] then
    if key and key:find "^_" and not self.own[key] then
      self:fault(node, "the field %s is private", key)
    end
  elseif not key then
    self:fault(node, "a member of %s is named by an expression", owner)
  elseif documented[owner .. "." .. key] or is_table[owner .. "." .. key] then
    return owner .. "." .. key
  else
    self:fault(node, "%s.%s is not in docs/api.md", owner, key)
  end
end

function Check:Call(node)
  local callee, module = node[1], text_of(node[2])
  if callee.tag == "Id" and callee[1] == "require" and not callee.var and module then
    if not (spelling[module] or is_library[module]) then
      self:fault(node, "%s is not a public module", module)
    end
    return spelling[module]
  end
  local name = self:follow(callee)
  if name and not documented[name] then
    self:fault(node, "%s is not a function in docs/api.md", name)
  end
  self:values(node, 2)
end

function Check:Invoke(node)
  local method = node[2][1]
  if not (methods[method] or self.own[method]) then
    self:fault(node, "the method %s is not in docs/api.md", method)
  end
  self:values(node)
end

function Check:Local(node)
  for i, expression in ipairs(node[2] or {}) do
    local name = self:follow(expression)
    if node[1][i] then
      self.names[node[1][i].var] = name
    end
  end
end

function Check:Set(node)
  for _, target in ipairs(node[1]) do
    local name = self:follow(target)
    if name then
      self:fault(target, "%s is assigned to", name)
    end
  end
  self:values(node[2])
end

-- Checks a node, and returns the public name that it stands for, if there is one.
function Check:follow(node)
  return (Check[node.tag] or Check.values)(self, node)
end

-- Returns a list of { line, message }.
return function(source)
  local parsed, tree = pcall(parse, source)
  if not parsed then
    return { { line = tree.line or 1, message = tree.msg or tostring(tree) } }
  end
  local check = setmetatable({ faults = {}, names = {}, own = own_keys(tree) }, Check)
  check:values(tree)
  return check.faults
end
