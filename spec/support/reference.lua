-- What a text of docs/api.md promises, by its tables.

local reference = {}

-- Calls `visit` with the name, the signature and the heading of each row. A call's signature is its parameters.
local function each_row(page, visit)
  local heading
  for line in page:gmatch "[^\n]+" do
    heading = line:match "^#+ (.*)" or heading
    local name, rest, kind = line:match "^| `([%w_.:]+)([^`]*)` | `?([^`]*)"
    if name and (name:find "[.:]" or rest ~= "") then
      visit(name, rest, heading)
    elseif name then
      visit(heading .. "." .. name, kind, heading)
    end
  end
end

-- A set with each function (`prof.load`), method (`profile:write`) and field (`Frame.name`). With each come, after
-- a space, the places of its parameters (`#2`), the keys of its tables (`duration`) and its words (`"bpf"`).
function reference.names(page)
  local names, fields = {}, {}
  each_row(page, function(name, _, heading)
    fields[heading] = fields[heading] or {}
    fields[heading][#fields[heading] + 1] = name:match "^%u%w*%.(.*)"
  end)
  each_row(page, function(name, signature)
    local function add(part)
      names[name .. " " .. part] = true
    end
    names[name] = true
    signature:gsub('"[^"]*"', add)
    for braces in signature:gmatch "%b{}" do
      braces:gsub("fun%b()", ""):gsub("([%w_]+)%??:", add)
    end
    for class in signature:gmatch "%u%w+" do
      for _, field in ipairs(fields[class] or {}) do
        add(field)
      end
    end
    local parameters = (signature:match "^%((.*)%)$" or ""):gsub("%b()", ""):gsub("%b{}", ""):gsub("%b<>", "")
    for place = 1, select(2, (", " .. parameters):gsub(", [%w_.]+%??: ", "")) do
      add("#" .. place)
    end
  end)
  return names
end

return reference
