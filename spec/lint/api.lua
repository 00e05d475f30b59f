-- Prints docs/api.md: the public names, each with its annotations, and every type that they lead to.

local prof = require "prof"
local public = dofile "spec/lint/public.lua"
local sorted_keys = require("prof.names").sorted_keys

local INTRODUCTION = [[
# API reference

<!-- `make docs` writes this page from the annotations in lua/. -->

`local prof = require "prof"`. The [tutorial](tutorial.md) shows the parts at work.

- Misuse (a wrong type, an unknown option, a closed handle) raises, and names the argument and the nearest valid
  spelling. A call that returns "or fails" reports a failure of the system or a file as `nil, message, errno`.
- A type that ends in `?` may be nil or left out. Types are in the namespace `prof.`, for a language server.
- Unless it says otherwise, an option is in seconds, and a time that prof measured is in nanoseconds.
- A handle is released by `close`, by a `<close>` variable, or when it is collected.
]]

-- Reading the annotations.

local function lines_of(path)
  local lines = {}
  for line in io.lines(path) do
    lines[#lines + 1] = line
  end
  return lines
end

-- The type at the start of a text, and the rest. Spaces end it, except in brackets and in a function's results.
local function take_type(text)
  local depth, in_results, masked =
    0, false, text:gsub('%b""', function(quoted)
      return ("x"):rep(#quoted)
    end)
  for at, character in masked:gmatch "()(.)" do
    local before = text:sub(at - 1, at - 1)
    depth = depth + (character:find "[({[<]" and 1 or character:find "[]>})]" and -1 or 0)
    in_results = in_results or depth == 0 and character == ":"
    if depth == 0 and character == " " and not (in_results and before:find "[:,]") then
      return text:sub(1, at - 1), text:sub(at + 1)
    end
  end
  return text, ""
end

local function read_results(block, text)
  local failure
  text, failure = text:gsub(", string%? message, integer%? errno$", "")
  block.fails = block.fails or failure > 0
  repeat
    local kind, rest = take_type(text)
    local name, comma, after = rest:match "^([%w_.]*)(,?) ?(.*)"
    table.insert(block.results, { name = name, type = kind, text = comma == "" and after or "" })
    text = after
  until comma == ""
end

-- The comment that ends just above a line.
local function block_above(lines, number)
  local first, block, words = number, { parameters = {}, results = {}, fields = {} }, {}
  while (lines[first - 1] or ""):find "^%-%-%-" do
    first = first - 1
  end
  local function description(more)
    words[#words + 1] = more ~= "" and more or nil
    local text = table.concat(words, " ")
    words = {}
    return text
  end
  for at = first, number - 1 do
    local tag, rest = lines[at]:match "^%-%-%-@(%a+) ?(.*)"
    local name, typed = (rest or ""):match "^(%S+) (.*)"
    block.text = block.text or tag and description()
    if not tag then
      words[#words + 1] = lines[at]:sub(4)
    elseif tag == "param" or tag == "field" or tag == "alias" then
      local kind, text = take_type(typed)
      local is_hidden = tag == "field" and (name == "private" or name == "package")
      local item = { name = name, type = kind, text = description(text) }
      local list = tag == "param" and block.parameters or block.fields
      list[#list + 1] = not is_hidden and item or nil
      block.alias = tag == "alias" and item or nil
    elseif tag == "return" then
      read_results(block, rest)
    elseif tag == "class" then
      block.class = rest:match "^[%w_.]+"
    elseif tag == "type" then
      block.type = take_type(rest)
    end
    block.is_hidden = block.is_hidden or tag == "private" or tag == "package"
  end
  block.text = block.text or description()
  return block
end

local types = {}

local function read_types(path)
  local lines, class_of = lines_of(path), {}
  for number, line in ipairs(lines) do
    local block = not line:find "^%-%-%-" and block_above(lines, number) or {}
    local owner, method = line:match "^function ([%w_]+):(%a[%w_]*)"
    if block.class then
      local class = types[block.class] or { text = "", fields = {}, methods = {} }
      table.move(block.fields, 1, #block.fields, #class.fields + 1, class.fields)
      types[block.class], class.text = class, class.text .. block.text
      class_of[line:match "^local ([%w_]+)" or ""] = class
    elseif block.alias then
      types[block.alias.name] = { text = block.text, alias = block.alias }
    elseif class_of[owner] and not block.is_hidden then
      class_of[owner].methods[method] = block
    end
  end
end

local function read_folder(folder)
  for _, name in ipairs(prof.system.list(folder) or {}) do
    (name:find "%.lua$" and read_types or read_folder)(folder .. "/" .. name)
  end
end

-- A member is annotated where its module assigns it, or else where the function is written.
local function block_of(module, name, value)
  local lines = lines_of(assert(package.searchpath(module, "lua/?.lua;lua/?/init.lua")))
  for number, line in ipairs(lines) do
    if name and line:find("^[%w_]+%." .. name .. " = ") and lines[number - 1]:find "^%-%-%-" then
      return block_above(lines, number)
    end
  end
  local written = type(value) == "function" and debug.getinfo(value, "S")
  return written
      and written.what == "Lua"
      and block_above(lines_of(written.source:sub(2)), written.linedefined)
    or { text = "" }
end

-- Writing the page.

local wanted = {}

local function code(text)
  for name in text:gmatch "prof%.%u%w+" do
    wanted[name] = assert(types[name], name .. " is not declared")
  end
  return "`" .. text:gsub("prof%.(%u)", "%1") .. "`"
end

local function row(...)
  local cells = { ... }
  for i, cell in ipairs(cells) do
    cells[i] = cell:gsub("|", "\\|")
  end
  return "| " .. table.concat(cells, " | ") .. " |\n"
end

local function call_row(name, block)
  assert(block.text ~= "", name .. " has no description")
  if block.type then
    local parameters, results = block.type:match "^fun(%b()):? ?(.*)"
    return row(
      code(name .. (parameters or "")),
      results ~= "" and code(results or block.type) or "",
      block.text
    )
  end
  local parameters, results, notes = {}, {}, { block.text }
  for _, list in ipairs { block.parameters, block.results } do
    for _, item in ipairs(list) do
      notes[#notes + 1] = item.text ~= "" and ("`%s`: %s."):format(item.name:gsub("%?$", ""), item.text)
        or nil
    end
  end
  for i, item in ipairs(block.parameters) do
    parameters[i] = item.name .. ": " .. item.type
  end
  for i, item in ipairs(block.results) do
    local is_named = #block.results > 1 and item.name ~= "" or item.text ~= ""
    results[i] = (is_named and item.name .. ": " or "") .. item.type:gsub("%?$", block.fails and "" or "?")
  end
  local returned = results[1] and code(table.concat(results, ", ")) .. (block.fails and ", or fails" or "")
  return row(
    code(("%s(%s)"):format(name, table.concat(parameters, ", "))),
    returned or "",
    table.concat(notes, " ")
  )
end

local CALLS, FIELDS =
  "\n| Call | Returns | Does |\n|---|---|---|\n", "\n| Field | Type | Meaning |\n|---|---|---|\n"

local function module_rows(title, module, only)
  local members, rows = require(module), {}
  local callable = type(members) == "function" and members or (getmetatable(members) or {}).__call
  rows[1] = callable and call_row(title, block_of(module, nil, callable)) or nil
  for _, name in ipairs(only or type(members) == "table" and sorted_keys(members) or {}) do
    local block = block_of(module, name, members[name])
    rows[#rows + 1] = not block.is_hidden and call_row(title .. "." .. name, block) or nil
  end
  return table.concat(rows)
end

local function type_section(name, described)
  local short, alias = name:match "%.(.*)", described.alias
  assert(described.text ~= "", name .. " has no description")
  local parts =
    { ("\n### %s\n\n%s%s\n"):format(short, alias and code(alias.type) .. ". " or "", described.text) }
  for i, field in ipairs(described.fields or {}) do
    local bare, optional = field.name:gsub("%?$", "")
    parts[#parts + 1] = (i == 1 and FIELDS or "")
      .. row(code(bare), code(field.type .. ("?"):rep(optional)), (field.text:gsub("^%l", string.upper)))
  end
  for i, method in ipairs(sorted_keys(described.methods or {})) do
    parts[#parts + 1] = (i == 1 and CALLS or "")
      .. call_row(short:lower() .. ":" .. method, described.methods[method])
  end
  return table.concat(parts)
end

read_folder "lua"

local calls, modules = { row("`prof.version`", "`string`", "As `prof --version` prints it.") }, {}
local surface = table.concat(lines_of "lua/prof/init.lua", "\n")
for name, module, member in surface:gmatch '\n  ([%w_]+) = { "([%w_.]+)",? ?"?([%w_]*)' do
  if type(prof[name]) == "function" then
    calls[#calls + 1] =
      call_row("prof." .. name, block_of(module, member ~= "" and member or nil, prof[name]))
  else
    modules[#modules + 1] = "\n### prof." .. name .. "\n" .. CALLS .. module_rows("prof." .. name, module)
  end
end
local helpers = {}
for i, module in ipairs(public.modules) do
  local first_line = lines_of(assert(package.searchpath(module.name, "lua/?.lua;lua/?/init.lua")))[1]
  local rows = module_rows(module.name:match "%.(.*)", module.name, module.only)
  helpers[i] = ('\n### require "%s"\n\n%s\n%s%s'):format(module.name, first_line:sub(4), CALLS, rows)
  helpers[i] = (module.heading and "\n## " .. module.heading .. "\n" or "") .. helpers[i]
end

code "prof.Exporter" -- which no function takes

local sections = {}
while #sorted_keys(sections) < #sorted_keys(wanted) do
  for _, name in ipairs(sorted_keys(wanted)) do
    sections[name] = sections[name] or type_section(name, wanted[name])
  end
end
local links, bodies = {}, {}
for i, name in ipairs(sorted_keys(sections)) do
  links[i], bodies[i] = ("[%s](#%s)"):format(name:sub(6), name:sub(6):lower()), sections[name]
end

io.write(INTRODUCTION, "\n## Functions\n", CALLS, table.concat(calls), table.concat(modules))
io.write('\n## For recipes\n\nThese are modules of their own, as in `local cli = require "prof.cli"`. ')
io.write("[Extending](extending.md) has examples.\n", table.concat(helpers))
io.write("\n## Types\n\n", table.concat(links, ",\n"), "\n", table.concat(bodies))
